//! A slice of a hold's job: it releases a page of the parked rows from each shard.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::future::try_join_all;
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::step::Step;
use surehook_core::jobs::turns::Progress;
use surehook_core::operator::hold::{Hold, Pass};
use surehook_core::operator::operator_notice::OperatorNotice;
use surehook_core::values::ids::DeliveryId;
use surehook_core::values::time::Time;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::table::jobs::JobId;

use crate::deliver::commit::{Committer, RowChange};
use crate::jobs::worker::Worker;
use crate::scheduler::job::Job;

/// For all shards together, and for one.
const ROWS_A_SLICE: usize = 1600;
const ROWS_A_PAGE: usize = 500;

#[async_trait]
impl Job for Stored<Hold> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let (table, now) = (&worker.services.table, worker.services.now());
        let mut pass = self.pass.clone().unwrap_or_else(|| surehook_store::table::holds::new_pass(now));
        let too_old_by = if self.is_on() { now } else { Time::MAX };
        let most = ROWS_A_PAGE.min(ROWS_A_SLICE / pass.places.len());
        let reading = pass
            .places
            .iter()
            .map(|place| surehook_store::table::holds::parked(&table, &self.id, place, too_old_by, most));
        let (rows, places): (Vec<_>, Vec<_>) = try_join_all(reading.collect::<Vec<_>>()).await?.into_iter().unzip();
        pass.places = places.into_iter().flatten().collect();
        crate::jobs::releasing::release_rows(&worker, rows.concat(), &mut pass).await?;

        let mut hold = (**self).clone();
        hold.after_slice(pass, worker.services.now());
        // While it is on, its job begins a pass once a day.
        let is_old = self.pass.is_none() && self.is_over_a_day_old(now);
        let reminds = is_old && self.is_on();
        let reminder =
            crate::operator::notices::new_notice(&worker.services, None, |id| OperatorNotice::of_hold(id, &hold))
                .filter(|_| reminds);
        if !surehook_store::table::holds::save(&table, self, &hold, reminder).await? {
            return Ok(Progress::NotNow);
        }
        if reminds {
            worker.old_holds.lock().expect("never poisoned").push(hold.clone());
        }
        if is_old {
            let old = surehook_store::table::holds::active(&table)
                .await?
                .into_iter()
                .filter(|hold| hold.is_over_a_day_old(now));
            worker.services.metrics.gauge("HoldsOverADay", old.count());
        }
        Ok(Progress::more_if(hold.pass.is_some()))
    }
}

async fn release_rows(worker: &Worker, mut rows: Vec<Stored<Delivery>>, pass: &mut Pass) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let table = &worker.services.table;
    let (holds, to_leave) = (
        surehook_store::table::holds::active(&table).await?,
        crate::jobs::releasing::about_to_be_recalled(worker, &rows).await?,
    );
    pass.has_left_some |= !to_leave.is_empty();
    rows.retain(|row| !to_leave.contains(&row.id));

    let release = |row: &Stored<Delivery>| {
        RowChange::of(
            &worker.services,
            row,
            Step::Release { next_hold: crate::hold::restrictions::covering(&worker.services, row, &holds) },
        )
    };
    let changes = rows.iter().filter_map(release).collect();
    let committed = Committer::new(&worker.services, &[]).commit(changes).await;
    let released = committed.iter().filter(|committed| matches!(committed, Ok(Some(_)))).count();
    pass.released += released as u64;
    worker.steered.fetch_add((released > 0).into(), Ordering::Relaxed);
    committed.into_iter().try_for_each(|committed| committed.map(drop))
}

/// The rows that a running recall means. They stay parked, where they cost no message.
async fn about_to_be_recalled(worker: &Worker, rows: &[Stored<Delivery>]) -> Result<HashSet<DeliveryId>> {
    let (table, mut ids) = (&worker.services.table, HashSet::new());
    for job in surehook_store::table::operator::unfinished(&table).await? {
        let is_running = job.due_at.is_some() && !job.dry_run;
        let Some(rule) = crate::operator::jobs::rule_of(&worker.services, &job).filter(|_| is_running) else {
            continue;
        };
        let mut meant: Vec<&Delivery> =
            rows.iter().map(|row| &**row).filter(|row| rule.means_if_tagged(&row.account, *row)).collect();
        if let Some(tag) = job.tag() {
            meant = surehook_store::table::tags::rows_with_tag(&table, tag, meant).await?;
        }
        ids.extend(meant.into_iter().map(|row| row.id.clone()));
    }
    Ok(ids)
}
