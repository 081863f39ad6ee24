//! Reads event types from the `webhooks` of an OpenAPI document.
//!
//! A webhook is refused only if it has no usable name or request. Whatever else cannot be kept is left out and named.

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
use crate::schema_cost::follow;
use crate::sent_names::{Clues, NAME_EXTENSION, Naming, Request, namings};
use crate::standalone::{Detail, standing_alone};
use crate::yaml;

/// Ever less of a schema, for one that cannot be kept whole: whether its patterns stay, and how many levels.
const CUTS: [(bool, Option<usize>); 8] = [
    (true, None),
    (false, None),
    (false, Some(8)),
    (false, Some(5)),
    (false, Some(3)),
    (false, Some(2)),
    (false, Some(1)),
    (false, Some(0)),
];
/// A field by which each kind of document is known.
const OTHER_KINDS: [(&str, &str); 6] = [
    ("/asyncapi", "an AsyncAPI document"),
    ("/info/_postman_id", "a Postman collection"),
    ("/item", "a Postman collection"),
    ("/log/entries", "a HAR file"),
    ("/overlay", "an OpenAPI overlay"),
    ("/$schema", "a JSON Schema"),
];

pub struct Described {
    pub name: EventType,
    pub definition: NewDefinition,
    pub feature_flags: Option<Vec<FeatureFlag>>,
    /// What had to be left out.
    pub notes: Vec<String>,
}

/// Its key in the document, and what came of reading it. A key stands once for each name that it is sent under.
pub type Webhook = (String, Result<Described, Invalid>);

/// JSON or YAML.
pub fn parse(text: &str) -> Result<ExactJson, Invalid> {
    let text = text.trim_start_matches('\u{feff}');
    match text.trim_start().chars().next() {
        Some('{') => text.parse().map_err(|error| Invalid(format!("is not JSON: {error}"))),
        Some('<') => Err(Invalid::new("is HTML or XML, and not JSON or YAML; download the raw file")),
        _ => yaml::read(text).map_err(|error| Invalid(format!("is not YAML: {error}"))),
    }
}

pub fn read(document: &ExactJson) -> Result<Vec<Webhook>, Invalid> {
    let webhooks = webhooks_in(document)?;
    check_count(webhooks.len())?;
    let operations: Vec<_> = webhooks.values().map(|item| Operation::read(document, item)).collect();
    let clues = webhooks.keys().zip(&operations).map(|(key, operation)| match operation {
        Ok(operation) => Clues::of(document, key, &operation.request()),
        Err(_) => Clues::none(key),
    });
    let namings = namings(&clues.collect::<Vec<_>>());
    let count = namings.iter().map(|naming| naming.names.len()).sum();
    check_count(count)?;

    // `None` if the types do not fit the catalog. With `is_shared`, each gets only its share of the room that is left.
    let describe_all = |is_shared: bool| {
        let mut described = Vec::new();
        let mut taken = BTreeSet::new();
        let mut room = MAX_CATALOG_BYTES;
        for ((key, operation), Naming { names, note }) in webhooks.keys().zip(&operations).zip(&namings) {
            for name in names {
                let share = if is_shared { room / (count - described.len()) } else { usize::MAX };
                let mut one = match operation {
                    Ok(_) if !taken.insert(name) => Err(Invalid(format!(
                        "another webhook is sent as {name} too; describe it once, or give a name in {NAME_EXTENSION}"
                    ))),
                    Ok(operation) => operation.describe(name, share.min(MAX_TYPE_BYTES)),
                    Err(why) => Err(why.clone()),
                };
                if let Ok(one) = &mut one {
                    room = room.checked_sub(one.bytes())?;
                    one.notes.splice(..0, note.clone());
                }
                described.push((key.clone(), one));
            }
        }
        Some(described)
    };
    let too_large = || Invalid(format!("has webhooks of over {MAX_CATALOG_BYTES} bytes in all, even without schemas"));
    describe_all(false).or_else(|| describe_all(true)).ok_or_else(too_large)
}

fn check_count(count: usize) -> Result<(), Invalid> {
    Invalid::unless(count <= MAX_TYPES, format!("has {count} webhooks, and the most is {MAX_TYPES}"))
}

fn webhooks_in(document: &ExactJson) -> Result<&Members, Invalid> {
    for field in ["webhooks", "x-webhooks"] {
        if let Some(webhooks) = resolved(document, &document[field])?.as_object().filter(|all| !all.is_empty()) {
            return Ok(webhooks);
        }
    }
    if let Some((_, kind)) = OTHER_KINDS.iter().find(|(field, _)| document.pointer(field).is_some()) {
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

/// What `value` stands for, if it is a reference.
fn resolved<'a>(document: &'a ExactJson, mut value: &'a ExactJson) -> Result<&'a ExactJson, Invalid> {
    for _ in 0..10 {
        let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
        let in_other_file = format!("refers to {reference}, which is another file; bundle the files into one");
        Invalid::unless(reference.starts_with('#'), in_other_file)?;
        value = follow(document, reference)?;
    }
    Err(Invalid::new("has references that only lead to further ones"))
}

/// The request that a webhook sends, with the references to its parts followed.
struct Operation<'a> {
    document: &'a ExactJson,
    item: &'a ExactJson,
    fields: &'a ExactJson,
    parameters: Vec<&'a ExactJson>,
    schema: Option<&'a ExactJson>,
    examples: Vec<&'a ExactJson>,
    notes: Vec<String>,
}

impl<'a> Operation<'a> {
    fn read(document: &'a ExactJson, item: &'a ExactJson) -> Result<Self, Invalid> {
        let item = resolved(document, item)?;
        let fields = ["post", "put", "patch", "get", "delete"].iter().find_map(|method| item.get(method));
        let fields = resolved(document, fields.ok_or_else(|| Invalid::new("has no `post`"))?)?;
        let parameters = [fields, item].into_iter().flat_map(|of| of["parameters"].items());
        let parameters: Vec<_> = parameters.flat_map(|parameter| resolved(document, parameter)).collect();

        let bodies = &resolved(document, &fields["requestBody"])?["content"];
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

    fn request(&self) -> Request<'_> {
        Request { operation: self.fields, schema: self.schema, examples: &self.examples, parameters: &self.parameters }
    }

    /// Its schema and examples are cut until the type has at most `max_bytes`.
    fn describe(&self, name: &str, max_bytes: usize) -> Result<Described, Invalid> {
        let rule = |why| Invalid(format!("its name {why}; give the name that is sent in {NAME_EXTENSION}"));
        let mut described = Described {
            name: name.parse().map_err(rule)?,
            definition: NewDefinition { deprecated: self.fields["deprecated"].as_bool(), ..NewDefinition::default() },
            feature_flags: self.feature_flags()?,
            notes: self.notes.clone(),
        };
        let mut texts = [self.fields, self.item].into_iter().flat_map(|of| [&of["description"], &of["summary"]]);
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
        let schemas = self.schema.and_then(|schema| described.take_schema(self.document, schema, max_bytes));
        described.take_examples(&self.examples, schemas.as_ref(), max_bytes);
        Ok(described)
    }

    /// A malformed flag refuses the webhook, since without it every account would see the type.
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

fn examples_in<'a>(document: &'a ExactJson, body: &'a ExactJson, notes: &mut Vec<String>) -> Vec<&'a ExactJson> {
    let mut examples = Vec::from_iter(body.get("example"));
    for (name, named) in body["examples"].members() {
        match resolved(document, named).ok().and_then(|named| named.get("value")) {
            Some(example) => examples.push(example),
            None => notes.push(format!("the example {name} is left out, since this file has no `value` for it")),
        }
    }
    // OpenAPI 3.0 has one within the schema.
    if examples.is_empty() {
        examples.extend(resolved(document, &body["schema"]).ok().and_then(|schema| schema.get("example")));
    }
    examples
}

impl Described {
    /// Its size in the catalog.
    fn bytes(&self) -> usize {
        let mut definition = self.definition.named(self.name.clone());
        definition.feature_flags = self.feature_flags.clone().unwrap_or_default();
        definition.summary().bytes
    }

    /// Takes as much of `schema` as can be saved.
    fn take_schema(&mut self, document: &ExactJson, schema: &ExactJson, max_bytes: usize) -> Option<Schemas> {
        let mut annotations = true;
        let mut first_refusal = None;
        for (patterns, levels) in CUTS {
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
                Ok((Schemas::compile(&self.definition.named(self.name.clone()).schemas)?, notes))
            });
            match compiled {
                Ok((schemas, notes)) => {
                    self.notes.extend(notes);
                    self.note_cuts(detail, first_refusal);
                    return Some(schemas);
                }
                Err(why) => first_refusal = first_refusal.or(Some(why)),
            }
        }
        self.definition.schema = None;
        self.notes.extend(first_refusal.map(|why| format!("its schema is left out, since it {why}")));
        None
    }

    /// Gives the notes on the copy.
    fn copy_schema(
        &mut self,
        document: &ExactJson,
        schema: &ExactJson,
        detail: Detail,
    ) -> Result<Vec<String>, Invalid> {
        let (copy, notes) = standing_alone(document, schema, detail)?;
        self.definition.schema = Some(copy);
        Ok(notes)
    }

    /// `refusal` is why the whole schema could not be taken.
    fn note_cuts(&mut self, detail: Detail, refusal: Option<Invalid>) {
        if !detail.annotations {
            self.notes.push("the descriptions and examples within its schema are left out, for lack of room".into());
        }
        if let Some(why) = refusal {
            let below =
                detail.levels.map(|levels| format!(", and all that lies over {levels} levels deep in the data"));
            self.notes.push(format!("its schema {why}. So its patterns are left out{}", below.unwrap_or_default()));
        }
    }

    fn take_examples(&mut self, examples: &[&ExactJson], schemas: Option<&Schemas>, max_bytes: usize) {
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
        self.definition.examples = Some(kept).filter(|all| !all.is_empty());
    }
}

#[cfg(test)]
mod tests;
