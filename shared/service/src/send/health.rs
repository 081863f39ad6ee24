//! Tells a subscription what a step of one of its deliveries means for it: its health, its gap and its trim.

use surehook_core::attempt::{Outcome, Tried};
use surehook_core::delivery::Delivery;
use surehook_core::subscription::Subscription;
use surehook_store::{Error, Result};

use super::attempt::NextStep;
use super::target::Target;

impl Target<'_> {
    /// False if that failed. It is no error, since an attempt that was made must be recorded, or it would be made again.
    pub async fn take_in(&self, next: &NextStep) -> bool {
        let taken = tokio::time::timeout(self.time_for_extras(), self.try_take_in(next)).await;
        let Err(error) = taken.map_err(Error::during("change a subscription")).flatten() else { return true };
        let (account, subscription) = (&self.subscription.account, &self.subscription.id);
        tracing::error!(%account, %subscription, %error, "a subscription's health is out of date");
        self.services.metrics.count("Faults", 1);
        false
    }

    async fn try_take_in(&self, NextStep { row, tried, .. }: &NextStep) -> Result<()> {
        if let Some(tried) = tried {
            self.update_health(row, tried).await?;
        }
        if row.finished().is_some() || row.is_behind() {
            let now = self.services.now();
            let change = |subscription: &mut Subscription| {
                subscription.widen_gap_for(row, false, now);
                if row.finished().is_some() {
                    subscription.arm_trim(&self.policy, now);
                }
            };
            self.change(change).await?;
        }
        Ok(())
    }

    async fn update_health(&self, row: &Delivery, tried: &Tried) -> Result<()> {
        let Self { services, policy, .. } = self;
        if tried.outcome.is_delivered() {
            *self.delivered_at.lock().expect("never poisoned") = tried.ended;
        }
        let others_got_through = tried.outcome.is_timed_out() && self.got_through_since(tried).await?;
        let mut is_newly_failing = false;
        let change = |subscription: &mut Subscription| {
            let before = subscription.failing.clone();
            subscription.observe(row, tried, policy);
            subscription.rest_if_hanging(tried, others_got_through);
            // The clock is written once a minute, so this counts subscriptions and not attempts.
            let written = subscription.failing.as_ref().filter(|_| subscription.failing != before);
            is_newly_failing = written.is_some_and(|failing| failing.is_new(tried.ended));
            subscription.widen_gap_for(row, written.is_some(), tried.ended);
        };
        self.change(change).await?;
        let silence = match tried.outcome {
            Outcome::Answered { .. } | Outcome::Redirected { .. } => -1,
            Outcome::TimedOut(_) | Outcome::Unreachable(_) => is_newly_failing.into(),
            // Many customers share a few token servers, so the outage of one would look like ours.
            Outcome::NoToken { .. } => 0,
        };
        services.metrics.add("Silence", silence);
        services.table.note_if_delivered_late(row, policy.timeout()).await
    }

    async fn got_through_since(&self, tried: &Tried) -> Result<bool> {
        if *self.delivered_at.lock().expect("never poisoned") >= tried.started {
            return Ok(true);
        }
        // A batch's attempts start together, so one look serves them all.
        let look = || self.services.table.delivered_since(&self.subscription, tried.started);
        self.others_got_through.get_or_init(look).await.clone()
    }
}
