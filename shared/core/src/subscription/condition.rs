//! Whether a subscription is working, as shown to its owner.

use crate::account::policy::Policy;
use crate::delivery::Delivery;
use crate::subscription::disabled_notice::DisableCause;
use crate::subscription::{DisabledBy, Subscription};
use crate::value::time::{Time, seconds};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SubscriptionCondition {
    /// The server turned the subscription off.
    TurnedOff(DisableCause),
    /// A user turned the subscription off.
    Paused,
    /// Attempts are failing. Holds the last error.
    Failing(String),
    /// The latest attempt, made at this time, was delivered.
    Healthy(Time),
    /// The latest deliveries have had no attempt yet.
    Waiting,
    /// No recent attempt or waiting delivery shows whether the endpoint works.
    Untried,
}

impl Subscription {
    /// The subscription's condition, judged by its failure clock and by `latest`, its newest rows, newest first. The
    /// clock alone is not enough: a failed ping does not start it, and it lapses.
    pub fn condition(&self, latest: &[Delivery], policy: &Policy, now: Time) -> SubscriptionCondition {
        let clock = self.failure_clock(policy, now);
        let since_turned_on = latest.iter().filter(|row| row.epoch == self.epoch);
        let attempts = since_turned_on.filter_map(|row| row.attempts.last()).filter(|attempt| attempt.url == self.url);
        // Of two attempts at the same moment, the attempt of the newer row wins.
        let last_attempt = attempts.rev().max_by_key(|attempt| attempt.at);

        match (self.disabled_by, clock, last_attempt) {
            (Some(DisabledBy::Server), ..) => {
                let is_gone =
                    policy.disable_on_gone && clock.is_some_and(|clock| clock.last_error.contains("answered 410"));
                SubscriptionCondition::TurnedOff(if is_gone { DisableCause::Gone } else { DisableCause::Failing })
            }
            (Some(DisabledBy::User), ..) => SubscriptionCondition::Paused,
            (None, Some(clock), _) => SubscriptionCondition::Failing(clock.last_error.clone()),
            (None, None, Some(attempt)) => match &attempt.error {
                Some(error) => SubscriptionCondition::Failing(error.clone()),
                None => SubscriptionCondition::Healthy(attempt.at),
            },
            (None, None, None) if latest.iter().any(|row| row.waiting().is_some()) => SubscriptionCondition::Waiting,
            (None, None, None) => SubscriptionCondition::Untried,
        }
    }

    /// When the subscription will be turned off, if its attempts go on failing.
    pub fn turns_off_at(&self, policy: &Policy, now: Time) -> Option<Time> {
        if !self.is_active() {
            return None;
        }
        let clock = self.failure_clock(policy, now)?;
        Some(clock.since + seconds(policy.disable_after))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::{closing, schedule};
    use crate::samples::*;

    #[test]
    fn it_is_healthy_only_if_its_latest_attempt_at_this_url_was_delivered() {
        let policy = policy(json!({}));
        let tried = |status, second| schedule::after_attempt(&row(), &answered(status, second), &policy, 0, 0);
        let condition = |rows: &[Delivery]| subscription().condition(rows, &policy, at(9));
        assert_eq!(
            [condition(&[]), condition(&[row()])],
            [SubscriptionCondition::Untried, SubscriptionCondition::Waiting]
        );
        assert_eq!(condition(&[row(), tried(500, 1), tried(200, 2)]), SubscriptionCondition::Healthy(at(2)));
        assert!(matches!(condition(&[tried(500, 2), tried(200, 2)]), SubscriptionCondition::Failing(_)));
        let moved = Subscription { url: "https://example.com/".into(), ..subscription() };
        assert_eq!(moved.condition(&[tried(200, 1)], &policy, at(9)), SubscriptionCondition::Untried);
        let turned_on_again = Subscription { epoch: 1, ..subscription() };
        assert_eq!(
            turned_on_again.condition(&[closing::closed(&tried(500, 1), "", &policy, at(2))], &policy, at(9)),
            SubscriptionCondition::Untried
        );
    }

    #[test]
    fn one_that_was_turned_off_says_by_which_rule() {
        let policy = policy(json!({"disableOnGone": true, "disableAfter": 100}));
        for (status, cause) in [(410, DisableCause::Gone), (500, DisableCause::Failing)] {
            let mut subscription = subscription();
            subscription.record_attempt(&row(), &answered(status, 0), &policy);
            subscription.check_health(&[], &policy, at(100));
            assert_eq!(subscription.condition(&[], &policy, at(100)), SubscriptionCondition::TurnedOff(cause));
        }
    }
}
