//! An *event* is something that happened, recorded once for an account.
//!
//! A publish writes the event, then a delivery for each of its *targets* that is on, and last a *feed entry*.
//! The targets are the subscriptions that matched.
//!
//! The *feed* is the account's list of events. It is read only up to the *high-water mark*, behind which no further
//! entry can appear. The entries of a batch can share a [block](feed_block).
//!
//! An event has [`content`], which is stored in [`parts`] if it is large, and may have [`headers`] of its own.
//!
//! An event is also listed under each of its [`tags`]. Its [`history`] leads to its resends and its trimmed rows.

pub mod content;
pub mod feed_block;
pub mod filter;
pub mod headers;
pub mod history;
pub mod parts;
mod recalled;
pub mod tags;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::account::policy::Policy;
use crate::checked_text;
use crate::event::content::{Content, ShownData};
use crate::event::headers::EventHeaders;
use crate::event::parts::DataParts;
use crate::event::recalled::RecallState;
use crate::planted::is_bug_planted;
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
use crate::value::trace::TraceParent;

/// The most bytes in the `data` of a publish.
pub const MAX_DATA_BYTES: usize = 1024 * 1024;
/// How long after a short retention of its own an event loses its data.
const DATA_REMOVAL_DELAY: Duration = hours(1);

checked_text!(
    /// The media type of an event whose data is text, and not JSON.
    ContentType,
    |text| {
        let is_printable = text.len() <= 256 && text.bytes().all(|b| b == b' ' || b.is_ascii_graphic());
        is_printable && text.parse::<mime::Mime>().is_ok_and(|mime| !mime.subtype().as_str().is_empty())
    },
    "must be a media type of up to 256 characters, such as application/xml"
);

impl ContentType {
    /// Checks that `data` is a JSON string, as the data of an event with a content type must be.
    pub fn check_data(&self, data: &RawValue) -> Result<(), InvalidField> {
        let why = "must be a string of valid Unicode when there is a contentType; put the whole body into one";
        serde_json::from_str::<String>(data.get()).map(drop).map_err(|_| InvalidField::new("data", why))
    }
}

/// The time up to which the feed is complete: no further entry can appear before it.
pub fn high_water_mark(now: Time) -> Time {
    if is_bug_planted("the feed's mark allows for no skew") {
        return now - FEED_WINDOW;
    }
    now - FEED_WINDOW - CLOCK_SKEW
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub tenant: Tenant,
    pub id: EventId,
    /// When the event was accepted. Its first deliveries and its feed entry take this seq as their position.
    pub seq: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    /// The content, compressed. Empty if the content is in `parts`, and once the event has lost its data.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<DataParts>,
    /// How many parts are still to be deleted, now that the event has lost its data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leftover_parts: Option<usize>,
    /// Whether the content is a body of any bytes, and not a publisher's JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub raw: bool,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "EventHeaders::is_empty")]
    pub headers: EventHeaders,
    /// The type of the body under a format without an envelope. Unless the event is `raw`, its content is then a JSON
    /// string, whose text is that body.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub content_type: Option<ContentType>,
    /// The subscriptions that matched, each with its epoch at the time, or with `None` if it was off.
    pub targets: BTreeMap<Uid, Option<u32>>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<EventAlias>,
    /// The place in a trace that the event's attempts hang from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<TraceParent>,
    /// Set once the event has been recalled. From then on nothing may send or show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recall: Option<RecallState>,
    /// Whether the event is a ping, which goes to its one target and is not shown in the feed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ping: bool,
    /// Whether the event is a ping that carries an example from the catalog. Its attempts say so in a header.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
    /// The event's later position in the feed, if the publish was completed too late to take `seq` there.
    #[serde(rename = "refed", default, skip_serializing_if = "Option::is_none")]
    pub moved_feed_position: Option<Seq>,
    /// Where the event moved first. Set only if it has moved again since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_moved_position: Option<Seq>,
    /// The end of the retention that was in force when the event was accepted.
    #[serde(rename = "until")]
    pub retained_until: Time,
    /// When the sweeper removes `data`. Set if the event was published with a shorter retention than its account's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_until: Option<Time>,
}

/// A second name for an event, which Svix's API calls `eventId`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventAlias {
    #[serde(deserialize_with = "as_stored")]
    pub name: Alias,
    /// The call that stored the event. Repeats of that call succeed, and any other call with this alias is refused.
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

    pub fn move_in_feed(&mut self, position: Seq) {
        let left = self.moved_feed_position.replace(position);
        self.first_moved_position = self.first_moved_position.take().or(left);
    }

    /// The first position at which the event could have a feed entry of its own. Of several calls that race to publish
    /// the event, the one that writes the item there sends the wake messages.
    pub fn deciding_position(&self) -> &Seq {
        match self.seq.block() {
            None => &self.seq,
            Some(_) => self.first_moved_position.as_ref().unwrap_or(self.feed_position()),
        }
    }

    /// Makes a hidden entry that only occupies the [deciding position](Self::deciding_position).
    pub fn placeholder_entry(&self) -> FeedEntry {
        let position = self.deciding_position().clone();
        FeedEntry { position, hidden: true, channels: Channels::default(), ..self.feed_entry(0) }
    }

    /// Whether `entry` is the one feed entry that counts for this event. An event that has moved can be in the feed
    /// twice, and an entry can belong to an earlier event with the same id.
    pub fn is_listed_by(&self, entry: &FeedEntry) -> bool {
        self.seq == entry.event_seq && *self.feed_position() == entry.position
    }

    /// Whether a feed entry that is written `now` is sure to land before any reader's high-water mark has passed it.
    pub fn has_time_for_feed_entry(&self, now: Time) -> bool {
        now.since(self.feed_position().time()) < FEED_WINDOW / 2
    }

    /// Whether the event can get a feed entry of its own at its position. An event that is late, or that its block left
    /// out, must move to a new position instead.
    pub fn can_have_own_feed_entry(&self, now: Time) -> bool {
        self.has_time_for_feed_entry(now) && self.feed_position().block().is_none()
    }

    /// Whether a reader's high-water mark may have passed the event's position in the feed.
    pub fn is_late_for_feed(&self, now: Time) -> bool {
        now.since(self.feed_position().time()) >= FEED_WINDOW
    }

    /// Makes the event's feed entry. `bytes` is the size of its content and headers.
    pub fn feed_entry(&self, bytes: usize) -> FeedEntry {
        FeedEntry {
            tenant: self.tenant.clone(),
            position: self.feed_position().clone(),
            event: self.id.clone(),
            event_seq: self.seq.clone(),
            kind: self.kind.clone(),
            channels: self.channels.clone(),
            bytes,
            hidden: self.ping,
            stored_until: self.stored_until(),
        }
    }

    /// Whether the event is within both the retention that it was accepted under and that of `policy`.
    pub fn is_retained(&self, policy: &Policy, now: Time) -> bool {
        now < self.retained_until.min(self.accepted_at() + policy.retention())
    }

    /// When the event stops being stored. That is later than the end of its retention, since a delivery made on the
    /// last day may still wait for the data.
    pub fn stored_until(&self) -> Time {
        self.retained_until + MAX_WAIT
    }

    /// Books the removal of the event's data for a little after its retention, when no replay can still be adding a
    /// row.
    pub fn expire_data_early(&mut self) {
        self.data_until = self.has_data().then(|| self.retained_until + DATA_REMOVAL_DELAY);
    }

    /// Removes the content and the headers.
    pub fn remove_data(&mut self) {
        self.data = Vec::new();
        self.leftover_parts = self.parts.take().map(|parts| parts.count).or(self.leftover_parts);
        self.headers = EventHeaders::default();
        self.data_until = None;
    }

    /// The ids of the deliveries that publishing made.
    pub fn first_deliveries(&self) -> impl Iterator<Item = DeliveryId> {
        self.targets.keys().filter_map(|uid| self.first_delivery(uid))
    }

    /// The id of the delivery that publishing made for `subscription`, if it made one.
    pub fn first_delivery(&self, subscription: &Uid) -> Option<DeliveryId> {
        let was_on = self.targets.get(subscription)?.is_some();
        was_on.then(|| DeliveryId { seq: self.seq.clone(), subscription_uid: subscription.clone() })
    }

    /// Whether the event matched `subscription`, but was published while that was off.
    pub fn was_missed_by(&self, subscription: &Uid) -> bool {
        self.targets.get(subscription) == Some(&None)
    }

    /// Whether the event may be sent to `subscription`: it matches what the subscription asks for today, or was
    /// addressed to it regardless. Unless the event is a test, `format` must also let its type through.
    pub fn is_for(&self, subscription: &Subscription, format: &Format, data: &Document<'_>) -> bool {
        let has_addressees = self.ping || self.kind == EventType::webhook_disabled();
        let is_addressee = has_addressees && self.targets.contains_key(&subscription.uid);
        let is_wanted = is_addressee || (!self.ping && subscription.matches_event(&self.channels, &self.kind, data));
        is_wanted && (self.test || format.allows_type(&self.kind, &subscription.events))
    }

    /// Returns the envelope around `content`, as JSON.
    pub fn envelope(&self, content: &Content<'_>) -> String {
        self.envelope_with(content, "")
    }

    /// Returns the event as the API shows it: the envelope, with the event's headers and a raw body's content type.
    pub fn shown(&self, content: &Content<'_>) -> String {
        let mut fields = String::new();
        if let Some(content_type) = self.content_type.as_ref().filter(|_| self.raw) {
            fields += &format!(r#","contentType":{}"#, serde_json::json!(content_type));
        }
        if !self.headers.is_empty() {
            fields += &format!(r#","headers":{}"#, self.headers.to_json());
        }
        self.envelope_with(content, &fields)
    }

    /// The envelope is written by hand, since `data` must stay exactly as it was published. Ids and types need no
    /// escaping. `fields` are further fields, each after a comma.
    fn envelope_with(&self, content: &Content<'_>, fields: &str) -> String {
        let Self { id, kind, .. } = self;
        let timestamp = self.accepted_at();
        let data = content.shown();
        let encoding = if matches!(data, ShownData::Base64(_)) { r#","dataEncoding":"base64""# } else { "" };
        let start = format!(r#"{{"id":"{id}","type":"{kind}","timestamp":"{timestamp}"{fields}{encoding},"data":"#);
        data.between(&start, "}")
    }
}

/// An event's entry in its account's feed. The entry is written last, so it also shows that the publish is complete.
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
    /// The [size](Content::size) of the event's content and headers, so that a page can be cut before any is read.
    pub bytes: usize,
    /// Set on a [placeholder](Event::placeholder_entry), and on the entry of a ping. A ping has an entry only so that
    /// erasing the account finds the event.
    #[serde(rename = "ping", default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    pub stored_until: Time,
}

impl FeedEntry {
    /// Whether the entry is shown to a reader that asks for the types `kind`, or with `None` for all types.
    pub fn is_listed_under(&self, kind: Option<&TypePattern>) -> bool {
        !self.hidden && kind.is_none_or(|kind| kind.matches(&self.kind))
    }
}
