//! Finds the finished rows that are beyond `keepFinished`: the rows that finished first, wherever they are in the log.

use std::collections::{BTreeMap, BTreeSet};

use crate::delivery::Delivery;
use crate::delivery::attempt::Attempt;
use crate::delivery::tally::{LogSpan, Tally};
use crate::value::ids::Seq;
use crate::value::time::Time;

const MAX_ROWS_PER_ROUND: u64 = 500;

/// One round of the search for rows to remove. It asks for the sections of the tally whose rows finished first, until
/// no unread section can hold a row that must go sooner.
pub struct Surplus<'a> {
    tally: &'a mut Tally,
    /// The policy's `keepFinished`.
    keep: u64,
    /// The indexes of the sections that have been read.
    read_sections: BTreeSet<usize>,
    /// The finished rows of the sections that have been read, in the order in which they finished. Their answers are
    /// dropped, to save memory.
    finished: BTreeMap<(Time, Seq), Delivery>,
}

impl<'a> Surplus<'a> {
    pub fn new(tally: &'a mut Tally, keep: u64) -> Self {
        Self { tally, keep, read_sections: BTreeSet::new(), finished: BTreeMap::new() }
    }

    /// Returns the next section whose rows are needed, or `None` if the rows to remove are known.
    ///
    /// From then on the section counts as read: it is taken to hold only the rows that [`add_row`](Self::add_row) is
    /// given.
    pub fn next_to_read(&mut self) -> Option<LogSpan> {
        self.correct_counts();

        let unread = self.tally.sections.iter().enumerate().filter(|(index, _)| !self.read_sections.contains(index));
        let (earliest_unread, index) = unread
            .filter_map(|(index, section)| Some(((section.first_finished_at?, section.from.clone()), index)))
            .min()?;
        let known_earlier_rows = self.finished.range(..earliest_unread).count() as u64;
        if known_earlier_rows >= self.rows_to_remove() {
            return None;
        }

        self.read_sections.insert(index);
        Some(self.tally.span_of(index))
    }

    /// Adds a row of the section that is being read. A waiting row is ignored.
    pub fn add_row(&mut self, mut row: Delivery) {
        if let Some(at) = row.finished().map(|finished| finished.at) {
            row.attempts.iter_mut().for_each(Attempt::remove_answer);
            self.finished.insert((at, row.id.seq.clone()), row);
        }
    }

    /// Returns the rows to remove, and takes them out of the tally's counts.
    pub fn take(mut self) -> Vec<Delivery> {
        let rows = (0..self.rows_to_remove()).filter_map(|_| self.finished.pop_first()).map(|(_, row)| row).collect();
        self.correct_counts();
        rows
    }

    fn rows_to_remove(&self) -> u64 {
        let finished: u64 = self.tally.sections.iter().map(|section| section.finished).sum();
        finished.saturating_sub(self.keep).min(MAX_ROWS_PER_ROUND)
    }

    /// Sets the counts of the sections that have been read from the rows in hand. Since the tally counted them, rows
    /// may have expired, or been removed by a sweep that died.
    fn correct_counts(&mut self) {
        let sections = &mut self.tally.sections;
        for &index in &self.read_sections {
            sections[index].finished = 0;
            sections[index].first_finished_at = None;
        }
        for (at, position) in self.finished.keys() {
            let index = sections.partition_point(|section| section.from <= *position) - 1;
            sections[index].finished += 1;
            sections[index].first_finished_at.get_or_insert(*at);
        }
    }
}
