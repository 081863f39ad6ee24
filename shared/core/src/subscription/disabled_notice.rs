//! Telling an account that the server turned one of its subscriptions off.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::subscription::failure_clock::Failing;
use crate::value::ids::{EventId, Uid};
use crate::value::time::{Time, days, doubled, hours, minutes};

const GIVE_UP_ON_MAIL: Duration = days(7);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// The failure clock ran out.
    Failing,
    /// The endpoint answered 410.
    Gone,
}

/// What is still to be told about one turning-off by the server: first the event, then the email.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DisabledNotice {
    pub epoch: u32,
    pub at: Time,
    pub url: String,
    pub cause: Cause,
    pub failing: Failing,
    /// Whether the `webhook.disabled` event has been published.
    pub announced: bool,
    /// How often the email has been tried.
    pub tries: u32,
    pub due_at: Time,
}

impl DisabledNotice {
    /// The same on every try, so that the event is published once.
    pub fn event_id(&self, subscription: &Uid) -> EventId {
        EventId::derived(format!("disabled\0{subscription}\0{}", self.epoch).as_bytes())
    }

    /// Records the event as published, and claims this try at the email by booking the next.
    pub fn claim_mail(&mut self, now: Time) {
        self.announced = true;
        self.due_at = now + doubled(minutes(2), self.tries).min(hours(6));
        self.tries += 1;
    }

    pub fn is_stale(&self, now: Time) -> bool {
        now >= self.at + GIVE_UP_ON_MAIL
    }
}
