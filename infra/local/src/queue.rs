//! A stand-in for SQS that runs on the moved clock. It lives in memory, since the table is the truth.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use surehook_core::timing::LONGEST_INVOCATION;
use surehook_core::value::time::{Time, seconds};
use surehook_store::clock::Clock;
use surehook_store::queue::{MAX_BATCH, Message};
use tokio::sync::watch;

use crate::clock::MovableClock;
use crate::tap::Holder;

/// As in the template.
const VISIBILITY: Duration = LONGEST_INVOCATION.saturating_mul(6);
const MAX_RECEIVES: u32 = 5;
/// Fair queuing: a group has at most this many batches out.
const BATCHES_A_GROUP: usize = 4;
/// Past this many batches out, only a group that has none gets another. It bounds open sockets.
const BUSY: usize = 24;
/// A group with more visible messages than this is noisy. So that its backlog does not take every core,
/// it has one batch out: always for retries, and for first attempts within a second of a quiet group's.
const NOISY: usize = 50;
/// A batch that is out for longer is waiting for its endpoint. It takes no core, so it holds no other back.
const COMPUTING: Duration = seconds(1);
/// For this long after a batch, its group gets another only if that is full. A batch's calls cost more than its messages.
const FILLING: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct Held {
    pub id: u64,
    pub message: Message,
    receives: u32,
}

/// Messages of one group, out with a consumer.
pub(crate) struct Batch {
    group: Option<String>,
    taken_at: Instant,
    pub messages: Vec<Held>,
}

#[derive(Default)]
struct State {
    sent: u64,
    delayed: BTreeMap<(Time, u64), Held>,
    /// The groups that have visible messages, in turn.
    turns: VecDeque<Option<String>>,
    visible: HashMap<Option<String>, VecDeque<Held>>,
    /// When each batch that is out was taken.
    out: HashMap<Option<String>, Vec<Instant>>,
    dead: Vec<String>,
    paused: bool,
    quiet_served_at: Option<Instant>,
}

/// Which of the sender's queues it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    First,
    Later,
}

pub struct LocalQueue {
    kind: Kind,
    clock: Arc<MovableClock>,
    state: Mutex<State>,
    changed: watch::Sender<()>,
}

impl LocalQueue {
    pub(crate) fn new(kind: Kind, clock: Arc<MovableClock>) -> Self {
        Self { kind, clock, state: Mutex::default(), changed: watch::Sender::new(()) }
    }

    /// The state as of now.
    fn state(&self) -> MutexGuard<'_, State> {
        let (mut state, now) = (self.state.lock().expect("never poisoned"), self.clock.now());
        while let Some(first) = state.delayed.first_entry().filter(|first| first.key().0 <= now) {
            let held = first.remove();
            let group = held.message.group.clone();
            if !state.visible.contains_key(&group) {
                state.turns.push_back(group.clone());
            }
            state.visible.entry(group).or_default().push_back(held);
        }
        state
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.send_replace(());
        result
    }

    /// Waits for a batch.
    pub(crate) async fn receive(&self) -> Batch {
        let mut changes = self.changed.subscribe();
        loop {
            if let Some(batch) = self.state().take_batch(self.kind) {
                return batch;
            }
            let wait = self.next_visible().and_then(|at| self.clock.wait_for(at)).unwrap_or(seconds(3600));
            // A group that gives way, or waits for a full batch, can have room again without any change.
            let wait = if self.has_batches_out() { wait.min(FILLING) } else { wait };
            _ = tokio::time::timeout(wait, changes.changed()).await;
        }
    }

    /// Deletes the batch, but for the messages that `failed`.
    pub(crate) fn finish(&self, batch: Batch, failed: impl Fn(&Held) -> bool) {
        let again_at = self.clock.now() + VISIBILITY;
        self.change(|state| {
            for mut held in batch.messages.into_iter().filter(failed) {
                held.receives += 1;
                if held.receives < MAX_RECEIVES {
                    state.delayed.insert((again_at, held.id), held);
                } else {
                    tracing::error!(queue = ?self.kind, "a message went to the dead-letter queue");
                    state.dead.push(held.message.body);
                }
            }
            let out = state.out.get_mut(&batch.group).expect("is out");
            out.remove(out.iter().position(|at| *at == batch.taken_at).expect("is out"));
            state.out.retain(|_, batches| !batches.is_empty());
        });
    }

    pub(crate) fn next_visible(&self) -> Option<Time> {
        // Without `state()`, which would hide a message that has only just become visible.
        self.state.lock().expect("never poisoned").delayed.first_key_value().map(|((at, _), _)| *at)
    }

    fn has_batches_out(&self) -> bool {
        !self.state.lock().expect("never poisoned").out.is_empty()
    }

    pub(crate) fn is_idle(&self) -> bool {
        let state = self.state();
        state.out.is_empty() && (state.paused || state.visible.is_empty())
    }

    /// Waits until every visible message has been handled.
    pub(crate) async fn settle(&self) {
        // The clock may have jumped, which the consumer cannot have noticed.
        self.changed.send_replace(());
        let mut changes = self.changed.subscribe();
        while !self.is_idle() {
            _ = changes.changed().await;
        }
    }

    /// Stops handing out messages, as when the consumer is down, or starts again.
    pub fn pause(&self, paused: bool) {
        self.change(|state| state.paused = paused);
    }

    /// Empties the queue, and returns the bodies that it held in the order they were sent.
    pub fn purge(&self) -> Vec<String> {
        let mut held: Vec<Held> = self.change(|state| {
            state.turns.clear();
            let visible = std::mem::take(&mut state.visible).into_values().flatten();
            visible.chain(std::mem::take(&mut state.delayed).into_values()).collect()
        });
        held.sort_by_key(|held| held.id);
        held.into_iter().map(|held| held.message.body).collect()
    }

    /// How many messages it has ever been sent.
    pub fn sent(&self) -> u64 {
        self.state().sent
    }

    pub fn dead_letters(&self) -> Vec<String> {
        self.state().dead.clone()
    }
}

impl Holder for LocalQueue {
    fn hold(&self, messages: &[Message]) -> anyhow::Result<()> {
        let now = self.clock.now();
        self.change(|state| {
            for message in messages {
                state.sent += 1;
                let held = Held { id: state.sent, message: message.clone(), receives: 0 };
                state.delayed.insert((now + seconds(message.delay.seconds()), held.id), held);
            }
        });
        Ok(())
    }
}

impl State {
    fn take_batch(&mut self, kind: Kind) -> Option<Batch> {
        let most = if self.out.values().map(Vec::len).sum::<usize>() < BUSY { BATCHES_A_GROUP } else { 1 };
        let yields = kind == Kind::Later || self.quiet_served_at.is_some_and(|at| at.elapsed() < seconds(1));
        let has_room = |group: &Option<String>| {
            let out = self.out.get(group).map_or(&[][..], Vec::as_slice);
            let is_computing = out.last().is_some_and(|at| at.elapsed() < COMPUTING);
            let gives_way = yields && is_computing && self.visible[group].len() > NOISY;
            let is_filling =
                self.visible[group].len() < MAX_BATCH && out.last().is_some_and(|at| at.elapsed() < FILLING);
            !self.paused && !gives_way && !is_filling && out.len() < most
        };
        let group = self.turns.remove(self.turns.iter().position(has_room)?)?;
        let visible = self.visible.get_mut(&group).expect("had a turn");
        // The end of a backlog, whose other batches are still out, does not count.
        if visible.len() < MAX_BATCH && !self.out.contains_key(&group) {
            self.quiet_served_at = Some(Instant::now());
        }
        let messages = visible.drain(..visible.len().min(MAX_BATCH)).collect();
        if visible.is_empty() {
            self.visible.remove(&group);
        } else {
            self.turns.push_back(group.clone());
        }
        let taken_at = Instant::now();
        self.out.entry(group.clone()).or_default().push(taken_at);
        Some(Batch { group, taken_at, messages })
    }
}
