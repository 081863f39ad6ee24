//! A hold keeps attempts from starting. A delivery that meets one is *parked* under it.
//!
//! A hold is also a job. Each day that it is on, the job reminds the operator, and lets go of rows whose event
//! is no longer stored. Once it is lifted, the job releases them all. A *pass* is one walk over the parked rows.

pub mod restrictions;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::delivery::Delivery;
use crate::operator::notice::HOLD_REMINDER;
use crate::subscription::Subscription;
use crate::subscription::matching::TypePattern;
use crate::timing::{STRAGGLERS, TAKES_EFFECT};
use crate::value::ids::{AccountId, EventType, HoldId};
use crate::value::stored::as_stored;
use crate::value::time::{Time, days, hours, minutes, seconds};

/// Every sender reads them all.
pub const MAX_HOLDS: usize = 50;
/// A row that the index showed only late would be parked for good, so one pass comes much later.
const LAST_PASS: Duration = hours(1);
/// The released deliveries have this long to clear a failure clock.
const CATCHING_UP: Duration = minutes(5);
/// What the senders for retries get through by default. More would only wait in the queue, and be rescued.
const RELEASED_A_SECOND: u64 = 1000;
/// A sweep comes once a minute, so it releases this far ahead.
const RELEASED_AHEAD: Duration = minutes(1);

/// With neither field, it holds everything.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"account": "acme", "type": "invoice.*"})))]
pub struct NewHold {
    pub account: Option<AccountId>,
    pub r#type: Option<TypePattern>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub id: HoldId,
    pub account: Option<AccountId>,
    #[serde(rename = "type", default, deserialize_with = "as_stored")]
    pub kind: Option<TypePattern>,
    pub created_at: Time,
    pub lifted_at: Option<Time>,
    /// When the first pass after the lift ended.
    #[serde(default)]
    pub released_at: Option<Time>,
    /// `None` once its job is over.
    pub due_at: Option<Time>,
    pub pass: Option<Pass>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    pub began: Time,
    /// The parts of the index that it has yet to finish.
    pub places: Vec<ParkedPlace>,
    /// Whether it has left a row parked, for a recall that is running.
    pub has_left_some: bool,
    /// How many rows it has released.
    pub released: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParkedPlace {
    pub shard: u8,
    /// The last entry that is done.
    pub after: Option<String>,
}

impl Hold {
    pub fn new(id: HoldId, NewHold { account, r#type }: NewHold, now: Time) -> Self {
        let (lifted_at, released_at, due_at) = (None, None, Some(now + days(1)));
        Self { id, account, kind: r#type, created_at: now, lifted_at, released_at, due_at, pass: None }
    }

    pub fn is_on(&self) -> bool {
        self.lifted_at.is_none()
    }

    /// The first of `holds` that keeps `row` from being attempted. None stops the notice that reminds of a hold.
    pub fn covering<'a>(holds: &'a [Self], row: &Delivery, notice_account: Option<&AccountId>) -> Option<&'a HoldId> {
        if notice_account == Some(&row.account) && row.kind.as_str() == HOLD_REMINDER {
            return None;
        }
        holds.iter().find(|hold| hold.covers(&row.account, &row.kind)).map(|hold| &hold.id)
    }

    pub fn covers(&self, account: &AccountId, kind: &EventType) -> bool {
        self.is_on() && self.is_for(account) && self.kind.as_ref().is_none_or(|own| own.matches(kind))
    }

    /// Whether it was put on so long ago that it may have been forgotten.
    pub fn is_over_a_day_old(&self, now: Time) -> bool {
        now >= self.created_at + days(1)
    }

    /// Whether it covers any event that `subscription` asks for.
    pub(crate) fn concerns(&self, subscription: &Subscription) -> bool {
        let is_asked_for = |kind| subscription.events.iter().any(|pattern| pattern.overlaps(kind));
        self.is_for(&subscription.account) && self.kind.as_ref().is_none_or(is_asked_for)
    }

    /// For how long after `since` any of `holds` kept rows parked, with the time to catch up after each.
    pub(crate) fn time_held(holds: &[&Self], since: Time, now: Time) -> Duration {
        let span = |hold: &&Self| (hold.created_at, hold.released_at.unwrap_or(now) + CATCHING_UP);
        let mut spans: Vec<(Time, Time)> = holds.iter().map(span).collect();
        spans.sort();
        let (mut held, mut counted_until) = (Duration::ZERO, since);
        for (start, end) in spans {
            held += end.since(start.max(counted_until));
            counted_until = counted_until.max(end);
        }
        held
    }

    /// The release waits until no sender would park the rows again.
    pub fn lift(&mut self, now: Time) {
        if self.is_on() {
            (self.lifted_at, self.due_at, self.pass) = (Some(now), Some(now + TAKES_EFFECT), None);
        }
    }

    /// Saves where `pass` has got to. If it is over, this books the next, or ends the job.
    pub fn after_slice(&mut self, pass: Pass, now: Time) {
        if !self.is_on() && pass.places.is_empty() {
            self.released_at.get_or_insert(now);
        }
        let paced_at = pass.began + seconds(pass.released / RELEASED_A_SECOND) - RELEASED_AHEAD;
        self.due_at = match self.lifted_at {
            _ if !pass.places.is_empty() => Some(paced_at.max(now)),
            None => Some(now + days(1)),
            Some(at) if pass.has_left_some || pass.began < at + STRAGGLERS => Some(now),
            Some(at) if pass.began < at + LAST_PASS => Some(at + LAST_PASS),
            Some(_) => None,
        };
        self.pass = Some(pass).filter(|pass| !pass.places.is_empty());
    }

    pub fn is_for(&self, account: &AccountId) -> bool {
        self.account.as_ref().is_none_or(|own| own == account)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    #[test]
    fn it_covers_its_account_and_its_types() {
        let events = serde_json::from_value(json!(["order.*"])).unwrap();
        let subscription = Subscription { events, ..subscription() };
        for (fields, covers, concerns) in [
            (json!({}), true, true),
            (json!({"account": "acme", "type": "order.*"}), true, true),
            (json!({"type": "order.sent"}), false, true),
            (json!({"type": "orders.*"}), false, false),
            (json!({"account": "other"}), false, false),
        ] {
            let holds = [hold(fields.clone(), 0)];
            let found = (Hold::covering(&holds, &row(), None).is_some(), holds[0].concerns(&subscription));
            assert_eq!(found, (covers, concerns), "{fields}");
        }
    }

    #[test]
    fn time_under_two_holds_counts_once() {
        let lifted = |from, to| Hold { released_at: Some(at(to)), ..hold(json!({}), from) };
        let holds = [lifted(2000, 3000), lifted(0, 100), lifted(900, 2500)];
        assert_eq!(Hold::time_held(&holds.each_ref(), at(1000), at(9000)), seconds(2000) + CATCHING_UP);
    }

    #[test]
    fn a_long_release_keeps_a_minute_ahead_of_the_senders_and_no_more() {
        let next = |released| {
            let (mut hold, places) = (hold(json!({}), 0), vec![ParkedPlace { shard: 0, after: None }]);
            hold.lift(at(0));
            hold.after_slice(Pass { began: at(10), places, has_left_some: false, released }, at(20));
            (hold.due_at.unwrap(), hold.released_at)
        };
        assert_eq!([next(70_000), next(71_000)], [(at(20), None), (at(21), None)]);
    }

    #[test]
    fn its_job_ends_with_a_pass_that_began_long_after_the_lift_and_left_nothing() {
        let next = |began, has_left_some| {
            let mut hold = hold(json!({}), 0);
            hold.lift(at(0));
            hold.after_slice(Pass { began: at(began), places: Vec::new(), has_left_some, released: 0 }, at(began));
            hold.due_at
        };
        assert_eq!([next(60, false), next(120, false)], [Some(at(60)), Some(at(3600))]);
        assert_eq!([next(3600, true), next(3600, false)], [Some(at(3600)), None]);
    }
}
