//! The sweeper, which runs once a minute and does all the work that has fallen due.
//!
//! # Vocabulary
//!
//! - The *due index* lists by time every item that is owed work. Each kind of work has its own *shards* of the index.
//! - A *sweep* is one run of the sweeper. It stops at its deadline, and what it leaves stays due for the next sweep.
//!   Sweeps may overlap.
//! - A *chore* is the work that one due item is owed. A subscription's *short chores* are its health check and its
//!   notices. Its *long chores* are trimming its log and narrowing its *gap*, the stretch of time in which it may be
//!   missing events.
//! - A *job* is long work, such as a bulk replay or a recall. It is done in *slices*, and saves its cursor after each.
//! - Tenants stand in a line, and a tenant's *turn* is one slice. So a tenant with much work holds up no other tenant.
//! - A *lane* is a queue of one tenant's jobs that must run one after another.
//!
//! # Flow
//!
//! [`run_sweep`] does five things side by side:
//!
//! 1. It wakes the deliveries that are about to fall due, rescues those that are overdue, and removes expired event
//!    data.
//! 2. It counts the accounts' hours that are over, in `count::sweep`, which rescues the new rows that still wait.
//! 3. It does the subscriptions' short chores, in `chores`, and then their long chores.
//! 4. It flushes the outboxes, which publishes the operator's notices.
//! 5. It runs the jobs. `turns` picks the next job, and `job` lists the kinds. `operator_job` is the kind that holds a
//!    recall or the operator's replay.
//!
//! [`sweep`] has what the first four work with, and the sweep's report. `worker` has what the jobs work with.

pub(crate) mod chores;
pub(crate) mod job;
mod operator_job;
pub mod sweep;
mod turns;
pub(crate) mod worker;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;

use async_recursion::async_recursion as boxed;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use surehook_core::delivery::lookahead;
use surehook_core::delivery::step::Step;
use surehook_core::round_robin::RoundRobin;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::Tenant;
use surehook_core::value::time::Time;
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::mail::Mailer;
use surehook_store::repo;
use surehook_store::repo::due_index::DueItem;
use surehook_store::table::gate::note_sweep;
use surehook_store::table::shard::Shard;

use crate::context::Context;
use crate::scheduler::chores::SubscriptionWithAccount;
use crate::scheduler::sweep::{CHORES_AT_ONCE, Sweep, SweepReport};
use crate::scheduler::worker::Worker;
use crate::{count, deliver, hold, missing, notify, retention};

/// Runs one sweep, until nothing is due or `deadline` has passed. A failure is logged and counted, and stops no other
/// work.
#[boxed]
pub async fn run_sweep(cx: &Context, mailer: &dyn Mailer, deadline: Deadline) -> SweepReport {
    // Each of the five parts has its own pool of requests to the table, so that waking waits for none of the others.
    let report = Mutex::default();
    let delivery_sweep = Sweep { cx, mailer, deadline, report: &report };
    let chore_sweep = Sweep { cx: &cx.with_own_pool(), ..delivery_sweep };
    let count_sweep = Sweep { cx: &cx.with_own_pool(), ..delivery_sweep };
    let notice_sweep = Sweep { cx: &cx.with_own_pool(), ..delivery_sweep };
    let worker = Worker::new(cx, deadline);
    tokio::join!(
        sweep_shards(&delivery_sweep, Shard::delivery_shards()),
        count::sweep::count_due(&count_sweep),
        do_chores(&chore_sweep),
        flush_notices(&notice_sweep),
        run_jobs(&delivery_sweep, &worker),
    );

    let mut report = report.lock().expect("never poisoned").clone();
    report.replayed = worker.replay_slices.into_inner();
    report.erased = worker.erasure_slices.into_inner();
    report.operator_slices = worker.operator_slices.into_inner();
    report.faults += worker.faults.into_inner();

    cx.metrics.count("Rescued", report.rescued);
    cx.metrics.count("Failed", report.closed);
    if report.did_work() {
        tracing::debug!(?report, "swept");
    }
    report
}

/// Publishes the operator's notices that are due, if an account is set up to get them.
async fn flush_notices(sweep: &Sweep<'_>) {
    if sweep.cx.settings.notice_account.is_some() {
        sweep_shards(sweep, Shard::notice_shards()).await;
    }
}

/// Runs the jobs that are due, and then emails the operator about the holds whose jobs asked for a reminder.
async fn run_jobs(sweep: &Sweep<'_>, worker: &Worker) {
    turns::run(worker).await;
    let holds = std::mem::take(&mut *worker.holds_to_remind_of.lock().expect("never poisoned"));
    hold::reminder::send(sweep, &holds).await;
}

/// Does the subscriptions' chores: all the short chores first, then the trims, and last the narrowing of gaps.
async fn do_chores(sweep: &Sweep<'_>) {
    // The upgrade gate rises once this version's sweeper has run for long enough.
    sweep.ok_or_log(note_sweep(&sweep.cx.table, sweep.cx.now()).await);

    let mut with_long_chores = sweep_shards(sweep, Shard::of_subscriptions()).await;
    // A subscription whose health has just changed can be found in two shards.
    let mut seen = BTreeSet::new();
    with_long_chores.retain(|owned| seen.insert(owned.subscription.uid.clone()));

    let to_trim = due_among(sweep, &with_long_chores, Subscription::trim_at);
    run_in_turns(sweep, to_trim, |owned| retention::trim::run_slice(sweep, owned)).await;
    if !sweep.deadline.has_passed() {
        let to_narrow = due_among(sweep, &with_long_chores, gap::narrow_at);
        run_in_turns(sweep, to_narrow, |owned| missing::narrow::run_slice(sweep, owned)).await;
    }
}

/// Returns those of `subscriptions` whose time from `due_at` has come, the longest overdue first.
fn due_among(
    sweep: &Sweep<'_>,
    subscriptions: &[SubscriptionWithAccount],
    due_at: impl Fn(&Subscription) -> Option<Time>,
) -> Vec<SubscriptionWithAccount> {
    let is_due = |owned: &&SubscriptionWithAccount| due_at(&owned.subscription).is_some_and(|at| at <= sweep.cx.now());
    let mut due: Vec<SubscriptionWithAccount> = subscriptions.iter().filter(is_due).cloned().collect();
    due.sort_by_key(|owned| due_at(&owned.subscription));
    due
}

/// Does a long chore for each of `subscriptions`, until all are done or the deadline has passed. Accounts take turns,
/// and a turn is one slice for one subscription. `run_slice` returns the subscription if its chore needs a further
/// slice.
async fn run_in_turns<F: Future<Output = Result<Option<SubscriptionWithAccount>>>>(
    sweep: &Sweep<'_>,
    subscriptions: Vec<SubscriptionWithAccount>,
    run_slice: impl Fn(SubscriptionWithAccount) -> F,
) {
    let mut line = RoundRobin::<Tenant, VecDeque<SubscriptionWithAccount>>::default();
    for owned in subscriptions {
        line.join_last(owned.account.tenant.clone()).push_back(owned);
    }

    let mut turns = FuturesUnordered::new();
    let mut has_time = true;
    loop {
        while has_time
            && turns.len() < CHORES_AT_ONCE
            && let Some((tenant, queue)) = line.start_turn()
        {
            let slice = run_slice(queue.pop_front().expect("is not empty"));
            turns.push(async move { (tenant, slice.await) });
        }

        let Some((tenant, result)) = turns.next().await else { return };
        line.end_turn(tenant, |queue| {
            let unfinished = sweep.ok_or_log(result).flatten();
            queue.extend(unfinished);
            !queue.is_empty()
        });
        has_time = !sweep.deadline.has_passed();
    }
}

/// Sweeps `shards` side by side. Returns the subscriptions in them that are due for a long chore.
async fn sweep_shards(sweep: &Sweep<'_>, shards: impl IntoIterator<Item = Shard>) -> Vec<SubscriptionWithAccount> {
    let results = join_all(shards.into_iter().map(|shard| sweep_shard(sweep, shard)).collect::<Vec<_>>()).await;
    results.into_iter().filter_map(|result| sweep.ok_or_log(result)).flatten().collect()
}

/// Does the chores that are due in `shard`, a page at a time, except for subscriptions' long chores.
/// Returns the subscriptions that are due for a long chore.
async fn sweep_shard(sweep: &Sweep<'_>, shard: Shard) -> Result<Vec<SubscriptionWithAccount>> {
    let mut due = repo::due_index::list(&sweep.cx.table, shard, sweep.cx.now());
    if let Shard::Deliveries(_) = shard {
        due = due.peeking_until(sweep.cx.now() + lookahead::NEAR);
    }
    let mut with_long_chores = Vec::new();
    while let Some(page) = due.page().await? {
        let mut rows = Vec::new();
        let mut events = Vec::new();
        let mut uploads = Vec::new();
        let mut subscriptions = Vec::new();
        let mut detached_notices = Vec::new();
        for chore in page.into_iter().filter_map(|chore| sweep.ok_or_log(chore)) {
            match chore {
                DueItem::Delivery(row) => rows.push(row),
                DueItem::Event(event) => events.push(event),
                DueItem::Upload(upload) => uploads.push(upload),
                DueItem::Subscription(subscription) => subscriptions.push(subscription),
                DueItem::Notices(notices) => detached_notices.push(notices),
                // These have a shard of their own, which `count::sweep` reads.
                DueItem::Hour(_) | DueItem::Marker(_) => {}
            }
        }

        if matches!(shard, Shard::Notices(_)) {
            notify::flush::flush_rows_and_detached(sweep, rows, detached_notices).await?;
        } else {
            // A waiting row is due for a message. A finished row owes a trim, or like an event is due to lose the
            // event's data.
            let (waiting, finished): (Vec<_>, _) = rows.into_iter().partition(|row| row.waiting().is_some());
            deliver::wake::take_step(sweep, &waiting, Step::Sweep).await;
            deliver::wake::take_step(sweep, &finished, Step::BookOwedTrim).await;
            retention::expire::expire_data(sweep, events, finished).await;
            retention::expire::abandon_uploads(sweep, &uploads).await;
        }
        with_long_chores.extend(chores::do_short_chores(sweep, subscriptions).await);

        if sweep.deadline.has_passed() {
            break;
        }
    }

    if let (Shard::Deliveries(number), Some(latest_near)) = (shard, due.latest_ahead) {
        deliver::lookahead::look_ahead(sweep, number, latest_near).await?;
    }
    Ok(with_long_chores)
}
