//! Deliberate bugs, with which `tests/planted/run` shows that the simulation notices a broken safeguard.
//!
//! They are compiled only with the Cargo feature `planted`. When reading the product's code, take each
//! [`is_bug_planted`] as false.

/// Returns whether the variable `PLANTED` names `bug`. Without the feature `planted`, this is the constant `false`.
#[inline(always)]
pub fn is_bug_planted(bug: &str) -> bool {
    cfg!(feature = "planted") && std::env::var("PLANTED").is_ok_and(|chosen| chosen == bug)
}
