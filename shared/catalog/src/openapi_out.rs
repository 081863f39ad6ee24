//! Writes the catalog as an OpenAPI 3.1 document.

use serde_json::json;
use surehook_core::value::brand::Brand;

use crate::definition::Definition;
use crate::exact_json::ExactJson;
use crate::sent_names::NAME_EXTENSION;
use crate::standalone::each_part_mut;

/// Each request body is an event's `data`. The format `envelope` puts that into a field of its own.
pub fn describe(types: &[Definition], brand: &Brand) -> ExactJson {
    let schemas = ExactJson::object(types.iter().filter_map(|one| Some((component_key(one), component(one)?))));
    let webhooks = types.iter().map(|one| (one.name.as_str(), ExactJson::object([("post", operation(one))])));
    let info = json!({
        "title": format!("{brand} events"),
        "version": "1",
        "description": "Each body is an event's data. In the format `envelope`, it stands in the field `data`.",
    });
    ExactJson::object([
        ("openapi", json!("3.1.0").into()),
        ("info", info.into()),
        ("webhooks", ExactJson::object(webhooks)),
        ("components", ExactJson::object([("schemas", schemas)])),
    ])
}

/// A component's key cannot hold `/` or `:`. No type has two dots in a row, so each keeps a key of its own.
fn component_key(of: &Definition) -> String {
    of.name.as_str().replace('/', "..").replace(':', "...")
}

fn place(of: &Definition) -> String {
    format!("#/components/schemas/{}", component_key(of))
}

/// Its references now have to start from the document's root.
fn component(of: &Definition) -> Option<ExactJson> {
    fn rebase(schema: &mut ExactJson, place: &str) {
        each_part_mut(schema, &mut |part| rebase(part, place));
        for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("$ref", ExactJson::String(reference)) => *reference = reference.replacen('#', place, 1),
                ("$defs" | "definitions", ExactJson::Object(named)) => {
                    named.values_mut().for_each(|part| rebase(part, place));
                }
                _ => {}
            }
        }
    }
    let mut schema = of.schema()?.clone();
    schema.as_object_mut().map(|keywords| keywords.shift_remove("$id"));
    rebase(&mut schema, &place(of));
    Some(schema)
}

fn operation(of: &Definition) -> ExactJson {
    let schema = of.schema().map(|_| ("schema", json!({"$ref": place(of)}).into()));
    let named = |(example, number): (&ExactJson, u32)| {
        (format!("example-{number:02}"), ExactJson::object([("value", example.clone())]))
    };
    let examples =
        (!of.examples.is_empty()).then(|| ("examples", ExactJson::object(of.examples.iter().zip(1..).map(named))));
    let content = ExactJson::object([("application/json", ExactJson::object(schema.into_iter().chain(examples)))]);
    let fields = [
        ("operationId", json!(of.name).into()),
        (NAME_EXTENSION, json!(of.name).into()),
        ("description", json!(of.description).into()),
        ("deprecated", ExactJson::Bool(of.deprecated)),
        ("requestBody", ExactJson::object([("required", ExactJson::Bool(true)), ("content", content)])),
        ("responses", json!({"2XX": {"description": "The event has arrived"}}).into()),
    ];
    ExactJson::object(fields.into_iter().chain(of.group.iter().map(|group| ("tags", json!([group]).into()))))
}
