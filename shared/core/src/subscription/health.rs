//! How attempts affect a subscription: failures run its failure clock, which can turn it off, and a time-out gives it a
//! rest.

use std::time::Duration;

use crate::account::policy::Policy;
use crate::delivery::attempt::{AttemptResult, Verdict};
use crate::delivery::{Delivery, Trigger};
use crate::hold::Hold;
use crate::subscription::disabled_notice::DisableCause;
use crate::subscription::failure_clock::FailureClock;
use crate::subscription::{DisabledBy, Subscription, gap};
use crate::value::time::{Time, hours, minutes, seconds};

/// How long attempts are put off after a time-out.
const REST_DURATION: Duration = seconds(15);
/// How often failures may write the failure clock. An endpoint that always fails, or fails every other time, must not
/// make its subscription a hot item.
const FAILURE_WRITE_INTERVAL: Duration = minutes(1);
/// How often the sweeper checks a failing subscription while a hold covers it.
const CHECK_INTERVAL_WHILE_HELD: Duration = hours(1);

/// What is wrong with a subscription, as far as the subscription itself says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// It is on, and its failure clock is running.
    Failing,
    /// The server turned it off.
    Off,
}

impl Subscription {
    /// Whether the subscription is failing or was turned off by the server. `None` if it is healthy or paused. A
    /// failure clock that has lapsed still counts until the sweeper has cleared it.
    pub fn health(&self) -> Option<Health> {
        match self.disabled_by {
            None => self.failing.as_ref().map(|_| Health::Failing),
            Some(DisabledBy::Server) => Some(Health::Off),
            Some(DisabledBy::User) => None,
        }
    }

    /// When the sweeper should check whether the failure clock has run out, has lapsed, or calls for a warning.
    pub fn health_check_at(&self) -> Option<Time> {
        let lapsed_at = self.failing.as_ref().filter(|_| self.is_active()).map(FailureClock::surely_lapsed_at);
        self.check_at.or(lapsed_at).into_iter().chain(self.failing_warning_at()).min()
    }

    /// The failure clock, unless it has lapsed. The clock does not lapse while the subscription is off.
    pub fn failure_clock(&self, policy: &Policy, now: Time) -> Option<&FailureClock> {
        self.failing.as_ref().filter(|failing| !self.is_active() || !failing.has_lapsed(policy, now))
    }

    /// Updates the failure clock with an attempt at `delivery`. A 410 turns the subscription off if the policy says so.
    /// Most attempts change nothing, and so cost no write.
    pub fn record_attempt(&mut self, delivery: &Delivery, attempt: &AttemptResult, policy: &Policy) {
        // An attempt at a URL that has been changed since says nothing about the new one.
        if !self.is_active() || delivery.epoch != self.epoch || attempt.url != self.url {
            return;
        }

        let Some(last_error) = attempt.outcome.error_without_url() else {
            // The attempt was delivered.
            if let Some(failing) = &self.failing {
                self.last_failure_at = Some(failing.last_at);
            }
            self.clear_failure_clock();
            return;
        };

        let now = attempt.ended;
        let running = self.failure_clock(policy, now);
        let failing = FailureClock { since: running.map_or(now, |clock| clock.since), last_at: now, last_error };
        if policy.disable_on_gone && attempt.verdict() == Verdict::Gone {
            self.failing = Some(failing.clone());
            self.disable(DisableCause::Gone, failing, policy, now);
            return;
        }

        let check_at = failing.runs_out_at(policy);
        let is_worth_writing = match running {
            Some(clock) => check_at != self.check_at || now >= clock.last_at + FAILURE_WRITE_INTERVAL,
            None => self.last_failure_at.is_none_or(|at| now >= at + FAILURE_WRITE_INTERVAL),
        };
        if is_worth_writing && delivery.trigger != Trigger::Ping {
            self.warnings.note_failure(failing.since, running.is_none(), policy);
            self.failing = Some(failing);
            self.check_at = check_at;
        }
    }

    /// Starts a rest if `attempt` timed out at the current URL, unless other attempts got through meanwhile.
    pub fn rest_if_hanging(&mut self, attempt: &AttemptResult, others_got_through: bool) {
        if attempt.verdict() == Verdict::TimedOut && !others_got_through && attempt.url == self.url {
            self.rest(attempt.ended);
        }
    }

    /// Starts or extends a rest. Time-outs within a second of each other share one write.
    pub(crate) fn rest(&mut self, now: Time) {
        if self.rest_until.is_none_or(|until| until + seconds(1) <= now + REST_DURATION) {
            self.rest_until = Some(now + REST_DURATION);
        }
    }

    /// When the rest ends, if the subscription is resting.
    pub(crate) fn resting_until(&self, now: Time) -> Option<Time> {
        self.rest_until.filter(|until| now < *until)
    }

    /// Turns the subscription off if its failure clock has run out, clears a clock that has lapsed, warns of one that
    /// has run for long, and books the next check. The time during which `holds` stopped its attempts does not count.
    pub fn check_health(&mut self, holds: &[Hold], policy: &Policy, now: Time) {
        let failing = match &self.failing {
            Some(failing) if self.is_active() => failing.clone(),
            _ => {
                self.check_at = None;
                self.warnings.forget_failing();
                return;
            }
        };

        let holds: Vec<&Hold> = holds.iter().filter(|hold| hold.concerns(self)).collect();
        let time_held = Hold::time_held(&holds, failing.since, now);
        let without_holds = FailureClock { since: failing.since + time_held, ..failing.clone() };
        self.check_at = without_holds.runs_out_at(policy);

        if self.check_at.is_none() && failing.has_lapsed(policy, now) {
            self.clear_failure_clock();
        } else if holds.iter().any(|hold| hold.released_at.is_none()) {
            self.check_at = Some(now + CHECK_INTERVAL_WHILE_HELD);
            self.warnings.put_off_failing(now + CHECK_INTERVAL_WHILE_HELD);
        } else if self.check_at.is_some_and(|at| at <= now) {
            self.disable(DisableCause::Failing, failing, policy, now);
        } else {
            self.warnings.check_failing(&failing, time_held, policy, now);
        }
    }

    /// Makes the health check due now, if the failure clock is running.
    pub fn check_health_soon(&mut self, now: Time) {
        if self.is_active() && self.failing.is_some() {
            self.check_at = Some(now);
        }
    }

    /// Makes the health check, the look at the gap and the trim due now, where they apply, because the account's policy
    /// is changing to `policy`.
    pub fn book_chores_for_new_policy(&mut self, policy: &Policy, now: Time) {
        self.check_health_soon(now);
        gap::narrow_soon(self, now);
        self.book_trim_if_bounded(policy, now);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    /// Each answer is a status and its second.
    fn after(policy: &Policy, answers: &[(u16, u64)]) -> Subscription {
        let mut subscription = subscription();
        answers
            .iter()
            .for_each(|&(status, second)| subscription.record_attempt(&row(), &answered(status, second), policy));
        subscription
    }

    #[test]
    fn the_clock_starts_with_a_failure_and_is_written_once_a_minute() {
        let clock = |answers| after(&policy(json!({})), answers).failing.map(|clock| (clock.since, clock.last_at));
        assert_eq!(clock(&[(500, 0), (500, 59)]), Some((at(0), at(0))));
        assert_eq!(clock(&[(500, 0), (500, 60)]), Some((at(0), at(60))));
        assert_eq!(clock(&[(500, 0), (200, 1), (500, 59)]), None);
        assert_eq!(clock(&[(500, 0), (200, 1), (500, 60)]), Some((at(60), at(60))));
    }

    #[test]
    fn still_failing_needs_a_failure_after_the_deadline_and_no_success_does_not() {
        for (when, answers, is_active) in [
            ("noSuccess", &[(500, 0)][..], false),
            ("noSuccess", &[(500, 0), (200, 99)], true),
            ("stillFailing", &[(500, 0), (500, 99)], true),
            ("stillFailing", &[(500, 0), (500, 100)], false),
        ] {
            let policy = policy(json!({"disableAfter": 100, "disableWhen": when}));
            let mut subscription = after(&policy, answers);
            subscription.check_health(&[], &policy, at(100));
            assert_eq!((subscription.is_active(), subscription.notices.is_empty()), (is_active, is_active), "{when}");
        }
    }

    #[test]
    fn the_clock_stands_still_under_a_hold_and_for_a_while_after_it() {
        let policy = policy(json!({"disableAfter": 100}));
        let (mut subscription, mut hold) = (after(&policy, &[(500, 0)]), hold(json!({}), 90));
        subscription.check_health(std::slice::from_ref(&hold), &policy, at(5000));
        hold.released_at = Some(at(10_000));
        subscription.check_health(std::slice::from_ref(&hold), &policy, at(10_001));
        assert_eq!((subscription.health(), subscription.check_at), (Some(Health::Failing), Some(at(10_310))));
        subscription.check_health(&[hold], &policy, at(10_310));
        assert_eq!(subscription.health(), Some(Health::Off));
    }

    #[test]
    fn a_clock_that_has_lapsed_is_cleared_at_its_check() {
        let policy = policy(json!({"preset": "compact"}));
        let mut subscription = after(&policy, &[(500, 0), (500, 3600)]);
        for _check in ["for the warning", "for the lapse"] {
            subscription.check_health(&[], &policy, subscription.health_check_at().unwrap());
        }
        assert_eq!((subscription.health(), subscription.health_check_at()), (None, None));
    }

    #[test]
    fn a_410_turns_it_off_if_the_policy_says_so_and_the_url_is_still_its_own() {
        let strict = policy(json!({"disableOnGone": true}));
        assert!(!after(&strict, &[(410, 0)]).is_active() && after(&policy(json!({})), &[(410, 0)]).is_active());
        let mut moved = Subscription { url: "https://example.com/".into(), ..subscription() };
        moved.record_attempt(&row(), &answered(410, 0), &strict);
        assert_eq!((moved.is_active(), moved.failing), (true, None));
    }

    #[test]
    fn it_rests_only_after_a_time_out_with_nothing_getting_through() {
        for (attempt, others, rests) in
            [(timed_out(0), false, true), (timed_out(0), true, false), (answered(500, 0), false, false)]
        {
            let mut subscription = subscription();
            subscription.rest_if_hanging(&attempt, others);
            assert_eq!(subscription.resting_until(at(14)), rests.then(|| at(15)));
        }
    }
}
