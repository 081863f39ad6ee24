//! The feed entries of a batch's events, as one item.

use serde::{Deserialize, Serialize};

use crate::event::{Event, FeedEntry};
use crate::value::channels::Channels;
use crate::value::ids::{EventId, EventType, Seq, Tenant};
use crate::value::stored::as_stored;
use crate::value::time::Time;

/// No event is added once it is written, so an event that it leaves out has to move to a place of its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeedBlock {
    pub tenant: Tenant,
    /// Its first place.
    pub position: Seq,
    lines: Vec<Line>,
    pub stored_until: Time,
}

/// What differs between a page's entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Line {
    index: u8,
    event: EventId,
    #[serde(rename = "type")]
    kind: EventType,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    channels: Channels,
    bytes: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ping: bool,
}

impl FeedBlock {
    /// The page that `event` has its place in, if it has that in one.
    pub fn empty(event: &Event) -> Option<Self> {
        let (tenant, position) = (event.tenant.clone(), event.feed_position().block()?);
        Some(Self { tenant, position, lines: Vec::new(), stored_until: event.stored_until() })
    }

    /// Entries come in the order of their places.
    pub fn add(&mut self, FeedEntry { position, event, kind, channels, bytes, ping, stored_until, .. }: FeedEntry) {
        self.lines.push(Line { index: position.index_in_block(), event, kind, channels, bytes, ping });
        self.stored_until = self.stored_until.max(stored_until);
    }

    pub fn remove_channels_of(&mut self, event: &Seq) {
        let its_own = self.lines.iter_mut().filter(|line| self.position.in_block(line.index) == *event);
        its_own.for_each(|line| line.channels = Channels::default());
    }

    pub fn entries(&self) -> impl Iterator<Item = FeedEntry> {
        self.lines.iter().cloned().map(|Line { index, event, kind, channels, bytes, ping }| {
            let (tenant, position, stored_until) =
                (self.tenant.clone(), self.position.in_block(index), self.stored_until);
            FeedEntry {
                tenant,
                event_seq: position.clone(),
                position,
                event,
                kind,
                channels,
                bytes,
                ping,
                stored_until,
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
    fn a_page_gives_back_the_entries_that_it_was_given() {
        let events = [1, 24].map(|index| event(Seq::counted(at(0), 5).sharded().in_block(index)));
        let (entries, mut page) =
            (events.each_ref().map(|one| one.feed_entry(7)), FeedBlock::empty(&events[0]).unwrap());
        entries.iter().for_each(|entry| page.add(entry.clone()));
        assert_eq!(json!(page.entries().collect::<Vec<_>>()), json!(entries));
    }

    #[test]
    fn an_event_that_has_moved_has_left_its_page() {
        let mut event = event(Seq::counted(at(0), 5).in_block(1));
        assert!(!event.can_have_own_feed_entry(at(0)));
        event.moved_feed_position = Some(Seq::counted(at(1), 6));
        assert!(event.can_have_own_feed_entry(at(1)) && FeedBlock::empty(&event).is_none());
    }
}
