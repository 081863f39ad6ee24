//! Writes the catalog as an OpenAPI 3.1 document.

use serde_json::json;
use surehook_core::value::brand::Brand;

use crate::definition::Definition;
use crate::exact_json::ExactJson;
use crate::sent_names::NAME_EXTENSION;
use crate::standalone::for_each_subschema_mut;

/// Builds the OpenAPI document for `types`.
///
/// Each request body is an event's `data`. The format `envelope` puts that into a field of its own.
pub fn describe(types: &[Definition], brand: &Brand) -> ExactJson {
    let schemas = ExactJson::object(
        types.iter().filter_map(|definition| Some((component_key(definition), component(definition)?))),
    );
    let webhooks =
        types.iter().map(|definition| (definition.name.as_str(), ExactJson::object([("post", operation(definition))])));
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

/// The key of a type's schema under `components`. A key cannot hold `/` or `:`, so these become runs of dots. No type's
/// name has two dots in a row, so the keys stay distinct.
fn component_key(definition: &Definition) -> String {
    definition.name.as_str().replace('/', "..").replace(':', "...")
}

fn component_reference(definition: &Definition) -> String {
    format!("#/components/schemas/{}", component_key(definition))
}

/// The type's schema as a component, with its references rewritten to start from the document's root.
fn component(definition: &Definition) -> Option<ExactJson> {
    let mut schema = definition.schema()?.clone();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("$id");
    }
    rebase_references(&mut schema, &component_reference(definition));
    Some(schema)
}

/// Replaces the `#` of each `$ref` within `schema` with `base`.
fn rebase_references(schema: &mut ExactJson, base: &str) {
    for_each_subschema_mut(schema, &mut |subschema| rebase_references(subschema, base));
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("$ref", ExactJson::String(reference)) => *reference = reference.replacen('#', base, 1),
            ("$defs" | "definitions", ExactJson::Object(named)) => {
                named.values_mut().for_each(|subschema| rebase_references(subschema, base));
            }
            _ => {}
        }
    }
}

/// The `post` operation that describes a type's webhook.
fn operation(definition: &Definition) -> ExactJson {
    let schema = definition.schema().map(|_| ("schema", json!({"$ref": component_reference(definition)}).into()));
    let named = |(example, number): (&ExactJson, u32)| {
        (format!("example-{number:02}"), ExactJson::object([("value", example.clone())]))
    };
    let examples = (!definition.examples.is_empty())
        .then(|| ("examples", ExactJson::object(definition.examples.iter().zip(1..).map(named))));
    let content = ExactJson::object([("application/json", ExactJson::object(schema.into_iter().chain(examples)))]);

    let fields = [
        ("operationId", json!(definition.name).into()),
        (NAME_EXTENSION, json!(definition.name).into()),
        ("description", json!(definition.description).into()),
        ("deprecated", ExactJson::Bool(definition.deprecated)),
        ("requestBody", ExactJson::object([("required", ExactJson::Bool(true)), ("content", content)])),
        ("responses", json!({"2XX": {"description": "The event has arrived"}}).into()),
    ];
    ExactJson::object(fields.into_iter().chain(definition.group.iter().map(|group| ("tags", json!([group]).into()))))
}
