//! The errors for refused input, and a macro for string types that validate themselves.

/// Why an input was refused, and how to fix it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }

    /// Returns `Ok` if `is_valid`, and otherwise refuses with `reason`.
    pub fn unless(is_valid: bool, reason: impl Into<String>) -> Result<(), Self> {
        if is_valid { Ok(()) } else { Err(Self::new(reason)) }
    }
}

/// Which field of an input was refused, why, and how to fix it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {why}")]
pub struct InvalidField {
    pub field: &'static str,
    pub why: String,
}

impl InvalidField {
    pub fn new(field: &'static str, why: impl Into<String>) -> Self {
        Self { field, why: why.into() }
    }

    /// Returns the first of `mistakes` as the error, or `Ok` if there are none.
    pub fn first_of(mistakes: Vec<Self>) -> Result<(), Self> {
        mistakes.into_iter().next().map_or(Ok(()), Err)
    }
}

/// Reduces an error message of serde to what was expected. The message would quote the value that was found, which may
/// be a secret.
pub fn without_value(why: &str) -> String {
    let quotes_value = why.starts_with("invalid ") || why.starts_with("unknown variant");
    match why.rsplit_once(", expected ") {
        Some((_, expected)) if quotes_value => format!("must be {expected}"),
        _ => why.into(),
    }
}

/// Declares a string type that parses and deserializes only from text that passes `$valid`. `$rule` is the error
/// message for any other text.
#[macro_export]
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
            type Error = $crate::value::invalid::Invalid;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                let valid: fn(&str) -> bool = $valid;
                $crate::value::invalid::Invalid::unless(valid(&text), $rule).map(|()| Self(text))
            }
        }

        impl $crate::value::stored::Unchecked for $name {
            type Raw = String;

            fn unchecked(text: String) -> Self {
                Self(text)
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::value::invalid::Invalid;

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
