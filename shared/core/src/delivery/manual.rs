//! The steps that follow from what people ask: retry now, cancel, recall, and parking and release under a hold.

use crate::account::policy::Policy;
use crate::delivery::{Delivery, DeliveryState, Status, Waiting, closing, schedule};
use crate::event::Event;
use crate::value::ids::HoldId;
use crate::value::time::Time;

const CANCELED: &str = "canceled; redeliver it if you need it";
const RECALLED: &str = "canceled: its event was recalled";

impl Delivery {
    /// Whether asking for a retry would make the row's next attempt any sooner.
    pub fn can_be_retried_now(&self, now: Time) -> bool {
        brought_forward(self, now).is_some()
    }

    /// Whether the row was canceled, and no attempt that was under way has delivered it since.
    pub fn is_canceled(&self) -> bool {
        self.canceled && self.status() == Status::Failed
    }

    /// The hold that the row is parked under, if any.
    pub fn held_by(&self) -> Option<&HoldId> {
        self.waiting()?.held_by.as_ref()
    }
}

/// Returns the row with its next attempt due `now`, or `None` if that attempt cannot be made sooner.
///
/// A row that is due soon may have an attempt under way by the time this is stored. A new message would double it.
/// A row with a slot would only lose its place under the rate limit.
pub(crate) fn brought_forward(row: &Delivery, now: Time) -> Option<Delivery> {
    let waiting = row.waiting()?;
    if waiting.is_due_soon(now) || waiting.has_slot || waiting.has_failed_last_attempt {
        return None;
    }
    Some(due_now(row, now))
}

/// Returns the canceled row, or `None` if the row is already finished.
pub(crate) fn after_cancel(row: &Delivery, policy: &Policy, now: Time) -> Option<Delivery> {
    canceled_because(row, CANCELED, policy, now)
}

/// Returns the row as it must stand once its `event` has been recalled: canceled if it was waiting, and without
/// whatever was erased from the event.
pub(crate) fn after_recall(row: &Delivery, event: &Event, policy: &Policy, now: Time) -> Delivery {
    let row = match canceled_because(row, RECALLED, policy, now) {
        Some(canceled) => closing::stored_as_long_as_event(canceled, event.retained_until),
        None => row.clone(),
    };

    if !event.is_erased() {
        row
    } else if event.is_expunged() {
        row.without_answers()
    } else {
        row.without_event_data()
    }
}

/// Parks a row that is due. While the hold is on, the row is owed no work until its event stops being stored.
pub(crate) fn parked_when_due(row: &Delivery, hold: &HoldId, policy: &Policy, now: Time) -> Delivery {
    let due_at = row.waiting().map_or(now, |waiting| waiting.next_at);
    parked(row, hold, Waiting::without_message(due_at, closing::event_gone_at(row, policy)))
}

/// Takes a parked row from its hold, and makes it due. If `next_hold` covers the row, it is parked under that instead,
/// unless it is too old to wait any longer.
pub(crate) fn released(row: &Delivery, next_hold: Option<&HoldId>, now: Time) -> Delivery {
    let waiting = row.waiting().expect("is parked");
    match next_hold {
        Some(next_hold) if now < waiting.sweep_at => parked(row, next_hold, waiting.clone()),
        _ => {
            let held_ms = row.held_ms + now.since(waiting.next_at).as_millis() as u64;
            due_now(&Delivery { held_ms, ..row.clone() }, now)
        }
    }
}

fn parked(row: &Delivery, hold: &HoldId, waiting: Waiting) -> Delivery {
    row.with_next_state(DeliveryState::Pending(Waiting { held_by: Some(hold.clone()), ..waiting }))
}

fn due_now(row: &Delivery, now: Time) -> Delivery {
    row.with_next_state(DeliveryState::Pending(schedule::wait_until(row, now, 0, now)))
}

fn canceled_because(row: &Delivery, reason: &str, policy: &Policy, now: Time) -> Option<Delivery> {
    row.waiting()?;
    Some(Delivery { canceled: true, ..closing::closed(row, reason, policy, now) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;
    use crate::value::ids::{Seq, Uid};
    use crate::value::time::days;

    #[test]
    fn only_a_retry_that_no_sender_can_have_begun_is_brought_forward() {
        let retry = schedule::rescheduled(&row(), at(3600), 0, at(0));
        assert_eq!(brought_forward(&retry, at(5)).unwrap().message_at(at(5)), Some(at(5)));
        assert!(brought_forward(&retry, at(3569)).is_some());
        assert_eq!(brought_forward(&retry, at(3570)), None);

        let paced = schedule::given_slot(&row(), at(3600), 0, at(0));
        assert_eq!(brought_forward(&paced, at(5)), None);
        assert_eq!(brought_forward(&schedule::rescheduled(&paced, at(3600), 0, at(5)), at(5)), None);
    }

    #[test]
    fn a_held_row_has_no_message_until_no_hold_is_left_or_it_is_too_old() {
        let [first, second] = [1, 2].map(|byte| HoldId::generated(&Uid::from_random([byte; 8])));
        let (held, too_old) = (parked_when_due(&row(), &first, &policy(json!({})), at(0)), at(0) + days(44));
        assert_eq!(
            (held.message_at(at(9)), schedule::swept(&held, at(86_400)), held.next_attempt_at()),
            (None, None, None)
        );
        assert_eq!(released(&held, Some(&second), at(9)).held_by(), Some(&second));
        assert_eq!(released(&held, None, at(9)).message_at(at(9)), Some(at(9)));
        assert_eq!(released(&held, Some(&second), too_old).message_at(too_old), Some(too_old));
    }

    #[test]
    fn time_under_a_hold_does_not_count_while_the_event_is_stored() {
        let (policy, day) = (policy(json!({})), |day| at(0) + days(day));
        let is_closed = |row: &Delivery, on| row.closed_if_unsendable(&subscription(), &policy, day(on)).is_some();
        let held = parked_when_due(&row(), &HoldId::generated(&Uid::from_random([1; 8])), &policy, at(0));
        assert_eq!([43, 44].map(|on| is_closed(&held, on)), [false, true]);
        assert_eq!([33, 34].map(|on| is_closed(&released(&held, None, day(20)), on)), [false, true]);
        assert_eq!([43, 44].map(|on| is_closed(&released(&held, None, day(40)), on)), [false, true]);
    }

    #[test]
    fn a_recall_cancels_what_waits_and_only_erasing_takes_response_bodies() {
        let (policy, mut event) = (policy(json!({})), event(Seq::first_at(at(0))));
        let [waiting, delivered] =
            [500, 200].map(|status| schedule::after_attempt(&row(), &answered(status, 0), &policy, 0, 0));
        event.recall("job", false);
        assert!(after_recall(&waiting, &event, &policy, at(1)).is_canceled());
        assert_eq!(after_recall(&delivered, &event, &policy, at(1)), delivered);

        event.recall("job", true);
        let erased = after_recall(&delivered, &event, &policy, at(1));
        assert_eq!((erased.status(), &erased.attempts[0].body), (Status::Delivered, &None));
    }
}
