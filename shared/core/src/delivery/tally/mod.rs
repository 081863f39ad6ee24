//! Counts of a subscription's log, so that a trim reads what has changed and not the whole log.
//!
//! The log is cut into *sections* of about a hundred rows. A section's counts stay true until one of
//! its waiting rows falls due, so only a cancel or a retry-now has to report a change. A *pass* goes
//! from the newest section to the oldest, and counts again only those that may have changed.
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

/// The rows of a section, unless the log is so long that there would be more than about `SECTIONS`.
const SECTION_ROWS: u64 = 100;
const SECTIONS: u64 = 250;
/// The longest that overdue rows go without another look.
const LONGEST_LOOK: Duration = hours(1);
/// Losing a tally costs only a count.
const KEPT: Duration = days(30);

/// A stretch of a log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LogSpan {
    pub from: Seq,
    /// `None` for the log's end.
    pub before: Option<Seq>,
}

impl LogSpan {
    pub(crate) fn holds(&self, position: &Seq) -> bool {
        self.from <= *position && self.before.as_ref().is_none_or(|before| position < before)
    }
}

/// It reaches from `from` to the next section.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Section {
    pub from: Seq,
    waiting: u64,
    pub finished: u64,
    pub first_finished_at: Option<Time>,
    /// When the first of its waiting rows falls due.
    changes_at: Option<Time>,
    counted_at: Time,
    /// Whether it was counted late enough that no row can be added to it.
    is_whole: bool,
}

impl Section {
    fn uncounted(from: Seq) -> Self {
        let (first_finished_at, changes_at, counted_at) = (None, None, Time::MIN);
        Self { from, waiting: 0, finished: 0, first_finished_at, changes_at, counted_at, is_whole: false }
    }

    fn count(&mut self, row: &Delivery) {
        self.waiting += u64::from(row.waiting().is_some());
        self.finished += u64::from(row.finished().is_some());
        self.first_finished_at = earlier(self.first_finished_at, row.finished().map(|finished| finished.at));
        self.changes_at = earlier(self.changes_at, row.wake_at());
    }

    fn absorb(&mut self, next: &Self) {
        self.waiting += next.waiting;
        self.finished += next.finished;
        self.first_finished_at = earlier(self.first_finished_at, next.first_finished_at);
        self.changes_at = earlier(self.changes_at, next.changes_at);
        self.counted_at = self.counted_at.min(next.counted_at);
    }

    fn rows(&self) -> u64 {
        self.waiting + self.finished
    }

    fn is_exact(&self, now: Time) -> bool {
        self.is_whole && self.changes_at.is_none_or(|at| now < at)
    }

    /// The longer its rows have been overdue, the less often it is counted.
    fn next_look(&self) -> Option<Time> {
        let changes_at = self.changes_at?;
        Some(changes_at.max(self.counted_at + self.counted_at.since(changes_at).min(LONGEST_LOOK)))
    }
}

fn earlier(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub tenant: Tenant,
    pub subscription: Uid,
    /// These three are the subscription's, as of the counts.
    epoch: u32,
    recounts: u32,
    #[serde(rename = "steeredUntil", default)]
    recount_waiting_until: Option<Time>,
    /// Without `keepFinished`, it leaves out the rows that are too old to be waiting.
    keeps_finished: bool,
    /// Oldest first, and never none.
    pub(crate) sections: Vec<Section>,
    /// The pass has done the sections from here on. `None` at its start.
    done_from: Option<Seq>,
    pass_began: Time,
}

impl Tally {
    /// As much of `stored` as still holds.
    pub fn of(subscription: &Subscription, policy: &Policy, stored: Option<Self>, now: Time) -> Self {
        let (keeps_finished, recounts) = (policy.keep_finished.is_some(), subscription.recounts);
        let stored = stored.filter(|tally| (tally.keeps_finished, tally.recounts) == (keeps_finished, recounts));
        let mut tally = stored.unwrap_or_else(|| Self {
            tenant: subscription.tenant.clone(),
            subscription: subscription.uid.clone(),
            epoch: subscription.epoch,
            recounts,
            recount_waiting_until: subscription.recount_waiting_until,
            keeps_finished,
            sections: vec![Section::uncounted(Seq::first_at(if keeps_finished { Time::MIN } else { now - MAX_WAIT }))],
            done_from: None,
            pass_began: now,
        });
        // Turning a subscription off closes its waiting rows, due or not.
        if tally.epoch != subscription.epoch {
            (tally.epoch, tally.done_from) = (subscription.epoch, None);
            tally.sections.iter_mut().for_each(|section| section.is_whole &= section.waiting == 0);
        }
        if tally.recount_waiting_until != subscription.recount_waiting_until {
            (tally.recount_waiting_until, tally.done_from) = (subscription.recount_waiting_until, None);
        }
        if tally.done_from.is_none() {
            tally.pass_began = now;
            for section in tally.sections.iter_mut().filter(|section| section.waiting > 0) {
                section.is_whole &= Some(section.counted_at) >= subscription.recount_waiting_until;
            }
        }
        tally
    }

    pub fn stored_until(&self) -> Time {
        self.pass_began + KEPT
    }

    /// Whether a trim to `keep` finished rows can have removed one that was created at `since` or later.
    /// A trim removes those that finished first, and only from a full log.
    pub fn may_have_trimmed_since(&self, since: Time, keep: u64) -> bool {
        let finished: u64 = self.sections.iter().map(|section| section.finished).sum();
        let first_finished_at = self.sections.iter().filter_map(|section| section.first_finished_at).min();
        finished >= keep && first_finished_at.is_none_or(|at| since <= at)
    }

    /// The next stretch that the pass has to read, or `None` at its end. It passes over what it need not read.
    pub fn next_to_count(&mut self, policy: &Policy, now: Time) -> Option<LogSpan> {
        let most = policy.max_waiting.unwrap_or(u64::MAX);
        // Before any row is closed, it must be sure that the newer ones are still waiting.
        let must_be_exact = self.sections.iter().map(|section| section.waiting).sum::<u64>() > most;
        let (mut waiting, mut from) = (self.waiting_so_far(), None);
        let undone = self.sections.partition_point(|section| !self.is_done(section));
        for section in self.sections[..undone].iter().rev() {
            waiting += section.waiting;
            let is_worth_a_look = must_be_exact || !section.is_whole || section.next_look() <= Some(now);
            if (!section.is_exact(now) && is_worth_a_look) || (section.waiting > 0 && waiting > most) {
                from = Some(section.from.clone());
            } else if from.is_some() {
                break;
            } else {
                self.done_from = Some(section.from.clone());
            }
        }
        Some(LogSpan { from: from?, before: self.done_from.clone() })
    }

    /// Takes the next rows of the pass, newest first. Tells for each whether it waits beyond `maxWaiting`.
    pub fn over_max_waiting<'r>(
        &self,
        rows: impl IntoIterator<Item = &'r Delivery>,
        subscription: &Subscription,
        policy: &Policy,
        now: Time,
    ) -> Vec<bool> {
        let mut waiting = self.waiting_so_far();
        let is_over = |row: &Delivery| {
            let counts = row.waiting().is_some() && row.closed_if_unsendable(subscription, policy, now).is_none();
            waiting += u64::from(counts);
            counts && policy.max_waiting.is_some_and(|most| waiting > most)
        };
        rows.into_iter().map(is_over).collect()
    }

    /// Takes every row of `span`, newest first. `now` is from before they were read.
    pub fn record(&mut self, span: &LogSpan, rows: &[Delivery], now: Time) {
        let (size, whole_before) = (self.section_rows(), Seq::first_at(now - WRITE_WINDOW));
        let mut starts: Vec<Seq> =
            rows.chunks_exact(size as usize).map(|some| some[some.len() - 1].id.seq.clone()).collect();
        starts.extend([span.from.clone(), whole_before.clone()].into_iter().filter(|start| span.holds(start)));
        starts.sort();
        starts.dedup();
        let open = |from: Seq| Section { counted_at: now, is_whole: from < whole_before, ..Section::uncounted(from) };
        let mut counted: Vec<Section> = starts.into_iter().map(open).collect();
        for row in rows {
            let index = counted.partition_point(|section| section.from <= row.id.seq) - 1;
            counted[index].count(row);
        }

        let first = self.sections.partition_point(|section| section.from < span.from);
        let end = first + self.sections[first..].partition_point(|section| span.holds(&section.from));
        if self.sections.get(first).is_none_or(|section| section.from != span.from) {
            // The span began inside this section, and what is left of it is unknown.
            self.sections[first - 1] = Section::uncounted(self.sections[first - 1].from.clone());
        }
        self.sections.splice(first..end, counted);
        self.done_from = Some(span.from.clone());
        self.merge_small_sections();
    }

    /// Call once [`next_to_count`](Self::next_to_count) has given `None`. Returns when the pass began.
    pub fn end_pass(&mut self) -> Time {
        self.done_from = None;
        self.merge_small_sections();
        self.pass_began
    }

    /// When to look again for rows that finished before `time` in sections that were passed over.
    pub(crate) fn owed_look(&self, time: Time) -> Option<Time> {
        let may_hide_some = |section: &&Section| section.counted_at < time && section.changes_at <= Some(time);
        self.sections.iter().filter(may_hide_some).filter_map(Section::next_look).min().filter(|_| self.keeps_finished)
    }

    /// For counting waiting rows from `before` backwards, without a pass. Gives those that it is sure
    /// of, and then the next stretch that has to be read, if there is one.
    pub fn known_waiting(&self, before: Option<&Seq>, now: Time) -> (u64, Option<LogSpan>) {
        let end = before.map_or(self.sections.len(), |before| self.sections.partition_point(|one| one.from < *before));
        let (mut waiting, mut before, mut from) = (0, before.cloned(), None);
        for index in (0..end).rev() {
            let (section, is_all_of_it) = (&self.sections[index], self.span_of(index).before == before);
            if !section.is_exact(now) || (from.is_none() && !is_all_of_it) {
                from = Some(section.from.clone());
            } else if from.is_some() {
                break;
            } else {
                (waiting, before) = (waiting + section.waiting, Some(section.from.clone()));
            }
        }
        (waiting, from.map(|from| LogSpan { from, before }))
    }

    pub(crate) fn span_of(&self, index: usize) -> LogSpan {
        let before = self.sections.get(index + 1).map(|next| next.from.clone());
        LogSpan { from: self.sections[index].from.clone(), before }
    }

    fn is_done(&self, section: &Section) -> bool {
        self.done_from.as_ref().is_some_and(|from| *from <= section.from)
    }

    fn waiting_so_far(&self) -> u64 {
        self.sections.iter().filter(|section| self.is_done(section)).map(|section| section.waiting).sum()
    }

    fn section_rows(&self) -> u64 {
        let matters = |section: &&Section| self.keeps_finished || section.waiting > 0;
        SECTION_ROWS.max(self.sections.iter().filter(matters).map(Section::rows).sum::<u64>() / SECTIONS)
    }

    fn merge_small_sections(&mut self) {
        let size = self.section_rows();
        self.sections.dedup_by(|next, section| {
            let is_never_read_again = !self.keeps_finished && section.is_whole && section.waiting + next.waiting == 0;
            let merges = section.is_whole == next.is_whole
                && self.done_from.as_ref() != Some(&next.from)
                && (is_never_read_again || section.rows() + next.rows() <= size);
            if merges {
                section.absorb(next);
            }
            merges
        });
    }
}

impl Subscription {
    /// Books the trim's next turn, or ends it. `ended` is when the pass began, if this turn ended one.
    pub fn after_trimming(&mut self, tally: &Tally, ended: Option<Time>, now: Time) {
        self.trim = self.trim.take().and_then(|trim| {
            let has_seen_all = ended.is_some_and(|began| began >= trim.until);
            // `now` puts it at the back of the line, or a few busy logs could take every sweep's time.
            let due_at = if has_seen_all { tally.owed_look(trim.until)?.max(now) } else { now };
            Some(Trim { due_at, ..trim })
        });
    }
}

#[cfg(test)]
mod tests;
