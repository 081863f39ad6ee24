//! Watches every write to a delivery's row and every message, for what must never happen.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use surehook_core::delivery::schedule::MAX_HOPS;
use surehook_core::value::ids::Seq;
use surehook_local::tap::Call;

use super::duplicates::{Duplicates, Identity};
use super::markers::Markers;
use super::on_call::OPS;
use super::steered::{Steered, number};
use super::story::{BUSY, LEAVING};
use crate::calls::{item_of, place};

#[derive(Default)]
pub(super) struct Ledger {
    rows: HashMap<String, Row>,
    /// The rows that were delivered and have been trimmed since.
    delivered: Vec<Row>,
    /// Where the rows were that failed and have been trimmed since.
    failed: HashSet<String>,
    /// The seqs of the events that have a feed entry.
    accepted: HashSet<String>,
    /// The seqs of the events that had a row when the sweeper erased or purged its log for its whole account.
    erased_with_row: HashSet<String>,
    /// For each delivery and wake number: the fewest messages that led to one for it, itself included.
    chains: HashMap<(String, u64), u32>,
    markers: Markers,
    pub duplicates: Duplicates,
    pub steered: Steered,
    pub breaches: Vec<String>,
    /// The release can send an event twice by itself, and that is not held against an upgrade.
    pub overlaps: bool,
    /// Each row's item as it was last written.
    items: HashMap<String, Value>,
    /// How often the API has sent each delivery's first message.
    pub first_messages: HashMap<String, u32>,
}

struct Row {
    identity: Identity,
    is_failed: bool,
    /// The release's repeat of a dead publish wrote it again, though its pointer says that it failed.
    is_revived: bool,
    stamp: Value,
    wake: u64,
    /// `None` once it is finished.
    next_at: Option<u64>,
    attempts: u64,
}

impl Ledger {
    /// The item that a put or a statement leaves. A statement names only the attributes that it changes.
    fn whole_item(&mut self, call: Call<'_>, request: &Value) -> Value {
        let written = if call.operation == "UpdateItem" { Value::Null } else { item_of(request) };
        if !written["wake"].is_object() {
            return written;
        }
        let item = self.items.entry(place(&written)).or_insert(json!({}));
        match request["Statement"].as_str().filter(|text| text.starts_with("UPDATE")) {
            None => *item = written,
            Some(text) => {
                let removed = text.split("REMOVE \"").skip(1).filter_map(|rest| rest.split('"').next());
                let attributes = item.as_object_mut().unwrap();
                removed.for_each(|name| drop(attributes.remove(name)));
                attributes.extend(written.as_object().unwrap().clone());
            }
        }
        item.clone()
    }

    pub(super) fn written(&mut self, call: Call<'_>, request: &Value) {
        let erased = request["RequestItems"]["surehook"].as_array().into_iter().flatten();
        for key in erased
            .map(|one| &one["DeleteRequest"]["Key"])
            .chain((call.operation == "DeleteItem").then(|| &request["Key"]))
        {
            let row = self.rows.remove(&place(key));
            // Only these two accounts lose whole logs in no other way.
            let is_led_to = |row: &&Row| [LEAVING, BUSY].contains(&row.identity.subject.account.as_str());
            let in_bulk = row.as_ref().filter(is_led_to).filter(|_| call.operation == "BatchWriteItem");
            self.erased_with_row.extend(in_bulk.map(|row| row.identity.event_seq.clone()));
            match row {
                Some(row) if row.is_failed => _ = self.failed.insert(place(key)),
                row => self.delivered.extend(row.filter(|row| !row.is_revived && row.next_at.is_none())),
            }
        }
        self.markers.written(request);
        let item = &self.whole_item(call, request);
        let in_transaction = request["TransactItems"].as_array().into_iter().flatten().map(|step| &step["Put"]["Item"]);
        in_transaction.chain([item]).for_each(|item| self.steered.written(item));
        if item["pk"]["S"].as_str().is_some_and(|pk| pk.starts_with("F#")) {
            self.accepted.extend(item["eventSeq"]["S"].as_str().map(str::to_owned));
            for line in item["lines"]["L"].as_array().into_iter().flatten() {
                let page: Seq = item["sk"]["S"].as_str().unwrap().parse().unwrap();
                self.accepted.insert(page.in_block(number(&line["M"]["index"]).unwrap() as u8).to_string());
            }
        }
        let Some(wake) = number(&item["wake"]) else { return };
        let last = item["attempts"]["L"]
            .as_array()
            .and_then(|attempts| attempts.last())
            .map_or(&Value::Null, |last| &last["M"]);
        let (next_at, attempts) =
            (number(&item["state"]["M"]["pending"]["M"]["nextAt"]), number(&last["number"]).unwrap_or(0));
        let old = self.rows.remove(&place(item));
        if old.is_none() && wake > 0 {
            return self.breaches.push(format!("a row that was gone came back: {}", item["sk"]));
        }
        if old.is_none() && next_at.is_some() && !self.markers.can_be_rescued(item) {
            self.breaches.push(format!("a row has neither an entry nor a marker: {}", item["sk"]));
        }
        let identity = old.as_ref().map_or_else(|| Identity::of(item), |old| old.identity.clone());
        let is_failed = item["state"]["M"]["failed"].is_object();
        match &old {
            // Nothing is left of the trimmed row. So if this one fails, a replay is right to send the event.
            None if self.repeats_a_dead_publish(&identity) => {
                self.delivered.retain(|row| !(row.identity.is_first() && row.identity.sends_the_same(&identity)));
            }
            None if !self.overlaps && self.is_needless(&identity) => {
                self.breaches.push(format!("the {} sent again: {:?}", call.function, identity.subject));
            }
            Some(Row { next_at: None, .. }) => {}
            Some(old) if attempts > old.attempts => self.record_attempt(&identity, last, is_failed),
            // A trim, a cancel or a recall closes a row without knowing whether an attempt is under way.
            Some(_) if is_failed && call.function != "sender" => self.duplicates.excuse(&identity.subject),
            _ => {}
        }
        if self.overlaps {
            self.duplicates.excuse(&identity.subject);
        }
        let stamp = item["stamp"].clone();
        let is_revived = old.as_ref().map_or(self.overlaps && self.failed.contains(&place(item)), |old| old.is_revived);
        self.rows.insert(place(item), Row { identity, is_failed, is_revived, stamp, wake, next_at, attempts });
        let is_rescue = |old: &Row| {
            call.function == "sweeper" && (old.wake, old.next_at, old.attempts) == (wake, next_at, attempts)
        };
        let breach = match old {
            None => return,
            Some(old) if old.stamp == item["stamp"] => return,
            // An erasure took its response bodies, or its notice was published.
            Some(old) if (old.next_at, next_at, old.wake) == (None, None, wake) && call.function != "sender" => return,
            Some(Row { next_at: None, .. }) => "a finished row was written again",
            Some(old) if wake != old.wake + 1 && !is_rescue(&old) => "a chain forked",
            Some(old) if attempts > old.attempts && number(&last["at"]) < old.next_at => "an attempt was early",
            Some(_) => return,
        };
        self.breaches.push(format!("{breach}: {}", item["sk"]));
    }

    fn record_attempt(&mut self, row: &Identity, attempt: &Value, was_last: bool) {
        self.duplicates.record_attempt(&row.subject);
        if self.steered.was_held(&row.subject.account, &row.kind, number(&attempt["at"]).unwrap()) {
            self.breaches.push(format!("an attempt started under a hold: {:?}", row.subject));
        }
        if was_last && row.subject.account != OPS {
            self.steered.due_notices.insert(("delivery.failed", row.delivery_id()), 1);
        }
    }

    /// Replays here make rows only for what failed or was missed. Turning a subscription off fails what was waiting.
    fn is_needless(&self, new: &Identity) -> bool {
        self.rows.values().chain(&self.delivered).any(|row| !row.is_failed && row.identity.sends_the_same(new))
    }

    /// A publish died before its feed entry, and its row was delivered and trimmed before the publisher's repeat.
    fn repeats_a_dead_publish(&self, new: &Identity) -> bool {
        new.is_first() && !self.accepted.contains(&new.event_seq)
    }

    /// A fault has struck the waiting rows that `body` names, or with `None` all of them.
    pub(super) fn excuse(&mut self, body: Option<&str>) {
        let waiting = self.rows.values().filter(|row| row.next_at.is_some()).map(|row| &row.identity);
        for identity in waiting.filter(|identity| body.is_none_or(|body| identity.is_named_in(body))) {
            self.duplicates.excuse(&identity.subject);
        }
    }

    pub(super) fn sending(&mut self, call: Call<'_>) {
        for line in call.body.lines() {
            let message: Value = serde_json::from_str(line).unwrap();
            let (delivery, Some(wake)) = (message["delivery"].to_string(), message["wake"].as_u64()) else { continue };
            if call.function == "api" && message["event"].is_string() && !self.overlaps {
                *self.first_messages.entry(delivery.clone()).or_default() += 1;
            }
            let before = wake.checked_sub(1).and_then(|wake| self.chains.get(&(delivery.clone(), wake)));
            let length = 1 + before.filter(|_| call.function == "sender").unwrap_or(&0);
            if length > MAX_HOPS {
                self.breaches.push(format!("a chain passed the hop bound: {delivery}"));
            }
            self.chains.entry((delivery, wake)).and_modify(|fewest| *fewest = length.min(*fewest)).or_insert(length);
        }
    }

    /// The account, the event and the id of each row that is waiting.
    pub(super) fn waiting(&self) -> Vec<(String, String, String)> {
        let waiting = self.rows.values().filter(|row| row.next_at.is_some()).map(|row| &row.identity);
        waiting.map(|row| (row.subject.account.clone(), row.subject.event.clone(), row.delivery_id())).collect()
    }

    /// Whether the feed has listed the event at `seq`, or a row of it was there to the end.
    pub(super) fn leads_to(&self, seq: &str) -> bool {
        self.accepted.contains(seq) || self.erased_with_row.contains(seq)
    }

    pub(super) fn pending(&self) -> usize {
        self.rows.values().filter(|row| row.next_at.is_some()).count()
    }
}
