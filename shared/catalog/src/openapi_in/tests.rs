use serde_json::{Value, json};

use super::*;
use crate::openapi_out;

fn only(document: &ExactJson) -> ImportedType {
    read(document).unwrap().remove(0).1.unwrap()
}

fn fits(described: &ImportedType, data: Value) -> bool {
    let schemas = Schemas::compile(&described.definition.to_definition(described.name.clone()).schemas);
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
    assert_eq!(folder.definition.examples, Some(vec![json!({"size": 1}).into()]));
    assert!(fits(&folder, json!({"size": null, "parent": 1})) && !fits(&folder, json!({"size": 0})));
    assert!(folder.notes[0].contains("Folder is recursive") && folder.notes[1].contains("at /size"));
}

#[test]
fn alternatives_that_now_overlap_refuse_no_good_data() {
    let with = |schema: Value| {
        let body = json!({"content": {"*/*": {"schema": {"$ref": "#/components/schemas/A"}}}});
        only(
            &json!({"webhooks": {"a": {"post": {"requestBody": body}}}, "components": {"schemas": {"A": schema}}})
                .into(),
        )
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
    let written = openapi_out::describe(&[first.definition.to_definition(first.name)], &Default::default());
    let second = only(&written);
    assert_eq!(second.definition, NewDefinition { deprecated: Some(false), ..first.definition });
}

#[test]
fn a_bad_webhook_fails_alone() {
    let outside = json!({"post": {"requestBody": {"$ref": "other.yaml#/a"}}});
    let all =
        read(&json!({"webhooks": {"a b": {"post": {}}, "b": outside, "c": {"post": {}}, "d": 1}}).into()).unwrap();
    assert_eq!(Vec::from_iter(all.iter().map(|(_, one)| one.is_ok())), [false, false, true, false]);
}

fn sending(schema: Value) -> Value {
    json!({"post": {"requestBody": {"content": {"application/json": {"schema": schema}}}}})
}

fn all_in(webhooks: Value) -> Vec<ImportedType> {
    let all = read(&json!({"openapi": "3.1.0", "webhooks": webhooks}).into()).unwrap();
    let all: Vec<ImportedType> = all.into_iter().map(|(_, one)| one.unwrap()).collect();
    all.iter().for_each(|one| one.definition.to_definition(one.name.clone()).check().unwrap());
    all
}

fn with_schema(schema: Value) -> ImportedType {
    all_in(json!({"a": sending(schema)})).remove(0)
}

#[track_caller]
fn assert_noted(described: &ImportedType, words: &str) {
    assert!(described.notes.iter().any(|note| note.contains(words)), "{:?}", described.notes);
}

#[test]
fn a_detail_that_cannot_be_checked_is_left_out_and_named_and_the_rest_still_counts() {
    for (detail, words) in [
        (json!({"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}), "the pattern ^(?!"),
        (json!({"pattern": r"(a)\1"}), "back-reference"),
        (json!({"pattern": "[ab]*a[ab]{200}c"}), "its patterns are left out"),
        (json!({"patternProperties": {"^(?!x-)": {}}, "additionalProperties": false}), "the pattern ^(?!x-)"),
        (json!({"type": "String"}), "`type` in its schema is malformed"),
        (json!({"required": true}), "`required`"),
        (json!({"properties": []}), "`properties`"),
        (json!({"properties": {"x": "string"}}), "is no schema"),
        (json!({"items": [{"type": "string"}]}), "`items`"),
        (json!({"minimum": 0, "exclusiveMinimum": true}), "`exclusiveMinimum`"),
        (json!({"$ref": "other.yaml#/Money"}), "other.yaml#/Money is not in this file"),
        (json!({"$ref": "#/components/schemas/Gone"}), "Gone is not in this file"),
        (json!({"$dynamicRef": "#node"}), "`$dynamicRef`"),
        (json!({"description": "x".repeat(200_000)}), "descriptions and examples"),
        ((0..70).fold(json!({}), |inner, _| json!({"items": inner})), "over 8 levels deep in the data"),
    ] {
        let described = with_schema(json!({"properties": {"odd": detail, "id": {"type": "integer"}}}));
        assert_noted(&described, words);
        assert!(
            fits(&described, json!({"odd": {"x": 1}, "id": 1})) && fits(&described, json!({"odd": "."})),
            "{words}"
        );
        assert!(!fits(&described, json!({"id": "1"})), "{words}");
    }
}

#[test]
fn leaving_something_out_never_refuses_data_that_the_original_allows() {
    let never = json!({"pattern": "(?!)"});
    for (schema, data) in [
        (json!({"not": never}), json!("a")),
        (json!({"oneOf": [never, {"type": "string"}]}), json!("a")),
        (json!({"if": never, "then": false}), json!("a")),
        (json!({"contains": never, "minContains": 0, "maxContains": 0}), json!(["a"])),
        (json!({"allOf": [{"$ref": "base.json"}], "unevaluatedProperties": false}), json!({"a": 1})),
    ] {
        assert!(fits(&with_schema(schema.clone()), data), "{schema}");
    }
}

#[test]
fn a_schema_of_an_earlier_draft_keeps_its_own_words() {
    let draft = "http://json-schema.org/draft-07/schema#";
    let described = with_schema(json!({"$schema": draft, "items": [{"type": "string"}], "dependencies": {"a": ["b"]}}));
    assert_eq!(described.notes, [""; 0]);
    assert!(!fits(&described, json!([1])) && !fits(&described, json!({"a": 1})));
}

#[test]
fn numbers_are_kept_as_written_and_one_that_is_out_of_range_spoils_nothing_else() {
    let json = r#"{"webhooks": {"a": {"post": {"requestBody": {"content": {"application/json": {
        "schema": {"maximum": 1.797693134862316E+308, "minimum": -9223372036854776000},
        "example": {"total": 19.90, "id": 12345678901234567890123}}}}}}}}"#;
    for text in [json.to_owned(), format!("---\n{}", json.replace("1.797693134862316E+308", ".inf"))] {
        let described = only(&parse(&text).unwrap());
        assert_noted(&described, "`maximum`");
        let NewDefinition { schema, examples, .. } = described.definition;
        assert_eq!(schema.unwrap().to_string(), r#"{"minimum":-9223372036854776000}"#);
        assert_eq!(examples.unwrap()[0].to_string(), r#"{"total":19.90,"id":12345678901234567890123}"#);
    }
}

#[test]
fn a_long_description_a_bad_tag_and_a_missing_example_refuse_nothing() {
    let body = json!({"content": {"application/json": {"examples": {"far": {"$ref": "far.json"}}}}});
    let post = json!({"description": "é".repeat(10_001), "tags": ["x".repeat(1000)], "requestBody": body});
    let described = all_in(json!({"a": {"post": post}})).remove(0);
    ["is cut to 10000", "gets no group", "the example far"].iter().for_each(|words| assert_noted(&described, words));
}

#[test]
fn webhooks_that_together_outgrow_the_catalog_share_its_room() {
    let schema = json!({"type": "object", "description": "x".repeat(100_000)});
    let all = all_in((0..30).map(|n| (format!("t{n}"), sending(schema.clone()))).collect());
    assert!(all.len() == 30 && all.iter().map(ImportedType::bytes).sum::<usize>() <= MAX_CATALOG_BYTES);
    assert!(all.iter().all(|one| !fits(one, json!(1))));
    assert_noted(&all[0], "for lack of room");
}

fn fixing(field: &str, values: &[&str]) -> Value {
    json!({"properties": {field: {"enum": values}}})
}

#[test]
fn a_webhook_is_registered_under_the_name_that_is_sent() {
    let every = ["order.paid", "order.sent"];
    let header = json!({"in": "header", "name": "X-Shop-Topic", "schema": {"const": "orders.create"}});
    let shown = |example: Value| json!({"post": {"requestBody": {"content": {"*/*": {"example": example}}}}});
    for (webhooks, names) in [
        (json!({"parcel_shipped": sending(fixing("type", &["parcel.shipped"]))}), "parcel.shipped"),
        (json!({"New parcel": sending(fixing("event_type", &["PARCEL_MADE"]))}), "PARCEL_MADE"),
        (json!({"onParcelSent": sending(fixing("type", &["parcel_sent"]))}), "parcel_sent"),
        (json!({"hook": sending(json!({"allOf": [fixing("type", &every), fixing("type", &every[..1])]}))}), every[0]),
        (json!({"hook": sending(json!({"oneOf": every.map(|name| fixing("event", &[name]))}))}), &*every.join(" ")),
        (json!({"orderWebhook": sending(json!({"items": fixing("type", &every)}))}), &*every.join(" ")),
        (
            json!({"OrderPaid": sending(fixing("type", &every)), "OrderSent": sending(fixing("type", &every))}),
            &*every.join(" "),
        ),
        (json!({"newOrder": {"post": {"parameters": [header]}}}), "orders.create"),
        (json!({"newOrder": shown(json!({"eventName": "order.made"}))}), "order.made"),
        (json!({"Order paid": {"post": {"x-event-type": "order.paid"}}}), "order.paid"),
    ] {
        let all = all_in(webhooks);
        assert_eq!(Vec::from_iter(all.iter().map(|one| one.name.as_str())).join(" "), names);
    }
}

#[test]
fn a_field_that_is_data_or_a_category_does_not_rename_a_webhook() {
    let category = sending(fixing("webhook_type", &["TRANSACTIONS"]));
    for (webhooks, note) in [
        (json!({"payment.made": sending(fixing("type", &["card"]))}), None),
        (json!({"order.created": sending(fixing("event", &["created"]))}), Some("is sent as created")),
        (json!({"payment_made": sending(fixing("type", &["card_payment"]))}), Some("is sent as card_payment")),
        (json!({"fileStored": sending(fixing("type", &["doc.pdf", "doc.txt"]))}), Some("doc.pdf, doc.txt")),
        (json!({"removed": category, "synced": category}), Some("is sent as TRANSACTIONS")),
        (json!({"order.paid": sending(fixing("type", &["order.paid", "order.sent"]))}), Some("may also be order.sent")),
    ] {
        for described in all_in(webhooks.clone()) {
            assert!(webhooks.get(described.name.as_str()).is_some(), "{}", described.name);
            match note {
                Some(words) => assert_noted(&described, words),
                None => assert_eq!(described.notes, [""; 0]),
            }
        }
    }
}

#[test]
fn an_exported_type_keeps_its_name_whatever_its_data_holds() {
    let definition = NewDefinition { schema: Some(fixing("event", &["a.b"]).into()), ..NewDefinition::default() };
    let written = openapi_out::describe(&[definition.to_definition("own".parse().unwrap())], &Default::default());
    assert_eq!(only(&written).name.as_str(), "own");
}

#[test]
fn a_file_of_another_kind_is_called_what_it_is() {
    for (text, words) in [
        ("asyncapi: 3.0.0\nchannels: {}", "an AsyncAPI document"),
        (r#"{"info": {"_postman_id": "1"}, "item": []}"#, "a Postman collection"),
        (r#"{"$schema": "x", "type": "object"}"#, "a JSON Schema"),
        ("swagger: '2.0'\npaths: {}", "Swagger 2.0"),
        ("<!DOCTYPE html><title>a: b: c</title>", "is HTML"),
        ("openapi: 3.0.0\npaths: {/a: {post: {callbacks: {}}}}", "has `callbacks`"),
        ("openapi: 3.1.0\nwebhooks: {$ref: hooks.yaml}", "bundle the files"),
        ("openapi: 3.1.0\nwebhooks: {}", "has no `webhooks`"),
        ("404 Not Found", "is not an OpenAPI document"),
        ("", "is not an OpenAPI document"),
    ] {
        let why = parse(text).and_then(|document| read(&document)).err().unwrap().0;
        assert!(why.contains(words), "{why}");
    }
}
