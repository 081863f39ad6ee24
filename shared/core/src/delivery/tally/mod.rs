//! A *tally* holds counts of a subscription's log, so that a trim reads what has changed and not the whole log.
//!
//! The log is cut into *sections* of about a hundred rows. A section's counts stay true until one of its waiting rows
//! falls due, so only a cancel or a retry-now has to report a change. A *pass* goes from the newest section to the
//! oldest, and counts again only the sections that may have changed. A pass can take several sweeps.
//!
//! Counts that are out of date err on the safe side: too many waiting rows, and too few finished ones.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::account::policy::Policy;
use crate::delivery::Delivery;
use crate::subscription::Subscription;
use crate::subscription::trim_request::Trim;
use crate::timing::{MAX_WAIT, WRITE_WINDOW};
use crate::value::ids::{Seq, Tenant, Uid};
use crate::value::time::{Time, days, hours};

/// The usual number of rows in a section.
const SECTION_ROWS: u64 = 100;
/// Sections grow beyond [`SECTION_ROWS`] if a log would otherwise have more than about this many.
const MAX_SECTIONS: u64 = 250;
/// The longest that a section with overdue rows goes without being counted again.
const MAX_RECOUNT_INTERVAL: Duration = hours(1);
/// How long a tally is stored after its last pass began. Losing a tally costs only a new count.
const TALLY_LIFETIME: Duration = days(30);

/// A range of positions in a log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LogSpan {
    pub from: Seq,
    /// The first position after the range, or `None` if the range reaches to the log's end.
    pub before: Option<Seq>,
}

impl LogSpan {
    pub(crate) fn contains(&self, position: &Seq) -> bool {
        self.from <= *position && self.before.as_ref().is_none_or(|before| position < before)
    }
}

/// The counts of the rows from `from` up to the next section.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LogSection {
    pub from: Seq,
    waiting: u64,
    pub finished: u64,
    pub first_finished_at: Option<Time>,
    /// When the first of the section's waiting rows falls due. The counts may be wrong from then on.
    changes_at: Option<Time>,
    counted_at: Time,
    /// Whether the section was counted so late that no row can still be added to it. It is cleared to force a new
    /// count.
    #[serde(rename = "isWhole")]
    is_complete: bool,
}

impl LogSection {
    fn uncounted(from: Seq) -> Self {
        Self {
            from,
            waiting: 0,
            finished: 0,
            first_finished_at: None,
            changes_at: None,
            counted_at: Time::MIN,
            is_complete: false,
        }
    }

    fn count(&mut self, row: &Delivery) {
        self.waiting += u64::from(row.waiting().is_some());
        self.finished += u64::from(row.finished().is_some());
        self.first_finished_at = earliest(self.first_finished_at, row.finished().map(|finished| finished.at));
        self.changes_at = earliest(self.changes_at, row.wake_at());
    }

    fn absorb(&mut self, next: &Self) {
        self.waiting += next.waiting;
        self.finished += next.finished;
        self.first_finished_at = earliest(self.first_finished_at, next.first_finished_at);
        self.changes_at = earliest(self.changes_at, next.changes_at);
        self.counted_at = self.counted_at.min(next.counted_at);
    }

    fn rows(&self) -> u64 {
        self.waiting + self.finished
    }

    /// Whether the counts are sure to be true `now`.
    fn is_exact(&self, now: Time) -> bool {
        self.is_complete && self.changes_at.is_none_or(|at| now < at)
    }

    /// When the section should be counted again, or `None` if no row of it waits. The longer its rows have been
    /// overdue, the less often it is counted.
    fn next_recount_at(&self) -> Option<Time> {
        let changes_at = self.changes_at?;
        let backoff = self.counted_at.since(changes_at).min(MAX_RECOUNT_INTERVAL);
        Some(changes_at.max(self.counted_at + backoff))
    }
}

fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

/// The counts of one subscription's log, and how far the current pass has got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub tenant: Tenant,
    pub subscription: Uid,
    /// The subscription's `epoch`, as of the counts.
    epoch: u32,
    /// The subscription's `recounts`, as of the counts. If that changes, the tally is made anew.
    recounts: u32,
    /// The subscription's `recount_waiting_until`, as of the counts.
    #[serde(rename = "steeredUntil", default)]
    recount_waiting_until: Option<Time>,
    /// Whether the policy has `keepFinished`. Without that, the tally leaves out the rows that are too old to be
    /// waiting.
    keeps_finished: bool,
    /// Oldest first, and never empty.
    pub(crate) sections: Vec<LogSection>,
    /// The current pass has done the sections from this position on. `None` at the start of a pass.
    done_from: Option<Seq>,
    pass_began: Time,
}

impl Tally {
    /// Returns the tally to go on with: as much of `stored` as still holds, or else a tally with nothing counted.
    pub fn resume(subscription: &Subscription, policy: &Policy, stored: Option<Self>, now: Time) -> Self {
        let keeps_finished = policy.keep_finished.is_some();
        let mut tally = stored
            .filter(|tally| tally.keeps_finished == keeps_finished && tally.recounts == subscription.recounts)
            .unwrap_or_else(|| Self::uncounted(subscription, keeps_finished, now));

        // Turning a subscription off closes its waiting rows, due or not.
        if tally.epoch != subscription.epoch {
            tally.epoch = subscription.epoch;
            tally.done_from = None;
            for section in tally.sections.iter_mut().filter(|section| section.waiting > 0) {
                section.is_complete = false;
            }
        }
        // A cancel or a retry-now has changed a waiting row before it was due.
        if tally.recount_waiting_until != subscription.recount_waiting_until {
            tally.recount_waiting_until = subscription.recount_waiting_until;
            tally.done_from = None;
        }

        if tally.done_from.is_none() {
            tally.pass_began = now;
            for section in tally.sections.iter_mut().filter(|section| section.waiting > 0) {
                if subscription.recount_waiting_until.is_some_and(|until| section.counted_at < until) {
                    section.is_complete = false;
                }
            }
        }
        tally
    }

    fn uncounted(subscription: &Subscription, keeps_finished: bool, now: Time) -> Self {
        let since = if keeps_finished { Time::MIN } else { now - MAX_WAIT };
        Self {
            tenant: subscription.tenant.clone(),
            subscription: subscription.uid.clone(),
            epoch: subscription.epoch,
            recounts: subscription.recounts,
            recount_waiting_until: subscription.recount_waiting_until,
            keeps_finished,
            sections: vec![LogSection::uncounted(Seq::first_at(since))],
            done_from: None,
            pass_began: now,
        }
    }

    pub fn stored_until(&self) -> Time {
        self.pass_began + TALLY_LIFETIME
    }

    /// Whether a trim down to `keep` finished rows can have removed a row that was created at `since` or later. A trim
    /// removes the rows that finished first, and only from a full log.
    pub fn may_have_trimmed_since(&self, since: Time, keep: u64) -> bool {
        let finished: u64 = self.sections.iter().map(|section| section.finished).sum();
        let first_finished_at = self.sections.iter().filter_map(|section| section.first_finished_at).min();
        finished >= keep && first_finished_at.is_none_or(|at| since <= at)
    }

    /// Returns the next span that the pass has to read, or `None` at the end of the pass. The pass moves on over the
    /// sections that need no new count.
    pub fn next_to_count(&mut self, policy: &Policy, now: Time) -> Option<LogSpan> {
        let max_waiting = policy.max_waiting.unwrap_or(u64::MAX);
        // Before a trim closes any row, it must be sure that the newer rows are still waiting.
        let must_be_exact = self.sections.iter().map(|section| section.waiting).sum::<u64>() > max_waiting;

        let mut waiting = self.waiting_so_far();
        let mut read_from = None;
        let sections_left = self.sections.partition_point(|section| !self.is_done(section));
        for section in self.sections[..sections_left].iter().rev() {
            waiting += section.waiting;
            let is_recount_due = !section.is_complete || section.next_recount_at().is_none_or(|at| at <= now);
            let needs_recount = !section.is_exact(now) && (must_be_exact || is_recount_due);
            let has_rows_to_close = section.waiting > 0 && waiting > max_waiting;

            if needs_recount || has_rows_to_close {
                read_from = Some(section.from.clone());
            } else if read_from.is_some() {
                break;
            } else {
                self.done_from = Some(section.from.clone());
            }
        }
        Some(LogSpan { from: read_from?, before: self.done_from.clone() })
    }

    /// Returns for each of `rows` whether it waits beyond `maxWaiting`. `rows` are the next rows of the pass, newest
    /// first.
    pub fn over_max_waiting<'r>(
        &self,
        rows: impl IntoIterator<Item = &'r Delivery>,
        subscription: &Subscription,
        policy: &Policy,
        now: Time,
    ) -> Vec<bool> {
        let mut waiting = self.waiting_so_far();
        let is_over = |row: &Delivery| {
            let is_waiting = row.waiting().is_some() && row.closed_if_unsendable(subscription, policy, now).is_none();
            waiting += u64::from(is_waiting);
            is_waiting && policy.max_waiting.is_some_and(|max_waiting| waiting > max_waiting)
        };
        rows.into_iter().map(is_over).collect()
    }

    /// Replaces the counts of `span`, and moves the pass past it. `rows` are all the rows of `span`, newest first, and
    /// `now` is a time from before they were read.
    pub fn record(&mut self, span: &LogSpan, rows: &[Delivery], now: Time) {
        let counted = self.count_sections(span, rows, now);

        let first = self.sections.partition_point(|section| section.from < span.from);
        let end = first + self.sections[first..].partition_point(|section| span.contains(&section.from));
        if self.sections.get(first).is_none_or(|section| section.from != span.from) {
            // The span began inside the section before `first`, so the counts of that section's rest are unknown.
            self.sections[first - 1] = LogSection::uncounted(self.sections[first - 1].from.clone());
        }
        self.sections.splice(first..end, counted);

        self.done_from = Some(span.from.clone());
        self.merge_small_sections();
    }

    /// Cuts `span` into sections, and counts `rows` into them. The part of the log that may still get rows begins a
    /// section of its own, so that the sections before it are complete.
    fn count_sections(&self, span: &LogSpan, rows: &[Delivery], now: Time) -> Vec<LogSection> {
        let complete_before = Seq::first_at(now - WRITE_WINDOW);
        let full_chunks = rows.chunks_exact(self.section_rows() as usize);
        let mut starts: Vec<Seq> = full_chunks.map(|chunk| chunk[chunk.len() - 1].id.seq.clone()).collect();
        starts.extend([span.from.clone(), complete_before.clone()].into_iter().filter(|start| span.contains(start)));
        starts.sort();
        starts.dedup();

        let empty_section = |from: Seq| LogSection {
            counted_at: now,
            is_complete: from < complete_before,
            ..LogSection::uncounted(from)
        };
        let mut sections: Vec<LogSection> = starts.into_iter().map(empty_section).collect();
        for row in rows {
            let index = sections.partition_point(|section| section.from <= row.id.seq) - 1;
            sections[index].count(row);
        }
        sections
    }

    /// Ends the current pass, so that the next starts at the newest section. Returns when the ended pass began.
    pub fn end_pass(&mut self) -> Time {
        self.done_from = None;
        self.merge_small_sections();
        self.pass_began
    }

    /// When to count again, to find rows that may have finished before `time` in sections that the pass skipped. `None`
    /// if there are no such sections, or if finished rows are not trimmed.
    pub(crate) fn next_recount_for(&self, time: Time) -> Option<Time> {
        if !self.keeps_finished {
            return None;
        }
        let may_hide_finished_rows =
            |section: &&LogSection| section.counted_at < time && section.changes_at.is_some_and(|at| at <= time);
        self.sections.iter().filter(may_hide_finished_rows).filter_map(LogSection::next_recount_at).min()
    }

    /// Counts waiting rows backwards from `before`, or from the log's end, without a pass.
    ///
    /// Returns the number of waiting rows that the tally is sure of, and the span before them that has to be read to
    /// count on, if there is one.
    pub fn known_waiting(&self, before: Option<&Seq>, now: Time) -> (u64, Option<LogSpan>) {
        let end = match before {
            Some(before) => self.sections.partition_point(|section| section.from < *before),
            None => self.sections.len(),
        };

        let mut waiting = 0;
        let mut before = before.cloned();
        let mut read_from = None;
        for index in (0..end).rev() {
            let section = &self.sections[index];
            // A section's counts are of no use if only a part of it is asked for.
            let is_cut_by_before = read_from.is_none() && self.span_of(index).before != before;
            if !section.is_exact(now) || is_cut_by_before {
                read_from = Some(section.from.clone());
            } else if read_from.is_some() {
                break;
            } else {
                waiting += section.waiting;
                before = Some(section.from.clone());
            }
        }
        (waiting, read_from.map(|from| LogSpan { from, before }))
    }

    /// The span of the section at `index`.
    pub(crate) fn span_of(&self, index: usize) -> LogSpan {
        let before = self.sections.get(index + 1).map(|next| next.from.clone());
        LogSpan { from: self.sections[index].from.clone(), before }
    }

    /// Whether the current pass has done `section`.
    fn is_done(&self, section: &LogSection) -> bool {
        self.done_from.as_ref().is_some_and(|from| *from <= section.from)
    }

    /// The number of waiting rows in the sections that the current pass has done.
    fn waiting_so_far(&self) -> u64 {
        self.sections.iter().filter(|section| self.is_done(section)).map(|section| section.waiting).sum()
    }

    /// How many rows a section should have, given the length of the log.
    fn section_rows(&self) -> u64 {
        let may_be_read_again = |section: &&LogSection| self.keeps_finished || section.waiting > 0;
        let rows: u64 = self.sections.iter().filter(may_be_read_again).map(LogSection::rows).sum();
        SECTION_ROWS.max(rows / MAX_SECTIONS)
    }

    /// Merges neighbouring sections that together are small, or that will never be read again. It never merges across
    /// the position that the current pass has reached.
    fn merge_small_sections(&mut self) {
        let size = self.section_rows();
        self.sections.dedup_by(|next, section| {
            let is_never_read_again =
                !self.keeps_finished && section.is_complete && section.waiting + next.waiting == 0;
            let is_small = section.rows() + next.rows() <= size;
            let is_pass_between = self.done_from.as_ref() == Some(&next.from);
            let merges =
                section.is_complete == next.is_complete && !is_pass_between && (is_never_read_again || is_small);
            if merges {
                section.absorb(next);
            }
            merges
        });
    }
}

impl Subscription {
    /// Books the trim's next turn, or ends the trim. `ended_pass_began` is set if this turn ended a pass, and is when
    /// that pass began.
    pub fn after_trimming(&mut self, tally: &Tally, ended_pass_began: Option<Time>, now: Time) {
        self.trim = self.trim.take().and_then(|trim| {
            let has_seen_all = ended_pass_began.is_some_and(|began| began >= trim.until);
            // A due time of `now` puts the log at the back of the line. Otherwise a few busy logs could take every
            // sweep's time.
            let due_at = if has_seen_all { tally.next_recount_for(trim.until)?.max(now) } else { now };
            Some(Trim { due_at, ..trim })
        });
    }
}

#[cfg(test)]
mod tests;
