//! Tells a subscription's health what an attempt found.

use std::time::Duration;

use surehook_core::attempt::{Outcome, Tried};
use surehook_core::delivery::Delivery;
use surehook_core::subscription::Subscription;
use surehook_core::time::hours;
use surehook_store::Result;

use super::target::Target;

/// An endpoint that has been silent for longer says nothing about our own network.
const NEWLY_FAILING: Duration = hours(1);

impl Target<'_> {
    pub async fn update_health(&self, row: &Delivery, tried: &Tried) -> Result<()> {
        let delivered_here = {
            let mut delivered_at = self.delivered_at.lock().expect("never poisoned");
            if tried.outcome.is_delivered() {
                *delivered_at = tried.ended;
            }
            *delivered_at >= tried.started
        };
        let rests = matches!(tried.outcome, Outcome::TimedOut(_))
            && !delivered_here
            && !self.services.table.delivered_since(&self.subscription, tried.started).await?;
        let mut is_newly_failing = false;
        let change = |subscription: &mut Subscription| {
            let before = subscription.failing.clone();
            subscription.observe(row, tried, &self.policy);
            // The clock is written once a minute, so this counts subscriptions and not attempts.
            let written = subscription.failing.as_ref().filter(|_| subscription.failing != before);
            is_newly_failing = written.is_some_and(|failing| tried.ended < failing.since + NEWLY_FAILING);
            if rests && subscription.url == tried.url {
                subscription.rest(tried.ended);
            }
        };
        self.change(change).await?;
        self.services
            .metrics
            .add("Silence", if tried.outcome.status().is_some() { -1 } else { is_newly_failing.into() });
        Ok(())
    }
}
