//! Missing events: counting, listing, recovering and dismissing them.

pub mod dismissing;
pub mod listing;
pub mod traces;
pub mod walk;

use futures::future::try_join_all;
use surehook_core::accounts::account::Account;
use surehook_core::jobs::replay::Replay;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::SubscriptionId;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::failure::Result;
use crate::missing::walk::{Goal, Missing, Walker};
use crate::services::Services;

/// The read units of one subscription's count. A small missing event takes a little over one.
pub const COUNT_UNITS: u64 = 5000;
/// The least that a subscription gets when a page counts for many.
const SMALLEST_SHARE: u64 = 100;

/// Counts for up to `units`. What it finds to have arrived is left out of later counts.
pub async fn count(
    cx: &Services,
    account: &Account,
    subscription: &Stored<Subscription>,
    units: u64,
) -> Result<Missing> {
    let policy = cx.policy(account);
    let Some(mut walker) = Walker::new(cx, account, subscription, &policy, units) else {
        return Ok(Missing::NONE);
    };
    walker.run(Goal::All).await?;
    if walker.has_news() && crate::missing::trusts_gaps(cx).await? {
        let narrow = |one: &mut Subscription| {
            surehook_core::subscriptions::gap::open_if_unknown(one, cx.now());
            walker.narrow(one);
            if walker.can_narrow_further() {
                surehook_core::subscriptions::gap::hasten_look(one, cx.now());
            }
        };
        let narrowed = cx.table.modify(subscription, narrow).await;
        _ = narrowed.inspect_err(|error| tracing::warn!(%error, "the next count will read as much again"));
    }
    Ok(walker.missing())
}

/// Each of `all` gets an equal part of `units`. One that is well reads nothing.
pub async fn count_each(cx: &Services, all: &[(&Account, &Stored<Subscription>)], units: u64) -> Result<Vec<Missing>> {
    let with_gap =
        all.iter().filter(|(_, one)| surehook_core::subscriptions::gap::extent(&one, cx.now()).is_some()).count();
    let share = (units / with_gap.max(1) as u64).max(SMALLEST_SHARE);
    let counting = all.iter().map(|(account, one)| crate::missing::count(cx, account, one, share));
    try_join_all(counting.collect::<Vec<_>>()).await
}

/// Whether every running function widens gaps.
pub(crate) async fn trusts_gaps(cx: &Services) -> surehook_store::error::Result<bool> {
    crate::services::all_know_format(cx, 4).await
}

pub async fn count_for(caller: &Caller, subscription: &Stored<Subscription>) -> Result<Missing> {
    crate::missing::count(&caller.services, &caller.account, subscription, COUNT_UNITS).await
}

/// Starts a job that resends every missing event, and brings every waiting retry forward.
pub async fn recover(caller: &Caller, id: &SubscriptionId) -> Result<Replay> {
    let subscription = crate::requested::replay::ready_subscription(caller, id).await?;
    crate::services::require_current_format(&caller.services, "recover").await?;
    let (id, now) = (caller.services.new_ids().seq, caller.services.now());
    crate::requested::replay::store(caller, Replay::recovery(id, &subscription, now)).await
}
