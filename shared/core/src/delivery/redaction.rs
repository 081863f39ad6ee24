//! Removes an event's data from its deliveries. A row holds the event's channels, and the endpoint's answers, which can
//! repeat any of the event's data.

use crate::delivery::attempt::Attempt;
use crate::delivery::{Delivery, schedule};
use crate::planted::is_bug_planted;
use crate::value::time::Time;

impl Delivery {
    /// Returns the row without the endpoint's answers. The row is flagged as erased, so no later write adds an answer.
    pub fn without_answers(mut self) -> Self {
        self.attempts.iter_mut().for_each(Attempt::remove_answer);
        if let Some(link) = &mut self.archived
            && !is_bug_planted("an erasure leaves the key to the answers")
        {
            link.key = None;
        }
        Self { erased: true, ..self }
    }

    /// Returns the row without the endpoint's answers and the event's channels.
    pub fn without_event_data(mut self) -> Self {
        if let Some(finished) = self.finished_mut() {
            finished.event_data_until = None;
        }
        Self { channels: Default::default(), ..self.without_answers() }
    }

    /// When the sweeper removes the event's data from the row, if that is booked.
    pub fn event_data_until(&self) -> Option<Time> {
        self.finished()?.event_data_until
    }

    /// Whether the row or its archives hold any of the event's data, or may yet get some from an attempt under way.
    pub fn may_hold_event_data(&self) -> bool {
        let may_get_an_answer =
            !self.erased && self.finished().is_some_and(|finished| finished.in_flight_until.is_some());
        let has_archived_answers = self.archived.as_ref().is_some_and(|archived| archived.key.is_some());
        may_get_an_answer
            || has_archived_answers
            || !self.channels.is_empty()
            || self.attempts.iter().any(Attempt::has_answer)
    }
}

/// Books the removal of the event's data for `end`, when the event stops being stored. It is booked only for a finished
/// row that would still hold some of that data afterwards.
pub(crate) fn with_event_stored_until(mut row: Delivery, end: Time) -> Delivery {
    let may_hold_data = row.may_hold_event_data();
    if let Some(finished) = row.finished_mut() {
        finished.event_data_until = (may_hold_data && finished.stored_until() > end).then_some(end);
    }
    row
}

/// Returns the row without the answer to the attempt with this `number`.
///
/// Returns `None` while the next attempt is due soon. That attempt's sender would write the answer back, and
/// making its message void would double its attempt. Also returns `None` for the seconds in which a row that has failed
/// for good is left to the sweeper, since rescheduling the row would give it a further attempt.
pub(crate) fn with_answer_expunged(row: &Delivery, number: u32, now: Time) -> Option<Delivery> {
    let mut row = match row.waiting() {
        None => row.clone(),
        Some(waiting) if waiting.held_by.is_some() => row.with_next_state(row.state.clone()),
        Some(waiting) if waiting.has_failed_last_attempt => return None,
        Some(waiting) if !waiting.is_due_soon(now) => schedule::rescheduled(row, waiting.next_at, 0, now),
        Some(_) => return None,
    };

    for attempt in row.attempts.iter_mut().filter(|attempt| attempt.number == number) {
        attempt.remove_answer();
        attempt.expunged = true;
    }
    Some(row)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::attempt::AttemptOutcome;
    use crate::samples::*;
    use crate::value::time::days;

    fn after(outcome: AttemptOutcome) -> Delivery {
        schedule::after_attempt(&row(), &attempt_with(outcome, 0), &policy(json!({"jitter": 0})), 0, 0)
    }

    #[test]
    fn a_redirect_keeps_its_advice_and_loses_its_target() {
        let target = "https://example.com/thanks/ana".parse().unwrap();
        let row = after(AttemptOutcome::Redirected { status: 302, body: String::new(), target });
        assert!(row.may_hold_event_data());
        let erased = row.without_event_data();
        assert_eq!(
            erased.last_error(),
            Some("the endpoint answered 302; redirects are not followed, so set the final URL")
        );
        assert!(!erased.may_hold_event_data());
    }

    #[test]
    fn only_a_row_with_an_answer_that_outlives_its_event_is_owed_work() {
        let owed_at = |body: &str, end: Time| {
            let row = after(AttemptOutcome::Answered { status: 200, body: body.into(), retry_after: None });
            with_event_stored_until(row, end).event_data_until()
        };
        let (early, late) = (at(0) + days(29), at(0) + days(30));
        assert_eq!([owed_at("Ana", early), owed_at("Ana", late), owed_at("", early)], [Some(early), None, None]);
    }

    #[test]
    fn an_answer_is_not_expunged_while_the_retry_is_due_by_a_fast_clock() {
        let row = after(AttemptOutcome::Answered { status: 500, body: "Ana".into(), retry_after: None });
        assert_eq!(
            [29, 30, 58].map(|second| with_answer_expunged(&row, 1, at(second)).is_some()),
            [true, false, false]
        );
    }

    #[test]
    fn expunging_an_answer_gives_no_further_attempt_to_a_row_that_has_failed_for_good() {
        let answer = AttemptOutcome::Answered { status: 500, body: "Ana".into(), retry_after: None };
        let single = Delivery { is_single_attempt: true, ..row() };
        let failed = schedule::after_attempt(&single, &attempt_with(answer, 0), &policy(json!({})), 0, 0);
        assert!(with_answer_expunged(&failed, 1, at(1)).is_some());
        assert_eq!(with_answer_expunged(&schedule::left_for_sweeper(&failed, at(0)), 1, at(1)), None);
    }
}
