//! A publish from start to end.

pub mod draft;
mod feed;
pub mod intake;
mod marker;
pub mod message;
pub mod ping;
mod rounds;
mod routing;

use std::collections::HashSet;

use surehook_core::account::Account;
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, EventId, Seq};
use surehook_core::value::placement::BLOCK_EVENTS;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::table::gate::running_format;
use surehook_store::{fresh, payload, repo};

use crate::context::Context;
use crate::publish::draft::{Audience, Draft, Published};
use crate::publish::rounds::{Publication, PublishCall};
use crate::publish::routing::Subscriptions;
use crate::{retention, upgrade};

/// Events that are stored together. A call that runs out of time has still completed its earlier groups.
const GROUP: usize = BLOCK_EVENTS;

/// Each event as the call made it, which is the stored one unless it is a duplicate, and what came of it.
type Results = Vec<(Event, Result<Published>)>;

/// Publishes `drafts` for one account, with a result for each, in order.
pub(crate) async fn drafts(cx: &Context, account: &Account, drafts: &[Draft<'_>]) -> Result<Vec<Result<Published>>> {
    let subscriptions = repo::subscriptions::list(&cx.table, &account.tenant).await?;
    let results = to_subscriptions(cx, account, subscriptions.into(), drafts).await?;
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

pub async fn one(cx: &Context, account: &Account, draft: Draft<'_>) -> Result<Published> {
    drafts(cx, account, &[draft]).await?.pop().expect("a result for each draft")
}

/// `account` must have been read for this very call, since it tells whether its subscriptions have changed.
pub(crate) async fn with_recent_subscriptions(
    cx: &Context,
    account: &Account,
    drafts: &[Draft<'_>],
) -> Result<Results> {
    // Before format 3, a function changes a subscription without a word to the account.
    let subscriptions = match upgrade::all_know_format(cx, 3).await? {
        true => routing::recent_subscriptions(cx, account).await?,
        false => repo::subscriptions::list(&cx.table, &account.tenant).await?.into(),
    };
    to_subscriptions(cx, account, subscriptions, drafts).await
}

async fn to_subscriptions(
    cx: &Context,
    account: &Account,
    subscriptions: Subscriptions,
    drafts: &[Draft<'_>],
) -> Result<Results> {
    let (policy, format) = (cx.policy(account), running_format(&cx.table, cx.now()).await?);
    let publisher = PublishCall { cx, account, policy, subscriptions, format, widened: Default::default() };
    retention::change::notice_new_default(cx, account, &publisher.policy).await?;
    let is_sharded = publisher.shard_logs().await?;
    let now = cx.now();
    let (mut groups, mut publications) = (Vec::new(), Vec::new());
    for (draft, (group, seq)) in drafts.iter().zip(publisher.places(drafts, now)) {
        let seq = if is_sharded && account.is_sharded(now) { seq.sharded() } else { seq };
        publications.push(publisher.prepare(draft, seq)?);
        groups.push(group);
    }
    let rows: Vec<DeliveryId> = publications.iter().flat_map(|one| one.event.first_deliveries()).collect();
    publisher.book_trims(&rows).await?;
    publisher.mark(drafts.len(), &rows, now).await;

    let mut in_order: Vec<_> = groups.into_iter().zip(&mut publications).collect();
    in_order.sort_by_key(|(group, _)| *group);
    for group in in_order.chunk_by_mut(|(first, _), (second, _)| first == second) {
        publisher.store(&mut group.iter_mut().map(|(_, one)| &mut **one).collect::<Vec<_>>()).await;
    }

    let results: Vec<_> = publications.into_iter().map(Publication::into_result).collect();
    let mut to_wake = Vec::new();
    for (_, result) in &results {
        if let Ok(Published::Accepted { duplicate, rows, .. }) = result {
            cx.metrics.count(if *duplicate { "Duplicates" } else { "Published" }, 1);
            to_wake.extend(rows.iter().map(|row| (row, 0)));
        }
    }
    cx.queues.wake(&to_wake, cx.now()).await;
    Ok(results)
}

impl PublishCall<'_> {
    /// The group and the seq of each draft. A group shares a page of the feed.
    fn places(&self, drafts: &[Draft<'_>], now: Time) -> Vec<(usize, Seq)> {
        let (mut seen, mut places) = (HashSet::new(), Vec::new());
        for (group, drafts_of_group) in drafts.chunks(GROUP).enumerate() {
            let page = (self.format >= 3 && drafts_of_group.len() > 1).then(|| fresh::seq(now));
            for (draft, index) in drafts_of_group.iter().zip(0..) {
                // Of two with one id, the earlier must be the one that counts.
                let is_repeat = draft.id.as_ref().is_some_and(|id| !seen.insert(id));
                let in_block = page.as_ref().filter(|_| !is_repeat).map(|page| page.in_block(index));
                let group = if is_repeat { drafts.len() + group } else { group };
                places.push((group, in_block.unwrap_or_else(|| fresh::seq(now))));
            }
        }
        places
    }

    fn prepare<'d>(&self, draft: &Draft<'d>, seq: Seq) -> Result<Publication<'d>> {
        let retention = draft.retention;
        let mut event = Event {
            tenant: self.account.tenant.clone(),
            id: draft.id.clone().unwrap_or_else(|| EventId::generated(&seq)),
            until: seq.time() + retention.unwrap_or(self.policy.retention()),
            seq,
            kind: draft.kind.clone(),
            data: payload::compress(draft.data)?,
            content_type: draft.content_type.cloned(),
            targets: draft.targets(&self.subscriptions, self.cx.format(self.account)),
            tags: draft.tags.to_vec(),
            channels: draft.channels.clone(),
            alias: draft.alias.clone(),
            recall: None,
            ping: matches!(draft.audience, Audience::Ping(_) | Audience::Test(_)),
            test: matches!(draft.audience, Audience::Test(_)),
            moved_feed_position: None,
            data_until: None,
        };
        // Until every function knows of this, the migration books it.
        if self.format >= 4 && retention.is_some_and(|own| own < self.policy.retention()) {
            event.expire_data_early();
        }
        Ok(Publication::new(event, draft.data))
    }

    /// Tells the logs' readers before any row is spread. False if the account is not.
    async fn shard_logs(&self) -> Result<bool> {
        if !self.account.is_sharded(self.cx.now()) {
            return Ok(false);
        }
        let is_behind =
            |one: &Subscription| one.sharded.map(|one| one.until) < self.account.sharded.map(|one| one.until);
        self.change_subscriptions(is_behind, |subscription| subscription.shard_like(self.account)).await.map(|()| true)
    }

    async fn book_trims(&self, rows: &[DeliveryId]) -> Result<()> {
        let now = self.cx.now();
        let needs_it = |one: &Subscription| {
            one.needs_trim_booked(&self.policy, now) && rows.iter().any(|row| row.subscription == one.uid)
        };
        self.change_subscriptions(needs_it, |subscription| subscription.book_trim_if_bounded(&self.policy, now)).await
    }

    async fn change_subscriptions(
        &self,
        needs_it: impl Fn(&Subscription) -> bool,
        change: impl Fn(&mut Subscription),
    ) -> Result<()> {
        let needing = Vec::from_iter(self.subscriptions.iter().filter(|one| needs_it(one)));
        let changed = self.cx.table.modify_each(needing, change).await;
        if !changed.as_ref().is_ok_and(Vec::is_empty) {
            routing::forget_subscriptions(self.cx, &self.account.tenant);
        }
        changed.map(drop)
    }
}
