//! Missing events: counting, listing, recovering and dismissing them.
//!
//! An event is *missing* at a subscription if it was meant for the subscription, and every delivery of it failed or
//! none was made. [`Subscription::is_missing`] is the exact rule. A subscription stores no list of such events, but
//! only its [*gap*](gap): a stretch of time that covers every missing event and every delivery that waits for a retry.
//!
//! A [`scan`] goes through the gap to find them. What a scan finds to be settled is cut from the start of the gap,
//! which *narrows* the gap. The sweeper also narrows gaps, as a chore. A recovery resends what is missing, and a
//! [dismissal](dismiss) declares that it is not wanted.

pub mod dismiss;
pub mod list;
pub(crate) mod narrow;
pub mod scan;
pub(crate) mod trace;

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::job::replay::Replay;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::SubscriptionId;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::context::Context;
use crate::failure::Result;
use crate::missing::scan::{GapScan, Goal, MissingCounts};
use crate::{replay, upgrade};

/// The read budget for counting one subscription. A small missing event takes a little over one unit.
const COUNT_UNITS: u64 = 5000;
/// The smallest read budget that a subscription gets when many subscriptions are counted together.
const MIN_UNITS_PER_COUNT: u64 = 100;

/// Counts the missing events of each of `subscriptions`, side by side.
///
/// The subscriptions that have a gap get equal parts of the read budget `units`. The others cost no read.
#[boxed]
pub async fn count_each(
    cx: &Context,
    subscriptions: &[(&Account, &Stored<Subscription>)],
    units: u64,
) -> Result<Vec<MissingCounts>> {
    let with_gap = subscriptions.iter().filter(|(_, subscription)| gap::extent(subscription, cx.now()).is_some());
    let units_each = (units / with_gap.count().max(1) as u64).max(MIN_UNITS_PER_COUNT);
    let counts = subscriptions.iter().map(|(account, subscription)| count(cx, account, subscription, units_each));
    try_join_all(counts.collect::<Vec<_>>()).await
}

/// Counts the missing events of one of the caller's subscriptions.
#[boxed]
pub async fn count_for(caller: &Caller, subscription: &Stored<Subscription>) -> Result<MissingCounts> {
    count(&caller.cx, &caller.account, subscription, COUNT_UNITS).await
}

/// Starts a job that resends every missing event, and brings every waiting retry forward.
#[boxed]
pub async fn recover(caller: &Caller, id: &SubscriptionId) -> Result<Replay> {
    let subscription = replay::ready_subscription(caller, id).await?;
    upgrade::require_current_format(&caller.cx, "recover").await?;
    let replay_id = caller.cx.ids_for_call().seq;
    replay::store(caller, Replay::recovery(replay_id, &subscription, caller.cx.now())).await
}

/// Counts a subscription's missing events, within a read budget of `units`.
///
/// It also stores a narrower gap, so that later counts skip the events that this count found to be settled.
async fn count(
    cx: &Context,
    account: &Account,
    subscription: &Stored<Subscription>,
    units: u64,
) -> Result<MissingCounts> {
    let policy = cx.policy(account);
    let Some(mut scan) = GapScan::new(cx, account, subscription, &policy, units) else {
        return Ok(MissingCounts::NONE);
    };
    scan.run(Goal::All).await?;

    if scan.is_worth_storing() && upgrade::trusts_gaps(cx).await? {
        let narrow = |subscription: &mut Subscription| {
            gap::open_if_unknown(subscription, cx.now());
            scan.narrow(subscription);
            if scan.can_narrow_further() {
                gap::narrow_soon(subscription, cx.now());
            }
        };
        if let Err(error) = cx.table.modify(subscription, narrow).await {
            tracing::warn!(%error, "the next count will read as much again");
        }
    }
    Ok(scan.counts())
}
