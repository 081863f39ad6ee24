//! The operator's publishers. They call the API or use the ingest queue, and repeat what was not answered.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::FutureExt;
use rand::RngExt;
use serde_json::{Value, json};

use crate::Client;
use crate::simulation::cloud::queue::QueueName;
use crate::simulation::mix::{Random, pick};
use crate::simulation::stack::Stack;
use crate::simulation::story::{ACME, BRIEF, BUSY, LEAVING, Racer, TRIMMED, is_unanswered, large};

/// The type and the tag of the events that may be recalled.
pub(super) const WRONG: &str = "wrong";
/// How many of the single events are large, and how many of the batches have a large event.
const LARGE_SHARE: f64 = 0.1;

#[derive(Clone)]
pub(super) struct Event {
    pub account: &'static str,
    pub id: String,
    pub serial: u64,
    /// Whether it may be recalled.
    pub is_wrong: bool,
    pub is_large: bool,
}

impl Event {
    pub(super) fn body(&self) -> Value {
        let data = json!({"account": self.account, "serial": self.serial});
        let mut body = json!({"account": self.account, "type": "a", "id": self.id, "data": data});
        if self.is_wrong {
            body["type"] = WRONG.into();
            body["tags"] = [WRONG].into();
        }
        if self.is_large {
            large::enlarge(&mut body);
        }
        body
    }
}

#[derive(Default)]
pub(super) struct Publishers {
    /// The events that were answered with 202, or that the ingest queue has taken.
    pub accepted: RefCell<Vec<Event>>,
    pub unanswered: RefCell<Vec<Event>>,
    last_serial: Cell<u64>,
    /// False in a run with an upgrade, during which large events are refused.
    has_large_events: bool,
}

impl Publishers {
    pub(super) fn new(has_large_events: bool) -> Self {
        Self { has_large_events, ..Self::default() }
    }

    fn next_serial(&self) -> u64 {
        self.last_serial.update(|last| last + 1);
        self.last_serial.get()
    }

    pub(super) fn next_batch(&self, account: &'static str, prefix: &str, random: &mut Random) -> Vec<Event> {
        let event = |serial| Event {
            account,
            id: format!("{prefix}{serial}"),
            serial,
            is_wrong: serial % 9 == 0,
            is_large: false,
        };
        (0..random.random_range(8..11)).map(|_| event(self.next_serial())).collect()
    }

    /// The events of each call that publishers make in a round.
    pub(super) fn next_calls(&self, random: &mut Random) -> Vec<Vec<Event>> {
        let mut events = self.unanswered.take();
        for _ in 0..random.random_range(0..4) {
            let serial = self.next_serial();
            let account = pick(random, &[ACME, ACME, TRIMMED, TRIMMED, LEAVING, BUSY, BRIEF]);
            let id = if account == BRIEF { format!("b{}", serial % 2) } else { format!("e{serial}") };
            let is_wrong = account != BRIEF && random.random_bool(0.3);
            let is_large = self.has_large_events && random.random_bool(LARGE_SHARE);
            let event = Event { account, id, serial, is_wrong, is_large };
            events.extend(std::iter::repeat_n(event, random.random_range(1..3)));
        }
        let mut calls: Vec<Vec<Event>> = events.into_iter().map(|event| vec![event]).collect();
        if let Some(account) = [BUSY, BUSY, TRIMMED, LEAVING].get(random.random_range(0..12)) {
            let mut batch = self.next_batch(account, "e", random);
            batch[1].is_large = self.has_large_events && random.random_bool(LARGE_SHARE);
            calls.extend(std::iter::repeat_n(batch, random.random_range(1..3)));
        }
        calls
    }

    /// The events that may be recalled, among those that were accepted and those of `calls`.
    pub(super) fn wrong_events(&self, calls: &[Vec<Event>]) -> Vec<Event> {
        self.accepted.borrow().iter().chain(calls.iter().flatten()).filter(|event| event.is_wrong).cloned().collect()
    }

    pub(super) async fn publish(&self, api: &Client, events: Vec<Event>) {
        let reply = match &events[..] {
            [event] => api.post("/v1/events", event.body()).await,
            _ => api.post("/v1/events/batch", json!({"events": Vec::from_iter(events.iter().map(Event::body))})).await,
        };
        for (index, event) in events.into_iter().enumerate() {
            match reply.json["data"][index]["error"]["status"].as_u64().map_or(reply.status, |status| status as u16) {
                202 => self.accepted.borrow_mut().push(event),
                status if is_unanswered(status) => self.unanswered.borrow_mut().push(event),
                status => assert!(
                    [(409, BRIEF), (404, LEAVING)].contains(&(status, event.account)),
                    "{} was refused: {}",
                    event.id,
                    reply.text
                ),
            }
        }
    }

    /// Puts `events` on the ingest queue, which may hand each over twice.
    pub(super) fn enqueue<'a>(&'a self, stack: &'a Stack, events: Vec<Event>, random: &mut Random) -> Racer<'a> {
        let copies = pick(random, &[1, 1, 1, 2]);
        async move {
            for event in events {
                for _ in 0..copies {
                    stack.cloud.state().enqueue(QueueName::Ingest, &event.body().to_string(), Duration::ZERO);
                }
                self.accepted.borrow_mut().push(event);
            }
        }
        .boxed_local()
    }
}

/// Call once the faults have stopped. Only the events of an account that was deleted may be dead letters.
pub(super) fn judge_ingest(stack: &Stack) {
    let mut state = stack.cloud.state();
    let queue = state.queue(QueueName::Ingest);
    let left = [queue.bodies(), queue.dead_letters.clone()].concat();
    assert_eq!(left, [""; 0], "the ingest function never took these");
    for body in state.queue(QueueName::IngestDeadLetters).bodies() {
        assert!(body.contains(LEAVING), "the ingest function refused {body}");
    }
}
