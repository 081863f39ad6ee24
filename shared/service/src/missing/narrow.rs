//! The chore that narrows a subscription's gap, so that a failure that has been made good costs no later count a long
//! scan.

use surehook_core::subscription::{Subscription, gap};
use surehook_store::error::Result;

use crate::missing::scan::{GapScan, Goal};
use crate::scheduler::chores::SubscriptionWithAccount;
use crate::scheduler::sweep::Sweep;

/// The read budget of one slice.
const UNITS_PER_SLICE: u64 = 1000;

/// Narrows the gap as far as one slice's budget goes. Returns the subscription if another slice can narrow it further.
/// Otherwise it sets the time of the sweeper's next look at the gap.
pub(crate) async fn run_slice(
    sweep: &Sweep<'_>,
    SubscriptionWithAccount { account, subscription }: SubscriptionWithAccount,
) -> Result<Option<SubscriptionWithAccount>> {
    // Both are read again, since a scan must know of every shard that the feed and the log have within the gap.
    let table = &sweep.cx.table;
    let (Some(account), Some(subscription)) = tokio::try_join!(table.reload(&account), table.reload(&*subscription))?
    else {
        return Ok(None);
    };

    let policy = sweep.cx.policy(&account);
    let Some(mut scan) = GapScan::new(sweep.cx, &account, &subscription, &policy, UNITS_PER_SLICE) else {
        return Ok(None);
    };
    scan.run(Goal::FirstOpen).await?;

    let now = sweep.cx.now();
    let mut has_more = false;
    let narrow = |subscription: &mut Subscription| {
        let gap_before = subscription.gap.clone();
        scan.narrow(subscription);
        has_more = scan.can_narrow_further() && subscription.gap != gap_before;
        if !has_more {
            let missing_until = scan.blocking_event_published_at().map(|at| at + policy.retention());
            gap::put_off_look(subscription, missing_until, now);
        }
    };
    match table.modify(&subscription, narrow).await? {
        Some(subscription) if has_more => {
            Ok(Some(SubscriptionWithAccount { account: account.into_inner(), subscription }))
        }
        _ => Ok(None),
    }
}
