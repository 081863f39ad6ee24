//! Who is failing, who has been turned off, and turning those on again.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use surehook_core::accounts::account::Account;
use surehook_core::deliveries::health::Health;
use surehook_core::operator::operator_job::OperatorJob;
use surehook_core::operator::operator_notice::Change;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::table::ailing::{Ailing, AilingCursor};
use surehook_store::table::item::Stored;

use crate::failure::Result;
use crate::services::Services;

pub struct AilingPage {
    pub found: Vec<(Account, Stored<Subscription>)>,
    /// On all pages. If there are several, it also counts those whose failure clock has lapsed and is yet to be cleared.
    pub total: u64,
    pub next: Option<AilingCursor>,
    /// False while those that an earlier version stored are still being added.
    pub is_complete: bool,
}

pub struct TurnedOn {
    pub amount: u64,
    /// False if the time ran out first.
    pub is_all: bool,
}

pub async fn list(cx: &Services, health: Health, cursor: Option<&AilingCursor>, limit: usize) -> Result<AilingPage> {
    let is_complete = crate::operator::ailing::help_upgrade(cx, Deadline::after(seconds(5))).await?;
    let Ailing { mut found, total, next } =
        surehook_store::table::ailing::page(&cx.table, health, cursor, limit).await?;
    found.retain(|(account, subscription)| {
        let has_lapsed = subscription.failure_clock(&cx.policy(account), cx.now()).is_none();
        subscription.health() == Some(health) && !(health == Health::Failing && has_lapsed)
    });
    let total = if cursor.is_none() && next.is_none() { found.len() as u64 } else { total };
    Ok(AilingPage { total, found, next, is_complete })
}

/// Turns on the subscriptions that the server has turned off, or else only those that `job` has left out.
pub async fn turn_on_all(cx: &Services, job: Option<&OperatorJob>) -> Result<TurnedOn> {
    let (deadline, mut amount, mut cursor) = (Deadline::after(seconds(10)), 0, None);
    loop {
        let Ailing { mut found, next, .. } =
            surehook_store::table::ailing::page(&cx.table, Health::Off, cursor.as_ref(), 100).await?;
        found.retain(|(_, one)| job.is_none_or(|job| job.has_left_out(one)));
        let turned_on =
            try_join_all(found.iter().map(|(_, one)| crate::operator::ailing::turn_on(cx, one)).collect::<Vec<_>>())
                .await;
        // Also after a failure, since those that were turned on are no longer listed for a repeat to find.
        let accounts = BTreeMap::from_iter(found.iter().map(|(account, _)| (&account.id, &account.tenant)));
        let announcing = accounts.iter().map(|(id, tenant)| {
            surehook_store::table::account_copies::announce_subscriptions(&cx.table, id, tenant, cx.now())
        });
        try_join_all(announcing.collect::<Vec<_>>()).await?;
        amount += turned_on?.into_iter().filter(|is_on| *is_on).count() as u64;
        if next.is_none() || deadline.has_passed() {
            return Ok(TurnedOn { amount, is_all: next.is_none() });
        }
        cursor = next;
    }
}

/// False unless it was this call that turned it on.
async fn turn_on(cx: &Services, read: &Stored<Subscription>) -> Result<bool> {
    let (now, mut was_off) = (cx.now(), false);
    let resume = |subscription: &mut Subscription| {
        was_off = subscription.health() == Some(Health::Off);
        if was_off {
            subscription.resume(now);
            subscription.updated_at = now;
            crate::operator::notices::add(cx, Change::Updated, subscription);
        }
    };
    let is_there = cx.table.modify(read, resume).await?.is_some();
    Ok(is_there && was_off)
}

/// Whoever asks just after an upgrade should not have to wait for the sweeper. True once it is done.
async fn help_upgrade(cx: &Services, deadline: Deadline) -> Result<bool> {
    while let Some(upgrade) = crate::jobs::migrating::unfinished_upgrade(cx).await? {
        if deadline.has_passed() {
            return Ok(false);
        }
        surehook_store::table::upgrade::run_slice(&cx.table, &upgrade).await?;
    }
    Ok(true)
}
