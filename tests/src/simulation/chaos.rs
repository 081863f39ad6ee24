//! The faults of AWS, and of functions that die.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use surehook_local::tap::{Call, Fault, Interference};
use tokio::task::Id;

use super::journal::Journal;
use super::ledger::Ledger;
use super::stalls::Stall;

pub(super) struct Chaos {
    state: Mutex<State>,
    pub stall: Stall,
}

pub(super) struct State {
    random: StdRng,
    /// The chance of each fault at each call.
    pub rate: f64,
    /// Invocations that were killed, with how many more of their calls come to nothing.
    dead: HashMap<Option<Id>, u32>,
    /// The last first page of each shard of the due index.
    index_pages: HashMap<String, String>,
    pub ledger: Ledger,
    pub journal: Journal,
}

impl Chaos {
    pub(super) fn new(seed: u64) -> Self {
        let (dead, index_pages, ledger, journal) = Default::default();
        let state = State { random: StdRng::seed_from_u64(seed), rate: 0.0, dead, index_pages, ledger, journal };
        Self { state: Mutex::new(state), stall: Stall::default() }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        // The journal is read after a panic.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn strikes(&mut self, times: f64) -> bool {
        self.random.random_bool(self.rate * times)
    }

    fn fault(&mut self, call: Call<'_>) -> Option<Fault> {
        let task = tokio::task::try_id();
        if let Some(calls @ 1..) = self.dead.get_mut(&task).filter(|_| self.rate > 0.0) {
            *calls -= 1;
            return Some(Fault::Before);
        }
        // The work queue is trusted to keep what it took. The sender's queues are not.
        if call.operation == "SendMessageBatch" && call.function != "receiver" && self.strikes(3.0) {
            return [Fault::Lost, Fault::Twice].choose(&mut self.random).copied();
        }
        if ["PutItem", "UpdateItem", "DeleteItem"].contains(&call.operation) && self.strikes(1.0) {
            return Some(Fault::Conflict);
        }
        // The SDK tries these again, after a wait.
        if !["SendMessageBatch", "SendEmail"].contains(&call.operation) && self.strikes(1.0) {
            return Some(Fault::Throttled);
        }
        let fault = *[Fault::Before, Fault::After, Fault::Twice].choose(&mut self.random)?;
        if !self.strikes(if call.function == "receiver" { 5.0 } else { 1.0 }) {
            return None;
        }
        if fault != Fault::Twice && self.random.random_bool(0.5) {
            self.dead.insert(task, self.random.random_range(1..12));
        }
        Some(fault)
    }

    fn spoil(&mut self, call: Call<'_>, request: &Value, reply: &mut String) {
        if call.operation == "BatchGetItem" && self.strikes(3.0) {
            let mut whole: Value = serde_json::from_str(reply).unwrap();
            let (table, items) = whole["Responses"].as_object_mut().unwrap().iter_mut().next().unwrap();
            let (table, items) = (table.clone(), items.as_array_mut().unwrap());
            let keys: Vec<Value> =
                items.drain(items.len() / 2..).map(|item| json!({"pk": item["pk"], "sk": item["sk"]})).collect();
            if !keys.is_empty() {
                whole["UnprocessedKeys"] = json!({table: {"Keys": keys}});
                *reply = whole.to_string();
            }
        } else if request["IndexName"] == "due" && request["ExclusiveStartKey"].is_null() {
            let stale =
                self.index_pages.insert(request["ExpressionAttributeValues"][":shard"].to_string(), reply.clone());
            if let Some(stale) = stale.filter(|_| self.strikes(4.0)) {
                *reply = stale;
            }
        }
    }
}

/// A message comes twice, or an attempt cannot be recorded.
fn explains_a_duplicate(call: Call<'_>, fault: Fault) -> bool {
    match call.operation {
        "SendMessageBatch" => fault == Fault::Twice,
        "PutItem" | "BatchExecuteStatement" => call.function == "sender" && fault == Fault::Before,
        _ => false,
    }
}

#[async_trait]
impl Interference for Chaos {
    async fn before(&self, call: Call<'_>) -> Option<Fault> {
        let is_overtaken = self.state().random.random_bool(0.5);
        self.stall.before(call, is_overtaken).await;
        let (fault, is_slow) = {
            let mut state = self.state();
            let fault = state.fault(call);
            if let Some(fault) = fault {
                state.journal.note(call, &format!("fault: {fault:?}"));
                if explains_a_duplicate(call, fault) {
                    state.ledger.excuse(Some(call.body));
                }
            }
            (fault, state.strikes(3.0))
        };
        // Long enough for a whole change to the account to come between a publisher's read and its write.
        if call.operation == "PutItem"
            && call.body.contains("accounts#")
            && call.body.contains("tenant")
            && is_overtaken
        {
            tokio::time::sleep(Duration::from_millis(60)).await;
        }
        if is_slow {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        fault
    }

    fn partial_batch_size(&self, call: Call<'_>) -> Option<usize> {
        let mut state = self.state();
        // Here, since `before` is not asked about the messages that a restart puts back.
        state.ledger.sending(call);
        if call.operation == "SendMessageBatch" {
            state.journal.note(call, "");
        }
        state
            .strikes(if call.operation == "SendMessageBatch" { 1.0 } else { 4.0 })
            .then(|| state.random.random_range(0..10))
    }

    fn answered(&self, call: Call<'_>, reply: &mut String) {
        let (mut state, request) = (self.state(), serde_json::from_str(call.body).unwrap());
        state.ledger.written(call, &request);
        state.spoil(call, &request, reply);
        state.journal.note(call, reply);
    }
}
