//! The store's only error type.

/// A fault of Surehook or of AWS, never of a caller or an endpoint. Trying again may help.
#[derive(Debug, Clone, thiserror::Error)]
#[error("could not {doing}: {cause}")]
pub struct Error {
    /// What was being done, in words that follow "could not".
    doing: &'static str,
    cause: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(doing: &'static str, cause: impl Into<String>) -> Self {
        Self { doing, cause: cause.into() }
    }

    /// Returns a converter for `map_err`. The error keeps the whole chain of causes, since the SDK's own text is only
    /// "service error".
    pub fn during<E: std::error::Error>(doing: &'static str) -> impl Fn(E) -> Self {
        move |error| {
            let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            Self::new(doing, chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        }
    }
}
