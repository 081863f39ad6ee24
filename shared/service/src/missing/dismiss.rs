//! Dismissing what is missing.

use std::time::Duration;

use surehook_core::subscription::gap::Extent;
use surehook_core::subscription::missing::{Dismissal, Trace};
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::Seq;
use surehook_core::value::time::{Time, seconds};
use surehook_store::table::item::Stored;
use surehook_store::{fresh, repo};

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::log::ROWS_AT_ONCE;
use crate::upgrade;

/// Too short for a waiting row to fail and then be trimmed.
const MOMENT: Duration = seconds(1);

/// One that would cover what `subscription` lacks now.
pub fn as_of_now(caller: &Caller, subscription: &Subscription) -> Dismissal {
    Dismissal { at: fresh::seq(caller.cx.now()), epoch: subscription.epoch }
}

/// What was waiting at the time of `dismissal` can still go missing.
pub async fn apply(caller: &Caller, subscription: &Stored<Subscription>, dismissal: &Dismissal) -> Result<()> {
    let began = caller.cx.now();
    let Some(extent) = gap::extent(subscription, began) else { return Ok(()) };
    let clear_to = clear_after(caller, dismissal, subscription, &extent).await?;
    let is_trusted = upgrade::trusts_gaps(&caller.cx).await?;
    let dismiss = |one: &mut Subscription| {
        one.dismiss(dismissal);
        if is_trusted {
            gap::open_if_unknown(one, began);
            clear_to.iter().for_each(|place| gap::narrow(one, &extent, place, began));
            gap::hasten_look(one, began);
        }
    };
    let dismissed = caller.cx.table.modify(subscription, dismiss).await?;
    dismissed.map(drop).ok_or_else(|| Failure::NoSubscription(subscription.id.clone()))
}

/// Up to where `dismissal` leaves nothing. The log alone tells that, so no count has to read each dismissed event.
/// `None` if the log is too long, or may have lost a row that was waiting then.
async fn clear_after(
    caller: &Caller,
    dismissal: &Dismissal,
    of: &Subscription,
    extent: &Extent,
) -> Result<Option<Seq>> {
    let mut query =
        repo::deliveries::log(&caller.cx.table, of, extent.after.time(), Time::MAX, None).in_pages_of(ROWS_AT_ONCE);
    let rows = caller.read_budget().take(&mut query, usize::MAX).await?;
    let now = caller.cx.now();
    let stays = |trace: Trace| trace.is_waiting() || (trace.has_failed() && dismissal.found_waiting(&trace));
    let staying = rows.iter().filter(|row| stays(Trace::of_row(row, of, &caller.policy, now)));
    let oldest = staying.map(|row| Seq::first_at(row.event_seq.time())).fold(dismissal.at.clone(), Seq::min);

    let was_off = !of.is_active() && of.epoch == dismissal.epoch;
    let may_be_trimmed = caller.policy.keep_finished.is_some() && !was_off && dismissal.at.time() + MOMENT < now;
    Ok(Some(oldest).filter(|_| !query.has_more() && !may_be_trimmed))
}
