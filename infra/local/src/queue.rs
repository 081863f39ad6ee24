//! A stand-in for SQS that runs on the moved clock, with fair queuing among message groups.
//!
//! It lives in memory only, since the table records all that is still to be done. A message is first *delayed*, then
//! *visible*, and then *in flight* in a batch that a sender has received.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use surehook_core::timing::LONGEST_INVOCATION;
use surehook_core::value::time::{Time, seconds};
use surehook_store::clock::Clock;
use surehook_store::queue::{MAX_BATCH, Message};
use tokio::sync::watch;

use crate::clock::MovableClock;
use crate::tap::MessageStore;

/// How long a message that failed stays hidden. It is the visibility timeout in the deployment's template.
const VISIBILITY_TIMEOUT: Duration = LONGEST_INVOCATION.saturating_mul(6);
/// A message that has failed this often goes to the dead-letter queue.
const MAX_RECEIVES: u32 = 5;
/// The most batches that one group may have in flight.
const MAX_BATCHES_PER_GROUP: usize = 4;
/// With this many batches in flight, only a group that has none gets another. This bounds the open sockets.
const BUSY_BATCHES: usize = 24;
/// A group with more visible messages than this is noisy. So that its backlog does not take every core, it gets one
/// batch at a time: always for retries, and for first attempts if a quiet group was just served.
const NOISY_BACKLOG: usize = 50;
/// For how long after a quiet group's batch the noisy groups give way.
const QUIET_PRIORITY_TIME: Duration = seconds(1);
/// A batch that has been in flight for longer is taken to be waiting for its endpoint. It uses no core, so it holds no
/// other batch back.
const COMPUTE_TIME: Duration = seconds(1);
/// For this long after a batch, its group gets another only if that one is full. The calls that each batch needs cost
/// more than its messages do.
const FILL_TIME: Duration = Duration::from_millis(20);
/// How long a consumer sleeps when no message is due in real time. Any change to the queue wakes it earlier.
const IDLE_WAIT: Duration = seconds(3600);

#[derive(Clone)]
pub(crate) struct QueuedMessage {
    pub id: u64,
    pub message: Message,
    /// How many times the message has been received and has failed.
    receives: u32,
}

/// Messages of one group that a consumer has received.
pub(crate) struct ReceivedBatch {
    group: Option<String>,
    taken_at: Instant,
    pub messages: Vec<QueuedMessage>,
}

#[derive(Default)]
struct QueueState {
    /// How many messages the queue has ever been sent. A message's id is its number in that count.
    sent: u64,
    /// The messages that are not visible yet, by the time at which they become visible and their id.
    delayed: BTreeMap<(Time, u64), QueuedMessage>,
    /// The groups that have visible messages, in the order of their turns.
    turns: VecDeque<Option<String>>,
    visible: HashMap<Option<String>, VecDeque<QueuedMessage>>,
    /// By group, when each batch in flight was taken.
    in_flight: HashMap<Option<String>, Vec<Instant>>,
    /// The bodies of the messages in the dead-letter queue.
    dead_letters: Vec<String>,
    paused: bool,
    /// When a group without a backlog last got a batch.
    quiet_served_at: Option<Instant>,
}

/// Which of the sender's two queues a [`LocalQueue`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueKind {
    /// For first attempts.
    First,
    /// For retries and replays.
    Later,
}

pub struct LocalQueue {
    kind: QueueKind,
    clock: Arc<MovableClock>,
    state: Mutex<QueueState>,
    /// Wakes those who wait for a batch, or for the queue to become idle.
    changed: watch::Sender<()>,
}

impl LocalQueue {
    pub(crate) fn new(kind: QueueKind, clock: Arc<MovableClock>) -> Self {
        Self { kind, clock, state: Mutex::default(), changed: watch::Sender::new(()) }
    }

    /// Locks the state, and first makes visible every message whose delay has passed.
    fn state(&self) -> MutexGuard<'_, QueueState> {
        let mut state = self.state.lock().expect("never poisoned");
        let now = self.clock.now();
        while let Some(first) = state.delayed.first_entry()
            && first.key().0 <= now
        {
            let queued = first.remove();
            let group = queued.message.group.clone();
            if !state.visible.contains_key(&group) {
                state.turns.push_back(group.clone());
            }
            state.visible.entry(group).or_default().push_back(queued);
        }
        state
    }

    /// Changes the state, and wakes all who wait on the queue.
    fn change<T>(&self, change: impl FnOnce(&mut QueueState) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.send_replace(());
        result
    }

    /// Waits for a batch.
    pub(crate) async fn receive(&self) -> ReceivedBatch {
        let mut changes = self.changed.subscribe();
        loop {
            if let Some(batch) = self.state().take_batch(self.kind) {
                return batch;
            }
            let wait = self.next_visible().and_then(|at| self.clock.wait_for(at)).unwrap_or(IDLE_WAIT);
            // A group that gives way, or waits for a full batch, can become ready by the passing of time alone.
            let wait = if self.has_batches_in_flight() { wait.min(FILL_TIME) } else { wait };
            _ = tokio::time::timeout(wait, changes.changed()).await;
        }
    }

    /// Deletes the batch's messages, except those that `failed`. Those become visible again later, or go to the
    /// dead-letter queue.
    pub(crate) fn finish(&self, batch: ReceivedBatch, failed: impl Fn(&QueuedMessage) -> bool) {
        let visible_at = self.clock.now() + VISIBILITY_TIMEOUT;
        self.change(|state| {
            for mut queued in batch.messages.into_iter().filter(failed) {
                queued.receives += 1;
                if queued.receives < MAX_RECEIVES {
                    state.delayed.insert((visible_at, queued.id), queued);
                } else {
                    tracing::error!(queue = ?self.kind, "a message went to the dead-letter queue");
                    state.dead_letters.push(queued.message.body);
                }
            }

            let in_flight = state.in_flight.get_mut(&batch.group).expect("is out");
            in_flight.remove(in_flight.iter().position(|at| *at == batch.taken_at).expect("is out"));
            state.in_flight.retain(|_, batches| !batches.is_empty());
        });
    }

    /// When the next delayed message becomes visible.
    pub(crate) fn next_visible(&self) -> Option<Time> {
        // Not through `state()`, which would take a message that has only just fallen due out of `delayed`.
        self.state.lock().expect("never poisoned").delayed.first_key_value().map(|((at, _), _)| *at)
    }

    fn has_batches_in_flight(&self) -> bool {
        !self.state.lock().expect("never poisoned").in_flight.is_empty()
    }

    /// Whether no batch is in flight, and none can be handed out.
    pub(crate) fn is_idle(&self) -> bool {
        let state = self.state();
        state.in_flight.is_empty() && (state.paused || state.visible.is_empty())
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

    /// Stops handing out messages, as when the consumer is down, or resumes.
    pub fn pause(&self, paused: bool) {
        self.change(|state| state.paused = paused);
    }

    /// Empties the queue, and returns the bodies that it held in the order they were sent.
    pub fn purge(&self) -> Vec<String> {
        let mut queued: Vec<QueuedMessage> = self.change(|state| {
            state.turns.clear();
            let visible = std::mem::take(&mut state.visible).into_values().flatten();
            visible.chain(std::mem::take(&mut state.delayed).into_values()).collect()
        });
        queued.sort_by_key(|queued| queued.id);
        queued.into_iter().map(|queued| queued.message.body).collect()
    }

    /// How many messages the queue has ever been sent.
    pub fn sent(&self) -> u64 {
        self.state().sent
    }

    pub fn dead_letters(&self) -> Vec<String> {
        self.state().dead_letters.clone()
    }
}

impl MessageStore for LocalQueue {
    fn enqueue(&self, messages: &[Message]) -> anyhow::Result<()> {
        let now = self.clock.now();
        self.change(|state| {
            for message in messages {
                state.sent += 1;
                let queued = QueuedMessage { id: state.sent, message: message.clone(), receives: 0 };
                state.delayed.insert((now + seconds(message.delay.seconds()), queued.id), queued);
            }
        });
        Ok(())
    }
}

impl QueueState {
    /// Takes a batch from the first group in turn that may have one.
    fn take_batch(&mut self, kind: QueueKind) -> Option<ReceivedBatch> {
        let total_in_flight: usize = self.in_flight.values().map(Vec::len).sum();
        let max_in_flight = if total_in_flight < BUSY_BATCHES { MAX_BATCHES_PER_GROUP } else { 1 };
        let noisy_groups_give_way =
            kind == QueueKind::Later || self.quiet_served_at.is_some_and(|at| at.elapsed() < QUIET_PRIORITY_TIME);
        let may_take_batch = |group: &Option<String>| {
            let in_flight = self.in_flight.get(group).map_or(&[][..], Vec::as_slice);
            let took_batch_within = |time| in_flight.last().is_some_and(|at| at.elapsed() < time);
            let backlog = self.visible[group].len();
            let gives_way = noisy_groups_give_way && backlog > NOISY_BACKLOG && took_batch_within(COMPUTE_TIME);
            let is_filling = backlog < MAX_BATCH && took_batch_within(FILL_TIME);
            !self.paused && !gives_way && !is_filling && in_flight.len() < max_in_flight
        };
        let position = self.turns.iter().position(may_take_batch)?;
        let group = self.turns.remove(position)?;

        let visible = self.visible.get_mut(&group).expect("had a turn");
        // A group at the end of a backlog, whose other batches are still in flight, does not count as quiet.
        if visible.len() < MAX_BATCH && !self.in_flight.contains_key(&group) {
            self.quiet_served_at = Some(Instant::now());
        }
        let messages = visible.drain(..visible.len().min(MAX_BATCH)).collect();
        if visible.is_empty() {
            self.visible.remove(&group);
        } else {
            self.turns.push_back(group.clone());
        }

        let taken_at = Instant::now();
        self.in_flight.entry(group.clone()).or_default().push(taken_at);
        Some(ReceivedBatch { group, taken_at, messages })
    }
}
