//! The operator's name for Surehook, as its customers see it.

use crate::checked_text;

checked_text!(
    /// The name in the `X-{Brand}-` headers.
    Brand,
    |text| {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric());
        text.len() <= 32 && text.split('-').all(is_word)
    },
    "must be up to 32 letters, digits and inner hyphens, since it goes into header names"
);

impl Default for Brand {
    fn default() -> Self {
        Self("Surehook".into())
    }
}

impl Brand {
    /// The name and the value of the header that tells a test event from a real event.
    pub(crate) fn test_header(&self) -> (String, String) {
        (format!("x-{}-test", self.0.to_lowercase()), "true".into())
    }

    /// The lower-case names of the event id, timestamp and signature headers.
    pub(crate) fn header_names(&self) -> [String; 3] {
        ["event-id", "timestamp", "signature"].map(|name| format!("x-{}-{name}", self.0.to_lowercase()))
    }
}
