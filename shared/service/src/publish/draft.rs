//! An event that is to be published, and what came of that.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::value::RawValue;
use surehook_core::channels::Channels;
use surehook_core::delivery::Delivery;
use surehook_core::document::Document;
use surehook_core::event::{ContentType, EventAlias};
use surehook_core::format::Format;
use surehook_core::ids::{EventId, EventType, Tag, Uid};
use surehook_core::matching::content_of;
use surehook_core::subscription::Subscription;
use surehook_store::table::Stored;

#[derive(Clone)]
pub enum Audience {
    /// The subscriptions whose `events` and `filter` match.
    Matching,
    /// This subscription alone, outside the feed.
    Ping(Uid),
    /// The same, marked as a test.
    Test(Uid),
    /// Every other active subscription, whatever it asks for.
    AllBut(Uid),
}

#[derive(Clone)]
pub struct Draft<'a> {
    pub id: Option<EventId>,
    pub kind: EventType,
    pub data: &'a RawValue,
    pub audience: Audience,
}

pub struct Tagged<'a> {
    pub draft: Draft<'a>,
    pub extras: Extras<'a>,
}

/// What few events have.
#[derive(Clone, Default)]
pub struct Extras<'a> {
    /// Each once.
    pub tags: &'a [Tag],
    pub content_type: Option<&'a ContentType>,
    pub channels: Channels,
    /// It must have been claimed for the draft's id.
    pub alias: Option<EventAlias>,
    /// One that is shorter than its account's.
    pub retention: Option<Duration>,
}

pub enum Published {
    Accepted {
        id: EventId,
        duplicate: bool,
        /// The deliveries that this call set going.
        rows: Vec<Delivery>,
    },
    /// The id belongs to an event with another type or other data.
    Conflict(EventId),
}

impl Tagged<'_> {
    /// The subscriptions that it is for, each with its epoch, or with none if it is off.
    pub(super) fn targets(
        &self,
        subscriptions: &[Stored<Subscription>],
        inherited: &Format,
    ) -> BTreeMap<Uid, Option<u32>> {
        let Self { draft, extras } = self;
        let content = content_of(draft.data, extras.content_type);
        let data = Document::new(&content);
        let is_target = |subscription: &&Stored<Subscription>| match &draft.audience {
            Audience::Matching => subscription.asks_for_on(&extras.channels, &draft.kind, &data),
            Audience::Ping(uid) | Audience::Test(uid) => subscription.uid == *uid,
            Audience::AllBut(uid) => subscription.uid != *uid && subscription.is_active(),
        };
        let can_take_it = |one: &&Stored<Subscription>| {
            matches!(draft.audience, Audience::Test(_))
                || one.format_or(inherited).lets_through(&draft.kind, &one.events)
        };
        subscriptions
            .iter()
            .filter(is_target)
            .filter(can_take_it)
            .map(|subscription| subscription.as_target())
            .collect()
    }
}
