//! Publishing: storing an event, with a delivery for each subscription that wants it.
//!
//! # Vocabulary
//!
//! - A *draft* is an event that is to be published. Its *targets* are the subscriptions that match it.
//!   Each target that is on gets a row.
//! - A *row* is a stored delivery, in its subscription's *log*. The *due index* lists waiting rows by time.
//! - A *seq* is an id that sorts by time. An event, its first rows and its feed entry share one seq.
//! - The *feed* is an account's list of events. A *block* is the feed entries of one group, stored as one item.
//! - A *group* is up to 25 events that are stored together. A *round* writes one kind of item for a whole group.
//! - A *repeat* is a call that publishes an id again. Every write is conditional, so a repeat completes what a dead
//!   call has left, and doubles nothing.
//! - An account's *hour* is one entry in the due index that stands for all rows of that hour. A very busy account is
//!   *sharded*: its feed and its logs take several partitions.
//! - The *storage format* is the version of the layout that every running function knows. It lags during an upgrade.
//!
//! # Flow
//!
//! 1. [`intake`] checks the events of an API call or of the ingest queue, and turns each into a [`draft`].
//!    [`message`] does so for Svix's API, and [`ping`] for an event that tests one subscription.
//! 2. `routing` gets the account and its subscriptions, from a cache where that is safe.
//! 3. This file gives each event its seq and its targets, prepares the subscriptions for new rows, and books the hour.
//! 4. `traffic` counts the events, to see when the account must be sharded.
//! 5. `rounds` writes each group's tag entries, then its events with any parts, and then its rows.
//! 6. `feed` writes the feed entries. A publish is complete once its feed entry is stored.
//! 7. `waking` sends the new rows' wake messages. [`crate::deliver`] takes over from there.

pub mod draft;
mod feed;
pub mod intake;
pub mod message;
pub mod ping;
mod rounds;
pub(crate) mod routing;
mod traffic;
mod waking;

use std::collections::BTreeSet;

use async_recursion::async_recursion as boxed;
use surehook_core::account::Account;
use surehook_core::counts::account_hour::Booking;
use surehook_core::counts::hour::Hour;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::planted::is_bug_planted;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, EventId, Seq};
use surehook_core::value::placement::BLOCK_EVENTS;
use surehook_core::value::time::Time;
use surehook_store::error::{Error, Result};
use surehook_store::table::gate::running_format;
use surehook_store::{fresh, payload, repo};

use crate::context::Context;
use crate::publish::draft::{Audience, Draft, Published};
use crate::publish::rounds::{Publication, PublishCall, PublishState};
use crate::publish::routing::Subscriptions;
use crate::{count, retention, trace, upgrade};

/// The most events that are stored together. A call that runs out of time has still completed its earlier groups.
const EVENTS_PER_GROUP: usize = BLOCK_EVENTS;

/// The first format whose functions read blocks of the feed.
const FORMAT_WITH_BLOCKS: u64 = 3;
/// The first format whose functions renew an account's `subscriptions_etag` when they change a subscription.
const FORMAT_WITH_SUBSCRIPTIONS_ETAG: u64 = 3;
/// The first format whose functions remove an event's data at the end of the event's own, shorter retention.
const FORMAT_WITH_EARLY_EXPIRY: u64 = 4;
/// The first format whose functions send events with parts, a raw body or headers.
const FORMAT_WITH_PARTS: u64 = 4;
/// The first format whose senders read a message that wakes several rows.
const FORMAT_WITH_SHARED_MESSAGES: u64 = 4;

/// For each draft: the event as this call built it, and the result of publishing it.
/// If the draft's id was taken, that event is not the stored one.
type EventsWithResults = Vec<(Event, Result<Published>)>;

/// Where a draft goes.
struct Placement {
    /// The number of the group that stores the draft. Groups are stored in the order of their numbers.
    group: usize,
    seq: Seq,
}

/// Publishes `drafts` for one account, reading its subscriptions afresh. Returns a result for each draft, in order.
pub(crate) async fn publish_drafts(
    cx: &Context,
    account: &Account,
    drafts: &[Draft<'_>],
) -> Result<Vec<Result<Published>>> {
    let subscriptions = repo::subscriptions::list(&cx.table, &account.tenant).await?;
    let results = publish_to(cx, account, subscriptions.into(), drafts).await?;
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Publishes a single draft, reading the account's subscriptions afresh.
pub async fn publish_one(cx: &Context, account: &Account, draft: Draft<'_>) -> Result<Published> {
    publish_drafts(cx, account, &[draft]).await?.pop().expect("a result for each draft")
}

/// Publishes `drafts` for one account, using its cached subscriptions if those are still valid.
///
/// `account` must have been read for this very call, since its etag says whether the subscriptions have changed.
pub(crate) async fn publish_using_cache(
    cx: &Context,
    account: &Account,
    drafts: &[Draft<'_>],
) -> Result<EventsWithResults> {
    let subscriptions = if upgrade::all_know_format(cx, FORMAT_WITH_SUBSCRIPTIONS_ETAG).await? {
        routing::cached_subscriptions(cx, account).await?
    } else {
        repo::subscriptions::list(&cx.table, &account.tenant).await?.into()
    };
    publish_to(cx, account, subscriptions, drafts).await
}

/// Publishes each of `drafts` to those of `subscriptions` that want it. Every publish goes through here.
#[boxed]
async fn publish_to<'d>(
    cx: &Context,
    account: &Account,
    subscriptions: Subscriptions,
    drafts: &[Draft<'d>],
) -> Result<EventsWithResults> {
    let policy = cx.policy(account);
    let storage_format = running_format(&cx.table, cx.now()).await?;
    let mut call = PublishCall {
        cx,
        account,
        policy,
        subscriptions,
        storage_format,
        began: cx.now(),
        rows_rely_on_hour: false,
        widened_subscriptions: Default::default(),
    };
    // The default retention can change without any call for this account, so a publish looks for such a change.
    retention::change::apply_changed_default(cx, account, &call.policy).await?;
    let logs_are_sharded = call.shard_logs_if_needed().await?;

    let now = cx.now();
    // The period of sharding may have ended during those writes.
    let use_shards = logs_are_sharded && account.is_sharded(now);
    let mut publications = Vec::new();
    for (draft, Placement { group, seq }) in drafts.iter().zip(call.placements(drafts, now)) {
        let seq = if use_shards { seq.sharded() } else { seq };
        let (event, parts) = call.build_event(draft, seq)?;
        let mut publication = Publication::new(event, &draft.content, parts, group);
        if storage_format < FORMAT_WITH_PARTS
            && let Some(feature) = draft.feature_of_format_4()
        {
            let why = format!("{feature} must wait for the upgrade to end");
            publication.state = PublishState::Finished(Err(Error::new("publish", why)));
        }
        publications.push(publication);
    }

    let row_ids: Vec<DeliveryId> =
        publications.iter().flat_map(|publication| publication.event.first_deliveries()).collect();
    call.book_trims(&row_ids).await?;
    let (is_booked, is_quiet) = tokio::join!(call.book_hour(&row_ids, now), call.note_traffic(drafts.len(), now));
    call.rows_rely_on_hour = is_booked?;

    call.store_in_groups(&mut publications).await;

    let results: Vec<_> = publications.into_iter().map(Publication::into_result).collect();
    call.wake_rows(&count_accepted(cx, &results), is_quiet && storage_format >= FORMAT_WITH_SHARED_MESSAGES).await;
    call.record_spans(drafts, &results);
    Ok(results)
}

/// Counts the accepted events in the metrics. Returns each with the rows whose first messages this call sends.
fn count_accepted<'r>(cx: &Context, results: &'r EventsWithResults) -> Vec<(&'r Event, &'r [Delivery])> {
    let mut accepted = Vec::new();
    for (event, result) in results {
        if let Ok(Published::Accepted { duplicate, rows, .. }) = result {
            cx.metrics.count(if *duplicate { "Duplicates" } else { "Published" }, 1);
            accepted.push((event, &rows[..]));
        }
    }
    accepted
}

impl PublishCall<'_> {
    fn record_spans(&self, drafts: &[Draft<'_>], results: &EventsWithResults) {
        let duration = self.cx.now().since(self.began);
        for (draft, (event, result)) in drafts.iter().zip(results) {
            let error = match result {
                Ok(Published::Accepted { .. }) => None,
                Ok(Published::Conflict(_)) => Some("its id belongs to another event".to_owned()),
                Err(_) => Some("it was not stored".to_owned()),
            };
            let ended = trace::Ended { place: event.trace, parent: draft.trace, duration, error };
            trace::record_publish(self.cx, &self.account.id, event, ended);
        }
    }

    /// Gives each draft its group and its seq. The seqs of a group lie in one block of the feed, where possible.
    fn placements(&self, drafts: &[Draft<'_>], now: Time) -> Vec<Placement> {
        let mut seen_ids = BTreeSet::new();
        let mut placements = Vec::new();
        for (group, drafts_of_group) in drafts.chunks(EVENTS_PER_GROUP).enumerate() {
            let uses_block = self.storage_format >= FORMAT_WITH_BLOCKS && drafts_of_group.len() > 1;
            let block = uses_block.then(|| fresh::seq(now));
            for (draft, index) in drafts_of_group.iter().zip(0..) {
                let repeats_an_id = draft.id.as_ref().is_some_and(|id| !seen_ids.insert(id));
                let placement = if repeats_an_id {
                    // Of two drafts with the same id, the earlier must win. So the later goes after all other groups.
                    Placement { group: drafts.len() + group, seq: fresh::seq(now) }
                } else if let Some(block) = &block {
                    Placement { group, seq: block.in_block(index) }
                } else {
                    Placement { group, seq: fresh::seq(now) }
                };
                placements.push(placement);
            }
        }
        placements
    }

    /// Builds the event to store for `draft`, which fixes the event's id, retention and targets.
    /// Returns the event, and the bytes of its parts if it has any.
    fn build_event(&self, draft: &Draft<'_>, seq: Seq) -> Result<(Event, Option<Vec<u8>>)> {
        let mut event = Event {
            tenant: self.account.tenant.clone(),
            id: draft.id.clone().unwrap_or_else(|| EventId::generated(&seq)),
            retained_until: seq.time() + draft.retention.unwrap_or(self.policy.retention()),
            seq,
            kind: draft.kind.clone(),
            data: Vec::new(),
            parts: None,
            leftover_parts: None,
            raw: false,
            headers: draft.headers.clone(),
            content_type: draft.content_type.cloned(),
            targets: draft.targets(&self.subscriptions, self.cx.payload_format(self.account)),
            tags: draft.tags.to_vec(),
            channels: draft.channels.clone(),
            alias: draft.alias.clone(),
            trace: trace::place_of_publish(self.cx, draft.trace),
            recall: None,
            ping: matches!(draft.audience, Audience::Ping(_) | Audience::Test(_)),
            test: matches!(draft.audience, Audience::Test(_)),
            moved_feed_position: None,
            first_moved_position: None,
            data_until: None,
        };
        let parts = payload::pack(&mut event, &draft.content)?;

        // During an upgrade from an earlier format, the account's migration books the early expiry instead.
        let has_shorter_retention = draft.retention.is_some_and(|retention| retention < self.policy.retention());
        if self.storage_format >= FORMAT_WITH_EARLY_EXPIRY && has_shorter_retention {
            event.expire_data_early();
        }
        Ok((event, parts))
    }

    /// Copies a sharded account's period of sharding to its subscriptions, so that the readers of their logs will look
    /// in the shards. Returns whether the account is sharded, and so whether rows may be written to shards.
    async fn shard_logs_if_needed(&self) -> Result<bool> {
        if !self.account.is_sharded(self.cx.now()) {
            return Ok(false);
        }
        if is_bug_planted("a log is sharded without a word to its readers") {
            return Ok(true);
        }
        let sharded_until = self.account.sharded.map(|period| period.until);
        let is_behind = |subscription: &Subscription| subscription.sharded.map(|period| period.until) < sharded_until;
        self.change_subscriptions(is_behind, |subscription| subscription.adopt_sharded_period(self.account)).await?;
        Ok(true)
    }

    /// Books the hour of `now` for the call's events and for `row_ids`. Returns false while counting is not on.
    pub(crate) async fn book_hour(&self, row_ids: &[DeliveryId], now: Time) -> Result<bool> {
        let with_rows = BTreeSet::from_iter(row_ids.iter().map(|id| &id.subscription_uid));
        let logs = self.subscriptions.iter().filter(|subscription| with_rows.contains(&subscription.uid));
        let hour = Hour::of(now);
        let booking = Booking {
            hour,
            logs: logs.map(|subscription| (subscription.uid.clone(), subscription.id.clone())).collect(),
            is_sharded: self.account.may_be_sharded_in(hour),
        };
        count::booking::book(self.cx, &self.account.tenant, &self.account.id, &booking).await
    }

    /// Books a trim for each log that gets one of `row_ids`, if the policy bounds the size of logs.
    async fn book_trims(&self, row_ids: &[DeliveryId]) -> Result<()> {
        let now = self.cx.now();
        let needs_trim = |subscription: &Subscription| {
            subscription.needs_trim_booked(&self.policy, now)
                && row_ids.iter().any(|id| id.subscription_uid == subscription.uid)
        };
        self.change_subscriptions(needs_trim, |subscription| subscription.book_trim_if_bounded(&self.policy, now)).await
    }

    /// Stores `change` to each subscription for which `needs_change` holds, and drops the cached copies if that may
    /// have made them stale.
    async fn change_subscriptions(
        &self,
        needs_change: impl Fn(&Subscription) -> bool,
        change: impl Fn(&mut Subscription),
    ) -> Result<()> {
        let to_change = Vec::from_iter(self.subscriptions.iter().filter(|subscription| needs_change(subscription)));
        let written = self.cx.table.modify_each(to_change, change).await;

        // A failed write may have taken effect too.
        let wrote_nothing = written.as_ref().is_ok_and(Vec::is_empty);
        if !wrote_nothing {
            routing::forget_subscriptions(self.cx, &self.account.tenant);
        }
        written.map(drop)
    }
}
