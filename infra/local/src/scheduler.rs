//! Runs the scheduled functions: once a minute in real time, and at their own times when the clock is moved.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use surehook_core::delivery::marker::Marker;
use surehook_core::timing::{LONGEST_RESCUE, MAX_QUEUE_DELAY, SWEEP_INTERVAL};
use surehook_core::value::time::{Time, hours, minutes, seconds};
use surehook_service::context::Context;
use surehook_service::deliver;
use surehook_store::clock::Deadline;
use surehook_store::repo;
use surehook_store::repo::due_index::Chore;
use surehook_store::table::item::Stored;
use surehook_store::table::shard::Shard;
use surehook_sweeper::Sweeper;
use tokio::sync::{Mutex, Notify};
use tokio::time::Instant;

use crate::clock::MovableClock;
use crate::database::Database;
use crate::folder::Folder;
use crate::queue::LocalQueue;
use crate::receiving::Receiving;

/// What a sweep has on Lambda.
const SWEEP_TIME: Duration = seconds(50);

const POLL_INTERVAL: Duration = minutes(5);
const POLL_TIME: Duration = minutes(3);

struct Last {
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
    folder: Folder,
    /// Held while a sweep runs, or the clock is moved.
    last: Mutex<Last>,
    /// Held while a poll runs. If the clock moved under a poll, its claims would lapse and be queued twice.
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
        folder: Folder,
    ) -> Self {
        let last = Mutex::new(Last { sweep: Time::MIN, expiry: Time::MIN });
        let (polling, nudge) = Default::default();
        Self { cx, sweeper, receiving, queues, clock, database, folder, last, polling, nudge }
    }

    /// Puts back the messages that SQS would have kept over a restart, but for those that the
    /// next sweep sends anyway.
    pub(crate) async fn refill_queues(&self) -> Result<()> {
        let now = self.cx.now();
        for shard in Shard::of_deliveries() {
            let mut due = repo::due_index::list(&self.cx.table, shard, now + MAX_QUEUE_DELAY + LONGEST_RESCUE);
            while let Some(page) = due.page().await? {
                let rows = page.into_iter().filter_map(|chore| match chore {
                    Ok(Chore::Delivery(row)) if !row.is_due_for_sweep(now) => Some(row.into_inner()),
                    _ => None,
                });
                deliver::requeue::rows(&self.cx, &rows.collect::<Vec<_>>()).await;
            }
        }
        let mut due = repo::due_index::list(&self.cx.table, Shard::Markers, Time::MAX);
        while let Some(page) = due.page().await? {
            for chore in page {
                match chore {
                    Ok(Chore::Marker(marker)) if now < marker.due_at() => self.refill_marked(&marker).await?,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn refill_marked(&self, marker: &Marker) -> Result<()> {
        for mut query in
            marker.logs.iter().flat_map(|log| repo::markers::rows(&self.cx.table, marker, log)).collect::<Vec<_>>()
        {
            while query.has_more() {
                let rows = query.page_of_results().await?.into_iter().flatten().map(Stored::into_inner);
                deliver::requeue::rows(&self.cx, &rows.collect::<Vec<_>>()).await;
            }
        }
        Ok(())
    }

    pub(crate) async fn tick(self: Arc<Self>) {
        loop {
            let mut last = self.last.lock().await;
            let next_at = Instant::now() + SWEEP_INTERVAL;
            self.sweep(&mut last).await;
            if let Err(error) = self.expire(&mut last).await {
                tracing::error!("could not remove expired items: {error:#}");
            }
            self.database.scrub().await;
            drop(last);
            _ = tokio::time::timeout_at(next_at, self.nudge.notified()).await;
        }
    }

    /// Apart from the sweeps, so that a slow source holds none of them up.
    pub(crate) async fn tick_polls(self: Arc<Self>) {
        loop {
            let polling = self.polling.lock().await;
            self.poll().await;
            drop(polling);
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Moves the clock on, stopping wherever a message, a sweep or a poll falls due.
    pub(crate) async fn advance(&self, by: Duration) -> Result<Time> {
        let (_polling, mut last) = (self.polling.lock().await, self.last.lock().await);
        let target = self.cx.now() + by;
        // Saved first, so that no crash can set the clock back behind what is in the table.
        self.folder.save_clock_offset(self.clock.offset() + by)?;
        let (mut poll_at, mut poll_gap) = (self.cx.now() + POLL_INTERVAL, POLL_INTERVAL);
        loop {
            self.settle().await;
            let polls = self.receiving.has_sources.then_some(poll_at).filter(|at| *at < target);
            let other = self.queues.iter().filter_map(|queue| queue.next_visible()).chain(polls).min();
            let sweep_at = self.sweep_by(other.map_or(target, |other| other.min(target)), &last).await?;
            let Some(next) = sweep_at.or(other).filter(|next| *next <= target) else { break };
            self.clock.jump_to(next);
            if sweep_at == Some(next) {
                // A message that is due comes before its own rescue.
                self.settle().await;
                self.sweep(&mut last).await;
            }
            if polls == Some(next) {
                self.settle().await;
                // Idle polls thin out, or a month would take 8,640 of them.
                poll_gap = if self.poll().await { POLL_INTERVAL } else { poll_gap * 2 };
                poll_at = next + poll_gap;
            }
        }
        self.clock.jump_to(target);
        self.folder.save_clock_offset(self.clock.offset())?;
        self.settle().await;
        while self.sweep(&mut last).await {
            self.settle().await;
        }
        self.poll().await;
        if let Some(forwarder) = &self.receiving.forwarder {
            forwarder.pass(Duration::ZERO).await;
        }
        self.expire(&mut last).await?;
        self.database.scrub().await;
        Ok(self.cx.now())
    }

    /// When the next sweep with work to do is, if that is no later than `until`.
    async fn sweep_by(&self, until: Time, last: &Last) -> Result<Option<Time>> {
        let earliest = last.sweep + SWEEP_INTERVAL;
        let due = if earliest <= until { self.database.next_due(self.shards()).await? } else { None };
        Ok(due.map(|due| due.max(earliest)).filter(|at| *at <= until))
    }

    /// Those that a sweep reads.
    fn shards(&self) -> Vec<Shard> {
        Shard::all().chain(Shard::of_notices().filter(|_| self.cx.settings.notice_account.is_some())).collect()
    }

    async fn settle(&self) {
        // A sender woken by one queue may send to the other.
        while {
            for queue in &self.queues {
                queue.settle().await;
            }
            !self.queues.iter().all(|queue| queue.is_idle())
        } {}
    }

    /// True if it did anything.
    async fn sweep(&self, last: &mut Last) -> bool {
        last.sweep = self.cx.now();
        self.database.tap.bill(|usage| usage.invocations += 1);
        self.sweeper.sweep(Deadline::after(SWEEP_TIME)).await.did_work()
    }

    /// True if it found anything.
    async fn poll(&self) -> bool {
        if !self.receiving.has_sources {
            return false;
        }
        self.database.tap.bill(|usage| usage.invocations += 1);
        let reports = self.receiving.reconciler.poll(Deadline::after(POLL_TIME)).await;
        let reports = reports.inspect_err(|error| tracing::error!(%error, "a poll failed")).unwrap_or_default();
        reports.values().any(|report| report.found > 0)
    }

    /// Like DynamoDB's TTL, it is in no hurry.
    async fn expire(&self, last: &mut Last) -> Result<()> {
        let now = self.cx.now();
        if now >= last.expiry + hours(24) {
            last.expiry = now;
            self.database.expire(now).await?;
        }
        Ok(())
    }
}
