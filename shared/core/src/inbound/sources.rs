//! The document that lists the sources. Each is read alone, so that a mistake in one stops no other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::inbound::source::{DEFAULT_KEEP_DAYS, Source};
use crate::value::ids::SourceName;
use crate::value::invalid::Invalid;
use crate::value::time::days;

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
pub type ListedSource = Result<Source, Mistake>;

/// How long a source's log is kept. One with a mistake must still show why it refuses.
pub fn keep_of(listed: &ListedSource) -> Duration {
    listed.as_ref().map_or(days(DEFAULT_KEEP_DAYS), Source::keep)
}

#[derive(Clone, Default)]
pub struct SourceFile(BTreeMap<String, Box<RawValue>>);

impl SourceFile {
    pub fn new(text: &str) -> Result<Self, Invalid> {
        let json: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Invalid(format!("not JSON: {error}")))?;
        let not_an_object = |_| Invalid::new(r#"must be an object that names each source, such as {"shop": {…}}"#);
        serde_json::from_str(json.get()).map(Self).map_err(not_an_object)
    }

    pub fn get(&self, name: &SourceName) -> Option<ListedSource> {
        self.0.get(name.as_str()).map(|json| read(name.as_str(), json).map(|(_, source)| source))
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Result<(SourceName, Source), Mistake>> {
        self.0.iter().map(|(name, json)| read(name, json)).collect()
    }
}

/// The sources that are used: each as it is written, or else as it last was without a mistake.
#[derive(Clone, Default)]
pub struct InForce {
    pub file: SourceFile,
    /// Why the document as a whole cannot be used.
    pub fault: Option<String>,
    /// Of the sources as they are written, by name.
    mistakes: BTreeMap<String, Mistake>,
}

impl InForce {
    /// `written` is the document, or why it cannot be read.
    pub fn new(written: Result<SourceFile, String>) -> Self {
        match written {
            Ok(file) => {
                let mistakes = file.all().into_iter().filter_map(Result::err);
                Self { mistakes: mistakes.map(|mistake| (mistake.name.clone(), mistake)).collect(), file, fault: None }
            }
            Err(fault) => Self { fault: Some(fault), ..Self::default() },
        }
    }

    /// All that is wrong with the document as it is written.
    pub fn problems(&self) -> Vec<String> {
        self.fault.iter().cloned().chain(self.mistakes.values().map(ToString::to_string)).collect()
    }

    /// Why the source `name` is not used as it is written, if it is not.
    pub fn problem_of(&self, name: &str) -> Option<String> {
        self.mistakes.get(name).map(ToString::to_string).or_else(|| self.fault.clone())
    }

    fn needs_earlier(&self, name: &str) -> bool {
        self.fault.is_some() || self.mistakes.contains_key(name)
    }

    /// Takes from `earlier` those of its good sources that `is_wanted` and that cannot be used as they are written.
    pub fn fall_back_on(&mut self, earlier: &SourceFile, is_wanted: impl Fn(&str) -> bool) {
        for (name, json) in &earlier.0 {
            if self.needs_earlier(name) && is_wanted(name) && read(name, json).is_ok() {
                self.file.0.insert(name.clone(), json.clone());
            }
        }
    }
}

/// For each source, the id of the last version of the document in which it had no mistake. It holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoodVersions {
    versions: BTreeMap<String, String>,
}

impl GoodVersions {
    /// `written` is the document's `version`. A source that it leaves out is forgotten, and so never comes back.
    pub fn note(&mut self, version: &str, written: &InForce) {
        self.versions.retain(|name, _| written.needs_earlier(name));
        let good = written.file.0.keys().filter(|name| !written.needs_earlier(name));
        self.versions.extend(good.map(|name| (name.clone(), version.to_owned())));
    }

    /// The versions that `written` has to fall back on.
    pub fn needed_by(&self, written: &InForce) -> BTreeSet<&str> {
        self.versions
            .iter()
            .filter(|(name, _)| written.needs_earlier(name))
            .map(|(_, version)| version.as_str())
            .collect()
    }

    pub fn is_last_good(&self, name: &str, version: &str) -> bool {
        self.versions.get(name).is_some_and(|last| last == version)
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
