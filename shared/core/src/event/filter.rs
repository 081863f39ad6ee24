//! Picks events for a list or a replay, by what they were published with.

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::value::channels::{Channel, Channels};
use crate::value::ids::{EventType, Seq, Tag};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventFilter {
    /// An event must have one of these types. If the list is empty, every type passes.
    pub kinds: Vec<EventType>,
    pub channel: Option<Channel>,
    pub tag: Option<Tag>,
}

impl EventFilter {
    /// Whether an event passes, as far as its row or its feed entry can tell. That checks all but the tag.
    pub fn may_match(&self, kind: &EventType, channels: &Channels) -> bool {
        let has_type = self.kinds.is_empty() || self.kinds.contains(kind);
        let has_channel = self.channel.as_ref().is_none_or(|channel| channels.as_slice().contains(channel));
        has_type && has_channel
    }

    /// The position of `event` in the list that this filter reads: the tag's list if it has a tag, or else the feed.
    pub fn position_of<'a>(&self, event: &'a Event) -> &'a Seq {
        if self.tag.is_some() { &event.seq } else { event.feed_position() }
    }

    /// Whether `event` passes the whole filter.
    pub fn matches(&self, event: &Event) -> bool {
        self.may_match(&event.kind, &event.channels) && self.tag.as_ref().is_none_or(|tag| event.tags.contains(tag))
    }
}
