//! A publish that is held up for far longer than any time-out allows, as on a laptop that falls asleep.

use std::sync::Mutex;

use surehook_store::db::request::Write;
use tokio::sync::Notify;

use crate::simulation::cloud::lambda::{self, Invocation};
use crate::simulation::fields::Fields;
use crate::simulation::story::BUSY;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    None,
    Wanted,
    Holding,
    LetGo,
}

/// Holds up one publish, whose events have [`Stall::TAG`] in their ids.
#[derive(Default)]
pub(crate) struct Stall {
    stage: Mutex<Stage>,
    changed: Notify,
    frozen: Mutex<Option<Invocation>>,
}

impl Stall {
    /// With this tag, a publish is held up as it stores its rows.
    pub(crate) const TAG: &str = "stalled";
    /// With this tag, it is held up as it stores its events.
    pub(crate) const EARLY_TAG: &str = "stalled-early";

    /// Waits before `writes` are made, if they are the ones to hold up.
    ///
    /// With `is_overtaken`, a sweep's write of the busy account's counts lets the publish go on, and waits for its end. So
    /// the rows land between the sweep's reading of their hour and its storing of what it read.
    pub(super) async fn before(&self, writes: &[Write], is_overtaken: bool) {
        let is_the_place = |write: &Write| match write {
            Write::Insert { item, .. } if item.has("wake") => item.text("event").starts_with(Self::TAG),
            Write::Insert { item, .. } => item.text("pk").contains(Self::EARLY_TAG),
            _ => false,
        };
        if writes.iter().any(is_the_place) && self.move_on(Stage::Wanted, Stage::Holding) {
            *self.frozen.lock().unwrap() = Some(lambda::current());
            self.leaves(Stage::Holding).await;
        }

        let stores_counts = |write: &Write| matches!(write, Write::Put { item, .. } if item.is_true("feed.isDone") && item.text("account") == BUSY);
        let is_sweeper = lambda::current().function == "sweeper";
        if is_overtaken && is_sweeper && writes.iter().any(stores_counts) && self.move_on(Stage::Holding, Stage::LetGo)
        {
            self.leaves(Stage::LetGo).await;
        }
    }

    pub(super) fn has_frozen(&self, invocation: Invocation) -> bool {
        *self.frozen.lock().unwrap() == Some(invocation)
    }

    /// Runs `publish`, and `meanwhile` while that is held up.
    pub(crate) async fn during(&self, publish: impl Future, meanwhile: impl Future) {
        self.move_on(Stage::None, Stage::Wanted);
        let publishing = async {
            publish.await;
            *self.stage.lock().unwrap() = Stage::None;
            self.changed.notify_waiters();
        };
        let waiting = async {
            if self.leaves(Stage::Wanted).await == Stage::Holding {
                meanwhile.await;
                self.move_on(Stage::Holding, Stage::LetGo);
            }
        };
        tokio::join!(publishing, waiting);
    }

    /// Returns false, and changes nothing, unless the stage is `from`.
    fn move_on(&self, from: Stage, to: Stage) -> bool {
        let mut stage = self.stage.lock().unwrap();
        let is_there = *stage == from;
        if is_there {
            *stage = to;
            self.changed.notify_waiters();
        }
        is_there
    }

    /// Waits until the stage is another than `stage`, and returns that.
    async fn leaves(&self, stage: Stage) -> Stage {
        loop {
            let changed = self.changed.notified();
            let now = *self.stage.lock().unwrap();
            if now != stage {
                return now;
            }
            changed.await;
        }
    }
}
