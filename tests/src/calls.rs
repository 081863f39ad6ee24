//! Reading the requests that go to the table.

use serde_json::{Value, json};

pub fn place(key: &Value) -> String {
    format!("{}{}", key["pk"], key["sk"])
}

/// What a `PutItem` writes, or as much of it as a statement of a batch does.
pub fn item_of(request: &Value) -> Value {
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
