//! Reads event types from the `webhooks` of an OpenAPI document.

use serde_json::{Map, Value, json};

use crate::Invalid;
use crate::definition::{FeatureFlag, MAX_CATALOG_BYTES, MAX_EXAMPLES, MAX_TYPES, NewDefinition};
use crate::ids::EventType;
use crate::schema::Schemas;
use crate::schema_cost::follow;
use crate::standalone::standing_alone;

pub struct Described {
    pub name: EventType,
    pub definition: NewDefinition,
    pub feature_flags: Option<Vec<FeatureFlag>>,
    /// What had to be left out.
    pub notes: Vec<String>,
}

/// Its key in the document, and what came of reading it.
pub type Webhook = (String, Result<Described, Invalid>);

/// JSON or YAML.
pub fn parse(text: &str) -> Result<Value, Invalid> {
    let text = text.trim_start_matches('\u{feff}');
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| Invalid(format!("is not JSON: {error}")));
    }
    let read = || {
        let mut yaml: serde_yaml_ng::Value = serde_yaml_ng::from_str(text)?;
        yaml.apply_merge().map(|()| yaml)
    };
    let yaml = read().map_err(|error| Invalid(format!("is not YAML: {error}")))?;
    serde_json::to_value(yaml).map_err(|error| Invalid(format!("holds what JSON cannot: {error}")))
}

pub fn read(document: &Value) -> Result<Vec<Webhook>, Invalid> {
    let webhooks = ["webhooks", "x-webhooks"].iter().find_map(|name| document[name].as_object());
    let webhooks = webhooks.filter(|all| !all.is_empty());
    let webhooks =
        webhooks.ok_or_else(|| Invalid::new("has no `webhooks`; OpenAPI 3.0 has them under `x-webhooks`"))?;
    Invalid::unless(
        webhooks.len() <= MAX_TYPES,
        format!("has {} webhooks, and the most is {MAX_TYPES}", webhooks.len()),
    )?;
    let mut bytes = 0;
    let within_limit = |(key, item): (&String, &Value)| {
        let described = describe(document, key, item);
        bytes += described.as_ref().map_or(0, |one| one.definition.named(one.name.clone()).summary().bytes);
        let too_large =
            format!("has webhooks of over {MAX_CATALOG_BYTES} bytes in all, with their references followed");
        Invalid::unless(bytes <= MAX_CATALOG_BYTES, too_large).map(|()| (key.clone(), described))
    };
    webhooks.iter().map(within_limit).collect()
}

/// What `value` stands for, if it is a reference.
fn resolved<'a>(document: &'a Value, mut value: &'a Value) -> Result<&'a Value, Invalid> {
    for _ in 0..10 {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        value = follow(document, reference)?;
    }
    Err(Invalid::new("has references that only lead to further ones"))
}

fn describe(document: &Value, key: &str, item: &Value) -> Result<Described, Invalid> {
    let name: EventType = key.parse().map_err(|why| Invalid(format!("its name {why}")))?;
    let item = resolved(document, item)?;
    let operation = ["post", "put", "patch"].iter().find_map(|method| item.get(method));
    let operation = operation.ok_or_else(|| Invalid::new("has no `post`"))?;
    let bodies = resolved(document, &operation["requestBody"])?["content"].as_object();
    let body = bodies.into_iter().flatten().find(|(kind, _)| kind.contains("json") || *kind == "*/*");
    let is_other = body.is_none() && bodies.is_some_and(|all| !all.is_empty());
    let mut notes = Vec::from_iter(is_other.then(|| "its body is not JSON, so it gets no schema".to_owned()));
    let body = body.map_or(&Value::Null, |(_, body)| body);

    let texts = [operation, item].map(|of| [&of["description"], &of["summary"]]);
    let schema = body.get("schema").map(|schema| standing_alone(document, schema, &mut notes));
    let group = [&operation["x-svix-group-name"], &operation["tags"][0]].into_iter().find_map(Value::as_str);
    let mut definition = NewDefinition {
        description: texts.into_iter().flatten().find_map(Value::as_str).unwrap_or_default().trim().to_owned(),
        schema: schema.transpose().map_err(|why| Invalid(format!("its schema {why}")))?,
        examples: None,
        group: group.map(str::parse).transpose().map_err(|why| Invalid(format!("its tag {why}")))?,
        deprecated: operation["deprecated"].as_bool(),
    };
    let schemas = Schemas::compile(&definition.named(name.clone()).schemas);
    let schemas = schemas.map_err(|why| Invalid(format!("its schema {why}")))?;
    let mut examples = examples_in(document, body)?;
    let fits = |example: &Value| {
        let checked = schemas.check(&example.to_string());
        checked.map_err(|why| notes.push(format!("an example is left out, since it {why}"))).is_ok()
    };
    examples.retain(fits);
    definition.examples = Some(examples).filter(|all| !all.is_empty());
    definition.named(name.clone()).check().map_err(|why| Invalid(why.to_string()))?;

    let flags =
        operation.get("x-svix-feature-flags").cloned().or(operation.get("x-svix-feature-flag").map(|one| json!([one])));
    let feature_flags = flags.map(serde_json::from_value).transpose();
    let feature_flags = feature_flags.map_err(|error| Invalid(format!("its feature flag {error}")))?;
    Ok(Described { name, definition, feature_flags, notes })
}

fn examples_in(document: &Value, body: &Value) -> Result<Vec<Value>, Invalid> {
    let mut examples = Vec::from_iter(body.get("example"));
    for named in body["examples"].as_object().into_iter().flat_map(Map::values) {
        examples.extend(resolved(document, named)?.get("value"));
    }
    // OpenAPI 3.0 has one within the schema.
    let within_schema = resolved(document, &body["schema"])?.get("example").filter(|_| examples.is_empty());
    Ok(examples.into_iter().chain(within_schema).take(MAX_EXAMPLES).cloned().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::openapi_out;

    fn only(document: &Value) -> Described {
        read(document).unwrap().remove(0).1.unwrap()
    }

    fn fits(described: &Described, data: Value) -> bool {
        let schemas = Schemas::compile(&described.definition.named(described.name.clone()).schemas);
        schemas.unwrap().check(&data.to_string()).is_ok()
    }

    const OLD_STYLE: &str = "
openapi: 3.0.3
x-webhooks:
  folder.made:
    post:
      summary: A folder was made
      tags: [Files]
      responses: {200: {description: ok}}
      requestBody:
        content:
          application/json; charset=utf-8:
            schema: {$ref: '#/components/schemas/Folder'}
            examples: {good: {value: {size: 1}}, wrong: {value: {size: 0}}}
components:
  schemas:
    Size: {type: integer, minimum: 0, exclusiveMinimum: true, nullable: true}
    Folder:
      properties: {size: {$ref: '#/components/schemas/Size'}, parent: {$ref: '#/components/schemas/Folder'}}
";

    #[test]
    fn a_schema_is_made_to_stand_alone_and_what_is_left_out_is_named() {
        let folder = only(&parse(OLD_STYLE).unwrap());
        assert_eq!(
            (folder.definition.description.as_str(), json!(folder.definition.group)),
            ("A folder was made", json!("Files"))
        );
        assert_eq!(folder.definition.examples, Some(vec![json!({"size": 1})]));
        assert!(fits(&folder, json!({"size": null, "parent": 1})) && !fits(&folder, json!({"size": 0})));
        assert!(folder.notes[0].contains("Folder is recursive") && folder.notes[1].contains("at /size"));
    }

    #[test]
    fn alternatives_that_now_overlap_refuse_no_good_data() {
        let with = |schema: Value| {
            let body = json!({"content": {"*/*": {"schema": {"$ref": "#/components/schemas/A"}}}});
            only(&json!({"webhooks": {"a": {"post": {"requestBody": body}}}, "components": {"schemas": {"A": schema}}}))
        };
        let parent = json!({"oneOf": [{"$ref": "#/components/schemas/A"}, {"type": "null"}]});
        assert!(fits(&with(json!({"type": "object", "properties": {"parent": parent}})), json!({"parent": null})));
        let pets = json!([{"required": ["kind"]}, {"required": ["kind"]}]);
        let chosen = with(json!({"oneOf": pets, "discriminator": {"propertyName": "kind"}}));
        assert!(fits(&chosen, json!({"kind": "cat"})) && !fits(&chosen, json!({})));
        assert!(!fits(&with(json!({"oneOf": pets})), json!({"kind": "cat"})));
    }

    #[test]
    fn what_is_written_is_read_back_the_same() {
        let first = only(&parse(OLD_STYLE).unwrap());
        let written = openapi_out::describe(&[first.definition.named(first.name)], &Default::default());
        let second = only(&written);
        assert_eq!(second.definition, NewDefinition { deprecated: Some(false), ..first.definition });
    }

    #[test]
    fn a_bad_webhook_fails_alone() {
        let outside = json!({"post": {"requestBody": {"$ref": "other.yaml#/a"}}});
        let all = read(&json!({"webhooks": {"a b": {"post": {}}, "b": outside, "c": {"post": {}}, "d": 1}})).unwrap();
        assert_eq!(Vec::from_iter(all.iter().map(|(_, one)| one.is_ok())), [false, false, true, false]);
        assert!(read(&json!({"paths": {}})).is_err() && read(&json!("text")).is_err());
    }
}
