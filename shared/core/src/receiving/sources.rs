//! The document that lists the sources. Each is read alone, so that a mistake in one stops no other.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::value::RawValue;

use crate::Invalid;
use crate::ids::SourceName;
pub use crate::poll::{JsonPointer, Poll};
use crate::source::DEFAULT_KEEP_DAYS;
pub use crate::source::Source;
use crate::time::days;
pub use crate::vendors::Scheme;
pub use crate::verifying::Verifier;

pub type Sources = BTreeMap<SourceName, Source>;

/// Names the source, the field and the fix. It repeats no value that could be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {why}")]
pub struct Mistake {
    /// As it is written, which may be the mistake.
    pub name: String,
    place: String,
    why: String,
}

/// A source, or the mistake that stands in its place.
pub type Listed = Result<Source, Mistake>;

/// How long a source's log is kept. One with a mistake must still show why it refuses.
pub fn keep_of(listed: &Listed) -> Duration {
    listed.as_ref().map_or(days(DEFAULT_KEEP_DAYS), Source::keep)
}

pub struct SourceFile<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> SourceFile<'a> {
    pub fn new(text: &'a str) -> Result<Self, Invalid> {
        let json: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Invalid(format!("not JSON: {error}")))?;
        let not_an_object = |_| Invalid::new(r#"must be an object that names each source, such as {"shop": {…}}"#);
        serde_json::from_str(json.get()).map(Self).map_err(not_an_object)
    }

    pub fn get(&self, name: &SourceName) -> Option<Listed> {
        self.0.get(name.as_str()).map(|json| read(name.as_str(), json).map(|(_, source)| source))
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Result<(SourceName, Source), Mistake>> {
        self.0.iter().map(|(name, json)| read(name, json)).collect()
    }
}

fn read(name: &str, json: &RawValue) -> Result<(SourceName, Source), Mistake> {
    let mistake = |place: String, why: String| Mistake { name: name.into(), place, why };
    let checked = name.parse().map_err(|why| mistake(format!("{name:.128}"), format!("the name {why}")))?;
    let source = serde_path_to_error::deserialize(json).map_err(|error| {
        let (path, why) = (error.path().to_string(), error.inner().to_string());
        let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
        // Serde would repeat the value.
        let expected = why.rsplit_once(", expected ").filter(|_| why.starts_with("invalid "));
        let why = expected
            .map_or(why.into(), |(_, expected)| format!("must be {}", expected.replace("u64", "a whole number")));
        let path = if why.starts_with("unknown field") {
            path.rsplit_once('.').map_or(".", |(parent, _)| parent)
        } else {
            &path
        };
        mistake(if path == "." { name.into() } else { format!("{name}.{path}") }, without_long_words(&why))
    })?;
    Ok((checked, source))
}

/// No name of ours is this long, so it may be a secret that was pasted into the wrong place.
fn without_long_words(why: &str) -> String {
    let long_words = why.split([' ', '`', '"', '{', '}']).filter(|word| word.len() > 24);
    long_words.fold(why.to_owned(), |why, word| why.replace(word, "…"))
}

/// All of them, or the first mistake.
pub fn parse_sources(text: &str) -> Result<Sources, Invalid> {
    SourceFile::new(text)?.all().into_iter().collect::<Result<_, _>>().map_err(|mistake| Invalid(mistake.to_string()))
}
