//! The notice to an account that the server has turned one of its subscriptions off.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::subscription::failure_clock::FailureClock;
use crate::value::ids::{EventId, Uid};
use crate::value::time::{Time, days, doubled, hours, minutes};

/// The wait after the first try at the email. The wait doubles with each further try.
const FIRST_MAIL_RETRY: Duration = minutes(2);
const LONGEST_MAIL_RETRY: Duration = hours(6);
const GIVE_UP_ON_MAIL_AFTER: Duration = days(7);

/// Why the server turned a subscription off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DisableCause {
    /// The failure clock ran out.
    Failing,
    /// The endpoint answered 410.
    Gone,
}

/// A pending notice that the server has turned a subscription off. It goes out first as an event, then as an email.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DisabledNotice {
    /// The subscription's epoch just after it was turned off.
    pub epoch: u32,
    /// When the subscription was turned off.
    pub at: Time,
    pub url: String,
    pub cause: DisableCause,
    pub failing: FailureClock,
    /// Whether the `webhook.disabled` event has been published.
    pub announced: bool,
    /// How many times the email has been tried.
    pub tries: u32,
    /// When the sweeper next works on the notice.
    pub due_at: Time,
}

impl DisabledNotice {
    /// The id of the `webhook.disabled` event. Every try gets the same id, so the event is published once.
    pub fn event_id(&self, subscription: &Uid) -> EventId {
        EventId::derived(format!("disabled\0{subscription}\0{}", self.epoch).as_bytes())
    }

    /// Records the event as published, and claims this try at the email by booking the next.
    pub fn claim_mail(&mut self, now: Time) {
        self.announced = true;
        self.due_at = mail_retry_at(self.tries, now);
        self.tries += 1;
    }

    /// Whether the notice is so old that an email that fails is not tried again.
    pub fn is_stale(&self, now: Time) -> bool {
        is_too_old_to_mail(self.at, now)
    }
}

/// When an email is tried again, if it fails `now` after `earlier_tries`.
pub(crate) fn mail_retry_at(earlier_tries: u32, now: Time) -> Time {
    now + doubled(FIRST_MAIL_RETRY, earlier_tries).min(LONGEST_MAIL_RETRY)
}

/// Whether an email about what happened `at` is given up when it fails.
pub(crate) fn is_too_old_to_mail(at: Time, now: Time) -> bool {
    now >= at + GIVE_UP_ON_MAIL_AFTER
}
