//! What has come of things: a subscription's latest attempts, an event's deliveries, and a replay's.

use futures::future::try_join_all;
use surehook_core::condition::Condition;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::{CLOCK_SKEW, Event};
use surehook_core::ids::{Seq, Uid};
use surehook_core::replay::{History, Replay};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_store::table::{Stored, Stretch};

use crate::log::{LATEST_REPLAYS, MAX_EXAMINED};
use crate::paging::ReadBudget;
use crate::redeliver::Latest;
use crate::{Caller, Result};

/// How many of a subscription's newest rows tell its condition.
const TELLING_ROWS: usize = 20;
/// How many rows a count of arrivals reads at once.
const ROUND: usize = 200;

/// How the deliveries stand that a replay has made.
#[derive(Default)]
pub struct Arrivals {
    pub delivered: u64,
    pub failed: u64,
    /// Waiting after an attempt that failed.
    pub retrying: u64,
    pub untried: u64,
    pub last_error: Option<String>,
    /// Where to go on counting, if it has read all that it may.
    pub next: Option<Seq>,
}

impl Arrivals {
    pub fn counted(&self) -> u64 {
        self.delivered + self.failed + self.retrying + self.untried
    }

    fn add(&mut self, row: &Delivery) {
        match row.status() {
            Status::Delivered => self.delivered += 1,
            Status::Failed => self.failed += 1,
            Status::Pending if row.attempts.is_empty() => self.untried += 1,
            Status::Pending => self.retrying += 1,
        }
        self.last_error = row.error().map(str::to_owned).or(self.last_error.take());
    }
}

impl Caller {
    pub async fn condition(&self, subscription: &Subscription) -> Result<Condition> {
        let (walk, now) = (self.services.table.log(subscription, Time::MIN, Time::MAX, None), self.services.now());
        let rows = walk.in_pages_of(TELLING_ROWS).take(TELLING_ROWS).await?.into_iter();
        let rows: Vec<_> = rows.filter_map(|row| row.into_inner().as_logged(subscription, &self.policy, now)).collect();
        Ok(subscription.condition(&rows, &self.policy, now))
    }

    /// For each of `subscriptions`: how `event` stands there, even if its rows are trimmed.
    /// `None` if it was not meant for it.
    pub async fn latest_at(
        &self,
        event: &Event,
        subscriptions: &[Stored<Subscription>],
    ) -> Result<Vec<Option<Latest>>> {
        let uids: Vec<&Uid> = subscriptions.iter().map(|one| &one.uid).collect();
        let history =
            self.services.table.partial_history(&event.tenant, &event.id, &uids, None, LATEST_REPLAYS).await?;
        let history = history.as_ref();
        let at = |subscription: &'_ Stored<Subscription>| {
            let is_meant = |history: &&History| {
                event.was_missed_by(&subscription.uid) || history.deliveries(&subscription.uid).next().is_some()
            };
            let (history, subscription) = (history.filter(is_meant), subscription.clone());
            async move {
                let Some(history) = history else { return Ok(None) };
                self.services.latest(history, &subscription, &self.policy).await.map(Some)
            }
        };
        Ok(try_join_all(subscriptions.iter().map(at).collect::<Vec<_>>()).await?)
    }

    /// Counts on from `so_far` in the log, oldest first. A row that has been trimmed is not counted.
    pub async fn arrivals(&self, replay: &Replay, so_far: Arrivals, budget: &ReadBudget) -> Result<Arrivals> {
        let (table, now) = (&self.services.table, self.services.now());
        let mut after = so_far.next.clone().unwrap_or(Seq::first_at(replay.id.time() - CLOCK_SKEW));
        if budget.is_spent() {
            return Ok(Arrivals { next: Some(after), ..so_far });
        }
        let mut arrivals = Arrivals { next: None, ..so_far };
        let subscription = table.subscription(&replay.tenant, &replay.subscription).await?;
        let Some(subscription) = subscription.filter(|found| found.uid == replay.uid) else { return Ok(arrivals) };
        let stretch =
            Stretch { since: replay.id.time() - CLOCK_SKEW, until: Time::MAX, descending: false, most: ROUND };
        for _ in 0..MAX_EXAMINED / ROUND {
            let rows = table.rows_in(&subscription, Some(&after), stretch).await?;
            let reached = rows.get(ROUND - 1).map(|row| row.id.seq.clone());
            let own = rows.into_iter().filter(|row| row.request.as_ref() == Some(&replay.id));
            own.filter_map(|row| row.as_logged(&subscription, &self.policy, now)).for_each(|row| arrivals.add(&row));
            match reached {
                Some(reached) if arrivals.counted() < replay.queued => after = reached,
                _ => return Ok(arrivals),
            }
            if budget.is_spent() {
                break;
            }
        }
        Ok(Arrivals { next: Some(after), ..arrivals })
    }
}
