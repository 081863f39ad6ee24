use super::*;
use crate::samples::{row, subscription};
use crate::value::time::{days, minutes};

const HOUR: Hour = Hour(500_000);

fn booking() -> Booking {
    Booking { logs: [(subscription().uid, subscription().id)].into(), ..Booking::of(HOUR) }
}

fn booked() -> AccountHour {
    let mut hour = AccountHour::new(&subscription().tenant, &subscription().account, HOUR);
    hour.book(&booking(), HOUR.start());
    hour
}

fn finished_at(time: Time) -> RowSummary {
    RowSummary::of_removed(&row(), time)
}

fn waiting() -> RowSummary {
    RowSummary::of(&row())
}

/// Counts `hour` when it is due, and returns its deliveries and how many of them are pending.
fn count(hour: &mut AccountHour, rows: &[RowSummary], unreadable: u64) -> (u64, u64) {
    let now = hour.due_at.unwrap();
    for log in hour.logs.values_mut() {
        log.start_scan(now);
        log.add_to_scan(rows.to_vec(), unreadable, None);
    }
    hour.finish_count(now);
    (hour.counts(None).deliveries, hour.counts(None).pending())
}

#[test]
fn a_settled_row_counts_once_whether_or_not_a_later_scan_still_meets_it() {
    let mut hour = booked();
    let [early, expiring] = [1, 2].map(|minute| finished_at(HOUR.start() + minutes(minute)));
    assert_eq!(count(&mut hour, &[early.clone(), expiring, waiting()], 0), (3, 1));
    assert!(hour.is_counted());

    let just_finished = finished_at(hour.due_at.unwrap() - minutes(1));
    assert_eq!(count(&mut hour, &[early, just_finished.clone()], 0), (3, 0));
    assert_eq!(count(&mut hour, &[just_finished], 0), (3, 0));
    assert_eq!(hour.due_at, None);
}

#[test]
fn a_waiting_row_is_counted_again_within_a_day_however_long_it_waits() {
    let mut hour = booked();
    while hour.due_at.unwrap() < HOUR.end() + days(30) {
        let counted_at = hour.due_at.unwrap();
        assert_eq!(count(&mut hour, &[waiting()], 0), (1, 1));
        assert!(hour.due_at.unwrap() < counted_at + days(1));
    }
}

#[test]
fn a_late_booking_opens_a_closed_log_again_and_outlasts_a_scan_that_is_under_way() {
    let mut hour = booked();
    let first = finished_at(HOUR.start());
    count(&mut hour, std::slice::from_ref(&first), 0);
    assert!(!hour.needs(&subscription().uid, &first));

    let now = HOUR.end() + days(1);
    hour.book(&booking(), now);
    let log = hour.logs.values_mut().next().unwrap();
    log.start_scan(now);
    log.add_to_scan(vec![first.clone()], 0, None);
    assert!(log.is_open());
    assert_eq!(count(&mut hour, &[first, finished_at(now)], 0), (2, 0));
}

#[test]
fn a_row_that_could_not_be_read_is_counted_once_it_can() {
    let mut hour = booked();
    let rows = [1, 2].map(|minute| finished_at(HOUR.start() + minutes(minute)));
    assert_eq!(count(&mut hour, &rows[..1], 1), (1, 0));
    assert_eq!(count(&mut hour, &rows, 0), (2, 0));
    assert_eq!(hour.due_at, None);
}

#[test]
fn the_last_scan_counts_a_waiting_row_as_failed() {
    let mut hour = booked();
    hour.logs.values_mut().for_each(LogCount::start_last_scan);
    assert_eq!(count(&mut hour, &[waiting()], 0), (1, 0));
    assert_eq!((hour.counts(None).failed, hour.due_at), (1, None));
}
