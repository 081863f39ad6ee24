//! Takes in each call and each answer of a run, in order.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Time;
use crate::simulation::cloud::State;
use crate::simulation::cloud::lambda::{self, Invocation};
use crate::simulation::report::digest::Digest;
use crate::simulation::report::timeline::{Line, Timeline};

/// A run with more calls than this is taken to be in a loop.
const MAX_CALLS: u64 = 2_000_000;

#[derive(Default)]
pub(crate) struct Journal {
    hasher: DefaultHasher,
    pub calls: u64,
    /// Writing a timeline takes longer than the run itself, so a seed gets one only when it is run again.
    pub timeline: Option<Timeline>,
}

impl Journal {
    pub(crate) fn with_timeline() -> Self {
        Self { timeline: Some(Timeline::default()), ..Self::default() }
    }

    pub(crate) fn hash(&self) -> u64 {
        self.hasher.finish()
    }

    pub(crate) fn keeps_timeline(&self) -> bool {
        self.timeline.is_some()
    }

    pub(crate) fn add_line(&mut self, at: Time, by: Invocation, text: String) {
        if let Some(timeline) = self.timeline.as_mut().filter(|_| !text.is_empty()) {
            timeline.lines.push(Line { at, by, text });
        }
    }
}

impl State {
    /// Hashes a call. Returns what `describe` says of it if a timeline is kept, for the line of its answer.
    pub(crate) fn asked(&mut self, call: &impl Digest, describe: impl FnOnce(&Self) -> String) -> String {
        self.journal.calls += 1;
        assert!(self.journal.calls < MAX_CALLS, "the run does not end");
        self.digest(call);
        if self.journal.keeps_timeline() { describe(self) } else { String::new() }
    }

    /// Hashes an answer, and adds `line` to the timeline unless that is empty.
    pub(crate) fn answered(&mut self, answer: &impl Digest, line: impl FnOnce(&Self) -> String) {
        self.digest(answer);
        self.note(line);
    }

    fn digest(&mut self, value: &impl Digest) {
        (self.now().millis(), lambda::current().number).hash(&mut self.journal.hasher);
        value.digest(&mut self.journal.hasher);
    }
}
