//! Warnings to an account, while it can still prevent harm: a subscription keeps failing, or its client certificate is
//! about to expire. Each cause gives one warning.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::account::policy::{DisableWhen, Policy};
use crate::subscription::Subscription;
use crate::subscription::disabled_notice::{is_too_old_to_mail, mail_retry_at};
use crate::subscription::failure_clock::FailureClock;
use crate::value::time::{Time, days, seconds};

/// How long before a client certificate expires its account is warned.
const CERTIFICATE_NOTICE: Duration = days(14);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum WarningCause {
    /// The failure clock has run for a third of the policy's `disableAfter`.
    Failing {
        since: Time,
        turns_off_at: Time,
    },
    Certificate {
        expires_at: Time,
    },
}

/// A warning whose email is yet to be sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    pub cause: WarningCause,
    pub at: Time,
    /// How many times the email has been tried.
    pub tries: u32,
    /// When the sweeper next tries the email.
    pub due_at: Time,
}

/// What a subscription's account has been warned of, and will be.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Warnings {
    /// When the sweeper should check whether the failure clock calls for a warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    check_at: Option<Time>,
    /// The start of the last failure clock that has had its warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    failing_since: Option<Time>,
    /// The expiry of the last certificate that has had its warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate_expires_at: Option<Time>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsent: Vec<Warning>,
}

impl Warning {
    /// Claims this try at the email by booking the next.
    pub fn claim_mail(&mut self, now: Time) {
        self.due_at = mail_retry_at(self.tries, now);
        self.tries += 1;
    }

    pub fn is_stale(&self, now: Time) -> bool {
        is_too_old_to_mail(self.at, now)
    }
}

impl Warnings {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// When the next email is due.
    pub(crate) fn mail_at(&self) -> Option<Time> {
        self.unsent.iter().map(|warning| warning.due_at).min()
    }

    /// Books the check for a failure clock that has run since `since`, not counting time under holds.
    fn expect_failing(&mut self, since: Time, policy: &Policy) {
        self.check_at = Some(since + seconds(policy.disable_after) / 3);
    }

    /// Books the check for the clock that began at `since` and has just had a failure, unless it has a check or has had
    /// its warning.
    pub(crate) fn note_failure(&mut self, since: Time, is_first: bool, policy: &Policy) {
        if is_first || (self.check_at.is_none() && self.failing_since != Some(since)) {
            self.expect_failing(since, policy);
        }
    }

    /// Drops all that is about a failure clock, since that has stopped.
    pub(crate) fn forget_failing(&mut self) {
        self.check_at = None;
        self.failing_since = None;
        self.unsent.retain(|warning| !matches!(warning.cause, WarningCause::Failing { .. }));
    }

    /// Warns of `clock`, if it has run for long enough and has had no warning. `time_held` is how much of that time does
    /// not count.
    ///
    /// Under `stillFailing`, a clock whose failures all lie in the first half of that time will most likely lapse. Its
    /// warning waits for another failure.
    pub(crate) fn check_failing(&mut self, clock: &FailureClock, time_held: Duration, policy: &Policy, now: Time) {
        let (since, disable_after) = (clock.since, seconds(policy.disable_after));
        let is_still_failing =
            policy.disable_when == DisableWhen::NoSuccess || clock.last_at >= since + time_held + disable_after / 6;
        self.expect_failing(since + time_held, policy);
        if self.failing_since == Some(since) {
            self.check_at = None;
        } else if self.check_at.take_if(|at| *at <= now).is_some() && is_still_failing {
            self.failing_since = Some(since);
            self.add(WarningCause::Failing { since, turns_off_at: since + time_held + disable_after }, now);
        }
    }

    /// Moves a check that is booked to `at`, since a hold keeps the failure clock from running.
    pub(crate) fn put_off_failing(&mut self, at: Time) {
        self.check_at = self.check_at.map(|_| at);
    }

    fn add(&mut self, cause: WarningCause, now: Time) {
        self.unsent.retain(|earlier| std::mem::discriminant(&earlier.cause) != std::mem::discriminant(&cause));
        self.unsent.push(Warning { cause, at: now, tries: 0, due_at: now });
    }
}

impl Subscription {
    /// When the sweeper should check whether the failure clock calls for a warning.
    pub(crate) fn failing_warning_at(&self) -> Option<Time> {
        self.warnings.check_at
    }

    /// When the client certificate expires, if there is one and its expiry has been read.
    pub fn certificate_expires_at(&self) -> Option<Time> {
        self.access.as_ref()?.summary.certificate_expires_at
    }

    /// When the account is to be warned that the client certificate expires. A subscription that is off has no warning.
    pub(crate) fn certificate_warning_at(&self) -> Option<Time> {
        let expires_at = self.certificate_expires_at().filter(|_| self.is_active())?;
        (self.warnings.certificate_expires_at != Some(expires_at)).then(|| expires_at - CERTIFICATE_NOTICE)
    }

    /// Warns of the client certificate if that is due, and drops an unsent warning of one that has been replaced.
    pub fn check_certificate(&mut self, now: Time) {
        let current = self.certificate_expires_at();
        self.warnings.unsent.retain(|warning| match warning.cause {
            WarningCause::Certificate { expires_at } => Some(expires_at) == current,
            WarningCause::Failing { .. } => true,
        });
        if let Some(expires_at) = current.filter(|_| self.certificate_warning_at().is_some_and(|at| at <= now)) {
            self.warnings.certificate_expires_at = Some(expires_at);
            self.warnings.add(WarningCause::Certificate { expires_at }, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::{at, policy};

    #[test]
    fn a_failure_clock_gets_one_warning_after_a_third_of_its_time_outside_holds() {
        let (policy, mut warnings) = (policy(json!({"disableAfter": 900})), Warnings::default());
        let clock = FailureClock { since: at(0), last_at: at(250), last_error: String::new() };
        warnings.check_failing(&clock, seconds(100), &policy, at(399));
        assert_eq!((warnings.check_at, warnings.unsent.len()), (Some(at(400)), 0));

        warnings.check_failing(&clock, seconds(100), &policy, at(400));
        let sent = std::mem::take(&mut warnings.unsent);
        assert_eq!(sent[0].cause, WarningCause::Failing { since: at(0), turns_off_at: at(1000) });

        warnings.check_failing(&clock, seconds(100), &policy, at(800));
        assert_eq!((warnings.check_at, warnings.unsent.len()), (None, 0));
    }
}
