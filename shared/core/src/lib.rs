//! Surehook's decisions, without I/O, clock or randomness: callers pass those in.
//!
//! The *operator* publishes an *event* for one of its *accounts*. Each matching *subscription*
//! gets a *delivery*, which makes *attempts* on the schedule of the account's policy.
//!
//! The `serde` form of a record is its stored form: see `docs/storage.md` before changing one.

pub mod account;
pub mod address;
pub mod attempt;
pub mod delivery;
pub mod erasure;
pub mod event;
pub mod headers;
pub mod health;
pub mod ids;
pub mod layout;
pub mod matching;
pub mod pacing;
pub mod policy;
pub mod polling;
pub mod replay;
mod schemas;
pub mod signing;
pub mod sources;
pub mod subscription;
pub mod time;
pub mod trim;
pub mod url_rules;
pub mod verifying;
pub mod work;

/// Why an input was refused, and how to fix it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }

    /// Passes if `holds`, and otherwise refuses with `reason`.
    pub fn unless(holds: bool, reason: impl Into<String>) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(reason)) }
    }
}

/// Declares a string that can only be made, or deserialized, by passing `$valid`.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $valid:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::Invalid;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                let valid: fn(&str) -> bool = $valid;
                $crate::Invalid::unless(valid(&text), $rule).map(|()| Self(text))
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.to_owned().try_into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}
pub(crate) use checked_text;
