//! A model of DynamoDB's partitions: one for each partition key, of the table and of its index.
//!
//! The real handlers deliver at a stated rate on the moved clock. The model books the units of each call
//! to the keys that it names, second by second.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use dynoxide::types::item_size;
use serde_json::{Value, from_value, json};
use surehook_core::account::sharding::BUSY_EVENTS;
use surehook_local::tap::{Call, Fault, Interference};

use crate::calls::{item_of, place};
use crate::costs::small_event;
use crate::{Setup, World, minutes, seconds, text};

/// What a partition takes in a second.
pub const WRITE_UNITS: f64 = 1000.0;
pub const READ_UNITS: f64 = 3000.0;
/// Deliveries a second, to the one subscription of each account.
pub const RATE: usize = 2000;
const SECONDS: usize = 2;

/// The most units that one partition took in one second.
#[derive(Debug, Clone, Copy, Default)]
pub struct Peak {
    pub writes: f64,
    pub reads: f64,
}

/// What a kind of partition holds, and whether all accounts share it.
pub type Kind = (&'static str, bool);

fn kind_of(partition: &str) -> Kind {
    match partition.split('#').next().unwrap() {
        "L" => ("a shard of a log", false),
        "F" => ("a shard of a feed", false),
        "E" => ("an event", false),
        "T" => ("an account's subscriptions", false),
        "W" => ("an account's hours", false),
        "accounts" if partition != "accounts" => ("an account's copy", false),
        "accounts" => ("the accounts", true),
        "index" => ("a shard of the due index", true),
        "holds" | "recalls" | "operator" => ("the holds, the recalls or the operator's items", true),
        _ => panic!("the model does not know the partition {partition}"),
    }
}

#[derive(Default)]
struct Books {
    /// Those of the call that is being carried out.
    units: f64,
    /// The key in the due index of each item that has one.
    entries: HashMap<String, (String, Value)>,
    this_second: HashMap<String, Peak>,
    peaks: BTreeMap<Kind, Peak>,
}

impl Books {
    fn of(&mut self, partition: &str) -> &mut Peak {
        self.this_second.entry(partition.to_owned()).or_default()
    }

    /// `item` has its key, and its key in the index as it is to be.
    fn book_write(&mut self, item: &Value) {
        let new = item["due"]["S"].as_str().map(|shard| (format!("index#{shard}"), item["sweep"].clone()));
        let old = self.entries.remove(&place(item));
        self.entries.extend(new.clone().map(|new| (place(item), new)));
        let changed: Vec<_> = if old == new { Vec::new() } else { old.into_iter().chain(new).collect() };
        changed.iter().for_each(|(shard, _)| self.of(shard).writes += 1.0);
        let own = self.units - changed.len() as f64;
        assert!(own >= 1.0, "the model and the bill disagree about {item}");
        self.of(text(&item["pk"]["S"])).writes += own;
    }

    fn book(&mut self, call: Call<'_>, reply: &str) {
        let request: Value = serde_json::from_str(call.body).unwrap();
        let (values, key, units) = (&request["ExpressionAttributeValues"], &request["Key"], self.units);
        match call.operation {
            "PutItem" | "BatchExecuteStatement" | "UpdateItem" => self.book_write(&item_of(&request)),
            "DeleteItem" => self.book_write(key),
            "GetItem" => self.of(text(&key["pk"]["S"])).reads += units,
            "Query" => match values[":shard"]["S"].as_str() {
                Some(shard) => self.of(&format!("index#{shard}")).reads += units,
                None => self.of(text(&values[":pk"]["S"])).reads += units,
            },
            "BatchGetItem" => {
                let found: Value = serde_json::from_str(reply).unwrap();
                let found = found["Responses"]["surehook"].as_array().unwrap();
                for key in request["RequestItems"]["surehook"]["Keys"].as_array().unwrap() {
                    let item = found.iter().find(|item| (&item["pk"], &item["sk"]) == (&key["pk"], &key["sk"]));
                    let bytes = item.map_or(1, |item| item_size(&from_value(item.clone()).unwrap()));
                    self.of(text(&key["pk"]["S"])).reads += bytes.div_ceil(4096) as f64;
                }
            }
            // Subscriptions are created before the load begins.
            "TransactWriteItems" => assert!(self.peaks.is_empty()),
            other => panic!("the model does not know the call {other}"),
        }
    }

    fn end_second(&mut self) {
        for (partition, load) in self.this_second.drain() {
            let peak = self.peaks.entry(kind_of(&partition)).or_default();
            (peak.writes, peak.reads) = (peak.writes.max(load.writes), peak.reads.max(load.reads));
        }
    }
}

#[derive(Default)]
struct Model(Mutex<Books>);

#[async_trait]
impl Interference for Model {
    async fn before(&self, _: Call<'_>) -> Option<Fault> {
        None
    }

    fn billed(&self, _: Call<'_>, units: f64) {
        self.0.lock().unwrap().units = units;
    }

    fn answered(&self, call: Call<'_>, reply: &str) {
        self.0.lock().unwrap().book(call, reply);
    }
}

pub struct Loads {
    /// In the seconds before accounts that were quiet are sharded.
    pub at_first: BTreeMap<Kind, Peak>,
    /// From then on, and in the sweeps that follow.
    pub once_sharded: BTreeMap<Kind, Peak>,
}

/// `accounts` each publish [`RATE`] small events a second in batches, which are delivered at the first attempt.
pub async fn loads(accounts: usize) -> Loads {
    let (mut setup, model) = (Setup::new(&[]), Arc::new(Model::default()));
    setup.options.interference = Some(model.clone());
    let (world, mut hooks) = (setup.start().await, Vec::new());
    let accounts: Vec<String> = (0..accounts).map(|number| format!("busy-{number}")).collect();
    for account in &accounts {
        hooks.push(world.other_account(account).await.subscribe(200).await);
    }
    model.0.lock().unwrap().this_second.clear();
    let run = async |seconds: usize| {
        for _ in 0..seconds {
            one_second(&world, &accounts).await;
            assert!(hooks.iter().all(|hook| hook.take().len() == RATE));
            model.0.lock().unwrap().end_second();
        }
    };
    // A tenant's minute can end meanwhile, and its count with it.
    for _ in 0..2 * (BUSY_EVENTS as usize).div_ceil(RATE) {
        if world.items_with("spread").len() < 2 * accounts.len() {
            run(1).await;
        }
    }
    let at_first = std::mem::take(&mut model.0.lock().unwrap().peaks);
    run(SECONDS).await;
    for _ in 0..4 {
        world.advance(minutes(1)).await;
        model.0.lock().unwrap().end_second();
    }
    let once_sharded = std::mem::take(&mut model.0.lock().unwrap().peaks);
    Loads { at_first, once_sharded }
}

/// The senders' batches are full, as they are at such a rate.
async fn one_second(world: &World, accounts: &[String]) {
    world.pause_sender(true);
    for account in accounts.iter().cycle().take(accounts.len() * RATE / 100) {
        let events: Vec<Value> = (0..100).map(|_| small_event(account)).collect();
        world.post("/v1/events/batch", json!({"events": events})).await.expect(202);
    }
    world.pause_sender(false);
    world.advance(seconds(1)).await;
}
