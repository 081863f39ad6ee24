//! Picks events for a list or a replay, by what they were published with.

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::value::channels::{Channel, Channels};
use crate::value::ids::{EventType, Seq, Tag};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventFilter {
    /// Any of them, or every type if there are none.
    pub kinds: Vec<EventType>,
    pub channel: Option<Channel>,
    pub tag: Option<Tag>,
}

impl EventFilter {
    /// As far as a row or a feed entry can tell, which is all but the tag.
    pub fn may_take(&self, kind: &EventType, channels: &Channels) -> bool {
        (self.kinds.is_empty() || self.kinds.contains(kind))
            && self.channel.as_ref().is_none_or(|channel| channels.as_slice().contains(channel))
    }

    /// Where the list that it picks from has `event`.
    pub fn position_of<'a>(&self, event: &'a Event) -> &'a Seq {
        if self.tag.is_some() { &event.seq } else { event.feed_position() }
    }

    pub fn takes(&self, event: &Event) -> bool {
        self.may_take(&event.kind, &event.channels) && self.tag.as_ref().is_none_or(|tag| event.tags.contains(tag))
    }
}
