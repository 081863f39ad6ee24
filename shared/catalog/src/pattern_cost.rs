//! What a schema's regular expression can cost.
//!
//! The engine builds a DFA as it searches, in a cache. If every state fits there, a byte costs one look-up. Otherwise
//! it steps through all the pattern's characters at which a match can stand at once. That number is the *width*.

use std::collections::{HashMap, HashSet};

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Class, Hir, HirKind, Look};
use surehook_core::value::invalid::Invalid;

/// For each pattern.
pub(crate) const PATTERN_CACHE_BYTES: usize = 64 * 1024;
/// Without a DFA, each unit of width takes as long as this many checks.
const CHECKS_A_STEP: usize = 4;
/// Building a DFA's transition takes a step for each unit of width. This many may go into all of a schema's DFAs.
const MAX_BUILD_STEPS: usize = 5_000_000;

pub(crate) fn parse(pattern: &str) -> Result<Hir, Invalid> {
    let parsed = jsonschema_regex::to_standard_regex(pattern).ok().and_then(|text| regex_syntax::parse(&text).ok());
    parsed.ok_or_else(|| {
        Invalid(format!("has the pattern {pattern}, which is malformed, or has a look-around or a back-reference"))
    })
}

/// The ranges of characters in a pattern, with its repetitions written out. Its memory grows with them.
pub(crate) fn ranges_in(pattern: &Hir) -> usize {
    written_out(pattern, |class| match class {
        Class::Unicode(class) => class.ranges().len(),
        Class::Bytes(class) => class.ranges().len(),
    })
}

/// Weighs the patterns of one type's schemas.
pub(crate) struct PatternScale {
    build_steps_left: usize,
    weighed: HashMap<String, usize>,
}

impl PatternScale {
    pub(crate) fn new() -> Self {
        Self { build_steps_left: MAX_BUILD_STEPS, weighed: HashMap::new() }
    }

    /// For when the weight does not matter. It builds no DFA, and so overrates most patterns.
    pub(crate) fn rough() -> Self {
        Self { build_steps_left: 0, ..Self::new() }
    }

    /// In checks for each value.
    pub(crate) fn weigh(&mut self, pattern: &str, parsed: &Hir) -> usize {
        if let Some(checks) = self.weighed.get(pattern) {
            return *checks;
        }
        let is_anchored = parsed.properties().look_set_prefix().contains(Look::Start);
        let width = width_of(parsed, is_anchored);
        // A pattern without `^` may be searched from its end.
        let directions: &[bool] = if is_anchored { &[false] } else { &[false, true] };
        let has_dfa = directions.iter().all(|is_reverse| self.build_dfa(parsed, *is_reverse, width).is_some());
        let checks = if has_dfa { CHECKS_A_STEP } else { width.saturating_mul(CHECKS_A_STEP) };
        self.weighed.insert(pattern.to_owned(), checks);
        checks
    }

    /// Builds every state. `None` if they do not fit the cache, or take too many steps.
    fn build_dfa(&mut self, pattern: &Hir, is_reverse: bool, width: usize) -> Option<()> {
        self.build_steps_left = self.build_steps_left.checked_sub(width)?;
        let nfa = thompson::Config::new().reverse(is_reverse).which_captures(thompson::WhichCaptures::None);
        let nfa = thompson::Compiler::new().configure(nfa).build_from_hir(pattern).ok()?;
        let (match_kind, anchored) =
            if is_reverse { (MatchKind::All, Anchored::Yes) } else { (MatchKind::LeftmostFirst, Anchored::No) };
        // The engine keeps a little more in its cache than this search does.
        let config = DFA::config().cache_capacity(PATTERN_CACHE_BYTES * 7 / 8).minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().configure(config.match_kind(match_kind)).build_from_nfa(nfa).ok()?;
        let mut cache = dfa.create_cache();
        let first = dfa.start_state(&mut cache, &start::Config::new().anchored(anchored)).ok()?;
        let bytes: Vec<u8> = dfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8()).collect();
        let mut seen = HashSet::from([first]);
        let mut waiting = vec![first];
        while let Some(state) = waiting.pop() {
            self.build_steps_left = self.build_steps_left.checked_sub(width.saturating_mul(bytes.len()))?;
            for byte in &bytes {
                let next = dfa.next_state(&mut cache, state, *byte).ok()?;
                if seen.insert(next) {
                    waiting.push(next);
                }
            }
        }
        Some(())
    }
}

/// An upper bound. `starts_once` says that a match can enter `pattern` at only one place in the text.
fn width_of(pattern: &Hir, mut starts_once: bool) -> usize {
    match pattern.kind() {
        HirKind::Look(_) => 0,
        HirKind::Literal(_) if starts_once => 1,
        HirKind::Repetition(each) if starts_once && has_one_length(&each.sub) => width_of(&each.sub, true),
        HirKind::Concat(parts) => parts.iter().fold(0, |width: usize, part| {
            let own = width_of(part, starts_once);
            starts_once &= has_one_length(part);
            width.saturating_add(own)
        }),
        HirKind::Capture(_) | HirKind::Alternation(_) => {
            pattern.kind().subs().iter().map(|part| width_of(part, starts_once)).fold(0, usize::saturating_add)
        }
        _ => written_out(pattern, |_| 1),
    }
}

/// True only if all its matches have the same number of characters.
fn has_one_length(pattern: &Hir) -> bool {
    match pattern.kind() {
        HirKind::Alternation(_) => false,
        HirKind::Repetition(each) if each.max != Some(each.min) => false,
        kind => kind.subs().iter().all(has_one_length),
    }
}

/// The length of a pattern with its repetitions written out. `of_class` says what one class counts for.
fn written_out(pattern: &Hir, of_class: fn(&Class) -> usize) -> usize {
    match pattern.kind() {
        HirKind::Literal(text) => text.0.len(),
        HirKind::Class(class) => of_class(class),
        HirKind::Repetition(each) => {
            written_out(&each.sub, of_class).saturating_mul(each.max.unwrap_or(each.min).max(1) as usize)
        }
        kind => kind.subs().iter().map(|sub| written_out(sub, of_class)).fold(0, usize::saturating_add).max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checks(pattern: &str) -> usize {
        PatternScale::new().weigh(pattern, &parse(pattern).unwrap())
    }

    #[test]
    fn the_patterns_that_people_write_are_cheap_however_long() {
        for pattern in [
            "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}",
            r"^\d{4}-\d{2}-\d{2}T\d{2}:\d{2}:\d{2}(\.\d{1,9})?(Z|[+-]\d{2}:\d{2})$",
            r"^[\w.+-]{1,64}@[a-z0-9.-]{1,255}$",
            "^.{1,1000}$",
            r"^\p{L}{1,15}$",
        ] {
            assert_eq!(checks(pattern), CHECKS_A_STEP, "{pattern}");
        }
    }

    #[test]
    fn a_pattern_whose_states_outgrow_the_cache_in_either_direction_costs_its_width() {
        for pattern in ["[ab]*a[ab]{50}[cd]", "^[ab]{0,50}a[ab]{50}c", "[cd][ab]{50}a[ab]*$"] {
            assert!(checks(pattern) > 50 * CHECKS_A_STEP, "{pattern}");
        }
    }
}
