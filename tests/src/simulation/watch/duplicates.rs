//! Finds duplicates that no injected fault explains.
//!
//! An endpoint gets one request for each attempt on record. Any further request is a duplicate, and needs
//! an excuse: a fault that struck that very delivery.

use std::collections::{BTreeMap, BTreeSet};

/// What an endpoint can tell a delivery by.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subject {
    pub event: String,
    pub account: String,
    pub subscription: String,
}

#[derive(Default)]
pub(crate) struct Duplicates {
    recorded: BTreeMap<Subject, usize>,
    excused: BTreeSet<Subject>,
}

impl Duplicates {
    pub(super) fn record_attempt(&mut self, subject: &Subject) {
        *self.recorded.entry(subject.clone()).or_default() += 1;
    }

    pub(super) fn excuse(&mut self, subject: &Subject) {
        self.excused.insert(subject.clone());
    }

    /// Takes every request that the endpoints got.
    pub(crate) fn unexplained(&self, requests: impl Iterator<Item = Subject>) -> Vec<Subject> {
        let mut left = self.recorded.clone();
        let mut is_on_record = |subject: &Subject| left.get_mut(subject).filter(|n| **n > 0).map(|n| *n -= 1).is_some();
        requests.filter(|subject| !is_on_record(subject) && !self.excused.contains(subject)).collect()
    }
}
