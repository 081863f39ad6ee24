//! Which finished rows are past `keepFinished`: those that finished first, wherever they are in the log.

use std::collections::{BTreeMap, BTreeSet};

use crate::delivery::Delivery;
use crate::delivery::tally::{LogSpan, Tally};
use crate::value::ids::Seq;
use crate::value::time::Time;

/// The most that one round removes.
const ROUND: u64 = 500;

/// One round. It reads the sections whose rows finished first, until it is sure that no other holds an earlier one.
pub struct Surplus<'a> {
    tally: &'a mut Tally,
    keep: u64,
    /// Indexes of sections.
    read: BTreeSet<usize>,
    /// The finished rows of those, without their attempts.
    finished: BTreeMap<(Time, Seq), Delivery>,
}

impl<'a> Surplus<'a> {
    pub fn new(tally: &'a mut Tally, keep: u64) -> Self {
        Self { tally, keep, read: BTreeSet::new(), finished: BTreeMap::new() }
    }

    /// The section whose rows it needs next, if any. Pass each of them to [`see`](Self::see).
    pub fn next_to_read(&mut self) -> Option<LogSpan> {
        self.correct_counts();
        let unread = self.tally.sections.iter().enumerate().filter(|(index, _)| !self.read.contains(index));
        let (earliest, index) =
            unread.filter_map(|(index, one)| Some(((one.first_finished_at?, one.from.clone()), index))).min()?;
        if self.finished.range(..earliest).count() as u64 >= self.count() {
            return None;
        }
        self.read.insert(index);
        Some(self.tally.span_of(index))
    }

    pub fn see(&mut self, row: Delivery) {
        if let Some(at) = row.finished().map(|finished| finished.at) {
            self.finished.insert((at, row.id.seq.clone()), Delivery { attempts: Vec::new(), ..row });
        }
    }

    /// The rows to remove. The tally no longer counts them.
    pub fn take(mut self) -> Vec<Delivery> {
        let rows = (0..self.count()).filter_map(|_| self.finished.pop_first()).map(|(_, row)| row).collect();
        self.correct_counts();
        rows
    }

    fn count(&self) -> u64 {
        self.tally.sections.iter().map(|section| section.finished).sum::<u64>().saturating_sub(self.keep).min(ROUND)
    }

    /// Rows may have expired since they were counted, or been removed by a sweep that died.
    fn correct_counts(&mut self) {
        let sections = &mut self.tally.sections;
        self.read.iter().for_each(|&index| (sections[index].finished, sections[index].first_finished_at) = (0, None));
        for (at, position) in self.finished.keys() {
            let index = sections.partition_point(|section| section.from <= *position) - 1;
            sections[index].finished += 1;
            sections[index].first_finished_at.get_or_insert(*at);
        }
    }
}
