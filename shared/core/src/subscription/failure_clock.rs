//! The failure clock: how long a subscription's attempts have been failing.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::account::policy::{DisableWhen, Policy};
use crate::delivery::attempt::without_redirect_target;
use crate::value::time::{Time, hours, seconds};

/// Under `stillFailing`, the clock stops after this long without a failed attempt.
const LAPSE: Duration = hours(48);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failing {
    pub since: Time,
    /// The last failed attempt, to within a minute.
    pub last_at: Time,
    #[serde(deserialize_with = "without_event_data")]
    pub last_error: String,
}

/// Up to format 3, the error named a redirect's target, which no erasure could find here.
fn without_event_data<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(without_redirect_target(&String::deserialize(from)?))
}

impl Failing {
    /// An endpoint that has been silent for longer says nothing about our own network.
    pub fn is_new(&self, now: Time) -> bool {
        now < self.since + hours(1)
    }

    pub(crate) fn has_lapsed(&self, policy: &Policy, now: Time) -> bool {
        policy.disable_when == DisableWhen::StillFailing && now >= self.last_at + LAPSE
    }

    /// A time by which it has lapsed, if it does. It seldom moves, since each move costs two index writes.
    pub(crate) fn surely_lapsed_at(&self) -> Time {
        self.since + LAPSE * (self.last_at.since(self.since).as_secs() / LAPSE.as_secs() + 2) as u32
    }

    /// When this turns the subscription off, if it does so without a further attempt.
    pub(crate) fn runs_out_at(&self, policy: &Policy) -> Option<Time> {
        let deadline = self.since + seconds(policy.disable_after);
        (policy.disable_when == DisableWhen::NoSuccess || self.last_at >= deadline).then_some(deadline)
    }
}
