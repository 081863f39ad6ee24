//! An event that is to be published, and the result of publishing it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::value::RawValue;
use surehook_core::delivery::Delivery;
use surehook_core::event::content::Content;
use surehook_core::event::headers::EventHeaders;
use surehook_core::event::{ContentType, EventAlias};
use surehook_core::render::format::Format;
use surehook_core::subscription::Subscription;
use surehook_core::value::channels::Channels;
use surehook_core::value::document::Document;
use surehook_core::value::ids::{EventId, EventType, Tag, Uid};
use surehook_core::value::trace::TraceParent;
use surehook_store::payload;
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
    pub content: Content<'a>,
    pub headers: EventHeaders,
    pub audience: Audience,
    /// The event's tags, without duplicates.
    pub tags: &'a [Tag],
    pub content_type: Option<&'a ContentType>,
    pub channels: Channels,
    /// A second name for the event, which must already be claimed for `id`.
    pub alias: Option<EventAlias>,
    /// The event's own retention, if that is shorter than its account's.
    pub retention: Option<Duration>,
    /// The publisher's place in a trace.
    pub trace: Option<TraceParent>,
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
    /// The id belongs to an event with another type, other data or other headers.
    Conflict(EventId),
}

impl<'a> Draft<'a> {
    /// Makes a draft without headers, tags, content type, channels, alias or a retention of its own.
    pub fn new(id: Option<EventId>, kind: EventType, data: &'a RawValue, audience: Audience) -> Self {
        Self::of_content(id, kind, Content::Json(Cow::Borrowed(data)), audience)
    }

    /// Makes a draft for the matching subscriptions, whose `body` a format without an envelope sends byte for byte.
    /// `body` may be any bytes, up to [`MAX_BODY_BYTES`](surehook_core::event::content::MAX_BODY_BYTES).
    pub fn raw(
        id: EventId,
        kind: EventType,
        body: &'a [u8],
        content_type: Option<&'a ContentType>,
        headers: EventHeaders,
    ) -> Self {
        let draft = Self::of_content(Some(id), kind, Content::Raw(body.into()), Audience::Matching);
        Self { content_type, headers, ..draft }
    }

    pub(crate) fn of_content(id: Option<EventId>, kind: EventType, content: Content<'a>, audience: Audience) -> Self {
        Self {
            id,
            kind,
            content,
            headers: EventHeaders::default(),
            audience,
            tags: &[],
            content_type: None,
            channels: Channels::default(),
            alias: None,
            retention: None,
            trace: None,
        }
    }

    /// Names what the draft has that functions of format 3 could not send, if it has any such thing.
    pub(crate) fn feature_of_format_4(&self) -> Option<&'static str> {
        if self.content.is_raw() {
            Some("a forwarded webhook")
        } else if !self.headers.is_empty() {
            Some("an event with headers")
        } else if !payload::fits_item(self.content.as_bytes().len()) {
            Some("data of over 256 KiB")
        } else {
            None
        }
    }

    /// Returns the subscriptions that the event goes to, each with its epoch, or with `None` if it is turned off.
    ///
    /// `account_format` is the payload format of the subscriptions that have none of their own.
    pub(crate) fn targets(
        &self,
        subscriptions: &[Stored<Subscription>],
        account_format: &Format,
    ) -> BTreeMap<Uid, Option<u32>> {
        let content = self.content.for_filters(self.content_type);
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
