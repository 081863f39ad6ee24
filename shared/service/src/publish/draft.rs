//! An event that is to be published, and the result of publishing it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::value::RawValue;
use surehook_core::delivery::Delivery;
use surehook_core::event::{ContentType, EventAlias};
use surehook_core::render::format::Format;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::matching::content_of;
use surehook_core::value::channels::Channels;
use surehook_core::value::document::Document;
use surehook_core::value::ids::{EventId, EventType, Tag, Uid};
use surehook_store::table::item::Stored;

/// Which of an account's subscriptions an event goes to.
#[derive(Clone)]
pub enum Audience {
    /// The subscriptions whose `events` and `filter` match.
    Matching,
    /// This subscription alone. The feed's readers do not see the event.
    Ping(Uid),
    /// This subscription alone, as with `Ping`. Each attempt also has a header that says that the event is a test.
    Test(Uid),
    /// Every active subscription except this one, whatever events it asks for.
    AllBut(Uid),
}

/// An event that is to be published.
pub struct Draft<'a> {
    /// The event's id. With `None`, an id is generated.
    pub id: Option<EventId>,
    /// The event's type, such as `invoice.paid`.
    pub kind: EventType,
    pub data: &'a RawValue,
    pub audience: Audience,
    /// The event's tags, without duplicates.
    pub tags: &'a [Tag],
    pub content_type: Option<&'a ContentType>,
    pub channels: Channels,
    /// A second name for the event, which must already be claimed for `id`.
    pub alias: Option<EventAlias>,
    /// The event's own retention, if that is shorter than its account's.
    pub retention: Option<Duration>,
}

/// The result of publishing a draft.
pub enum Published {
    Accepted {
        id: EventId,
        /// Whether an earlier call had stored the event.
        duplicate: bool,
        /// The deliveries for which this call sends wake messages. Empty if another call completed the publish.
        rows: Vec<Delivery>,
    },
    /// The id belongs to an event with another type or other data.
    Conflict(EventId),
}

impl<'a> Draft<'a> {
    /// Makes a draft without tags, content type, channels, alias or a retention of its own.
    pub fn new(id: Option<EventId>, kind: EventType, data: &'a RawValue, audience: Audience) -> Self {
        let channels = Channels::default();
        Self { id, kind, data, audience, tags: &[], content_type: None, channels, alias: None, retention: None }
    }

    /// Returns the subscriptions that the event goes to, each with its epoch, or with `None` if it is turned off.
    ///
    /// `account_format` is the payload format of the subscriptions that have none of their own.
    pub(crate) fn targets(
        &self,
        subscriptions: &[Stored<Subscription>],
        account_format: &Format,
    ) -> BTreeMap<Uid, Option<u32>> {
        let content = content_of(self.data, self.content_type);
        let data = Document::new(&content);
        let is_in_audience = |subscription: &&Stored<Subscription>| match &self.audience {
            Audience::Matching => subscription.matches_event(&self.channels, &self.kind, &data),
            Audience::Ping(uid) | Audience::Test(uid) => subscription.uid == *uid,
            Audience::AllBut(uid) => subscription.uid != *uid && subscription.is_active(),
        };
        let is_test = matches!(self.audience, Audience::Test(_));
        let format_allows_type = |subscription: &&Stored<Subscription>| {
            is_test || subscription.format_or(account_format).allows_type(&self.kind, &subscription.events)
        };
        subscriptions
            .iter()
            .filter(is_in_audience)
            .filter(format_allows_type)
            .map(|subscription| subscription.as_target())
            .collect()
    }
}
