//! Subscriptions' short chores: first the health check, and then the notices.

use std::time::Duration;

use surehook_core::account::Account;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::notify;
use crate::scheduler::sweep::Sweep;

/// A subscription with the account that owns it, as a long chore needs it: a trim, or the narrowing of its gap.
#[derive(Clone)]
pub(crate) struct SubscriptionWithAccount {
    pub account: Account,
    pub subscription: Stored<Subscription>,
}

/// Does the short chores of `subscriptions`, and returns the subscriptions that are also due for a long chore.
///
/// All health checks come before any notice, so that no notice goes to a subscription that this sweep turns off.
pub(crate) async fn do_short_chores(
    sweep: &Sweep<'_>,
    subscriptions: Vec<Stored<Subscription>>,
) -> Vec<SubscriptionWithAccount> {
    let checking = subscriptions.into_iter().map(|subscription| check_health(sweep, subscription)).collect();
    let checked: Vec<SubscriptionWithAccount> = sweep.run_chores(checking).await.into_iter().flatten().collect();

    let notices = checked.iter().flat_map(|owned| &owned.subscription.outbox).collect();
    let has_flushed = sweep.ok_or_log(notify::flush::publish_notices(sweep, notices).await).is_some();

    let finishing = checked.into_iter().map(|owned| finish_notices(sweep, owned, has_flushed)).collect();
    sweep.run_chores(finishing).await.into_iter().flatten().collect()
}

/// Checks the subscription's failure clock if that is due, which may turn the subscription off, and its certificate.
/// Returns the subscription as it is then stored, or `None` if it or its account is gone.
async fn check_health(sweep: &Sweep<'_>, as_read: Stored<Subscription>) -> Result<Option<SubscriptionWithAccount>> {
    let table = &sweep.cx.table;
    let Some(account) = repo::accounts::of_tenant(table, &as_read.account, &as_read.tenant).await? else {
        return Ok(None);
    };
    let now = sweep.cx.now();
    let policy = sweep.cx.policy(&account);
    let is_due = |subscription: &Subscription| subscription.health_check_at().is_some_and(|at| at <= now);

    let mut has_recovered = false;
    let mut holds = Vec::new();
    if let Some(clock) = &as_read.failing
        && is_due(&as_read)
    {
        // An attempt that was under way when the clock started does not clear the clock, even if it is delivered.
        let after_last_failure = clock.last_at + Duration::from_millis(1);
        has_recovered = repo::progress::delivered_since(table, &as_read, after_last_failure).await?;
        // Time under a hold does not count as time spent failing.
        holds = repo::holds::including_past(table).await?;
    }

    let check = |subscription: &mut Subscription| {
        if has_recovered && subscription.failing == as_read.failing {
            subscription.clear_failure_clock();
        } else if is_due(&as_read) && is_due(subscription) {
            subscription.check_health(&holds, &policy, now);
        }
        subscription.check_certificate(now);
    };
    let Some(subscription) = notify::outbox::change_health(sweep.cx, &as_read, &policy, check).await? else {
        return Ok(None);
    };

    let was_turned_off = subscription.epoch > as_read.epoch;
    if was_turned_off {
        sweep.update_report(|report| report.disabled += 1);
    }
    Ok(Some(SubscriptionWithAccount { account: account.into_inner(), subscription }))
}

/// Clears the subscription's outbox if that `has_flushed`, and sends its owner the notices and warnings that are due.
/// Returns the subscription if it is due for a long chore.
///
/// A failure is only logged and counted, since a notice that fails must not keep the log from being trimmed.
async fn finish_notices(
    sweep: &Sweep<'_>,
    SubscriptionWithAccount { account, mut subscription }: SubscriptionWithAccount,
    has_flushed: bool,
) -> Result<Option<SubscriptionWithAccount>> {
    if has_flushed
        && let Some(cleared) = sweep.ok_or_log(notify::outbox::clear(sweep.cx, &subscription).await).flatten()
    {
        subscription = cleared;
    }
    sweep.ok_or_log(notify::disabled::send_due(sweep, &account, &subscription).await);
    sweep.ok_or_log(notify::warning::send_due(sweep, &account, &subscription).await);

    let is_due = |at: Time| at <= sweep.cx.now();
    let has_long_chore =
        subscription.trim_at().is_some_and(is_due) || gap::narrow_at(&subscription).is_some_and(is_due);
    Ok(has_long_chore.then_some(SubscriptionWithAccount { account, subscription }))
}
