use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::delivery::surplus::Surplus;
use crate::delivery::{closing, schedule};
use crate::samples::*;
use crate::value::time::seconds;

/// Smaller than a section, so that pages end inside them.
const PAGE: usize = 70;

/// A log in memory, which is trimmed as the sweeper does it.
struct Log {
    rows: BTreeMap<Seq, Delivery>,
    subscription: Subscription,
    policy: Policy,
    tally: Option<Tally>,
    second: u64,
    rows_read: usize,
}

impl Log {
    fn new(keep_finished: Option<u64>, max_waiting: Option<u64>) -> Self {
        let fields = json!({"keepFinished": keep_finished, "maxWaiting": max_waiting, "retryDelays": [600, 6000]});
        let (rows, policy) = (BTreeMap::new(), policy(fields));
        Self { rows, subscription: subscription(), policy, tally: None, second: 0, rows_read: 0 }
    }

    fn publish(&mut self, count: u64) {
        let (now, first) = (at(self.second), row());
        for seq in (0..count).map(|tail| Seq::new(now, tail)) {
            let mut row = Delivery { epoch: self.subscription.epoch, ..schedule::rescheduled(&first, now, 0, now) };
            row.id.seq = seq.clone();
            self.rows.insert(seq, row);
        }
        self.second += 1;
    }

    /// Makes the attempts that are due. Every `nth` is delivered.
    fn attempt(&mut self, nth: usize) {
        let is_due = |row: &&mut Delivery| row.wake_at().is_some_and(|due| due <= at(self.second));
        for (index, row) in self.rows.values_mut().filter(is_due).enumerate() {
            *row = schedule::after_attempt(
                row,
                &answered(if (index + 1) % nth == 0 { 200 } else { 500 }, self.second),
                &self.policy,
                0,
                0,
            );
        }
    }

    fn read(&mut self, span: &LogSpan, most: usize) -> (LogSpan, Vec<Delivery>) {
        let rows: Vec<_> =
            self.rows.values().rev().filter(|row| span.contains(&row.id.seq)).take(most).cloned().collect();
        self.rows_read += rows.len();
        let from = rows.get(most - 1).map_or(&span.from, |row| &row.id.seq).clone();
        (LogSpan { from, ..span.clone() }, rows)
    }

    /// True if the pass ended within `pages`.
    fn trim(&mut self, pages: usize) -> bool {
        let now = at(self.second);
        let mut tally = Tally::resume(&self.subscription, &self.policy, self.tally.take(), now);
        let is_over = (0..pages).any(|_| {
            let next = tally.next_to_count(&self.policy, now);
            if let Some((span, rows)) = next.as_ref().map(|span| self.read(span, PAGE)) {
                let over = tally.over_max_waiting(&rows, &self.subscription, &self.policy, now);
                let close = |(row, over): (&Delivery, bool)| {
                    closing::closed_by_trim(row, &self.subscription, over, &self.policy, now)
                };
                let closed: Vec<_> = rows.iter().zip(over).map(close).collect();
                let rows: Vec<_> = rows.into_iter().zip(closed).map(|(row, closed)| closed.unwrap_or(row)).collect();
                self.rows.extend(rows.iter().map(|row| (row.id.seq.clone(), row.clone())));
                tally.record(&span, &rows, now);
            }
            while self.policy.keep_finished.is_some_and(|keep| self.remove_surplus(Surplus::new(&mut tally, keep))) {}
            next.is_none()
        });
        is_over.then(|| tally.end_pass());
        self.tally = Some(tally);
        is_over
    }

    fn remove_surplus(&mut self, mut surplus: Surplus<'_>) -> bool {
        while let Some(span) = surplus.next_to_read() {
            self.read(&span, usize::MAX).1.into_iter().for_each(|row| surplus.add_row(row));
        }
        let rows = surplus.take();
        assert!(
            rows.iter().flat_map(|row| &row.attempts).all(|attempt| attempt.body.is_none()),
            "answers are not held in memory"
        );
        rows.iter().for_each(|row| assert!(self.rows.remove(&row.id.seq).unwrap().finished().is_some()));
        !rows.is_empty()
    }

    fn waiting(&self) -> Vec<Seq> {
        let waiting = self.rows.values().filter(|row| row.waiting().is_some() && row.epoch == self.subscription.epoch);
        waiting.map(|row| row.id.seq.clone()).collect()
    }

    fn finished(&self) -> u64 {
        self.rows.values().filter(|row| row.finished().is_some()).count() as u64
    }
}

#[derive(Debug, Clone)]
enum Action {
    Publish(u64),
    Attempt(usize),
    Wait(u64),
    Trim(usize),
    PauseAndResume,
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        4 => (1..250u64).prop_map(Action::Publish),
        4 => (1..5usize).prop_map(Action::Attempt),
        4 => prop_oneof![Just(5), Just(70), Just(700), Just(7000)].prop_map(Action::Wait),
        4 => prop_oneof![1..4usize, Just(1000)].prop_map(Action::Trim),
        1 => Just(Action::PauseAndResume),
    ];
    proptest::collection::vec(action, 5..30)
}

proptest! {
    #![proptest_config(Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn whatever_came_before_a_whole_pass_leaves_the_log_just_within_its_bounds(
        keep in proptest::option::weighted(0.7, 0..400u64),
        most in proptest::option::weighted(0.7, 1..400u64),
        actions in actions(),
    ) {
        let mut log = Log::new(keep, most);
        for action in actions {
            match action {
                Action::Publish(count) => log.publish(count),
                Action::Attempt(nth) => log.attempt(nth),
                Action::Wait(wait) => log.second += wait,
                Action::Trim(pages) => _ = log.trim(pages),
                Action::PauseAndResume => log.subscription.epoch += 1,
            }
        }
        prop_assert!(log.trim(1000));
        log.second += MAX_RECOUNT_INTERVAL.as_secs();
        let (waiting, others) = (log.waiting(), (log.rows.len() - log.waiting().len()) as u64);
        prop_assert!(log.trim(1000));

        let closed = waiting.len().saturating_sub(most.unwrap_or(u64::MAX) as usize);
        prop_assert_eq!(log.waiting(), &waiting[closed..]);
        prop_assert_eq!(log.finished(), (others + closed as u64).min(keep.unwrap_or(u64::MAX)));
    }
}

#[test]
fn one_more_row_reads_a_section_and_not_the_log() {
    for (keep, most, nth) in [(Some(3000), None, 1), (None, Some(3000), usize::MAX)] {
        let mut log = Log::new(keep, most);
        for count in [3000, 1] {
            log.publish(count);
            log.attempt(nth);
            (log.second, log.rows_read) = (log.second + 2 * WRITE_WINDOW.as_secs(), 0);
            assert!(log.trim(1000));
        }
        assert!(log.rows_read <= 2 * SECTION_ROWS as usize, "{}", log.rows_read);
        assert_eq!(if keep.is_some() { log.finished() } else { log.waiting().len() as u64 }, 3000);
    }
}

#[test]
fn the_rows_that_finished_first_go_first_wherever_they_are() {
    let mut log = Log::new(Some(150), None);
    log.publish(300);
    log.attempt(2);
    log.second += 700;
    assert!(log.trim(1000));
    log.attempt(1);
    log.second += 700;
    assert!(log.trim(1000));
    assert!(log.rows.len() == 150 && log.rows.values().all(|row| row.attempts_made() == 2));
}

#[test]
fn a_trim_ends_with_a_pass_that_began_after_the_last_row_could_be_written() {
    let (mut subscription, policy) = (subscription(), policy(json!({"keepFinished": 1})));
    subscription.book_trim_if_bounded(&policy, at(0));
    let (tally, until) = (Tally::resume(&subscription, &policy, None, at(0)), at(0) + 2 * WRITE_WINDOW);
    for (pass_began, goes_on) in [(None, true), (Some(until - seconds(1)), true), (Some(until), false)] {
        subscription.after_trimming(&tally, pass_began, at(500));
        assert_eq!(subscription.chore_at(), goes_on.then(|| at(500)));
    }
}
