//! A *block* holds the feed entries of one batch of events as one item, which saves writes.

use serde::{Deserialize, Serialize};

use crate::event::{Event, FeedEntry};
use crate::value::channels::Channels;
use crate::value::ids::{EventId, EventType, Seq, Tenant};
use crate::value::stored::as_stored;
use crate::value::time::Time;

/// The feed entries of one batch. No entry is added to a block once it is written, so an event that its block leaves
/// out has to move to a position of its own in the feed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeedBlock {
    pub tenant: Tenant,
    /// The first position of the block.
    pub position: Seq,
    #[serde(rename = "lines")]
    entries: Vec<BlockEntry>,
    pub stored_until: Time,
}

/// The part of a [`FeedEntry`] that differs between the entries of a block.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct BlockEntry {
    /// The entry's position, counted from the block's first.
    index: u8,
    event: EventId,
    #[serde(rename = "type")]
    kind: EventType,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    channels: Channels,
    bytes: usize,
    #[serde(rename = "ping", default, skip_serializing_if = "std::ops::Not::not")]
    hidden: bool,
}

impl FeedBlock {
    /// Makes the block that the feed position of `event` lies in, without entries. Returns `None` if that position is
    /// in no block.
    pub fn empty(event: &Event) -> Option<Self> {
        Some(Self {
            tenant: event.tenant.clone(),
            position: event.feed_position().block()?,
            entries: Vec::new(),
            stored_until: event.stored_until(),
        })
    }

    /// Appends an entry. A block does not sort its entries, so they must come in the order of their positions.
    pub fn add(&mut self, entry: FeedEntry) {
        let FeedEntry { position, event, kind, channels, bytes, hidden, stored_until, .. } = entry;
        self.entries.push(BlockEntry { index: position.index_in_block(), event, kind, channels, bytes, hidden });
        self.stored_until = self.stored_until.max(stored_until);
    }

    pub fn remove_channels_of(&mut self, event: &Seq) {
        for entry in &mut self.entries {
            if self.position.in_block(entry.index) == *event {
                entry.channels = Channels::default();
            }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = FeedEntry> {
        self.entries.iter().cloned().map(|BlockEntry { index, event, kind, channels, bytes, hidden }| {
            let position = self.position.in_block(index);
            FeedEntry {
                tenant: self.tenant.clone(),
                event_seq: position.clone(),
                position,
                event,
                kind,
                channels,
                bytes,
                hidden,
                stored_until: self.stored_until,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    #[test]
    fn a_block_gives_back_the_entries_that_it_was_given() {
        let events = [1, 24].map(|index| event(Seq::counted(at(0), 5).sharded().in_block(index)));
        let (entries, mut block) =
            (events.each_ref().map(|one| one.feed_entry(7)), FeedBlock::empty(&events[0]).unwrap());
        entries.iter().for_each(|entry| block.add(entry.clone()));
        assert_eq!(json!(block.entries().collect::<Vec<_>>()), json!(entries));
    }

    #[test]
    fn an_event_that_has_moved_has_left_its_block() {
        let mut event = event(Seq::counted(at(0), 5).in_block(1));
        assert!(!event.can_have_own_feed_entry(at(0)));
        event.moved_feed_position = Some(Seq::counted(at(1), 6));
        assert!(event.can_have_own_feed_entry(at(1)) && FeedBlock::empty(&event).is_none());
    }
}
