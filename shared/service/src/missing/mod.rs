//! Missing events: counting, listing, recovering and dismissing them.

pub mod dismiss;
pub mod list;
pub(crate) mod narrow;
pub mod scan;
pub(crate) mod trace;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::job::replay::Replay;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::SubscriptionId;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::context::Context;
use crate::failure::Result;
use crate::missing::scan::{GapScan, Goal, Missing};
use crate::{replay, upgrade};

/// The read units of one subscription's count. A small missing event takes a little over one.
const COUNT_UNITS: u64 = 5000;
/// The least that a subscription gets when a page counts for many.
const SMALLEST_SHARE: u64 = 100;

/// Counts for up to `units`. What it finds to have arrived is left out of later counts.
async fn count(cx: &Context, account: &Account, subscription: &Stored<Subscription>, units: u64) -> Result<Missing> {
    let policy = cx.policy(account);
    let Some(mut scan) = GapScan::new(cx, account, subscription, &policy, units) else {
        return Ok(Missing::NONE);
    };
    scan.run(Goal::All).await?;
    if scan.has_news() && upgrade::trusts_gaps(cx).await? {
        let narrow = |one: &mut Subscription| {
            gap::open_if_unknown(one, cx.now());
            scan.narrow(one);
            if scan.can_narrow_further() {
                gap::hasten_look(one, cx.now());
            }
        };
        let narrowed = cx.table.modify(subscription, narrow).await;
        _ = narrowed.inspect_err(|error| tracing::warn!(%error, "the next count will read as much again"));
    }
    Ok(scan.missing())
}

/// Each of `all` gets an equal part of `units`. One that is well reads nothing.
pub async fn count_each(cx: &Context, all: &[(&Account, &Stored<Subscription>)], units: u64) -> Result<Vec<Missing>> {
    let with_gap = all.iter().filter(|(_, one)| gap::extent(one, cx.now()).is_some()).count();
    let share = (units / with_gap.max(1) as u64).max(SMALLEST_SHARE);
    let counting = all.iter().map(|(account, one)| count(cx, account, one, share));
    try_join_all(counting.collect::<Vec<_>>()).await
}

pub async fn count_for(caller: &Caller, subscription: &Stored<Subscription>) -> Result<Missing> {
    count(&caller.cx, &caller.account, subscription, COUNT_UNITS).await
}

/// Starts a job that resends every missing event, and brings every waiting retry forward.
pub async fn recover(caller: &Caller, id: &SubscriptionId) -> Result<Replay> {
    let subscription = replay::ready_subscription(caller, id).await?;
    upgrade::require_current_format(&caller.cx, "recover").await?;
    let (id, now) = (caller.cx.new_ids().seq, caller.cx.now());
    replay::store(caller, Replay::recovery(id, &subscription, now)).await
}
