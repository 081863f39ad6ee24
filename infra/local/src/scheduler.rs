//! Runs the scheduled functions, the sweeper and the reconciler: at their intervals in real time, and at the times when
//! they have work while the clock is moved.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use surehook_core::delivery::lookahead::NEAR;
use surehook_core::timing::SWEEP_INTERVAL;
use surehook_core::value::time::{Time, hours, minutes, seconds};
use surehook_service::context::Context;
use surehook_service::deliver;
use surehook_store::clock::Deadline;
use surehook_store::table::shard::Shard;
use surehook_sweeper::Sweeper;
use tokio::sync::{Mutex, Notify};
use tokio::time::Instant;

use crate::clock::MovableClock;
use crate::database::Database;
use crate::folder::DataFolder;
use crate::queue::LocalQueue;
use crate::receiving::Receiving;

/// How long a sweep may take, as on Lambda.
const SWEEP_TIME: Duration = seconds(50);

const POLL_INTERVAL: Duration = minutes(5);
/// How long a poll may take.
const POLL_TIME: Duration = minutes(3);

/// How often expired items are deleted.
const EXPIRY_INTERVAL: Duration = hours(24);

/// When the last sweep ran, and when expired items were last deleted.
struct LastRuns {
    sweep: Time,
    expiry: Time,
}

pub(crate) struct Scheduler {
    cx: Context,
    sweeper: Arc<Sweeper>,
    pub receiving: Receiving,
    queues: [Arc<LocalQueue>; 2],
    clock: Arc<MovableClock>,
    pub database: Database,
    folder: DataFolder,
    /// Locked while a sweep runs, or the clock is moved.
    last_runs: Mutex<LastRuns>,
    /// Locked while a poll runs, or the clock is moved. If the clock moved during a poll, the poll's claims would
    /// lapse, and their events would be queued twice.
    polling: Mutex<()>,
    /// Brings the next sweep forward.
    pub nudge: Arc<Notify>,
}

impl Scheduler {
    pub(crate) fn new(
        cx: Context,
        sweeper: Arc<Sweeper>,
        receiving: Receiving,
        queues: [Arc<LocalQueue>; 2],
        clock: Arc<MovableClock>,
        database: Database,
        folder: DataFolder,
    ) -> Self {
        Self {
            cx,
            sweeper,
            receiving,
            queues,
            clock,
            database,
            folder,
            last_runs: Mutex::new(LastRuns { sweep: Time::MIN, expiry: Time::MIN }),
            polling: Mutex::default(),
            nudge: Arc::default(),
        }
    }

    /// Sweeps at each interval in real time, or earlier when nudged. Never returns.
    pub(crate) async fn run_sweeps(self: Arc<Self>) {
        loop {
            let mut last_runs = self.last_runs.lock().await;
            let next_at = Instant::now() + SWEEP_INTERVAL;
            self.sweep(&mut last_runs).await;
            if let Err(error) = self.expire(&mut last_runs).await {
                tracing::error!("could not remove expired items: {error:#}");
            }
            self.database.scrub().await;
            drop(last_runs);
            _ = tokio::time::timeout_at(next_at, self.nudge.notified()).await;
        }
    }

    /// Polls the sources at each interval in real time. Never returns. This loop is apart from that of the sweeps, so
    /// that a slow source holds up no sweep.
    pub(crate) async fn run_polls(self: Arc<Self>) {
        loop {
            let polling = self.polling.lock().await;
            self.poll().await;
            drop(polling);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Moves the clock forward, stopping wherever a message, a sweep or a poll falls due. Returns the new time.
    pub(crate) async fn advance(&self, by: Duration) -> Result<Time> {
        let _polling = self.polling.lock().await;
        let mut last_runs = self.last_runs.lock().await;
        let target = self.cx.now() + by;
        // Saved first, so that no crash can set the clock back behind what is in the table.
        self.folder.save_clock_offset(self.clock.offset() + by)?;

        self.consume_received().await;
        let mut poll_at = self.cx.now() + POLL_INTERVAL;
        let mut poll_interval = POLL_INTERVAL;
        loop {
            self.settle().await;
            let next_poll = (self.receiving.has_sources() && poll_at < target).then_some(poll_at);
            let next_message_or_poll =
                self.queues.iter().filter_map(|queue| queue.next_visible()).chain(next_poll).min();
            let sweep_limit = next_message_or_poll.map_or(target, |at| at.min(target));
            let next_sweep = self.next_sweep(sweep_limit, &last_runs).await?;
            let Some(next) = next_sweep.or(next_message_or_poll).filter(|next| *next <= target) else { break };

            self.clock.jump_to(next);
            if next_sweep == Some(next) {
                // Messages that are due are handled first, or the sweep would rescue their rows.
                self.settle().await;
                self.sweep(&mut last_runs).await;
            }
            if next_poll == Some(next) {
                self.settle().await;
                // Polls that find nothing become rarer, or a month would take 8,640 of them.
                poll_interval = if self.poll().await { POLL_INTERVAL } else { poll_interval * 2 };
                poll_at = next + poll_interval;
                self.consume_received().await;
            }
        }

        self.clock.jump_to(target);
        self.folder.save_clock_offset(self.clock.offset())?;
        self.settle().await;
        while self.sweep(&mut last_runs).await {
            self.settle().await;
        }
        self.poll().await;
        self.consume_received().await;
        self.settle().await;
        self.expire(&mut last_runs).await?;
        self.database.scrub().await;
        Ok(self.cx.now())
    }

    /// The time of the next sweep that has work to do, if that is no later than `until`.
    async fn next_sweep(&self, until: Time, last_runs: &LastRuns) -> Result<Option<Time>> {
        let earliest = last_runs.sweep + SWEEP_INTERVAL;
        if earliest > until {
            return Ok(None);
        }
        let mut due = None;
        for (shard, first_entry_at) in self.database.first_entries(self.shards()).await? {
            let mut times = vec![Some(first_entry_at), due];
            if let Shard::Deliveries(number) = shard
                && first_entry_at <= until + NEAR
            {
                let no_later_than = due.map_or(until, |due| until.min(due)).min(first_entry_at);
                times.push(deliver::lookahead::next_move(&self.cx, number, no_later_than).await?);
            }
            due = times.into_iter().flatten().min();
        }
        Ok(due.map(|due| due.max(earliest)).filter(|at| *at <= until))
    }

    /// The shards of the due index that a sweep reads.
    fn shards(&self) -> Vec<Shard> {
        let mut shards: Vec<Shard> = Shard::all().collect();
        if self.cx.settings.notice_account.is_some() {
            shards.extend(Shard::notice_shards());
        }
        shards
    }

    /// Hands on what waits on the receiving side's queues, even the messages that have just failed.
    async fn consume_received(&self) {
        for consumer in &self.receiving.consumers {
            consumer.consume_all(Duration::ZERO).await;
        }
    }

    /// Waits until both queues are idle.
    async fn settle(&self) {
        // A sender woken by one queue may send to the other.
        loop {
            for queue in &self.queues {
                queue.settle().await;
            }
            if self.queues.iter().all(|queue| queue.is_idle()) {
                return;
            }
        }
    }

    /// Runs one sweep, and returns whether it did any work.
    async fn sweep(&self, last_runs: &mut LastRuns) -> bool {
        last_runs.sweep = self.cx.now();
        self.database.tap.with_usage(|usage| usage.invocations += 1);
        self.sweeper.sweep(Deadline::after(SWEEP_TIME)).await.did_work()
    }

    /// Polls the sources once, and returns whether that found any event.
    async fn poll(&self) -> bool {
        if !self.receiving.has_sources() {
            return false;
        }
        self.database.tap.with_usage(|usage| usage.invocations += 1);
        let reports = self.receiving.reconciler.poll(Deadline::after(POLL_TIME)).await;
        let reports = reports.inspect_err(|error| tracing::error!(%error, "a poll failed")).unwrap_or_default();
        reports.values().any(|report| report.found > 0)
    }

    /// Deletes expired items, at most once in [`EXPIRY_INTERVAL`]. DynamoDB's TTL is in no hurry either.
    async fn expire(&self, last_runs: &mut LastRuns) -> Result<()> {
        let now = self.cx.now();
        if now >= last_runs.expiry + EXPIRY_INTERVAL {
            last_runs.expiry = now;
            self.database.expire(now).await?;
        }
        Ok(())
    }
}
