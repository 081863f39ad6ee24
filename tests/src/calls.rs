//! Reading the requests that go to the table.

use serde_json::{Value, json};

pub(crate) fn place(key: &Value) -> String {
    format!("{}{}", key["pk"], key["sk"])
}

/// What a `PutItem` writes, or as much of an item as an `UpdateItem` or a statement of a batch sets.
pub(crate) fn item_of(request: &Value) -> Value {
    if let Some(expression) = request["UpdateExpression"].as_str() {
        let mut item = request["Key"].clone();
        let words = Vec::from_iter(expression.split([' ', ',', '=']).filter(|word| !word.is_empty()));
        for pair in words.windows(2).filter(|pair| pair[1].starts_with(':')) {
            item[&pair[0][1..]] = request["ExpressionAttributeValues"][pair[1]].clone();
        }
        return item;
    }
    let Some((statement, values)) = request["Statement"].as_str().zip(request["Parameters"].as_array()) else {
        return request["Item"].clone();
    };
    let mut item = json!({});
    for (before, value) in statement.split('?').zip(values) {
        let name = before.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap();
        // The second `stamp` is the condition's.
        item.as_object_mut().unwrap().entry(name).or_insert(value.clone());
    }
    item
}
