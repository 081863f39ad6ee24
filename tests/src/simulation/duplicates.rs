//! Finds duplicates that no injected fault explains.
//!
//! An endpoint gets one request for each attempt on record. Any further request is a duplicate, and needs
//! an excuse: a fault that struck that very delivery.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// What an endpoint can tell a delivery by.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    pub account: String,
    pub subscription: String,
    pub event: String,
}

/// What never changes in a delivery's row.
#[derive(Clone)]
pub(super) struct Identity {
    pub subject: Subject,
    pub kind: String,
    position: String,
    uid: String,
    pub event_seq: String,
    epoch: Value,
}

impl Identity {
    pub(super) fn of(new_row: &Value) -> Self {
        let text = |name: &str| new_row[name]["S"].as_str().unwrap().to_owned();
        Self {
            subject: Subject { account: text("account"), subscription: text("subscription"), event: text("event") },
            kind: text("type"),
            position: text("sk"),
            uid: text("pk").split('#').nth(2).unwrap().to_owned(),
            event_seq: text("eventSeq"),
            epoch: new_row["epoch"].clone(),
        }
    }

    pub(super) fn delivery_id(&self) -> String {
        format!("dlv_{}{}", self.position, self.uid)
    }

    pub(super) fn is_first(&self) -> bool {
        self.position == self.event_seq
    }

    pub(super) fn sends_the_same(&self, other: &Self) -> bool {
        (&self.subject, &self.event_seq, &self.epoch) == (&other.subject, &other.event_seq, &other.epoch)
    }

    pub(super) fn is_named_in(&self, body: &str) -> bool {
        body.contains(&self.position) && body.contains(&self.uid)
    }
}

#[derive(Default)]
pub(super) struct Duplicates {
    recorded: HashMap<Subject, usize>,
    excused: HashSet<Subject>,
}

impl Duplicates {
    pub(super) fn record_attempt(&mut self, subject: &Subject) {
        *self.recorded.entry(subject.clone()).or_default() += 1;
    }

    pub(super) fn excuse(&mut self, subject: &Subject) {
        self.excused.insert(subject.clone());
    }

    /// Takes every request that the endpoints got.
    pub(super) fn unexplained(&self, requests: impl Iterator<Item = Subject>) -> Vec<Subject> {
        let mut left = self.recorded.clone();
        let mut is_on_record = |subject: &Subject| left.get_mut(subject).filter(|n| **n > 0).map(|n| *n -= 1).is_some();
        requests.filter(|subject| !is_on_record(subject) && !self.excused.contains(subject)).collect()
    }
}
