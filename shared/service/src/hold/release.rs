//! One slice of a hold's job, which releases a page of parked rows from each of the hold's shards.

use std::collections::BTreeSet;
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

/// The most rows that a slice reads from all shards together.
const ROWS_PER_SLICE: usize = 1600;
/// The most rows that a slice reads from one shard.
const ROWS_PER_SHARD: usize = 500;

#[async_trait]
impl Job for Stored<Hold> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let cx = &worker.cx;
        let now = cx.now();
        let mut pass = self.pass.clone().unwrap_or_else(|| repo::holds::new_pass(now));
        let rows = next_parked_rows(worker, self, &mut pass, now).await?;
        release_rows(worker, rows, &mut pass).await?;

        let mut hold = (**self).clone();
        hold.after_slice(pass, cx.now());

        // While a hold is on, its job begins a pass once a day. So the operator gets one reminder a day.
        let began_pass_of_old_hold = self.pass.is_none() && self.is_over_a_day_old(now);
        let needs_reminder = began_pass_of_old_hold && self.is_on();
        let notice = if needs_reminder {
            notify::outbox::new_notice(cx, None, |id| OperatorNotice::of_hold(id, &hold))
        } else {
            None
        };
        let is_saved = repo::holds::save(&cx.table, self, &hold, notice).await?;
        if !is_saved {
            return Ok(Progress::NotNow);
        }

        if needs_reminder {
            worker.holds_to_remind_of.lock().expect("never poisoned").push(hold.clone());
        }
        if began_pass_of_old_hold {
            let active = repo::holds::active(&cx.table).await?;
            cx.metrics.gauge("HoldsOverADay", active.iter().filter(|hold| hold.is_over_a_day_old(now)).count());
        }
        Ok(Progress::more_if(hold.pass.is_some()))
    }
}

/// Reads the next page of rows to release from each shard that `pass` has not finished, and moves `pass` past them.
async fn next_parked_rows(worker: &Worker, hold: &Hold, pass: &mut Pass, now: Time) -> Result<Vec<Stored<Delivery>>> {
    // A hold that is still on gives up only the rows that have become too old to keep. A lifted hold gives up all.
    let too_old_by = if hold.is_on() { now } else { Time::MAX };
    let limit = ROWS_PER_SHARD.min(ROWS_PER_SLICE / pass.cursors.len());
    let reading =
        pass.cursors.iter().map(|cursor| repo::holds::parked(&worker.cx.table, &hold.id, cursor, too_old_by, limit));
    let (pages, next_cursors): (Vec<_>, Vec<_>) = try_join_all(reading.collect::<Vec<_>>()).await?.into_iter().unzip();

    pass.cursors = next_cursors.into_iter().flatten().collect();
    Ok(pages.concat())
}

/// Releases `rows`, and counts them in `pass`. A row that another hold covers is parked under that hold instead.
///
/// A row that a recall is about to cancel stays parked, where it costs no message.
async fn release_rows(worker: &Worker, mut rows: Vec<Stored<Delivery>>, pass: &mut Pass) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let cx = &worker.cx;
    let active_holds = repo::holds::active(&cx.table).await?;
    let staying_parked = rows_about_to_be_recalled(worker, &rows).await?;
    pass.has_left_rows_parked |= !staying_parked.is_empty();
    rows.retain(|row| !staying_parked.contains(&row.id));

    let release = |row: &Stored<Delivery>| {
        let next_hold = restrictions::covering_hold(cx, row, &active_holds);
        RowChange::for_step(cx, row, Step::Release { next_hold })
    };
    let changes = rows.iter().filter_map(release).collect();
    let results = Committer::new(cx, &[]).commit(changes).await;

    let released = results.iter().filter(|result| matches!(result, Ok(Some(_)))).count();
    pass.released += released as u64;
    if released > 0 {
        worker.operator_slices.fetch_add(1, Ordering::Relaxed);
    }
    results.into_iter().try_for_each(|result| result.map(drop))
}

/// Returns the ids of those `rows` whose events a running recall covers.
async fn rows_about_to_be_recalled(worker: &Worker, rows: &[Stored<Delivery>]) -> Result<BTreeSet<DeliveryId>> {
    let table = &worker.cx.table;
    let mut ids = BTreeSet::new();
    for job in repo::operator_jobs::unfinished(table).await? {
        if job.due_at.is_none() || job.dry_run {
            continue;
        }
        let Some(rule) = recall::rule_of(&worker.cx, &job) else { continue };

        let mut covered: Vec<&Delivery> =
            rows.iter().map(|row| &**row).filter(|row| rule.covers_ignoring_tag(&row.account, *row)).collect();
        if let Some(tag) = job.tag() {
            covered = repo::tags::rows_with_tag(table, tag, covered).await?;
        }
        ids.extend(covered.into_iter().map(|row| row.id.clone()));
    }
    Ok(ids)
}
