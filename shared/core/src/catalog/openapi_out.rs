//! Writes the catalog as an OpenAPI 3.1 document.

use serde_json::{Map, Value, json};

use crate::definition::Definition;
use crate::signing::Brand;
use crate::standalone::each_part_mut;

/// Each request body is an event's `data`. The format `envelope` puts that into a field of its own.
pub fn describe(types: &[Definition], brand: &Brand) -> Value {
    let schemas: Map<_, _> = types.iter().filter_map(|one| Some((one.name.to_string(), component(one)?))).collect();
    let webhooks: Map<_, _> = types.iter().map(|one| (one.name.to_string(), json!({"post": operation(one)}))).collect();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": format!("{brand} events"),
            "version": "1",
            "description": "Each body is an event's data. In the format `envelope`, it stands in the field `data`.",
        },
        "webhooks": webhooks,
        "components": {"schemas": schemas},
    })
}

fn place(of: &Definition) -> String {
    format!("#/components/schemas/{}", of.name)
}

/// Its references now have to start from the document's root.
fn component(of: &Definition) -> Option<Value> {
    fn rebase(schema: &mut Value, place: &str) {
        if let Some(Value::String(reference)) = schema.get_mut("$ref") {
            *reference = reference.replacen('#', place, 1);
        }
        each_part_mut(schema, &mut |part| rebase(part, place));
        for keyword in ["$defs", "definitions"] {
            let named = schema.get_mut(keyword).and_then(Value::as_object_mut);
            named.into_iter().flat_map(Map::values_mut).for_each(|part| rebase(part, place));
        }
    }
    let mut schema = of.schema()?.clone();
    schema.as_object_mut().map(|keywords| keywords.remove("$id"));
    rebase(&mut schema, &place(of));
    Some(schema)
}

fn operation(of: &Definition) -> Value {
    let mut content = json!({});
    if of.schema().is_some() {
        content["schema"] = json!({"$ref": place(of)});
    }
    for (example, number) in of.examples.iter().zip(1..) {
        content["examples"][format!("example-{number:02}")] = json!({"value": example});
    }
    let mut operation = json!({
        "operationId": of.name,
        "description": of.description,
        "deprecated": of.deprecated,
        "requestBody": {"required": true, "content": {"application/json": content}},
        "responses": {"2XX": {"description": "The event has arrived"}},
    });
    if let Some(group) = &of.group {
        operation["tags"] = json!([group]);
    }
    operation
}
