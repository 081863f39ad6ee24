//! The failure clock: how long a subscription's attempts have been failing.
//!
//! The clock *runs out* after the policy's `disableAfter`, which turns the subscription off. Under `stillFailing` it
//! can also *lapse*, which is to be forgotten because no attempt has failed for a long time.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use crate::account::policy::{DisableWhen, Policy};
use crate::delivery::attempt::without_redirect_target;
use crate::value::time::{Time, hours, seconds};

/// Under `stillFailing`, the clock lapses after this long without a failed attempt.
const LAPSE_AFTER: Duration = hours(48);
/// A subscription counts as newly failing for this long.
const NEWLY_FAILING_PERIOD: Duration = hours(1);

/// A failure clock that has been started.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureClock {
    /// When the failure that started the clock happened.
    pub since: Time,
    /// When the last attempt failed, to within a minute.
    pub last_at: Time,
    #[serde(deserialize_with = "without_event_data")]
    pub last_error: String,
}

/// Reads a stored error, and removes a redirect's target from it. Up to format 3 the error named that target, which can
/// hold event data, and no erasing recall could find it on the subscription.
fn without_event_data<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(without_redirect_target(&String::deserialize(from)?))
}

impl FailureClock {
    /// Whether the failures began within the last hour. An endpoint that has been failing for longer is no sign of
    /// trouble in Surehook's own network.
    pub fn is_new(&self, now: Time) -> bool {
        now < self.since + NEWLY_FAILING_PERIOD
    }

    pub(crate) fn has_lapsed(&self, policy: &Policy, now: Time) -> bool {
        policy.disable_when == DisableWhen::StillFailing && now >= self.last_at + LAPSE_AFTER
    }

    /// A time by which the clock has lapsed, if it can lapse and no further attempt fails. The time is rounded up so
    /// that it seldom moves, since each move costs two writes to the due index.
    pub(crate) fn surely_lapsed_at(&self) -> Time {
        let whole_periods = self.last_at.since(self.since).as_secs() / LAPSE_AFTER.as_secs();
        // One more period passes the last failure, and a second lets the clock lapse.
        self.since + LAPSE_AFTER * (whole_periods + 2) as u32
    }

    /// When the clock turns the subscription off. `None` if that would take another failed attempt.
    pub(crate) fn runs_out_at(&self, policy: &Policy) -> Option<Time> {
        let deadline = self.since + seconds(policy.disable_after);
        (policy.disable_when == DisableWhen::NoSuccess || self.last_at >= deadline).then_some(deadline)
    }
}
