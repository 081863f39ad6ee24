//! Watches every write to a delivery's row and every message, for what must never happen.

use std::collections::HashMap;

use serde_json::{Value, json};
use surehook_core::delivery::MAX_HOPS;
use surehook_local::Call;

#[derive(Default)]
pub struct Ledger {
    rows: HashMap<String, Row>,
    /// For each delivery and wake number: the fewest messages that led to one for it, itself included.
    chains: HashMap<(String, u64), u32>,
    pub breaches: Vec<String>,
}

struct Row {
    stamp: Value,
    wake: u64,
    /// `None` once it is finished.
    next_at: Option<u64>,
    attempts: u64,
}

fn number(attribute: &Value) -> Option<u64> {
    attribute["N"].as_str()?.parse().ok()
}

fn place(key: &Value) -> String {
    format!("{}{}", key["pk"], key["sk"])
}

/// What a `PutItem` writes, or as much of it as a statement of a batch does.
fn item_of(request: &Value) -> Value {
    let Some((statement, values)) = request["Statement"].as_str().zip(request["Parameters"].as_array()) else {
        return request["Item"].clone();
    };
    let mut item = json!({});
    for (before, value) in statement.split('?').zip(values) {
        let name = before.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap();
        // The second `wake` is the condition's.
        item.as_object_mut().unwrap().entry(name).or_insert(value.clone());
    }
    item
}

impl Ledger {
    pub fn written(&mut self, call: Call<'_>, request: &Value) {
        let erased = request["RequestItems"]["surehook"].as_array().into_iter().flatten();
        for key in erased
            .map(|one| &one["DeleteRequest"]["Key"])
            .chain((call.operation == "DeleteItem").then(|| &request["Key"]))
        {
            self.rows.remove(&place(key));
        }
        let item = &item_of(request);
        let Some(wake) = number(&item["wake"]) else { return };
        let last = item["attempts"]["L"]
            .as_array()
            .and_then(|attempts| attempts.last())
            .map_or(&Value::Null, |last| &last["M"]);
        let (next_at, attempts) =
            (number(&item["state"]["M"]["pending"]["M"]["nextAt"]), number(&last["number"]).unwrap_or(0));
        let old = self.rows.insert(place(item), Row { stamp: item["stamp"].clone(), wake, next_at, attempts });
        let is_rescue = |old: &Row| {
            call.function == "sweeper" && (old.wake, old.next_at, old.attempts) == (wake, next_at, attempts)
        };
        let breach = match old {
            None if wake == 0 => return,
            None => "a row that was gone came back",
            Some(old) if old.stamp == item["stamp"] => return,
            Some(Row { next_at: None, .. }) => "a finished row was written again",
            Some(old) if wake != old.wake + 1 && !is_rescue(&old) => "a chain forked",
            Some(old) if attempts > old.attempts && number(&last["at"]) < old.next_at => "an attempt was early",
            Some(_) => return,
        };
        self.breaches.push(format!("{breach}: {}", item["sk"]));
    }

    pub fn sending(&mut self, call: Call<'_>) {
        for line in call.body.lines() {
            let message: Value = serde_json::from_str(line).unwrap();
            let (delivery, Some(wake)) = (message["delivery"].to_string(), message["wake"].as_u64()) else { continue };
            let before = wake.checked_sub(1).and_then(|wake| self.chains.get(&(delivery.clone(), wake)));
            let length = 1 + before.filter(|_| call.function == "sender").unwrap_or(&0);
            if length > MAX_HOPS {
                self.breaches.push(format!("a chain passed the hop bound: {delivery}"));
            }
            self.chains.entry((delivery, wake)).and_modify(|fewest| *fewest = length.min(*fewest)).or_insert(length);
        }
    }

    pub fn pending(&self) -> usize {
        self.rows.values().filter(|row| row.next_at.is_some()).count()
    }
}
