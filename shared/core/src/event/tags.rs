//! Tags: the publisher's own names for what an event is about.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::event::{Event, FeedEntry};
use crate::value::ids::Tag;
use crate::value::invalid::InvalidField;

const MAX_TAGS: usize = 5;

/// `tags`, each once.
pub fn checked(mut tags: Vec<Tag>) -> Result<Vec<Tag>, InvalidField> {
    if tags.len() > MAX_TAGS {
        return Err(InvalidField::new("tags", format!("lists {}; give at most {MAX_TAGS}", tags.len())));
    }
    tags.sort();
    tags.dedup();
    Ok(tags)
}

impl Tag {
    /// Its list is stored under this. A tag can name a person, and so its text stands only on the event.
    pub fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.as_str())[..16])
    }
}

/// An event's place in the list of one of its tags.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TagEntry {
    pub digest: String,
    /// Its position is the event's seq. It has no channels, since it is written first, and its event may never be.
    pub listed: FeedEntry,
}

impl Event {
    /// `bytes` is the size of its data.
    pub fn tag_entries(&self, bytes: usize) -> impl Iterator<Item = TagEntry> {
        self.tags.iter().map(move |tag| TagEntry {
            digest: tag.digest(),
            listed: FeedEntry { position: self.seq.clone(), channels: Default::default(), ..self.feed_entry(bytes) },
        })
    }
}
