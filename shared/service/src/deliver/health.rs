//! Stores on a subscription what an attempt means for its health: its failure clock, and whether it should rest.

use std::time::Duration;

use surehook_core::delivery::Delivery;
use surehook_core::delivery::attempt::{AttemptOutcome, AttemptResult, Verdict};
use surehook_core::subscription::{SealedAccess, Subscription, gap};
use surehook_core::timing::PROMPT_DELIVERY;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::{Time, seconds};
use surehook_store::error::Result;
use surehook_store::repo;

use crate::cache::Cache;
use crate::deliver::batch_subscription::BatchSubscription;
use crate::notify;

const MAX_REMEMBERED_NOTES: usize = 1000;
/// An instance writes a subscription's note of progress about this often, at most.
const NOTE_INTERVAL: Duration = seconds(2);

/// For each subscription: the time in the note of progress that this instance last wrote.
struct NotedProgress(Cache<Uid, Time>);

impl Default for NotedProgress {
    fn default() -> Self {
        Self(Cache::new(MAX_REMEMBERED_NOTES, NOTE_INTERVAL))
    }
}

impl BatchSubscription<'_> {
    /// Updates the subscription's health after `attempt`. `row` is the row as the attempt leaves it.
    ///
    /// An error here is only logged, since an attempt that was made must be recorded, or it would be made again.
    pub(crate) async fn update_health(&self, row: &Delivery, attempt: &AttemptResult) {
        if let Err(error) = self.committer.within_deadline(self.try_update_health(row, attempt)).await {
            let Subscription { account, id: subscription, .. } = &self.subscription;
            tracing::error!(%account, %subscription, %error, "a subscription's health is out of date");
            self.cx.metrics.count("Faults", 1);
        }
    }

    async fn try_update_health(&self, row: &Delivery, attempt: &AttemptResult) -> Result<()> {
        if attempt.verdict() == Verdict::Delivered {
            *self.last_delivered_at.lock().expect("never poisoned") = attempt.ended;
        }
        // A time-out makes the subscription rest, unless another attempt got through meanwhile.
        let others_got_through = attempt.verdict() == Verdict::TimedOut && self.any_delivered_during(attempt).await?;
        let is_newly_failing = self.store_health(row, attempt, others_got_through).await?;

        // The metric `Silence` gains 1 for each subscription that is newly unreachable, and loses 1 for each answer.
        // So its sum is positive only when nearly no endpoint answers, as when Surehook's own network is down.
        let silence = match attempt.outcome {
            AttemptOutcome::Answered { .. } | AttemptOutcome::Redirected { .. } => -1,
            AttemptOutcome::TimedOut(_) | AttemptOutcome::Unreachable(_) => is_newly_failing.into(),
            // Many customers share a few token servers, so one token server's outage would look like Surehook's.
            AttemptOutcome::NoToken { .. } => 0,
        };
        self.cx.metrics.add("Silence", silence);

        self.note_if_delivered_late(row).await
    }

    /// Stores the subscription's failure clock and rest, if `attempt` changes them.
    /// Returns whether this wrote a failure clock that started only recently.
    async fn store_health(&self, row: &Delivery, attempt: &AttemptResult, others_got_through: bool) -> Result<bool> {
        let mut is_newly_failing = false;
        let completed_access = self.access_with_expiry();
        let change = |subscription: &mut Subscription| {
            if completed_access.is_some() && subscription.access == self.subscription.access {
                subscription.access = completed_access.clone();
            }
            let clock_before = subscription.failing.clone();
            subscription.record_attempt(row, attempt, &self.policy);
            subscription.rest_if_hanging(attempt, others_got_through);

            // The clock is written at most once a minute, so the metric `Silence` counts subscriptions, not attempts.
            let written_clock = subscription.failing.as_ref().filter(|clock| Some(*clock) != clock_before.as_ref());
            is_newly_failing = written_clock.is_some_and(|clock| clock.is_new(attempt.ended));
            // Widening the gap in the same write spares the commit a write of its own.
            gap::widen_for(subscription, row, written_clock.is_some(), attempt.ended);
        };

        let shared = self.committer.subscription(&self.subscription.uid).expect("is known from the start");
        let mut latest = shared.lock().await;
        if let Some(changed) = notify::outbox::change_health(self.cx, &latest, &self.policy, change).await? {
            *latest = changed;
        }
        Ok(is_newly_failing)
    }

    /// Returns the subscription's `access` with the expiry of its client certificate, if an earlier format stored it
    /// without. The sweeper warns of that expiry, but cannot decrypt the certificate.
    fn access_with_expiry(&self) -> Option<SealedAccess> {
        let stored =
            self.subscription.access.as_ref().filter(|access| access.summary.certificate_expires_at.is_none())?;
        let summary = self.confidential.get()?.as_ref().ok()?.access.summary()?;
        summary.certificate_expires_at.map(|_| SealedAccess { summary: summary.clone(), ..stored.clone() })
    }

    /// Stores a *note of progress* if `row` was delivered long after it was created.
    ///
    /// A sender looks for recent successes in the newest rows of the log. A late delivery's row can be anywhere in the
    /// log, so only the note shows that success.
    async fn note_if_delivered_late(&self, row: &Delivery) -> Result<()> {
        let Some(delivered_at) = row.delivered_at().filter(|at| *at > row.created_at() + PROMPT_DELIVERY) else {
            return Ok(());
        };

        let now = self.cx.now();
        let noted = &self.cx.caches.of::<NotedProgress>().0;
        // Under a very short time-out, even a cached note can be too old to keep the subscription from resting.
        let has_recent_note =
            noted.get(&row.id.subscription_uid, now).is_some_and(|at| delivered_at < at + self.policy.timeout() / 2);
        if has_recent_note {
            return Ok(());
        }
        noted.insert(row.id.subscription_uid.clone(), delivered_at, now);
        repo::progress::note(&self.cx.table, row, delivered_at).await
    }

    /// Whether any attempt for the subscription, in this batch or another, was delivered since `attempt` started.
    async fn any_delivered_during(&self, attempt: &AttemptResult) -> Result<bool> {
        if *self.last_delivered_at.lock().expect("never poisoned") >= attempt.started {
            return Ok(true);
        }
        // A batch's attempts start together, so one read serves them all.
        let read = || repo::progress::delivered_since(&self.cx.table, &self.subscription, attempt.started);
        self.others_got_through.get_or_init(read).await.clone()
    }
}
