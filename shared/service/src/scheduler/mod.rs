//! Walks each shard of the due index, side by side.

pub(crate) mod chores;
pub(crate) mod job;
mod operator_job;
pub mod sweep;
mod turns;
pub(crate) mod worker;

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use surehook_core::delivery::step::Step;
use surehook_core::round_robin::RoundRobin;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::Tenant;
use surehook_core::value::time::Time;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::mail::Mailer;
use surehook_store::repo;
use surehook_store::repo::due_index::Chore;
use surehook_store::table::gate::note_sweep;
use surehook_store::table::shard::Shard;

use crate::context::Context;
use crate::scheduler::chores::OwnedSubscription;
use crate::scheduler::sweep::{CHORES_AT_ONCE, Sweep, SweepReport};
use crate::scheduler::worker::Worker;
use crate::{deliver, hold, missing, notify, retention};

pub async fn run_sweep(cx: &Context, mailer: &dyn Mailer, deadline: Deadline) -> SweepReport {
    // Each of the five has its own calls to the table, so that waking waits for none of the others.
    let waking = Sweep { cx, mailer, deadline, report: &Mutex::default() };
    let tending = Sweep { cx: &cx.with_own_pool(), ..waking };
    let checking = Sweep { cx: &cx.with_own_pool(), ..waking };
    let jobs = Worker::new(cx, deadline);
    let telling = Sweep { cx: &cx.with_own_pool(), ..waking };
    let tell = sweep_shards(&telling, Shard::of_notices().filter(|_| cx.settings.notice_account.is_some()));
    let wake = sweep_shards(&waking, Shard::of_deliveries());
    tokio::join!(wake, deliver::marker::check_all(&checking), do_chores(&tending), tell, run_jobs(&waking, &jobs));

    let mut report = waking.report.lock().expect("never poisoned").clone();
    (report.replayed, report.erased) = (jobs.replayed.into_inner(), jobs.erased.into_inner());
    report.operator_slices = jobs.operator_slices.into_inner();
    report.faults += jobs.faults.into_inner();
    for (name, count) in [("Rescued", report.rescued), ("Failed", report.closed)] {
        cx.metrics.count(name, count);
    }
    if report.did_work() {
        tracing::debug!(?report, "swept");
    }
    report
}

async fn run_jobs(sweep: &Sweep<'_>, jobs: &Worker) {
    turns::run(jobs).await;
    let old_holds = std::mem::take(&mut *jobs.old_holds.lock().expect("never poisoned"));
    hold::reminder::send(sweep, &old_holds).await;
}

async fn do_chores(sweep: &Sweep<'_>) {
    sweep.checked(note_sweep(&sweep.cx.table, sweep.cx.now()).await);
    let mut logs = sweep_shards(sweep, Shard::of_subscriptions()).await;
    // One whose health has just changed can be met in two shards.
    let mut seen = HashSet::new();
    logs.retain(|log| seen.insert(log.subscription.uid.clone()));
    let trims = due_among(sweep, &logs, Subscription::trim_at);
    in_turns(sweep, trims, |log| retention::trim::run_slice(sweep, log)).await;
    if !sweep.deadline.has_passed() {
        in_turns(sweep, due_among(sweep, &logs, gap::look_at), |log| missing::narrow::run_slice(sweep, log)).await;
    }
}

/// The longest overdue first.
fn due_among(
    sweep: &Sweep<'_>,
    logs: &[OwnedSubscription],
    due_at: impl Fn(&Subscription) -> Option<Time>,
) -> Vec<OwnedSubscription> {
    let is_due = |log: &&OwnedSubscription| due_at(&log.subscription).is_some_and(|at| at <= sweep.cx.now());
    let mut due: Vec<OwnedSubscription> = logs.iter().filter(is_due).cloned().collect();
    due.sort_by_key(|log| due_at(&log.subscription));
    due
}

/// Each account gets a turn in each round, for a slice of one of its logs. `slice` gives a log back if there is more.
async fn in_turns<F: Future<Output = Result<Option<OwnedSubscription>>>>(
    sweep: &Sweep<'_>,
    logs: Vec<OwnedSubscription>,
    slice: impl Fn(OwnedSubscription) -> F,
) {
    let mut line = RoundRobin::<Tenant, VecDeque<OwnedSubscription>>::default();
    for log in logs {
        line.join_last(log.account.tenant.clone()).push_back(log);
    }
    let mut turns = FuturesUnordered::new();
    let mut has_time = true;
    loop {
        while has_time
            && turns.len() < CHORES_AT_ONCE
            && let Some((tenant, logs)) = line.start_turn()
        {
            let running = slice(logs.pop_front().expect("is not empty"));
            turns.push(async move { (tenant, running.await) });
        }
        let Some((tenant, result)) = turns.next().await else { return };
        line.end_turn(tenant, |logs| {
            logs.extend(sweep.checked(result).flatten());
            !logs.is_empty()
        });
        has_time = !sweep.deadline.has_passed();
    }
}

async fn sweep_shards(sweep: &Sweep<'_>, shards: impl IntoIterator<Item = Shard>) -> Vec<OwnedSubscription> {
    let walked = join_all(shards.into_iter().map(|shard| sweep_shard(sweep, shard)).collect::<Vec<_>>()).await;
    walked.into_iter().filter_map(|logs| sweep.checked(logs)).flatten().collect()
}

/// Returns the subscriptions that are due for a long chore.
async fn sweep_shard(sweep: &Sweep<'_>, shard: Shard) -> Result<Vec<OwnedSubscription>> {
    let (mut due, mut logs) = (repo::due_index::list(&sweep.cx.table, shard, sweep.cx.now()), Vec::new());
    while let Some(page) = due.page().await? {
        let (mut rows, mut subscriptions, mut detached) = (Vec::new(), Vec::new(), Vec::new());
        let mut events = Vec::new();
        for chore in page.into_iter().filter_map(|chore| sweep.checked(chore)) {
            match chore {
                Chore::Delivery(row) => rows.push(row),
                Chore::Event(event) => events.push(event),
                Chore::Subscription(subscription) => subscriptions.push(subscription),
                Chore::Notices(notices) => detached.push(notices),
                // Markers have a shard of their own, which is read elsewhere.
                Chore::Marker(_) => {}
            }
        }
        match shard {
            Shard::Notices(_) => notify::flush::rows_and_items(sweep, rows, detached).await?,
            _ => {
                let (waiting, finished): (Vec<_>, _) = rows.into_iter().partition(|row| row.waiting().is_some());
                deliver::wake::rows(sweep, &waiting, Step::Sweep).await;
                retention::expire::expire_data(sweep, events, finished).await;
            }
        }
        logs.extend(chores::do_short_chores(sweep, subscriptions).await);
        if sweep.deadline.has_passed() {
            break;
        }
    }
    Ok(logs)
}
