//! The table's items as they are stored, to look at or to write as another version would have.

use serde_json::{Value, from_value, json};

use crate::World;

impl World {
    fn database(&self) -> dynoxide::Database {
        dynoxide::Database::new(self.setup.options.data.join("table.sqlite").to_str().unwrap()).unwrap()
    }

    /// Those that have `attribute`, in DynamoDB's JSON.
    pub fn items_with(&self, attribute: &str) -> Vec<Value> {
        let scan = json!({
            "TableName": "surehook",
            "FilterExpression": "attribute_exists(#a)",
            "ExpressionAttributeNames": {"#a": attribute},
        });
        from_value(json!(self.database().scan(from_value(scan).unwrap()).unwrap().items)).unwrap()
    }

    /// Rewrites each item that has `attribute`.
    pub fn rewrite_items(&self, attribute: &str, change: impl Fn(&mut Value)) {
        let items = self.items_with(attribute);
        assert!(!items.is_empty(), "no item has {attribute}");
        for mut item in items {
            change(&mut item);
            self.database().put_item(from_value(json!({"TableName": "surehook", "Item": item})).unwrap()).unwrap();
        }
    }
}
