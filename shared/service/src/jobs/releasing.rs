//! A slice of a hold's job: it releases a page of the parked rows from each shard.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::hold::{Hold, Pass};
use surehook_core::ids::DeliveryId;
use surehook_core::operator_notice::OperatorNotice;
use surehook_core::time::Time;
use surehook_store::Result;
use surehook_store::table::Stored;

use super::worker::Worker;

/// For all shards together, and for one.
const ROWS_A_SLICE: usize = 1600;
const ROWS_A_PAGE: usize = 500;

impl Worker {
    /// True if it can go on at once.
    pub(super) async fn release(&self, stored: &Stored<Hold>) -> Result<bool> {
        let (table, now) = (&self.services.table, self.services.now());
        let mut pass = stored.pass.clone().unwrap_or_else(|| table.new_pass(now));
        let too_old_by = if stored.is_on() { now } else { Time::MAX };
        let most = ROWS_A_PAGE.min(ROWS_A_SLICE / pass.places.len());
        let reading = pass.places.iter().map(|place| table.parked(&stored.id, place, too_old_by, most));
        let (rows, places): (Vec<_>, Vec<_>) = try_join_all(reading.collect::<Vec<_>>()).await?.into_iter().unzip();
        pass.places = places.into_iter().flatten().collect();
        self.release_rows(rows.concat(), &mut pass).await?;

        let mut hold = (**stored).clone();
        hold.after_slice(pass, self.services.now());
        // While it is on, its job begins a pass once a day.
        let is_old = stored.pass.is_none() && stored.is_over_a_day_old(now);
        let reminds = is_old && stored.is_on();
        let reminder = self.services.notice(None, |id| OperatorNotice::of_hold(id, &hold)).filter(|_| reminds);
        if !table.save_hold(stored, &hold, reminder).await? {
            return Ok(false);
        }
        if reminds {
            self.old_holds.lock().expect("never poisoned").push(hold.clone());
        }
        if is_old {
            let old = table.holds().await?.into_iter().filter(|hold| hold.is_over_a_day_old(now));
            self.services.metrics.gauge("HoldsOverADay", old.count());
        }
        Ok(hold.pass.is_some())
    }

    async fn release_rows(&self, mut rows: Vec<Stored<Delivery>>, pass: &mut Pass) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let table = &self.services.table;
        let (holds, to_leave) = (table.holds().await?, self.about_to_be_recalled(&rows).await?);
        pass.has_left_some |= !to_leave.is_empty();
        rows.retain(|row| !to_leave.contains(&row.id));

        let released = |row: &Stored<Delivery>| {
            row.changed_to(row.released(self.services.hold_on(row, &holds), self.services.now()))
        };
        let steps: Vec<_> = rows.iter().map(released).collect();
        let written = table.save_steps(&steps.iter().collect::<Vec<_>>()).await;
        let won: Vec<_> = steps.iter().zip(&written).filter(|(_, written)| matches!(written, Ok(true))).collect();
        self.services.wake_each(&won.iter().map(|(row, _)| (&***row, 0)).collect::<Vec<_>>()).await;
        pass.released += won.len() as u64;
        self.steered.fetch_add((!won.is_empty()).into(), Ordering::Relaxed);
        written.into_iter().try_for_each(|written| written.map(drop))
    }

    /// The rows that a running recall means. They stay parked, where they cost no message.
    async fn about_to_be_recalled(&self, rows: &[Stored<Delivery>]) -> Result<HashSet<DeliveryId>> {
        let (table, mut ids) = (&self.services.table, HashSet::new());
        for job in table.unfinished_operator_jobs().await? {
            let is_running = job.due_at.is_some() && !job.dry_run;
            let Some(rule) = self.services.rule_of(&job).filter(|_| is_running) else { continue };
            let mut meant: Vec<&Delivery> =
                rows.iter().map(|row| &**row).filter(|row| rule.means_if_tagged(&row.account, *row)).collect();
            if let Some(tag) = job.tag() {
                meant = table.with_tag(tag, meant).await?;
            }
            ids.extend(meant.into_iter().map(|row| row.id.clone()));
        }
        Ok(ids)
    }
}
