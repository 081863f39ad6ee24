//! Reads event types from the `webhooks` of an OpenAPI document.
//!
//! [`parse`] reads the text, and [`read`] makes a [`ImportedType`] type for each name that a webhook is sent under.
//! Each schema is copied out of the document so that it stands alone, and is cut down until the catalog accepts it.
//!
//! A webhook is refused only if it has no usable name or request, or a malformed feature flag. Whatever else cannot be
//! kept is left out, and a *note* says so.

use std::collections::BTreeSet;

use surehook_core::account::feature_flag;
use surehook_core::account::feature_flag::FeatureFlag;
use surehook_core::value::ids::EventType;
use surehook_core::value::invalid::Invalid;

use crate::definition::{
    MAX_CATALOG_BYTES, MAX_DESCRIPTION_CHARS, MAX_EXAMPLES, MAX_TYPE_BYTES, MAX_TYPES, NewDefinition,
};
use crate::exact_json::{ExactJson, Members};
use crate::schema::Schemas;
use crate::schema_cost::follow_reference;
use crate::sent_names::{NAME_EXTENSION, NameClues, Naming, WebhookRequest, choose_names};
use crate::standalone::{Detail, make_standalone};
use crate::yaml;

/// The ever smaller copies to try of a schema that cannot be kept whole. Each pair says whether patterns stay, and how
/// many levels of the data are checked.
const DETAIL_LEVELS: [(bool, Option<usize>); 8] = [
    (true, None),
    (false, None),
    (false, Some(8)),
    (false, Some(5)),
    (false, Some(3)),
    (false, Some(2)),
    (false, Some(1)),
    (false, Some(0)),
];
/// Documents that are mistaken for OpenAPI, each with a field that gives it away.
const OTHER_DOCUMENT_KINDS: [(&str, &str); 6] = [
    ("/asyncapi", "an AsyncAPI document"),
    ("/info/_postman_id", "a Postman collection"),
    ("/item", "a Postman collection"),
    ("/log/entries", "a HAR file"),
    ("/overlay", "an OpenAPI overlay"),
    ("/$schema", "a JSON Schema"),
];
/// How many references in a row are followed.
const MAX_REFERENCE_CHAIN: usize = 10;

/// An event type as an OpenAPI document describes it.
pub struct ImportedType {
    pub name: EventType,
    pub definition: NewDefinition,
    pub feature_flags: Option<Vec<FeatureFlag>>,
    /// Notes for the operator: what had to be left out, and any doubt about the name.
    pub notes: Vec<String>,
}

/// A webhook's key in the document, and the result of reading the webhook. A key is listed once for each name that its
/// webhook is sent under.
pub type Webhook = (String, Result<ImportedType, Invalid>);

/// Parses a document in JSON or YAML.
pub fn parse(text: &str) -> Result<ExactJson, Invalid> {
    let text = text.trim_start_matches('\u{feff}');
    match text.trim_start().chars().next() {
        Some('{') => text.parse().map_err(|error| Invalid(format!("is not JSON: {error}"))),
        Some('<') => Err(Invalid::new("is HTML or XML, and not JSON or YAML; download the raw file")),
        _ => yaml::read(text).map_err(|error| Invalid(format!("is not YAML: {error}"))),
    }
}

/// Reads every webhook of `document`. Fails as a whole only if the document has no webhooks that can be found, or more
/// than the catalog holds.
pub fn read(document: &ExactJson) -> Result<Vec<Webhook>, Invalid> {
    let webhooks = webhooks_in(document)?;
    check_count(webhooks.len())?;
    let operations: Vec<_> = webhooks.values().map(|item| WebhookOperation::read(document, item)).collect();
    let clues = webhooks.keys().zip(&operations).map(|(key, operation)| match operation {
        Ok(operation) => NameClues::find(document, key, &operation.request()),
        Err(_) => NameClues::key_only(key),
    });
    let namings = choose_names(&clues.collect::<Vec<_>>());
    let count = namings.iter().map(|naming| naming.names.len()).sum();
    check_count(count)?;

    // Gives `None` if the types do not fit the catalog. With `is_shared`, each type gets only an equal share of the
    // room that is left.
    let describe_all = |is_shared: bool| {
        let mut results = Vec::new();
        let mut used_names = BTreeSet::new();
        let mut room = MAX_CATALOG_BYTES;
        for ((key, operation), Naming { names, note }) in webhooks.keys().zip(&operations).zip(&namings) {
            for name in names {
                let share = if is_shared { room / (count - results.len()) } else { usize::MAX };
                let mut result = match operation {
                    Ok(_) if !used_names.insert(name) => Err(Invalid(format!(
                        "another webhook is sent as {name} too; describe it once, or give a name in {NAME_EXTENSION}"
                    ))),
                    Ok(operation) => operation.describe(name, share.min(MAX_TYPE_BYTES)),
                    Err(why) => Err(why.clone()),
                };
                if let Ok(described) = &mut result {
                    room = room.checked_sub(described.bytes())?;
                    if let Some(note) = note {
                        described.notes.insert(0, note.clone());
                    }
                }
                results.push((key.clone(), result));
            }
        }
        Some(results)
    };
    let too_large = || Invalid(format!("has webhooks of over {MAX_CATALOG_BYTES} bytes in all, even without schemas"));
    describe_all(false).or_else(|| describe_all(true)).ok_or_else(too_large)
}

fn check_count(count: usize) -> Result<(), Invalid> {
    Invalid::unless(count <= MAX_TYPES, format!("has {count} webhooks, and the most is {MAX_TYPES}"))
}

/// The document's webhooks, by key. If there are none, the error says what the document seems to be.
fn webhooks_in(document: &ExactJson) -> Result<&Members, Invalid> {
    for field in ["webhooks", "x-webhooks"] {
        if let Some(webhooks) = resolve(document, &document[field])?.as_object().filter(|all| !all.is_empty()) {
            return Ok(webhooks);
        }
    }

    if let Some((_, kind)) = OTHER_DOCUMENT_KINDS.iter().find(|(field, _)| document.pointer(field).is_some()) {
        return Err(Invalid(format!("is {kind}, and not an OpenAPI document")));
    }
    let mut operations = document["paths"].children().flat_map(ExactJson::children);
    Err(Invalid::new(if operations.any(|operation| operation.get("callbacks").is_some()) {
        "has `callbacks` but no `webhooks`; move those that are events to `webhooks`, or `x-webhooks` in OpenAPI 3.0"
    } else if document.get("swagger").is_some() {
        "is a Swagger 2.0 document, and has no `x-webhooks`"
    } else if ["openapi", "paths"].iter().any(|field| document.get(field).is_some()) {
        "has no `webhooks`; OpenAPI 3.0 has them under `x-webhooks`"
    } else {
        "is not an OpenAPI document: it has no `openapi` and no `webhooks`"
    }))
}

/// Follows `value` to its target if it is a reference. Any other value is returned as it is.
fn resolve<'a>(document: &'a ExactJson, mut value: &'a ExactJson) -> Result<&'a ExactJson, Invalid> {
    for _ in 0..MAX_REFERENCE_CHAIN {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        let in_other_file = format!("refers to {reference}, which is another file; bundle the files into one");
        Invalid::unless(reference.starts_with('#'), in_other_file)?;
        value = follow_reference(document, reference)?;
    }
    Err(Invalid::new("has references that only lead to further ones"))
}

/// The request that a webhook sends, with the references to its parts followed.
struct WebhookOperation<'a> {
    document: &'a ExactJson,
    /// The webhook's path item, which holds the operation.
    item: &'a ExactJson,
    /// The operation's own object.
    fields: &'a ExactJson,
    parameters: Vec<&'a ExactJson>,
    schema: Option<&'a ExactJson>,
    examples: Vec<&'a ExactJson>,
    notes: Vec<String>,
}

impl<'a> WebhookOperation<'a> {
    fn read(document: &'a ExactJson, item: &'a ExactJson) -> Result<Self, Invalid> {
        let item = resolve(document, item)?;
        let fields = ["post", "put", "patch", "get", "delete"].iter().find_map(|method| item.get(method));
        let fields = resolve(document, fields.ok_or_else(|| Invalid::new("has no `post`"))?)?;
        let parameters = [fields, item].into_iter().flat_map(|object| object["parameters"].items());
        let parameters: Vec<_> = parameters.flat_map(|parameter| resolve(document, parameter)).collect();

        let bodies = &resolve(document, &fields["requestBody"])?["content"];
        let json_body = bodies.members().find(|(kind, _)| kind.contains("json") || *kind == "*/*");
        let mut notes = Vec::new();
        if json_body.is_none() && bodies.members().next().is_some() {
            notes.push("its body is not JSON, so it gets no schema".to_owned());
        }
        let swagger_body = parameters.iter().copied().find(|parameter| parameter["in"].as_str() == Some("body"));
        let body = json_body.map(|(_, body)| body).or(swagger_body);
        let examples = body.map(|body| examples_in(document, body, &mut notes)).unwrap_or_default();
        Ok(Self {
            document,
            item,
            fields,
            parameters,
            schema: body.and_then(|body| body.get("schema")),
            examples,
            notes,
        })
    }

    fn request(&self) -> WebhookRequest<'_> {
        WebhookRequest {
            operation: self.fields,
            schema: self.schema,
            examples: &self.examples,
            parameters: &self.parameters,
        }
    }

    /// Makes the event type `name` of this operation. The schema and the examples are cut until the type has at most
    /// `max_bytes`.
    fn describe(&self, name: &str, max_bytes: usize) -> Result<ImportedType, Invalid> {
        let rule = |why| Invalid(format!("its name {why}; give the name that is sent in {NAME_EXTENSION}"));
        let mut described = ImportedType {
            name: name.parse().map_err(rule)?,
            definition: NewDefinition { deprecated: self.fields["deprecated"].as_bool(), ..NewDefinition::default() },
            feature_flags: self.feature_flags()?,
            notes: self.notes.clone(),
        };

        let mut texts =
            [self.fields, self.item].into_iter().flat_map(|object| [&object["description"], &object["summary"]]);
        let description = texts.find_map(ExactJson::as_str).unwrap_or_default().trim();
        described.definition.description = description.chars().take(MAX_DESCRIPTION_CHARS).collect();
        if described.definition.description.len() < description.len() {
            described.notes.push(format!("its description is cut to {MAX_DESCRIPTION_CHARS} characters"));
        }

        let first_tag = self.fields["tags"].items().first().and_then(ExactJson::as_str);
        match self.fields["x-svix-group-name"].as_str().or(first_tag).map(str::parse).transpose() {
            Ok(group) => described.definition.group = group,
            Err(why) => described.notes.push(format!("it gets no group, since its tag {why}")),
        }

        let schemas = self.schema.and_then(|schema| described.add_schema(self.document, schema, max_bytes));
        described.add_examples(&self.examples, schemas.as_ref(), max_bytes);
        Ok(described)
    }

    /// Reads Svix's feature flags. A malformed flag refuses the webhook, since without the flag every account would see
    /// the type.
    fn feature_flags(&self) -> Result<Option<Vec<FeatureFlag>>, Invalid> {
        let lone = self.fields.get("x-svix-feature-flag").map(|flag| format!("[{flag}]"));
        let Some(list) = self.fields.get("x-svix-feature-flags").map(ToString::to_string).or(lone) else {
            return Ok(None);
        };
        let flags: Vec<FeatureFlag> =
            serde_json::from_str(&list).map_err(|error| Invalid(format!("its feature flag {error}")))?;
        feature_flag::check_flags(&flags).map_err(|why| Invalid(why.to_string()))?;
        Ok(Some(flags))
    }
}

/// Collects the examples of a request body, and adds a note for each that has no value in this file.
fn examples_in<'a>(document: &'a ExactJson, body: &'a ExactJson, notes: &mut Vec<String>) -> Vec<&'a ExactJson> {
    let mut examples = Vec::from_iter(body.get("example"));
    for (name, named) in body["examples"].members() {
        match resolve(document, named).ok().and_then(|named| named.get("value")) {
            Some(example) => examples.push(example),
            None => notes.push(format!("the example {name} is left out, since this file has no `value` for it")),
        }
    }
    // OpenAPI 3.0 may have an example within the schema.
    if examples.is_empty() {
        examples.extend(resolve(document, &body["schema"]).ok().and_then(|schema| schema.get("example")));
    }
    examples
}

impl ImportedType {
    /// The type's size in the catalog.
    fn bytes(&self) -> usize {
        let mut definition = self.definition.to_definition(self.name.clone());
        definition.feature_flags = self.feature_flags.clone().unwrap_or_default();
        definition.summary().bytes
    }

    /// Sets the type's schema to the most detailed copy of `schema` that fits `max_bytes` and compiles, and returns the
    /// compiled copy. If no copy does, the type gets a note and no schema.
    fn add_schema(&mut self, document: &ExactJson, schema: &ExactJson, max_bytes: usize) -> Option<Schemas> {
        let mut annotations = true;
        let mut first_error = None;
        for (patterns, levels) in DETAIL_LEVELS {
            let mut detail = Detail { annotations, patterns, levels };
            let mut copied = self.copy_schema(document, schema, detail);
            if annotations && copied.is_ok() && self.bytes() > max_bytes {
                annotations = false;
                detail.annotations = false;
                copied = self.copy_schema(document, schema, detail);
            }

            let too_large = format!("is over the {max_bytes} bytes that there is room for");
            let compiled = copied.and_then(|notes| {
                Invalid::unless(self.bytes() <= max_bytes, too_large)?;
                Ok((Schemas::compile(&self.definition.to_definition(self.name.clone()).schemas)?, notes))
            });
            match compiled {
                Ok((schemas, notes)) => {
                    self.notes.extend(notes);
                    self.note_cuts(detail, first_error);
                    return Some(schemas);
                }
                Err(why) => first_error = first_error.or(Some(why)),
            }
        }
        self.definition.schema = None;
        self.notes.extend(first_error.map(|why| format!("its schema is left out, since it {why}")));
        None
    }

    /// Sets the type's schema to a standalone copy of `schema`, and returns the notes on that copy.
    fn copy_schema(
        &mut self,
        document: &ExactJson,
        schema: &ExactJson,
        detail: Detail,
    ) -> Result<Vec<String>, Invalid> {
        let (copy, notes) = make_standalone(document, schema, detail)?;
        self.definition.schema = Some(copy);
        Ok(notes)
    }

    /// Adds notes on what `detail` left out. `error` is why the whole schema could not be kept.
    fn note_cuts(&mut self, detail: Detail, error: Option<Invalid>) {
        if !detail.annotations {
            self.notes.push("the descriptions and examples within its schema are left out, for lack of room".into());
        }
        if let Some(why) = error {
            let below =
                detail.levels.map(|levels| format!(", and all that lies over {levels} levels deep in the data"));
            self.notes.push(format!("its schema {why}. So its patterns are left out{}", below.unwrap_or_default()));
        }
    }

    /// Keeps the examples that fit the schema and the remaining room, and adds notes on the others.
    fn add_examples(&mut self, examples: &[&ExactJson], schemas: Option<&Schemas>, max_bytes: usize) {
        let mut room = max_bytes.saturating_sub(self.bytes());
        let mut kept = Vec::new();
        for example in examples {
            if kept.len() == MAX_EXAMPLES {
                self.notes.push(format!("the examples after the first {MAX_EXAMPLES} are left out"));
                break;
            }
            let text = example.to_string();
            let checked = Invalid::unless(text.len() < room, "is larger than there is room for")
                .and_then(|()| example.to_value().map_err(|error| Invalid(format!("cannot be read: {error}"))))
                .and_then(|_| schemas.map_or(Ok(()), |schemas| schemas.check(&text)));
            match checked {
                Ok(()) => {
                    room -= text.len() + 1;
                    kept.push((*example).clone());
                }
                Err(why) => self.notes.push(format!("an example is left out, since it {why}")),
            }
        }
        self.definition.examples = if kept.is_empty() { None } else { Some(kept) };
    }
}

#[cfg(test)]
mod tests;
