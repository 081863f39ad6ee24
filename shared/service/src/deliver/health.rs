//! Tells a subscription what an attempt means for its health: its failure clock, and whether it should rest.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::attempt::{AttemptResult, Outcome, Verdict};
use surehook_core::subscription::{Subscription, gap};
use surehook_core::timing::PROMPT_DELIVERY;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::{Time, seconds};
use surehook_store::error::Result;
use surehook_store::repo;

use crate::cache::Cache;
use crate::deliver::target::Target;
use crate::notify;

/// When this instance last noted that a subscription's late deliveries are getting through.
struct NotedProgress(Cache<Uid, Time>);

impl Default for NotedProgress {
    fn default() -> Self {
        Self(Cache::new(1000, seconds(2)))
    }
}

impl Target<'_> {
    /// A failure is only logged, since an attempt that was made must be recorded, or it would be made again.
    pub(crate) async fn update_health(&self, row: &Delivery, tried: &AttemptResult) {
        if let Err(error) = self.committer.in_time(self.try_update_health(row, tried)).await {
            let Subscription { account, id: subscription, .. } = &self.subscription;
            tracing::error!(%account, %subscription, %error, "a subscription's health is out of date");
            self.cx.metrics.count("Faults", 1);
        }
    }

    async fn try_update_health(&self, row: &Delivery, tried: &AttemptResult) -> Result<()> {
        let Self { cx, policy, .. } = self;
        if tried.verdict() == Verdict::Delivered {
            *self.delivered_at.lock().expect("never poisoned") = tried.ended;
        }
        let others_got_through = tried.verdict() == Verdict::TimedOut && self.got_through_since(tried).await?;
        let mut is_newly_failing = false;
        let change = |subscription: &mut Subscription| {
            let before = subscription.failing.clone();
            subscription.observe(row, tried, policy);
            subscription.rest_if_hanging(tried, others_got_through);
            // The clock is written once a minute, so this counts subscriptions and not attempts.
            let written = subscription.failing.as_ref().filter(|_| subscription.failing != before);
            is_newly_failing = written.is_some_and(|failing| failing.is_new(tried.ended));
            // Widening the gap in the same write spares the commit a write of its own.
            gap::widen_for(subscription, row, written.is_some(), tried.ended);
        };
        let shared = self.committer.subscription(&self.subscription.uid).expect("is known from the start");
        let mut latest = shared.lock().await;
        if let Some(changed) = notify::outbox::change_health(cx, &latest, policy, change).await? {
            *latest = changed;
        }
        drop(latest);
        let silence = match tried.outcome {
            Outcome::Answered { .. } | Outcome::Redirected { .. } => -1,
            Outcome::TimedOut(_) | Outcome::Unreachable(_) => is_newly_failing.into(),
            // Many customers share a few token servers, so the outage of one would look like ours.
            Outcome::NoToken { .. } => 0,
        };
        cx.metrics.add("Silence", silence);
        self.note_if_delivered_late(row).await
    }

    /// A late delivery's row can be anywhere in the log, so a sender that looks for recent successes would miss it.
    async fn note_if_delivered_late(&self, row: &Delivery) -> Result<()> {
        let Some(delivered_at) = row.delivered_at().filter(|at| *at > row.created_at() + PROMPT_DELIVERY) else {
            return Ok(());
        };
        let now = self.cx.now();
        let noted = &self.cx.caches.of::<NotedProgress>().0;
        // Under a very short time-out, even a recent note can be too old to keep the subscription from resting.
        if noted.get(&row.id.subscription, now).is_some_and(|at| delivered_at < at + self.policy.timeout() / 2) {
            return Ok(());
        }
        noted.insert(row.id.subscription.clone(), delivered_at, now);
        repo::progress::note(&self.cx.table, row, delivered_at).await
    }

    async fn got_through_since(&self, tried: &AttemptResult) -> Result<bool> {
        if *self.delivered_at.lock().expect("never poisoned") >= tried.started {
            return Ok(true);
        }
        // A batch's attempts start together, so one look serves them all.
        let look = || repo::progress::delivered_since(&self.cx.table, &self.subscription, tried.started);
        self.others_got_through.get_or_init(look).await.clone()
    }
}
