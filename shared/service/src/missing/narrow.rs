//! Narrows a subscription's gap, so that a failure that has been made good costs no later count a long walk.

use surehook_core::subscription::{Subscription, gap};
use surehook_store::error::Result;

use crate::missing::scan::{GapScan, Goal};
use crate::scheduler::chores::OwnedSubscription;
use crate::scheduler::sweep::Sweep;

const SLICE_UNITS: u64 = 1000;

/// One slice. It gives the log back if there is more to do.
pub(crate) async fn run_slice(
    sweep: &Sweep<'_>,
    OwnedSubscription { account, subscription }: OwnedSubscription,
) -> Result<Option<OwnedSubscription>> {
    // Read anew, since a walk must know of every shard that its time has been spread over.
    let table = &sweep.cx.table;
    let (Some(account), Some(subscription)) = tokio::try_join!(table.reload(&account), table.reload(&*subscription))?
    else {
        return Ok(None);
    };
    let policy = sweep.cx.policy(&account);
    let Some(mut scan) = GapScan::new(sweep.cx, &account, &subscription, &policy, SLICE_UNITS) else {
        return Ok(None);
    };
    scan.run(Goal::FirstOpen).await?;
    let (mut has_more, now) = (false, sweep.cx.now());
    let narrow = |one: &mut Subscription| {
        let before = one.gap.clone();
        scan.narrow(one);
        has_more = scan.can_narrow_further() && one.gap != before;
        if !has_more {
            gap::put_off_look(one, scan.stuck_at_missing().map(|at| at + policy.retention()), now);
        }
    };
    let narrowed = table.modify(&subscription, narrow).await?;
    Ok(narrowed
        .filter(|_| has_more)
        .map(|subscription| OwnedSubscription { account: account.into_inner(), subscription }))
}
