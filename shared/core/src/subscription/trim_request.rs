//! The mark on a subscription that asks the sweeper to trim its log.

use serde::{Deserialize, Serialize};

use crate::account::policy::Policy;
use crate::subscription::Subscription;
use crate::timing::WRITE_WINDOW;
use crate::value::time::Time;

/// The sweeper trims at every sweep until it has made a whole pass that began after `until`.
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

    /// Whether [`book_trim_if_bounded`](Self::book_trim_if_bounded) would change the subscription. It does so at most once a minute.
    pub fn needs_trim_booked(&self, policy: &Policy, now: Time) -> bool {
        policy.bounds_the_log() && !self.has_trim_booked(now)
    }

    /// Has the whole log counted again, if a row was just added at a `position` where the trim has stopped looking.
    /// A repeated publish or a resumed replay can do that. Only a log with a bound needs it.
    pub fn recount_if_late(&mut self, position: Time, now: Time) {
        // Less than the window, to allow for clock skew.
        if now.since(position) > WRITE_WINDOW * 3 / 4 {
            self.recounts = self.recounts.wrapping_add(1);
            self.book_trim(now);
        }
    }

    pub(crate) fn book_trim(&mut self, now: Time) {
        if !self.has_trim_booked(now) {
            let due_at = self.trim.as_ref().map_or(now, |trim| trim.due_at.min(now));
            self.trim = Some(Trim { due_at, until: now + 2 * WRITE_WINDOW });
        }
    }

    pub(crate) fn book_recount_of_waiting(&mut self, now: Time) {
        self.book_trim(now);
        self.recount_waiting_until = self.trim.as_ref().map(|trim| trim.until);
    }

    /// Whether the booked trim will see a row that is written within [`WRITE_WINDOW`].
    fn has_trim_booked(&self, now: Time) -> bool {
        self.trim.as_ref().is_some_and(|trim| trim.until >= now + WRITE_WINDOW)
    }
}
