//! The released way to trim a log, which reads all of it. Surehook itself uses [`tally`](crate::tally).

use std::collections::BTreeMap;

use crate::delivery::Delivery;
use crate::ids::{DeliveryId, Seq};
use crate::policy::Policy;
use crate::subscription::Subscription;
use crate::time::Time;
use crate::trim_request::WRITE_WINDOW;
pub use crate::trim_request::{Resume, Trim};

impl Subscription {
    /// Records `pass`, which got as far as `stopped`, or else to the end.
    pub fn trimmed(&mut self, pass: &Pass<'_>, stopped: Option<DeliveryId>) {
        if stopped.is_none() {
            self.waiting_from = pass.oldest_waiting;
        }
        let whole = !pass.resumed && stopped.is_none();
        self.trim = self.trim.take().filter(|trim| !whole || pass.now < trim.until);
        if let Some(trim) = &mut self.trim {
            // To the back of the line, or a few busy logs could take every sweep's time.
            trim.due_at = pass.now;
            trim.resume =
                stopped.map(|before| Resume { before, waiting: pass.waiting, oldest_waiting: pass.oldest_waiting });
        }
    }
}

/// One pass over a log, newest row first.
pub struct Pass<'a> {
    subscription: &'a Subscription,
    policy: &'a Policy,
    now: Time,
    resumed: bool,
    waiting: u64,
    oldest_waiting: Time,
    /// The rows that finished last, of those seen so far.
    kept: BTreeMap<(Time, Seq), Delivery>,
}

impl<'a> Pass<'a> {
    pub fn new(subscription: &'a Subscription, policy: &'a Policy, from: Option<&Resume>, now: Time) -> Self {
        let waiting = from.map_or(0, |resume| resume.waiting);
        let oldest_waiting = from.map_or(now - WRITE_WINDOW, |resume| resume.oldest_waiting);
        Self { subscription, policy, now, resumed: from.is_some(), waiting, oldest_waiting, kept: BTreeMap::new() }
    }

    /// The oldest row worth reading: finished rows matter only under `keepFinished`.
    pub fn reaches_back_to(&self) -> Time {
        if self.policy.keep_finished.is_some() { Time::MIN } else { self.subscription.waiting_from }
    }

    /// The closed row, if `row` is waiting and must not.
    pub fn close(&mut self, row: &Delivery) -> Option<Delivery> {
        row.waiting()?;
        row.closed_if_unsendable(self.subscription, self.policy, self.now).or_else(|| {
            self.waiting += 1;
            self.oldest_waiting = self.oldest_waiting.min(row.created_at());
            let most = self.policy.max_waiting.filter(|most| self.waiting > *most)?;
            let reason = format!("not sent: more than {most} deliveries were waiting; redeliver it if you need it");
            Some(row.closed(&reason, self.policy, self.now))
        })
    }

    /// Counts `row` if it is finished, and returns the row that this pushes out of the log.
    pub fn keep(&mut self, row: Delivery) -> Option<Delivery> {
        let most = self.policy.keep_finished?;
        self.kept.insert((row.finished()?.at, row.id.seq.clone()), row);
        (self.kept.len() as u64 > most).then(|| self.kept.pop_first())?.map(|(_, row)| row)
    }
}
