//! Who is failing, who has been turned off, and turning those on again.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::job::operator_job::OperatorJob;
use surehook_core::operator::notice::SubscriptionNews;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::health::Health;
use surehook_core::value::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::repo;
use surehook_store::repo::unhealthy::{Unhealthy, UnhealthyCursor};
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::failure::Result;
use crate::{notify, upgrade};

pub struct UnhealthyPage {
    pub found: Vec<(Account, Stored<Subscription>)>,
    /// On all pages. If there are several, it also counts those whose failure clock has lapsed and is yet to be cleared.
    pub total: u64,
    pub next: Option<UnhealthyCursor>,
    /// False while those that an earlier version stored are still being added.
    pub is_complete: bool,
}

pub struct TurnedOn {
    pub amount: u64,
    /// False if the time ran out first.
    pub is_all: bool,
}

pub async fn list(
    cx: &Context,
    health: Health,
    cursor: Option<&UnhealthyCursor>,
    limit: usize,
) -> Result<UnhealthyPage> {
    let is_complete = help_upgrade(cx, Deadline::after(seconds(5))).await?;
    let Unhealthy { mut found, total, next } = repo::unhealthy::page(&cx.table, health, cursor, limit).await?;
    found.retain(|(account, subscription)| {
        let has_lapsed = subscription.failure_clock(&cx.policy(account), cx.now()).is_none();
        subscription.health() == Some(health) && !(health == Health::Failing && has_lapsed)
    });
    let total = if cursor.is_none() && next.is_none() { found.len() as u64 } else { total };
    Ok(UnhealthyPage { total, found, next, is_complete })
}

/// Turns on the subscriptions that the server has turned off, or else only those that `job` has left out.
pub async fn turn_on_all(cx: &Context, job: Option<&OperatorJob>) -> Result<TurnedOn> {
    let (deadline, mut amount, mut cursor) = (Deadline::after(seconds(10)), 0, None);
    loop {
        let Unhealthy { mut found, next, .. } =
            repo::unhealthy::page(&cx.table, Health::Off, cursor.as_ref(), 100).await?;
        found.retain(|(_, one)| job.is_none_or(|job| job.has_left_out(one)));
        let turned_on = try_join_all(found.iter().map(|(_, one)| turn_on(cx, one)).collect::<Vec<_>>()).await;
        // Also after a failure, since those that were turned on are no longer listed for a repeat to find.
        let accounts = BTreeMap::from_iter(found.iter().map(|(account, _)| (&account.id, &account.tenant)));
        let announcing = accounts
            .iter()
            .map(|(id, tenant)| repo::account_copies::announce_subscriptions(&cx.table, id, tenant, cx.now()));
        try_join_all(announcing.collect::<Vec<_>>()).await?;
        amount += turned_on?.into_iter().filter(|is_on| *is_on).count() as u64;
        if next.is_none() || deadline.has_passed() {
            return Ok(TurnedOn { amount, is_all: next.is_none() });
        }
        cursor = next;
    }
}

/// False unless it was this call that turned it on.
async fn turn_on(cx: &Context, read: &Stored<Subscription>) -> Result<bool> {
    let (now, mut was_off) = (cx.now(), false);
    let resume = |subscription: &mut Subscription| {
        was_off = subscription.health() == Some(Health::Off);
        if was_off {
            subscription.resume(now);
            subscription.updated_at = now;
            notify::outbox::add(cx, SubscriptionNews::Updated, subscription);
        }
    };
    let is_there = cx.table.modify(read, resume).await?.is_some();
    Ok(is_there && was_off)
}

/// Whoever asks just after an upgrade should not have to wait for the sweeper. True once it is done.
async fn help_upgrade(cx: &Context, deadline: Deadline) -> Result<bool> {
    while let Some(upgrade) = upgrade::migration::unfinished_upgrade(cx).await? {
        if deadline.has_passed() {
            return Ok(false);
        }
        repo::upgrade::run_slice(&cx.table, &upgrade).await?;
    }
    Ok(true)
}
