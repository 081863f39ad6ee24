//! Refusing input, and strings that check themselves.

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

/// [`Invalid`], for input that has several fields.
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

    /// Passes if there are no `mistakes`.
    pub fn first_of(mistakes: Vec<Self>) -> Result<(), Self> {
        mistakes.into_iter().next().map_or(Ok(()), Err)
    }
}

/// Serde's refusals quote what it found, which may be a secret. This keeps only what it expected.
pub fn without_value(why: &str) -> String {
    let quotes_value = why.starts_with("invalid ") || why.starts_with("unknown variant");
    let expected = why.rsplit_once(", expected ").filter(|_| quotes_value);
    expected.map_or(why.into(), |(_, expected)| format!("must be {expected}"))
}

/// Declares a string that can only be made, or deserialized, by passing `$valid`.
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
