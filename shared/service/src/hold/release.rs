//! A slice of a hold's job: it releases a page of the parked rows from each shard.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::hold::{Hold, Pass};
use surehook_core::job::lanes::Progress;
use surehook_core::operator::notice::OperatorNotice;
use surehook_core::value::ids::DeliveryId;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::JobId;
use surehook_store::table::item::Stored;

use crate::deliver::commit::{Committer, RowChange};
use crate::hold::restrictions;
use crate::scheduler::job::Job;
use crate::scheduler::worker::Worker;
use crate::{notify, recall};

/// For all shards together, and for one.
const ROWS_A_SLICE: usize = 1600;
const ROWS_A_PAGE: usize = 500;

#[async_trait]
impl Job for Stored<Hold> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let (table, now) = (&worker.cx.table, worker.cx.now());
        let mut pass = self.pass.clone().unwrap_or_else(|| repo::holds::new_pass(now));
        let too_old_by = if self.is_on() { now } else { Time::MAX };
        let most = ROWS_A_PAGE.min(ROWS_A_SLICE / pass.places.len());
        let reading = pass.places.iter().map(|place| repo::holds::parked(table, &self.id, place, too_old_by, most));
        let (rows, places): (Vec<_>, Vec<_>) = try_join_all(reading.collect::<Vec<_>>()).await?.into_iter().unzip();
        pass.places = places.into_iter().flatten().collect();
        release_rows(worker, rows.concat(), &mut pass).await?;

        let mut hold = (**self).clone();
        hold.after_slice(pass, worker.cx.now());
        // While it is on, its job begins a pass once a day.
        let is_old = self.pass.is_none() && self.is_over_a_day_old(now);
        let reminds = is_old && self.is_on();
        let reminder =
            notify::outbox::new_notice(&worker.cx, None, |id| OperatorNotice::of_hold(id, &hold)).filter(|_| reminds);
        if !repo::holds::save(table, self, &hold, reminder).await? {
            return Ok(Progress::NotNow);
        }
        if reminds {
            worker.old_holds.lock().expect("never poisoned").push(hold.clone());
        }
        if is_old {
            let old = repo::holds::active(table).await?.into_iter().filter(|hold| hold.is_over_a_day_old(now));
            worker.cx.metrics.gauge("HoldsOverADay", old.count());
        }
        Ok(Progress::more_if(hold.pass.is_some()))
    }
}

async fn release_rows(worker: &Worker, mut rows: Vec<Stored<Delivery>>, pass: &mut Pass) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let table = &worker.cx.table;
    let (holds, to_leave) = (repo::holds::active(table).await?, about_to_be_recalled(worker, &rows).await?);
    pass.has_left_some |= !to_leave.is_empty();
    rows.retain(|row| !to_leave.contains(&row.id));

    let release = |row: &Stored<Delivery>| {
        RowChange::of(&worker.cx, row, Step::Release { next_hold: restrictions::covering(&worker.cx, row, &holds) })
    };
    let changes = rows.iter().filter_map(release).collect();
    let committed = Committer::new(&worker.cx, &[]).commit(changes).await;
    let released = committed.iter().filter(|committed| matches!(committed, Ok(Some(_)))).count();
    pass.released += released as u64;
    worker.operator_slices.fetch_add((released > 0).into(), Ordering::Relaxed);
    committed.into_iter().try_for_each(|committed| committed.map(drop))
}

/// The rows that a running recall means. They stay parked, where they cost no message.
async fn about_to_be_recalled(worker: &Worker, rows: &[Stored<Delivery>]) -> Result<HashSet<DeliveryId>> {
    let (table, mut ids) = (&worker.cx.table, HashSet::new());
    for job in repo::operator_jobs::unfinished(table).await? {
        let is_running = job.due_at.is_some() && !job.dry_run;
        let Some(rule) = recall::rule_of(&worker.cx, &job).filter(|_| is_running) else {
            continue;
        };
        let mut meant: Vec<&Delivery> =
            rows.iter().map(|row| &**row).filter(|row| rule.means_if_tagged(&row.account, *row)).collect();
        if let Some(tag) = job.tag() {
            meant = repo::tags::rows_with_tag(table, tag, meant).await?;
        }
        ids.extend(meant.into_iter().map(|row| row.id.clone()));
    }
    Ok(ids)
}
