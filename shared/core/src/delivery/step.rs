//! Every change of a delivery's row is a [`Step`]. [`Delivery::apply`] works out the next row, and the [`Effects`]
//! that must go with storing it. The service's `commit` carries those out, so no use case has to remember them.

use crate::account::policy::{KeepAttempts, Policy};
use crate::delivery::attempt::AttemptResult;
use crate::delivery::{Delivery, Status, archive, closing, manual, redaction, schedule};
use crate::event::Event;
use crate::subscription::{Subscription, gap};
use crate::timing::MAX_WAIT;
use crate::value::ids::HoldId;
use crate::value::time::Time;

/// What decides how long a finished row is stored.
#[derive(Clone, Copy)]
pub struct RowRetention<'a> {
    pub policy: &'a Policy,
    /// The end of the retention of the row's event.
    pub event_until: Time,
}

/// A change of a delivery's row.
///
/// In each step that has them, `hops` is the hop count of the wake message being handled, and `random` picks a jitter.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// A sender takes a rescued row before its attempt, which makes the row's other messages void.
    Claim,
    /// A sender has made an attempt. `has_retry_entry` says whether a
    /// [`RetryEntry`](crate::delivery::attempt_id::RetryEntry) was stored for it, which only Svix's API reads.
    RecordAttempt {
        attempt: &'a AttemptResult,
        has_retry_entry: bool,
        retention: RowRetention<'a>,
        hops: u32,
        random: u64,
    },
    /// A sender makes no attempt now, and the row waits until `at`.
    Reschedule { at: Time, hops: u32 },
    /// The row waits for the slot that a rate limit has given it.
    WaitForSlot { at: Time, hops: u32 },
    /// The row waits at least until `not_before`. Each further put-off makes it wait longer.
    PutOff { not_before: Time, hops: u32, random: u64 },
    /// A sender parks the row under a hold.
    Park { hold: &'a HoldId, policy: &'a Policy },
    /// A sender closes a row that may no longer be sent, or that has had its last attempt.
    Close { subscription: &'a Subscription, retention: RowRetention<'a> },
    /// A sender closes a row that was held until its event was gone.
    CloseWithoutEvent { policy: &'a Policy },

    /// The sweeper sends the row a message: the first for a long retry, or a further one as a rescue.
    Sweep,
    /// A new row gets an entry of its own in the due index, since its first message may not have been sent.
    Index,
    /// A hold's job takes the row from its hold. The row passes to `next_hold`, if another covers it.
    Release { next_hold: Option<&'a HoldId> },
    /// A trim closes a row that may no longer be sent, or else one that is `over_max_waiting`.
    Trim { subscription: &'a Subscription, over_max_waiting: bool, retention: RowRetention<'a> },
    /// The sweeper books the trim that the sender of a finished row could not.
    BookOwedTrim,
    /// The notices in the row's outbox have been published.
    ClearOutbox,

    /// Somebody asks for the next attempt at once.
    RetryNow { policy: &'a Policy },
    /// Somebody cancels a waiting row.
    Cancel { retention: RowRetention<'a> },
    /// The row's event has been recalled, and perhaps erased.
    Recall { event: &'a Event, policy: &'a Policy },

    /// Removes the endpoint's answer to one attempt.
    ExpungeAnswer { number: u32 },
    /// Removes every answer. The rest of the event's data goes at `event_stored_until`.
    RemoveAnswers { event_stored_until: Time },
    /// Books [`Step::RemoveEventData`] for when the event stops being stored, if the row outlives it.
    BookDataRemoval { event_stored_until: Time },
    /// Removes every answer, and the event's channels.
    RemoveEventData,
}

/// What must hold of the stored row for a step to be stored over it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precondition {
    /// No other step has raised the row's wake number. A rescue may have written the row meanwhile: that does no harm,
    /// and must not keep an attempt from being recorded.
    SameWakeNumber,
    /// Nothing has written the row since it was read.
    Unchanged,
}

/// What a step asks of the trim of its log. A log without bounds is never trimmed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TrimRequest {
    /// A row is added or finished.
    Trim,
    /// A waiting row changes before it is due, which the tally does not expect.
    RecountWaiting,
}

/// All that must go with storing a row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Effects {
    /// The subscription's gap must be widened to include the row. Otherwise its event could go missing unnoticed.
    pub widens_gap: bool,
    pub trim: Option<TrimRequest>,
    /// The operator gets a notice that the delivery has failed for good.
    pub notifies_failure: bool,
    /// The row's attempts move to an archive, to keep the row's later writes small. The archive is stored until this
    /// time.
    pub archives_until: Option<Time>,
    /// The row's archives must lose the targets of redirects. Erasing otherwise only drops the key that an archive's
    /// answers are encrypted with, but format 3 stored those targets in the clear.
    pub redacts_archives: bool,
    pub precondition: Precondition,
    /// Whoever wins the write sends the row's next wake message, with this hop count. `None` for no message.
    pub message_hops: Option<u32>,
    pub if_preparing_fails: IfPreparingFails,
}

/// Whether a step is stored even if the writes that should come before it fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfPreparingFails {
    /// The step fails if an earlier write does, and can be taken again later.
    Fail,
    /// The step is stored and its message is sent anyway. The sender that gets the message makes the writes that
    /// failed.
    StillWake,
    /// The step is stored anyway, since an attempt that is not recorded would be made again. The attempt is even added
    /// to a row that was closed meanwhile.
    StillRecord,
}

/// A row as it is to be stored, with the effects that must go with storing it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transition {
    pub row: Delivery,
    pub effects: Effects,
}

impl Transition {
    /// The transition for a row that is added to the log on request. The row is stored only if its key is free.
    pub fn adding(row: Delivery, policy: &Policy) -> Self {
        let effects = Effects {
            widens_gap: row.is_behind(),
            trim: policy.bounds_the_log().then_some(TrimRequest::Trim),
            notifies_failure: false,
            archives_until: None,
            redacts_archives: false,
            precondition: Precondition::Unchanged,
            message_hops: Some(0),
            if_preparing_fails: IfPreparingFails::Fail,
        };
        Self { row, effects }
    }

    /// Returns what to store instead if the subscription cannot be written, or `None` if the step must fail.
    pub fn without_subscription(self, now: Time) -> Option<Self> {
        match self.effects.if_preparing_fails {
            IfPreparingFails::Fail => None,
            IfPreparingFails::StillRecord if self.effects.widens_gap => {
                Some(Self { row: schedule::left_for_sweeper(&self.row, now), ..self })
            }
            IfPreparingFails::StillRecord => Some(Self { row: with_owed_trim(self.row, true), ..self }),
            IfPreparingFails::StillWake => Some(self),
        }
    }
}

impl Effects {
    /// Whether the step records an attempt, which must not be lost whatever else happens to the row.
    pub fn records_attempt(&self) -> bool {
        self.if_preparing_fails == IfPreparingFails::StillRecord
    }

    /// Whether these effects may need a write to the subscription.
    pub fn needs_subscription(&self) -> bool {
        self.widens_gap || self.trim.is_some()
    }
}

impl Subscription {
    /// Makes the changes to the subscription that `transition` depends on: widens the gap, and books a trim. Most steps
    /// need neither.
    pub fn prepare_for(&mut self, transition: &Transition, now: Time) {
        if transition.effects.widens_gap {
            gap::widen_for(self, &transition.row, false, now);
        }
        match transition.effects.trim {
            Some(TrimRequest::Trim) => self.book_trim(now),
            Some(TrimRequest::RecountWaiting) => self.book_recount_of_waiting(now),
            None => {}
        }
    }
}

impl Delivery {
    /// Works out the row after `step`, and the effects of storing it.
    ///
    /// Returns `None` if `step` does not apply to the row as it stands, such as a cancel of a finished row.
    pub fn apply(&self, step: Step<'_>, now: Time) -> Option<Transition> {
        let row = row_after(self, step, now)?;
        // `Index` changes no field. It is the write itself that gives the row an entry in the due index.
        if row == *self && !matches!(step, Step::Index) {
            return None;
        }
        let effects = effects_of(self, step, &row);
        Some(Transition { row, effects })
    }
}

/// Returns the row after `step`, or `None` if the step does not apply.
fn row_after(row: &Delivery, step: Step<'_>, now: Time) -> Option<Delivery> {
    let retained =
        |row: Delivery, retention: RowRetention<'_>| closing::stored_as_long_as_event(row, retention.event_until);
    Some(match step {
        Step::Claim => schedule::claimed(row, now)?,
        Step::RecordAttempt { attempt, has_retry_entry, retention, hops, random } => {
            let mut row = retained(schedule::after_attempt(row, attempt, retention.policy, hops, random), retention);
            row.attempts.last_mut()?.has_retry_entry = has_retry_entry;
            row
        }
        Step::Reschedule { at, hops } => schedule::rescheduled(row, at, hops, now),
        Step::WaitForSlot { at, hops } => schedule::given_slot(row, at, hops, now),
        Step::PutOff { not_before, hops, random } => schedule::put_off(row, not_before, hops, now, random),
        Step::Park { hold, policy } => manual::parked_when_due(row, hold, policy, now),
        Step::Close { subscription, retention } => {
            retained(closing::closed_by_sender(row, subscription, retention.policy, now)?, retention)
        }
        Step::CloseWithoutEvent { policy } => closing::closed_without_event(row, policy, now)?.without_event_data(),
        Step::Sweep => schedule::swept(row, now)?,
        Step::Index => row.clone(),
        Step::Release { next_hold } => manual::released(row, next_hold, now),
        Step::Trim { subscription, over_max_waiting, retention } => {
            retained(closing::closed_by_trim(row, subscription, over_max_waiting, retention.policy, now)?, retention)
        }
        Step::BookOwedTrim => with_owed_trim(row.clone(), false),
        Step::ClearOutbox => Delivery { outbox: Vec::new(), ..row.clone() },
        Step::RetryNow { .. } => manual::brought_forward(row, now)?,
        Step::Cancel { retention } => retained(manual::after_cancel(row, retention.policy, now)?, retention),
        Step::Recall { event, policy } => manual::after_recall(row, event, policy, now),
        Step::ExpungeAnswer { number } => redaction::with_answer_expunged(row, number, now)?,
        Step::RemoveAnswers { event_stored_until } => {
            redaction::with_event_stored_until(row.clone().without_answers(), event_stored_until)
        }
        Step::BookDataRemoval { event_stored_until } => {
            redaction::with_event_stored_until(row.clone(), event_stored_until)
        }
        Step::RemoveEventData => row.clone().without_event_data(),
    })
}

fn with_owed_trim(mut row: Delivery, is_owed: bool) -> Delivery {
    if let Some(finished) = row.finished_mut() {
        finished.owes_trim = is_owed;
    }
    row
}

/// Works out the effects of the `step` from `row` to `next`. Wherever they can, effects follow from the two rows alone,
/// so that a new kind of step gets them by default.
fn effects_of(row: &Delivery, step: Step<'_>, next: &Delivery) -> Effects {
    // A step advances a row if it starts a new wait or ends the row. Other steps only edit what the row holds.
    let has_advanced = next.wake_number != row.wake_number || matches!(step, Step::Sweep);
    let needs_message = has_advanced && next.waiting().is_some();
    let is_attempt = matches!(step, Step::RecordAttempt { .. });
    let is_newly_erased = next.erased && !row.erased;
    let owed_trim = (row.owes_trim() && !next.owes_trim()).then_some(TrimRequest::Trim);

    Effects {
        widens_gap: has_advanced && next.is_behind() && !step.never_widens_gap(),
        trim: if row.waiting().is_some() { step.trim_request(next) } else { owed_trim },
        notifies_failure: is_attempt && next.status() == Status::Failed,
        archives_until: step.archives_until(next),
        redacts_archives: is_newly_erased && next.archived.is_some(),
        precondition: step.precondition(),
        message_hops: if needs_message { step.message_hops() } else { None },
        if_preparing_fails: step.if_preparing_fails(),
    }
}

impl Step<'_> {
    /// Whether the step leaves a row no further behind than it was, so that the subscription need not be read.
    fn never_widens_gap(self) -> bool {
        matches!(self, Self::Claim | Self::Release { .. } | Self::RetryNow { .. } | Self::ExpungeAnswer { .. })
    }

    /// What the step asks of the trim, if it turns a waiting row into `next`.
    ///
    /// The match names every step, so that a new step that can finish a row cannot be overlooked.
    fn trim_request(self, next: &Delivery) -> Option<TrimRequest> {
        let (policy, request) = match self {
            Self::RetryNow { policy } | Self::Recall { policy, .. } => (policy, TrimRequest::RecountWaiting),
            Self::Cancel { retention } => (retention.policy, TrimRequest::RecountWaiting),
            _ if next.waiting().is_some() => return None,
            Self::RecordAttempt { retention, .. } | Self::Close { retention, .. } => {
                (retention.policy, TrimRequest::Trim)
            }
            Self::CloseWithoutEvent { policy } => (policy, TrimRequest::Trim),
            // The trim that closes a row counts it too.
            Self::Trim { .. } => return None,
            Self::Claim | Self::Reschedule { .. } | Self::WaitForSlot { .. } | Self::PutOff { .. } => return None,
            Self::Park { .. } | Self::Sweep | Self::Index | Self::Release { .. } | Self::ClearOutbox => return None,
            Self::ExpungeAnswer { .. } | Self::RemoveAnswers { .. } => return None,
            Self::BookDataRemoval { .. } | Self::RemoveEventData | Self::BookOwedTrim => return None,
        };
        policy.bounds_the_log().then_some(request)
    }

    /// Until when an archive of the attempts of `next` is stored, or `None` if the attempts stay on the row.
    fn archives_until(self, next: &Delivery) -> Option<Time> {
        let Self::RecordAttempt { retention: RowRetention { policy, .. }, .. } = self else { return None };
        let needs_archive = policy.keep_attempts != KeepAttempts::Last && archive::is_worth_archiving(next);
        needs_archive.then(|| next.created_at() + MAX_WAIT + policy.retention())
    }

    fn if_preparing_fails(self) -> IfPreparingFails {
        match self {
            Self::RecordAttempt { .. } => IfPreparingFails::StillRecord,
            Self::Sweep => IfPreparingFails::StillWake,
            _ => IfPreparingFails::Fail,
        }
    }

    /// What must hold of the stored row. Requiring it to be unchanged is always safe, and is the default.
    ///
    /// The steps named here always raise the wake number, and go by that number alone. So they do not lose to a sweep
    /// that has rescued the row meanwhile, which keeps the number.
    fn precondition(self) -> Precondition {
        match self {
            Self::Claim | Self::RecordAttempt { .. } | Self::Reschedule { .. } | Self::WaitForSlot { .. } => {
                Precondition::SameWakeNumber
            }
            Self::PutOff { .. } | Self::Park { .. } | Self::Close { .. } | Self::CloseWithoutEvent { .. } => {
                Precondition::SameWakeNumber
            }
            Self::Release { .. } | Self::Trim { .. } | Self::RetryNow { .. } => Precondition::SameWakeNumber,
            _ => Precondition::Unchanged,
        }
    }

    /// The hop count of the row's next message. A sender's step continues its chain of messages, and any other step
    /// starts a new chain.
    fn message_hops(self) -> Option<u32> {
        match self {
            // The sender that claims a row makes the attempt itself.
            Self::Claim => None,
            Self::RecordAttempt { hops, .. } | Self::Reschedule { hops, .. } => Some(hops + 1),
            Self::WaitForSlot { hops, .. } | Self::PutOff { hops, .. } => Some(hops + 1),
            _ => Some(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;
    use crate::value::time::days;

    fn retention(policy: &Policy) -> RowRetention<'_> {
        RowRetention { policy, event_until: at(0) + days(30) }
    }

    fn after_answer(status: u16, policy: &Policy) -> Transition {
        let attempt = &answered(status, 0);
        let step =
            Step::RecordAttempt { attempt, has_retry_entry: false, retention: retention(policy), hops: 2, random: 0 };
        row().apply(step, at(0)).unwrap()
    }

    #[test]
    fn a_delivered_attempt_leaves_its_subscription_alone_unless_the_log_has_a_bound() {
        let effects = after_answer(200, &policy(json!({}))).effects;
        assert!(!effects.needs_subscription() && !effects.notifies_failure && effects.message_hops.is_none());
        assert_eq!(after_answer(200, &policy(json!({"keepFinished": 5}))).effects.trim, Some(TrimRequest::Trim));
    }

    #[test]
    fn a_failed_attempt_widens_the_gap_and_then_wakes_the_row_or_notifies() {
        let retry = after_answer(500, &policy(json!({}))).effects;
        assert_eq!((retry.widens_gap, retry.message_hops, retry.notifies_failure), (true, Some(3), false));
        let last = after_answer(500, &policy(json!({"retryDelays": []}))).effects;
        assert_eq!((last.widens_gap, last.message_hops, last.notifies_failure), (true, None, true));
    }

    #[test]
    fn without_its_subscription_a_last_attempt_is_recorded_but_its_row_still_waits() {
        let policy = policy(json!({"retryDelays": [], "maxWaiting": 5}));
        let recorded = after_answer(500, &policy).without_subscription(at(1)).unwrap().row;
        assert_eq!((recorded.status(), recorded.attempts_made()), (Status::Pending, 1));
        let cancel = row().apply(Step::Cancel { retention: retention(&policy) }, at(1)).unwrap();
        assert_eq!(cancel.effects.trim, Some(TrimRequest::RecountWaiting));
        assert_eq!(cancel.without_subscription(at(1)), None);
    }

    #[test]
    fn a_delivered_row_whose_trim_could_not_be_booked_owes_it_until_the_sweeper_books_it() {
        let delivered = after_answer(200, &policy(json!({"keepFinished": 5})));
        assert_eq!(delivered.row.apply(Step::BookOwedTrim, at(2)), None);
        let owing = delivered.clone().without_subscription(at(1)).unwrap().row;
        let booked = owing.apply(Step::BookOwedTrim, at(2)).unwrap();
        assert_eq!((booked.row, booked.effects.trim), (delivered.row, Some(TrimRequest::Trim)));
    }

    #[test]
    fn a_rescue_keeps_the_wake_number_and_a_claim_sends_no_message() {
        let rescue = row().apply(Step::Sweep, at(120)).unwrap();
        assert_eq!((rescue.row.wake_number, rescue.effects.precondition), (0, Precondition::Unchanged));
        assert_eq!((rescue.effects.message_hops, rescue.effects.widens_gap), (Some(0), true));
        let claim = rescue.row.apply(Step::Claim, at(170)).unwrap();
        assert_eq!((claim.row.wake_number, claim.effects.message_hops), (1, None));
    }

    #[test]
    fn a_step_that_changes_nothing_does_not_apply() {
        let policy = policy(json!({}));
        let delivered = after_answer(200, &policy).row;
        for step in [Step::Sweep, Step::ClearOutbox, Step::Cancel { retention: retention(&policy) }] {
            assert_eq!(delivered.apply(step, at(999)), None);
        }
    }
}
