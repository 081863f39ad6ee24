//! The table's items as they are stored, to look at or to write as another version would have.

use base64::prelude::*;
use serde_json::{Value, from_value, json};
use surehook_core::value::time::minutes;
use surehook_store::payload::decompress_body;

use crate::{World, text};

const SENDING: &str = "surehook";
const RECEIVING: &str = "surehook-receiver";

impl World {
    fn database(&self) -> dynoxide::Database {
        dynoxide::Database::new(self.setup.options.data.join("table.sqlite").to_str().unwrap()).unwrap()
    }

    /// Those that have `attribute`, in DynamoDB's JSON.
    pub fn items_with(&self, attribute: &str) -> Vec<Value> {
        self.items_in(SENDING, attribute)
    }

    /// [`items_with`](Self::items_with) for the receiving side's table.
    pub fn received_items_with(&self, attribute: &str) -> Vec<Value> {
        self.items_in(RECEIVING, attribute)
    }

    fn items_in(&self, table: &str, attribute: &str) -> Vec<Value> {
        let (database, mut items, mut start) = (self.database(), Vec::new(), None);
        loop {
            let scan = json!({
                "TableName": table,
                "ExclusiveStartKey": start,
                "FilterExpression": "attribute_exists(#a)",
                "ExpressionAttributeNames": {"#a": attribute},
            });
            let page = database.scan(from_value(scan).unwrap()).unwrap();
            items.extend(page.items.into_iter().flatten().map(|item| json!(item)));
            start = page.last_evaluated_key;
            if start.is_none() {
                return items;
            }
        }
    }

    /// All items but those that outlast what they are about: the audit log, the sums of the counts, and the horizons.
    pub fn erasable_items(&self) -> Vec<Value> {
        let outlasts = |item: &Value| {
            let keys = [text(&item["pk"]["S"]), text(&item["sk"]["S"])];
            keys.iter().any(|key| ["audit#", "counts#", "horizon#"].iter().any(|prefix| key.starts_with(prefix)))
        };
        self.items_with("pk").into_iter().filter(|item| !outlasts(item)).collect()
    }

    /// Whether any item of either table holds `words`, be it in a key, in text or in compressed bytes.
    pub fn table_holds(&self, words: &str) -> bool {
        fn holds(value: &Value, words: &str) -> bool {
            match value {
                Value::Object(fields) if fields.get("B").is_some_and(Value::is_string) => {
                    let bytes = BASE64_STANDARD.decode(text(&fields["B"])).unwrap();
                    String::from_utf8_lossy(&decompress_body(&bytes).unwrap_or(bytes)).contains(words)
                }
                Value::Object(fields) => fields.values().any(|field| holds(field, words)),
                Value::Array(items) => items.iter().any(|item| holds(item, words)),
                other => other.to_string().contains(words),
            }
        }
        [SENDING, RECEIVING].iter().flat_map(|table| self.items_in(table, "pk")).any(|item| holds(&item, words))
    }

    /// Restarts as after a stack update from the release, whose functions may run for 15 minutes more.
    pub async fn beside_the_release(mut self) -> Self {
        let partition = json!({"S": format!("operator#{}", "0".repeat(24))});
        for new_in_format_4 in ["gate", "review"] {
            let item = json!({"TableName": "surehook", "Key": {"pk": partition, "sk": {"S": new_in_format_4}}});
            self.database().delete_item(from_value(item).unwrap()).unwrap();
        }
        let now = json!({"N": self.now().millis().to_string()});
        let overlap = json!({
            "pk": partition, "sk": {"S": "overlap#3"}, "v": {"N": "3"}, "stamp": {"S": "0"},
            "since": now, "sweptAt": now, "isOver": {"BOOL": true},
        });
        self.database().put_item(from_value(json!({"TableName": "surehook", "Item": overlap})).unwrap()).unwrap();
        self.setup.options.allows_earlier_format = true;
        self.restart().await
    }

    /// Sweeps for as long as the upgrade gate takes to open.
    pub async fn finish_upgrade(&self) {
        for _ in 0..5 {
            self.advance(minutes(5)).await;
        }
    }

    /// Rewrites each item that has `attribute`.
    pub fn rewrite_items(&self, attribute: &str, change: impl Fn(&mut Value)) {
        self.rewrite_items_in(SENDING, attribute, change);
    }

    /// [`rewrite_items`](Self::rewrite_items) for the receiving side's table.
    pub fn rewrite_received_items(&self, attribute: &str, change: impl Fn(&mut Value)) {
        self.rewrite_items_in(RECEIVING, attribute, change);
    }

    /// Deletes the items of the receiving side's table that `picks` picks.
    pub fn delete_received_items(&self, picks: impl Fn(&Value) -> bool) {
        for item in self.received_items_with("pk").into_iter().filter(picks) {
            let request = json!({"TableName": RECEIVING, "Key": {"pk": item["pk"], "sk": item["sk"]}});
            self.database().delete_item(from_value(request).unwrap()).unwrap();
        }
    }

    fn rewrite_items_in(&self, table: &str, attribute: &str, change: impl Fn(&mut Value)) {
        let items = self.items_in(table, attribute);
        assert!(!items.is_empty(), "no item has {attribute}");
        for mut item in items {
            change(&mut item);
            self.database().put_item(from_value(json!({"TableName": table, "Item": item})).unwrap()).unwrap();
        }
    }
}
