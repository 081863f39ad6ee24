//! Reads an item of a feed: its id, its type, and what tells one state of it from another.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::inbound::feed_page::pointer_or;
use crate::inbound::poll::Poll;
use crate::inbound::verifying::MIN_UNIX_MILLISECONDS;
use crate::inbound::work::{MAX_BODY_BYTES, ReceivedId, event_name, text_at};
use crate::value::document::Document;
use crate::value::invalid::Invalid;
use crate::value::time::Time;

/// Where an item commonly has the time of its last update.
const UPDATE_TIME_POINTERS: [&str; 8] = [
    "/updatedAt",
    "/updated_at",
    "/updated",
    "/updateTime",
    "/modifiedAt",
    "/modified_at",
    "/lastModified",
    "/last_modified",
];
/// The smallest number that is taken for Unix seconds, a time in 2001. A smaller number is a revision counter.
const MIN_UNIX_SECONDS: u64 = 1_000_000_000;

/// Tells one state of an item from another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ItemVersion {
    /// The item's update time or revision, as the source wrote it.
    UpdatedAt(String),
    /// A hash of the content, for an item that has no update time.
    Content(String),
}

/// How a polled item compares with the item that was first handed off under the same id.
#[derive(Debug, PartialEq, Eq)]
pub enum VersionComparison {
    Same,
    Updated,
    /// The first item has no version, and nothing shows an update since. The polled version is worth storing, so that
    /// the next update can be noticed.
    Unversioned,
}

impl ItemVersion {
    /// The version as a time. `None` for a revision counter, a content hash or unknown text.
    fn time(&self) -> Option<Time> {
        let Self::UpdatedAt(text) = self else { return None };
        match text.parse::<u64>() {
            Ok(millis @ MIN_UNIX_MILLISECONDS..) => Some(Time::from_millis(millis)),
            Ok(seconds @ MIN_UNIX_SECONDS..) => Some(Time::from_millis(seconds * 1000)),
            Ok(_) => None,
            Err(_) => text.parse().ok(),
        }
    }

    /// Compares this version with `first`, the version that was handed off under the same id at `handed_off_at`. That
    /// time matters only if there is no `first`.
    pub fn compare(&self, first: Option<&Self>, handed_off_at: Time) -> VersionComparison {
        match first {
            // A webhook and a list may write one time in two ways.
            Some(first) if first == self || (first.time().is_some() && first.time() == self.time()) => {
                VersionComparison::Same
            }
            Some(_) => VersionComparison::Updated,
            None if self.time().is_some_and(|time| time > handed_off_at) => VersionComparison::Updated,
            None => VersionComparison::Unversioned,
        }
    }

    /// The event id of this state of the item `id`.
    pub fn event_id(&self, id: &ReceivedId) -> ReceivedId {
        let (Self::UpdatedAt(text) | Self::Content(text)) = self;
        ReceivedId::new_or_hashed(format!("{id}@{text}"))
    }
}

impl Poll {
    pub(crate) fn id_in(&self, item: &Document<'_>) -> Option<String> {
        text_at(item, pointer_or(&self.id, "/id"))
    }

    fn updated_at_in(&self, item: &Document<'_>) -> Option<String> {
        match &self.updated_at {
            Some(pointer) => text_at(item, pointer.as_str()),
            None => UPDATE_TIME_POINTERS.iter().find_map(|pointer| text_at(item, pointer)),
        }
    }

    /// The id to dedupe `item` on, or why it cannot be used.
    pub fn id_of(&self, item: &RawValue) -> Result<ReceivedId, Invalid> {
        let document = Document::new(item);
        let missing = |pointer: &str| Invalid(format!("the item has no string or number at {pointer}"));
        let mut id = self.id_in(&document).ok_or_else(|| missing(pointer_or(&self.id, "/id")))?;
        if self.versioned {
            let pointer = pointer_or(&self.updated_at, "/updatedAt");
            let mut updated_at = text_at(&document, pointer);
            if self.updated_at.is_none() {
                updated_at = updated_at.or_else(|| text_at(&document, "/timestamp"));
            }
            let updated_at = updated_at.or_else(|| self.updated_at_in(&document)).ok_or_else(|| missing(pointer))?;
            id = format!("{id}@{updated_at}");
        }

        Invalid::unless(
            item.get().len() <= MAX_BODY_BYTES,
            format!("the item {id:.100} is over 4 MiB; this is its start"),
        )?;
        Ok(ReceivedId::new_or_hashed(id))
    }

    /// The version of `item`. `None` if the id is enough: either the id includes the version, or the item is an event
    /// without an update time, and events do not change.
    pub fn version_of(&self, item: &RawValue) -> Option<ItemVersion> {
        if self.versioned {
            return None;
        }
        match self.updated_at_in(&Document::new(item)) {
            Some(text) => Some(ItemVersion::UpdatedAt(ReceivedId::new_or_hashed(text).to_string())),
            None if self.has_webhooks || self.preset.defaults().lists_events => None,
            None => Some(ItemVersion::Content(content_hash(item))),
        }
    }

    /// The event type of `item`, if it has a usable one.
    pub fn kind_of(&self, item: &RawValue) -> Option<String> {
        text_at(&Document::new(item), pointer_or(&self.kind, "/type")).and_then(event_name)
    }
}

/// A hash of `item` that ignores white space and the order of fields.
fn content_hash(item: &RawValue) -> String {
    let sorted = serde_json::from_str(item.get()).map(|mut value: Value| {
        value.sort_all_objects();
        value.to_string()
    });
    hex::encode(&Sha256::digest(sorted.as_deref().unwrap_or(item.get()))[..8])
}
