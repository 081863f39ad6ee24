//! The request, stored on a subscription, that asks the sweeper to trim its log.

use serde::{Deserialize, Serialize};

use crate::account::policy::Policy;
use crate::subscription::Subscription;
use crate::timing::WRITE_WINDOW;
use crate::value::time::Time;

/// A booked trim. Every sweep from `due_at` on trims the log, until a whole pass has been made that began after
/// `until`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trim {
    pub due_at: Time,
    pub until: Time,
}

impl Subscription {
    /// Books a trim, if `policy` bounds the log.
    pub fn book_trim_if_bounded(&mut self, policy: &Policy, now: Time) {
        if policy.bounds_the_log() {
            self.book_trim(now);
        }
    }

    /// Whether [`book_trim_if_bounded`](Self::book_trim_if_bounded) would change the subscription, which happens at
    /// most once a minute.
    pub fn needs_trim_booked(&self, policy: &Policy, now: Time) -> bool {
        policy.bounds_the_log() && !self.has_trim_booked(now)
    }

    /// Books a recount of the whole log, if a row was just added at a `position` so old that trims no longer read
    /// there. A repeated publish or a resumed replay can add such a row. This matters only for a log that the policy
    /// bounds.
    pub fn recount_if_late(&mut self, position: Time, now: Time) {
        // Less than the window, to allow for clock skew.
        if now.since(position) > WRITE_WINDOW * 3 / 4 {
            self.recounts = self.recounts.wrapping_add(1);
            self.book_trim(now);
        }
    }

    /// Books a trim, unless the booked trim already covers the rows that are about to be written.
    pub(crate) fn book_trim(&mut self, now: Time) {
        if !self.has_trim_booked(now) {
            let due_at = self.trim.as_ref().map_or(now, |trim| trim.due_at.min(now));
            self.trim = Some(Trim { due_at, until: now + 2 * WRITE_WINDOW });
        }
    }

    /// Books a trim that also counts the waiting rows again, since a row is about to change before it is due.
    pub(crate) fn book_recount_of_waiting(&mut self, now: Time) {
        self.book_trim(now);
        self.recount_waiting_until = self.trim.as_ref().map(|trim| trim.until);
    }

    /// Whether the booked trim will see a row that is written within [`WRITE_WINDOW`].
    fn has_trim_booked(&self, now: Time) -> bool {
        self.trim.as_ref().is_some_and(|trim| trim.until >= now + WRITE_WINDOW)
    }
}
