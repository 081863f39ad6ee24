//! Walks each shard of the due index, side by side.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use surehook_core::deliveries::step::Step;
use surehook_core::jobs::round_robin::RoundRobin;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::Tenant;
use surehook_core::values::time::Time;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::mail::Mailer;
use surehook_store::table::due_index::Chore;
use surehook_store::table::gate::note_sweep;
use surehook_store::table::shard::Shard;

use crate::jobs::worker::Worker;
use crate::services::Services;
use crate::sweep::run::{CHORES_AT_ONCE, Report, Sweep};
use crate::sweep::tending::Log;

pub async fn run_sweep(cx: &Services, mailer: &dyn Mailer, deadline: Deadline) -> Report {
    // Each of the five has its own calls to the table, so that waking waits for none of the others.
    let waking = Sweep { services: cx, mailer, deadline, report: &Mutex::default() };
    let tending = Sweep { services: &cx.with_own_pool(), ..waking };
    let checking = Sweep { services: &cx.with_own_pool(), ..waking };
    let jobs = Worker::new(cx, deadline);
    let telling = Sweep { services: &cx.with_own_pool(), ..waking };
    let tell = crate::sweep::sweeping::sweep_shards(
        &telling,
        Shard::of_notices().filter(|_| cx.settings.notice_account.is_some()),
    );
    let wake = crate::sweep::sweeping::sweep_shards(&waking, Shard::of_deliveries());
    tokio::join!(
        wake,
        crate::sweep::markers::check_all(&checking),
        crate::sweep::sweeping::do_chores(&tending),
        tell,
        crate::sweep::sweeping::run_jobs(&waking, &jobs)
    );

    let mut report = waking.report.lock().expect("never poisoned").clone();
    (report.replayed, report.erased) = (jobs.replayed.into_inner(), jobs.erased.into_inner());
    report.steered = jobs.steered.into_inner();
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
    crate::jobs::machine::run(&jobs).await;
    let old_holds = std::mem::take(&mut *jobs.old_holds.lock().expect("never poisoned"));
    crate::sweep::reminders::send(sweep, &old_holds).await;
}

async fn do_chores(sweep: &Sweep<'_>) {
    sweep.checked(note_sweep(&sweep.services.table, sweep.services.now()).await);
    let mut logs = crate::sweep::sweeping::sweep_shards(sweep, Shard::of_subscriptions()).await;
    // One whose health has just changed can be met in two shards.
    let mut seen = HashSet::new();
    logs.retain(|log| seen.insert(log.subscription.uid.clone()));
    let trims = crate::sweep::sweeping::due_among(sweep, &logs, Subscription::trim_at);
    crate::sweep::sweeping::in_turns(sweep, trims, |log| crate::sweep::trimming::run_slice(sweep, log)).await;
    if !sweep.deadline.has_passed() {
        crate::sweep::sweeping::in_turns(
            sweep,
            crate::sweep::sweeping::due_among(sweep, &logs, surehook_core::subscriptions::gap::look_at),
            |log| crate::sweep::narrowing::run_slice(sweep, log),
        )
        .await;
    }
}

/// The longest overdue first.
fn due_among(sweep: &Sweep<'_>, logs: &[Log], due_at: impl Fn(&Subscription) -> Option<Time>) -> Vec<Log> {
    let is_due = |log: &&Log| due_at(&log.subscription).is_some_and(|at| at <= sweep.services.now());
    let mut due: Vec<Log> = logs.iter().filter(is_due).cloned().collect();
    due.sort_by_key(|log| due_at(&log.subscription));
    due
}

/// Each account gets a turn in each round, for a slice of one of its logs. `slice` gives a log back if there is more.
async fn in_turns<F: Future<Output = Result<Option<Log>>>>(
    sweep: &Sweep<'_>,
    logs: Vec<Log>,
    slice: impl Fn(Log) -> F,
) {
    let mut line = RoundRobin::<Tenant, VecDeque<Log>>::default();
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

async fn sweep_shards(sweep: &Sweep<'_>, shards: impl IntoIterator<Item = Shard>) -> Vec<Log> {
    let walked =
        join_all(shards.into_iter().map(|shard| crate::sweep::sweeping::sweep_shard(sweep, shard)).collect::<Vec<_>>())
            .await;
    walked.into_iter().filter_map(|logs| sweep.checked(logs)).flatten().collect()
}

/// Returns the subscriptions that are due for a long chore.
async fn sweep_shard(sweep: &Sweep<'_>, shard: Shard) -> Result<Vec<Log>> {
    let (mut due, mut logs) =
        (surehook_store::table::due_index::list(&sweep.services.table, shard, sweep.services.now()), Vec::new());
    while let Some(page) = due.page().await? {
        let (mut rows, mut subscriptions, mut set_aside) = (Vec::new(), Vec::new(), Vec::new());
        let mut events = Vec::new();
        for chore in page.into_iter().filter_map(|chore| sweep.checked(chore)) {
            match chore {
                Chore::Delivery(row) => rows.push(row),
                Chore::Event(event) => events.push(event),
                Chore::Subscription(subscription) => subscriptions.push(subscription),
                Chore::Notices(notices) => set_aside.push(notices),
                // Markers have a shard of their own, which is read elsewhere.
                Chore::Marker(_) => {}
            }
        }
        match shard {
            Shard::Notices(_) => crate::sweep::telling::rows_and_items(sweep, rows, set_aside).await?,
            _ => {
                let (waiting, finished): (Vec<_>, _) = rows.into_iter().partition(|row| row.waiting().is_some());
                crate::sweep::waking::rows(sweep, &waiting, Step::Sweep).await;
                crate::sweep::expiring::expire_data(sweep, events, finished).await;
            }
        }
        logs.extend(crate::sweep::tending::do_short_chores(sweep, subscriptions).await);
        if sweep.deadline.has_passed() {
            break;
        }
    }
    Ok(logs)
}
