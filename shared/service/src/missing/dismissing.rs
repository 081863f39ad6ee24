//! Dismissing what is missing.

use std::time::Duration;

use surehook_core::subscriptions::gap::Extent;
use surehook_core::subscriptions::missing::{Dismissal, Trace};
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::Seq;
use surehook_core::values::time::{Time, seconds};
use surehook_store::fresh;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::reading::log::ROWS_AT_ONCE;

/// Too short for a waiting row to fail and then be trimmed.
const MOMENT: Duration = seconds(1);

impl Caller {
    /// One that would cover what `subscription` lacks now.
    pub fn dismissal(&self, subscription: &Subscription) -> Dismissal {
        Dismissal { at: fresh::seq(self.services.now()), epoch: subscription.epoch }
    }

    /// What was waiting at the time of `dismissal` can still go missing.
    pub async fn dismiss_missing(&self, subscription: &Stored<Subscription>, dismissal: &Dismissal) -> Result<()> {
        let began = self.services.now();
        let Some(extent) = subscription.gap_extent(began) else { return Ok(()) };
        let clear_to = self.clear_after(dismissal, subscription, &extent).await?;
        let is_trusted = self.services.trusts_gaps().await?;
        let dismiss = |one: &mut Subscription| {
            one.dismiss(dismissal);
            if is_trusted {
                one.open_unknown_gap(began);
                clear_to.iter().for_each(|place| one.narrow_gap(&extent, place, began));
                one.hasten_gap_look(began);
            }
        };
        let dismissed = self.services.table.modify(subscription, dismiss).await?;
        dismissed.map(drop).ok_or_else(|| Failure::NoSubscription(subscription.id.clone()))
    }

    /// Up to where `dismissal` leaves nothing. The log alone tells that, so no count has to read each dismissed event.
    /// `None` if the log is too long, or may have lost a row that was waiting then.
    async fn clear_after(&self, dismissal: &Dismissal, of: &Subscription, extent: &Extent) -> Result<Option<Seq>> {
        let mut walk = self.services.table.log(of, extent.after.time(), Time::MAX, None).in_pages_of(ROWS_AT_ONCE);
        let rows = self.read_budget().take(&mut walk, usize::MAX).await?;
        let now = self.services.now();
        let stays = |trace: Trace| trace.is_waiting() || (trace.has_failed() && dismissal.found_waiting(&trace));
        let staying = rows.iter().filter(|row| stays(Trace::of_row(row, of, &self.policy, now)));
        let oldest = staying.map(|row| Seq::first_at(row.event_seq.time())).fold(dismissal.at.clone(), Seq::min);

        let was_off = !of.is_active() && of.epoch == dismissal.epoch;
        let may_be_trimmed = self.policy.keep_finished.is_some() && !was_off && dismissal.at.time() + MOMENT < now;
        Ok(Some(oldest).filter(|_| !walk.has_more() && !may_be_trimmed))
    }
}
