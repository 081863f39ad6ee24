//! Subscriptions' short chores: the health check, then the notices. The long ones come after all of those.

use std::time::Duration;

use surehook_core::account::Account;
use surehook_core::subscription::{Subscription, gap};
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::notify;
use crate::scheduler::sweep::Sweep;

/// A subscription that is owed a long chore: a trim, or a look at its gap.
#[derive(Clone)]
pub(crate) struct OwnedSubscription {
    pub account: Account,
    pub subscription: Stored<Subscription>,
}

/// All are checked before any notice, so that none goes to one that this sweep turns off.
/// Returns those that are due for a long chore.
pub(crate) async fn do_short_chores(
    sweep: &Sweep<'_>,
    subscriptions: Vec<Stored<Subscription>>,
) -> Vec<OwnedSubscription> {
    let checked =
        sweep.each(subscriptions.into_iter().map(|subscription| check_health(sweep, subscription)).collect()).await;
    let outbox = checked.iter().flatten().flat_map(|(_, subscription)| &subscription.outbox).collect();
    let has_flushed = sweep.checked(notify::flush::notices(sweep, outbox).await).is_some();
    let follow_up = |(account, mut subscription): (Account, Stored<Subscription>)| async move {
        // A notice that fails must not keep the log from being trimmed.
        if has_flushed
            && let Some(notices_flushed) = sweep.checked(notify::outbox::clear(sweep.cx, &subscription).await).flatten()
        {
            subscription = notices_flushed;
        }
        sweep.checked(notify::disabled::send_due(sweep, &account, &subscription).await);
        let is_due =
            subscription.trim_at().into_iter().chain(gap::look_at(&subscription)).any(|at| at <= sweep.cx.now());
        Ok(is_due.then_some(OwnedSubscription { account, subscription }))
    };
    sweep.each(checked.into_iter().flatten().map(follow_up).collect()).await.into_iter().flatten().collect()
}

async fn check_health(
    sweep: &Sweep<'_>,
    read: Stored<Subscription>,
) -> Result<Option<(Account, Stored<Subscription>)>> {
    let table = &sweep.cx.table;
    let Some(account) = repo::accounts::of_tenant(table, &read.account, &read.tenant).await? else {
        return Ok(None);
    };
    let (now, policy) = (sweep.cx.now(), sweep.cx.policy(&account));
    let is_due = |subscription: &Subscription| subscription.health_check_at().is_some_and(|at| at <= now);
    // An attempt that was under way when the clock started does not know to clear it.
    let (recovered, holds) = match &read.failing {
        Some(failing) if is_due(&read) => {
            let recovered =
                repo::progress::delivered_since(table, &read, failing.last_at + Duration::from_millis(1)).await?;
            (recovered, repo::holds::with_past(table).await?)
        }
        _ => (false, Vec::new()),
    };
    let check = |subscription: &mut Subscription| {
        if recovered && subscription.failing == read.failing {
            subscription.clear_failure_clock();
        } else if is_due(&read) && is_due(subscription) {
            subscription.check_health(&holds, &policy, now);
        }
    };
    let checked = notify::outbox::change_health(sweep.cx, &read, &policy, check).await?;
    if checked.as_ref().is_some_and(|checked| checked.epoch > read.epoch) {
        sweep.count(|report| report.disabled += 1);
    }
    Ok(checked.map(|checked| (account.into_inner(), checked)))
}
