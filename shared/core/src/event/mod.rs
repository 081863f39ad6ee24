//! An event, and its entry in the feed.

pub mod feed_block;
pub mod filter;
pub mod history;
mod recalled;
pub mod tags;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::account::policy::Policy;
use crate::checked_text;
use crate::event::recalled::RecallState;
use crate::render::format::Format;
use crate::subscription::Subscription;
use crate::subscription::matching::TypePattern;
use crate::timing::{CLOCK_SKEW, FEED_WINDOW, MAX_WAIT};
use crate::value::channels::Channels;
use crate::value::document::Document;
use crate::value::ids::{Alias, DeliveryId, EventId, EventType, Seq, Tag, Tenant, Uid};
use crate::value::invalid::InvalidField;
use crate::value::stored::as_stored;
use crate::value::time::{Time, hours};

pub const MAX_DATA_BYTES: usize = 256 * 1024;

checked_text!(
    ContentType,
    |text| {
        let is_printable = text.len() <= 256 && text.bytes().all(|b| b == b' ' || b.is_ascii_graphic());
        is_printable && text.parse::<mime::Mime>().is_ok_and(|mime| !mime.subtype().as_str().is_empty())
    },
    "must be a media type of up to 256 characters, such as application/xml"
);

impl ContentType {
    /// An event that has one must have text as its data.
    pub fn check_data(&self, data: &RawValue) -> Result<(), InvalidField> {
        let why = "must be a string of valid Unicode when there is a contentType; put the whole body into one";
        serde_json::from_str::<String>(data.get()).map(drop).map_err(|_| InvalidField::new("data", why))
    }
}

/// The moment up to which no further feed entry can appear.
pub fn high_water_mark(now: Time) -> Time {
    now - FEED_WINDOW - CLOCK_SKEW
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub tenant: Tenant,
    pub id: EventId,
    /// When it was accepted. Its first deliveries and its feed entry take the same position.
    pub seq: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    /// The publisher's JSON, compressed. It is empty once the event is erased, or past a short retention of its own.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    /// With it, `data` is a string, whose text is the body outside the envelope.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub content_type: Option<ContentType>,
    /// The subscriptions that matched, each with its epoch, or with none if it was off.
    pub targets: BTreeMap<Uid, Option<u32>>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<EventAlias>,
    /// Set once it has been recalled. Nothing may send or show it then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recall: Option<RecallState>,
    /// A ping is for its target alone, and stays out of the feed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ping: bool,
    /// A ping that carries an example from the catalog. Its attempts say so in a header.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
    /// Its later place in the feed, if the publish was completed too late to take `seq` there.
    #[serde(rename = "refed", default, skip_serializing_if = "Option::is_none")]
    pub moved_feed_position: Option<Seq>,
    /// The end of the retention that was in force when it was accepted.
    pub until: Time,
    /// When the sweeper removes its data, if it was published with a shorter retention than its account's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_until: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventAlias {
    #[serde(deserialize_with = "as_stored")]
    pub name: Alias,
    /// The call that stored the event. Its repeats succeed, and any other call with this alias is refused.
    pub call: Seq,
}

impl Event {
    pub fn accepted_at(&self) -> Time {
        self.seq.time()
    }

    pub fn has_alias(&self, name: &str) -> bool {
        self.alias.as_ref().is_some_and(|alias| alias.name.as_str() == name)
    }

    pub fn feed_position(&self) -> &Seq {
        self.moved_feed_position.as_ref().unwrap_or(&self.seq)
    }

    /// An event can be in the feed twice, and an entry can be of an earlier event with its id. Only one entry counts.
    pub fn is_listed_by(&self, entry: &FeedEntry) -> bool {
        self.seq == entry.event_seq && *self.feed_position() == entry.position
    }

    /// Whether a feed entry that is written `now` is sure to land before any reader's mark has passed it.
    pub fn has_time_for_feed_entry(&self, now: Time) -> bool {
        now.since(self.feed_position().time()) < FEED_WINDOW / 2
    }

    /// Whether it can get a feed entry of its own at its place. One that missed its page, or is late, must move.
    pub fn can_have_own_feed_entry(&self, now: Time) -> bool {
        self.has_time_for_feed_entry(now) && self.feed_position().block().is_none()
    }

    /// Whether a reader's mark may have passed its place in the feed.
    pub fn is_late_for_feed(&self, now: Time) -> bool {
        now.since(self.feed_position().time()) >= FEED_WINDOW
    }

    /// `bytes` is the size of its data.
    pub fn feed_entry(&self, bytes: usize) -> FeedEntry {
        FeedEntry {
            tenant: self.tenant.clone(),
            position: self.feed_position().clone(),
            event: self.id.clone(),
            event_seq: self.seq.clone(),
            kind: self.kind.clone(),
            channels: self.channels.clone(),
            bytes,
            ping: self.ping,
            stored_until: self.stored_until(),
        }
    }

    pub fn is_retained(&self, policy: &Policy, now: Time) -> bool {
        now < self.until.min(self.accepted_at() + policy.retention())
    }

    /// A delivery made on the last day of retention may still wait for this payload.
    pub fn stored_until(&self) -> Time {
        self.until + MAX_WAIT
    }

    /// Books the removal of its data. That is a little after its retention, when no replay can still be adding a row.
    pub fn expire_data_early(&mut self) {
        self.data_until = (!self.data.is_empty()).then(|| self.until + hours(1));
    }

    pub fn remove_data(&mut self) {
        self.data = Vec::new();
        self.data_until = None;
    }

    /// The deliveries that publishing made.
    pub fn first_deliveries(&self) -> impl Iterator<Item = DeliveryId> {
        self.targets.keys().filter_map(|uid| self.first_delivery(uid))
    }

    /// The delivery that publishing made for `subscription`, if it made one.
    pub fn first_delivery(&self, subscription: &Uid) -> Option<DeliveryId> {
        (*self.targets.get(subscription)?)?;
        Some(DeliveryId { seq: self.seq.clone(), subscription: subscription.clone() })
    }

    /// Whether it was published while `subscription` was off.
    pub fn was_missed_by(&self, subscription: &Uid) -> bool {
        self.targets.get(subscription) == Some(&None)
    }

    /// Whether it matches `subscription` now, or was addressed to it whatever it asks for.
    pub fn is_for(&self, subscription: &Subscription, format: &Format, data: &Document<'_>) -> bool {
        let addressed = self.ping || self.kind == EventType::webhook_disabled();
        let is_meant = (addressed && self.targets.contains_key(&subscription.uid))
            || (!self.ping && subscription.asks_for_on(&self.channels, &self.kind, data));
        is_meant && (self.test || format.lets_through(&self.kind, &subscription.events))
    }

    /// The envelope. Ids and types need no escaping, and `data` must not be touched.
    pub fn body(&self, data: &RawValue) -> String {
        let (id, kind, timestamp) = (&self.id, &self.kind, self.accepted_at());
        format!(r#"{{"id":"{id}","type":"{kind}","timestamp":"{timestamp}","data":{data}}}"#)
    }
}

/// An event's place in its account's feed. It is written last, so it also marks a complete publish.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeedEntry {
    pub tenant: Tenant,
    pub position: Seq,
    pub event: EventId,
    pub event_seq: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
    /// The size of `data` before compression, so that a page can be cut before payloads are read.
    pub bytes: usize,
    /// Listed only so that erasing the account finds the event.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ping: bool,
    pub stored_until: Time,
}

impl FeedEntry {
    /// Whether a reader that asks for `kind`, or for everything, is to see it.
    pub fn is_listed_under(&self, kind: Option<&TypePattern>) -> bool {
        !self.ping && kind.is_none_or(|kind| kind.matches(&self.kind))
    }
}
