//! Narrows a subscription's gap, so that a failure that has been made good costs no later count a long walk.

use surehook_core::subscriptions::subscription::Subscription;
use surehook_store::error::Result;

use crate::missing::walk::{Goal, Walker};
use crate::sweep::run::Sweep;
use crate::sweep::tending::Log;

const SLICE_UNITS: u64 = 1000;

/// One slice. It gives the log back if there is more to do.
pub(crate) async fn run_slice(sweep: &Sweep<'_>, Log { account, subscription }: Log) -> Result<Option<Log>> {
    // Read anew, since a walk must know of every shard that its time has been spread over.
    let table = &sweep.services.table;
    let (Some(account), Some(subscription)) = tokio::try_join!(table.reload(&account), table.reload(&*subscription))?
    else {
        return Ok(None);
    };
    let policy = sweep.services.policy(&account);
    let Some(mut walker) = Walker::new(sweep.services, &account, &subscription, &policy, SLICE_UNITS) else {
        return Ok(None);
    };
    walker.run(Goal::FirstOpen).await?;
    let (mut has_more, now) = (false, sweep.services.now());
    let narrow = |one: &mut Subscription| {
        let before = one.gap.clone();
        walker.narrow(one);
        has_more = walker.can_narrow_further() && one.gap != before;
        if !has_more {
            surehook_core::subscriptions::gap::put_off_look(
                one,
                walker.stuck_at_missing().map(|at| at + policy.retention()),
                now,
            );
        }
    };
    let narrowed = table.modify(&subscription, narrow).await?;
    Ok(narrowed.filter(|_| has_more).map(|subscription| Log { account: account.into_inner(), subscription }))
}
