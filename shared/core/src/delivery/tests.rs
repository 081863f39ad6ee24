use serde_json::json;

use super::*;
use crate::delivery::attempt::AttemptOutcome;
use crate::delivery::schedule::MAX_HOPS;
use crate::delivery::{closing, schedule};
use crate::samples::*;

#[test]
fn failed_attempts_follow_the_schedule_to_its_end() {
    let policy = policy(json!({"retryDelays": [60, 300], "jitter": 5}));
    let second = schedule::after_attempt(&row(), &answered(500, 0), &policy, 0, 0);
    let third = schedule::after_attempt(&second, &answered(500, 60), &policy, 1, 11);
    assert_eq!([second.next_attempt_at(), third.next_attempt_at()], [Some(at(60)), Some(at(365))]);

    let end = |status| schedule::after_attempt(&third, &answered(status, 365), &policy, 2, 0);
    assert_eq!([end(500).status(), end(204).status()], [Status::Failed, Status::Delivered]);
    assert_eq!((end(500).attempts.len(), end(500).wake_number), (3, 3));
}

#[test]
fn retry_after_only_lengthens_a_wait_and_only_if_the_policy_says_so() {
    for (is_honored, asked, next) in [(true, "600", 600), (true, "1", 60), (false, "600", 60)] {
        let policy = policy(json!({"jitter": 0, "honorRetryAfter": is_honored}));
        let outcome = AttemptOutcome::Answered { status: 429, body: String::new(), retry_after: Some(asked.into()) };
        assert_eq!(
            schedule::after_attempt(&row(), &attempt_with(outcome, 0), &policy, 0, 0).next_attempt_at(),
            Some(at(next))
        );
    }
}

#[test]
fn the_sweeper_takes_over_a_wait_that_is_too_long_for_the_queue_or_its_chain() {
    for (wait, hops, has_message) in [(900, 0, true), (901, 0, false), (60, MAX_HOPS - 1, false)] {
        let waiting = schedule::rescheduled(&row(), at(wait), hops, at(0));
        assert_eq!(waiting.message_at(at(0)), has_message.then(|| at(wait)), "{wait} s after {hops} hops");
    }
    let waiting = schedule::rescheduled(&row(), at(3600), 0, at(0));
    assert_eq!(schedule::swept(&waiting, at(2999)), None);
    let woken = schedule::swept(&waiting, at(3000)).unwrap();
    assert_eq!((woken.message_at(at(3000)), woken.is_rescued()), (Some(at(3600)), false));
}

#[test]
fn a_rescue_comes_after_any_attempt_under_way_and_must_be_claimed() {
    assert_eq!((schedule::swept(&row(), at(119)), schedule::claimed(&row(), at(0))), (None, None));
    let rescued = schedule::swept(&row(), at(120)).unwrap();
    assert_eq!((rescued.wake_number, rescued.message_at(at(120))), (0, Some(at(170))));
    assert_eq!(rescued.waiting().unwrap().sweep_at, at(360), "the next rescue waits twice as long");
    let claimed = schedule::claimed(&rescued, at(150)).unwrap();
    assert_eq!((claimed.wake_number, claimed.is_rescued(), schedule::swept(&claimed, at(269))), (1, false, None));
}

#[test]
fn put_offs_double_up_to_the_queues_limit() {
    let put_offs = std::iter::successors(Some(row()), |row| Some(schedule::put_off(row, at(0), 0, at(0), 0)));
    let waits: Vec<u64> = put_offs.skip(1).take(8).map(|row| at(0).seconds_until(row.wake_at().unwrap())).collect();
    assert_eq!(waits, [15, 30, 60, 120, 240, 480, 900, 900]);
}

#[test]
fn the_log_shows_a_row_for_the_shorter_of_its_own_retention_and_todays() {
    let retention = |seconds: u64| policy(json!({"retention": seconds}));
    let row = schedule::after_attempt(&row(), &answered(200, 0), &retention(100), 0, 0);
    let is_shown =
        |row: &Delivery, today, second| row.clone().as_logged(&subscription(), &retention(today), at(second)).is_some();
    assert!(is_shown(&row, 500, 99) && !is_shown(&row, 500, 100) && !is_shown(&row, 60, 60));
    assert!(is_shown(&closing::stored_as_long_as_event(row, at(300)), 500, 299));
}
