//! A *hold* keeps attempts from starting. A delivery that falls due while a hold covers it is *parked* under that hold.
//!
//! A hold is also a job, which works in *passes*. A pass reads the hold's parked rows once. While the hold is on, a
//! daily pass reminds the operator, and lets go of the rows whose event is no longer stored. Once the hold is *lifted*,
//! passes *release* all of its rows.

pub mod restrictions;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::delivery::Delivery;
use crate::operator::notice::HOLD_REMINDER;
use crate::subscription::Subscription;
use crate::subscription::matching::TypePattern;
use crate::timing::{RESTRICTION_DELAY, STRAGGLER_WAIT};
use crate::value::ids::{AccountId, EventType, HoldId};
use crate::value::stored::as_stored;
use crate::value::time::{Time, days, hours, minutes, seconds};

/// The most holds that can be on at once. Every sender reads them all.
pub const MAX_HOLDS: usize = 50;
/// How long after the lift the last pass begins. Without that pass, a row that the index showed only late would stay
/// parked for good.
const LAST_PASS_DELAY: Duration = hours(1);
/// How long released deliveries have to clear a failure clock, before the clock runs on.
const CATCH_UP_TIME: Duration = minutes(5);
/// What the senders for retries get through by default. Further rows would only wait in the queue, and be rescued.
const RELEASES_PER_SECOND: u64 = 1000;
/// A sweep comes once a minute, so each sweep releases this far ahead of the senders.
const RELEASE_AHEAD: Duration = minutes(1);
/// How often a hold that is on makes a pass, and reminds the operator.
const REMINDER_INTERVAL: Duration = days(1);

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
    /// `None` for all accounts.
    pub account: Option<AccountId>,
    /// `None` for all event types.
    #[serde(rename = "type", default, deserialize_with = "as_stored")]
    pub kind: Option<TypePattern>,
    pub created_at: Time,
    pub lifted_at: Option<Time>,
    /// When the first pass after the lift ended.
    #[serde(default)]
    pub released_at: Option<Time>,
    /// When the hold's job runs next, or `None` once the job is over.
    pub due_at: Option<Time>,
    /// The pass that is under way, if any.
    pub pass: Option<Pass>,
}

/// How far one pass over a hold's parked rows has got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    pub began: Time,
    /// The shards of the index that the pass has yet to finish.
    #[serde(rename = "places")]
    pub cursors: Vec<ParkedPlace>,
    /// Whether the pass has left a row parked because a running recall covers it.
    #[serde(rename = "hasLeftSome")]
    pub has_left_rows_parked: bool,
    /// How many rows the pass has released.
    pub released: u64,
}

/// How far a pass has got in one shard of a hold's parked rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParkedPlace {
    pub shard: u8,
    /// The last entry that is done.
    pub after: Option<String>,
}

impl Hold {
    pub fn new(id: HoldId, NewHold { account, r#type }: NewHold, now: Time) -> Self {
        Self {
            id,
            account,
            kind: r#type,
            created_at: now,
            lifted_at: None,
            released_at: None,
            due_at: Some(now + REMINDER_INTERVAL),
            pass: None,
        }
    }

    pub fn is_on(&self) -> bool {
        self.lifted_at.is_none()
    }

    /// Returns the first of `holds` that keeps `row` from being attempted. No hold stops the notice that reminds the
    /// operator of a hold.
    pub fn covering<'a>(holds: &'a [Self], row: &Delivery, notice_account: Option<&AccountId>) -> Option<&'a HoldId> {
        if notice_account == Some(&row.account) && row.kind.as_str() == HOLD_REMINDER {
            return None;
        }
        holds.iter().find(|hold| hold.covers(&row.account, &row.kind)).map(|hold| &hold.id)
    }

    /// Whether the hold is on, and applies to events of this account and type.
    pub fn covers(&self, account: &AccountId, kind: &EventType) -> bool {
        self.is_on() && self.is_for(account) && self.kind.as_ref().is_none_or(|pattern| pattern.matches(kind))
    }

    /// Whether the hold was put on so long ago that the operator may have forgotten it.
    pub fn is_over_a_day_old(&self, now: Time) -> bool {
        now >= self.created_at + days(1)
    }

    /// Whether the hold applies to any event that `subscription` asks for, be the hold on or lifted.
    pub(crate) fn concerns(&self, subscription: &Subscription) -> bool {
        let is_asked_for = |kind| subscription.events.iter().any(|pattern| pattern.overlaps(kind));
        self.is_for(&subscription.account) && self.kind.as_ref().is_none_or(is_asked_for)
    }

    /// For how long after `since` any of `holds` kept rows parked, including the time to catch up after each. Time
    /// under several holds counts once.
    pub(crate) fn time_held(holds: &[&Self], since: Time, now: Time) -> Duration {
        let span = |hold: &&Self| (hold.created_at, hold.released_at.unwrap_or(now) + CATCH_UP_TIME);
        let mut spans: Vec<(Time, Time)> = holds.iter().map(span).collect();
        spans.sort();

        let mut held = Duration::ZERO;
        let mut counted_until = since;
        for (start, end) in spans {
            held += end.since(start.max(counted_until));
            counted_until = counted_until.max(end);
        }
        held
    }

    /// Lifts the hold. The release of its rows is booked for when no sender would park them again.
    pub fn lift(&mut self, now: Time) {
        if self.is_on() {
            self.lifted_at = Some(now);
            self.due_at = Some(now + RESTRICTION_DELAY);
            self.pass = None;
        }
    }

    /// Notes how far `pass` has got, and books the next slice. If the pass is over, this books the next pass, or ends
    /// the job.
    pub fn after_slice(&mut self, pass: Pass, now: Time) {
        if !pass.cursors.is_empty() {
            let paced_at = pass.began + seconds(pass.released / RELEASES_PER_SECOND) - RELEASE_AHEAD;
            self.due_at = Some(paced_at.max(now));
            self.pass = Some(pass);
            return;
        }

        if !self.is_on() {
            self.released_at.get_or_insert(now);
        }
        self.due_at = self.next_pass_at(&pass, now);
        self.pass = None;
    }

    /// When the pass after `ended` begins, or `None` if `ended` was the last.
    fn next_pass_at(&self, ended: &Pass, now: Time) -> Option<Time> {
        let Some(lifted_at) = self.lifted_at else { return Some(now + REMINDER_INTERVAL) };
        // For a while after the lift, a sender that had already met the hold can still park a row.
        let may_have_missed_rows = ended.began < lifted_at + STRAGGLER_WAIT;
        if ended.has_left_rows_parked || may_have_missed_rows {
            return Some(now);
        }
        let last_pass_at = lifted_at + LAST_PASS_DELAY;
        (ended.began < last_pass_at).then_some(last_pass_at)
    }

    /// Whether the hold names `account`, or is for all accounts.
    pub fn is_for(&self, account: &AccountId) -> bool {
        self.account.as_ref().is_none_or(|held_account| held_account == account)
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
        assert_eq!(Hold::time_held(&holds.each_ref(), at(1000), at(9000)), seconds(2000) + CATCH_UP_TIME);
    }

    #[test]
    fn a_long_release_keeps_a_minute_ahead_of_the_senders_and_no_more() {
        let next = |released| {
            let (mut hold, places) = (hold(json!({}), 0), vec![ParkedPlace { shard: 0, after: None }]);
            hold.lift(at(0));
            hold.after_slice(Pass { began: at(10), cursors: places, has_left_rows_parked: false, released }, at(20));
            (hold.due_at.unwrap(), hold.released_at)
        };
        assert_eq!([next(70_000), next(71_000)], [(at(20), None), (at(21), None)]);
    }

    #[test]
    fn its_job_ends_with_a_pass_that_began_long_after_the_lift_and_left_nothing() {
        let next = |began, has_left_some| {
            let mut hold = hold(json!({}), 0);
            hold.lift(at(0));
            hold.after_slice(
                Pass { began: at(began), cursors: Vec::new(), has_left_rows_parked: has_left_some, released: 0 },
                at(began),
            );
            hold.due_at
        };
        assert_eq!([next(60, false), next(120, false)], [Some(at(60)), Some(at(3600))]);
        assert_eq!([next(3600, true), next(3600, false)], [Some(at(3600)), None]);
    }
}
