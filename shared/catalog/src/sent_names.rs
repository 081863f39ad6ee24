//! Works out the names under which the webhooks of an OpenAPI document are sent.
//!
//! A webhook's key is often only a label. The name then stands in a field of the body, or in a header: a *clue*. But a
//! field such as `type` may as well be part of the data. Where that is in doubt, the key is used as the name, and a
//! note says so.

use std::collections::{BTreeMap, BTreeSet};

use surehook_core::value::ids::is_event_type;

use crate::exact_json::ExactJson;
use crate::schema_cost::follow_reference;

/// The extension by which an operation gives its name, overriding every clue.
pub(crate) const NAME_EXTENSION: &str = "x-event-type";
/// Fields that name the event, in lower case and without punctuation. A header's name may end in one of these.
const NAME_FIELDS: [&str; 12] = [
    "eventtype",
    "eventname",
    "event",
    "eventcode",
    "eventkey",
    "topic",
    "webhooktype",
    "webhookevent",
    "webhookeventtype",
    "notificationtype",
    "detailtype",
    "trigger",
];
/// Fields that may name the event, or something else.
const VAGUE_FIELDS: [&str; 5] = ["type", "name", "kind", "action", "code"];
/// Words that a label adds to a name.
const FILLER_WORDS: [&str; 7] = ["on", "webhook", "webhooks", "event", "events", "notification", "callback"];
/// How many schemas are looked at for one field.
const MAX_VISITS: usize = 2000;
/// How many values a note lists.
const MAX_LISTED: usize = 5;

type Names = BTreeSet<String>;

/// What a document says about the name of one webhook.
pub(crate) struct NameClues {
    key: String,
    /// The name in [`NAME_EXTENSION`].
    explicit_name: Option<String>,
    /// The clues, strongest first: those from a schema come before those from examples.
    clues: Vec<Clue>,
}

/// A field or a header that may hold the webhook's name, with the values that it can have.
struct Clue {
    field: &'static str,
    values: Names,
    /// Whether the values come from examples only. Otherwise a schema allows no other values.
    is_example: bool,
}

/// The names to register for one webhook, with a note if the operator should check them.
pub(crate) struct Naming {
    pub names: Vec<String>,
    pub note: Option<String>,
}

/// The parts of a webhook in which its name can stand.
pub(crate) struct WebhookRequest<'a> {
    pub operation: &'a ExactJson,
    pub schema: Option<&'a ExactJson>,
    pub examples: &'a [&'a ExactJson],
    pub parameters: &'a [&'a ExactJson],
}

impl NameClues {
    /// No clues, for a webhook of which only the key is known.
    pub(crate) fn key_only(key: &str) -> Self {
        Self { key: key.to_owned(), explicit_name: None, clues: Vec::new() }
    }

    /// Collects the clues in a webhook's schema, headers and examples.
    pub(crate) fn find(document: &ExactJson, key: &str, request: &WebhookRequest<'_>) -> Self {
        let mut clues = Vec::new();
        for field in NAME_FIELDS.into_iter().chain(VAGUE_FIELDS) {
            let mut search = ValueSearch { document, visits_left: MAX_VISITS };
            let is_header_for_field = |parameter: &&&ExactJson| {
                let name = normalized(parameter["name"].as_str().unwrap_or_default());
                parameter["in"].as_str() == Some("header") && NAME_FIELDS.contains(&field) && name.ends_with(field)
            };
            let in_body = request.schema.and_then(|schema| search.allowed_strings(schema, Some(field), 0));
            let header = request.parameters.iter().find(is_header_for_field);
            let in_header = header.and_then(|header| search.allowed_strings(&header["schema"], None, 0));
            clues.extend(in_body.or(in_header).map(|values| Clue { field, values, is_example: false }));

            let shown = request.examples.iter().filter_map(|example| find_member(example, field)?.as_str());
            clues.push(Clue { field, values: shown.map(str::to_owned).collect(), is_example: true });
        }
        clues.retain(|clue| !clue.values.is_empty() && clue.values.iter().all(|value| is_event_type(value)));
        clues.sort_by_key(|clue| clue.is_example);
        Self {
            key: key.to_owned(),
            explicit_name: request.operation[NAME_EXTENSION].as_str().map(str::to_owned),
            clues,
        }
    }

    /// Chooses the webhook's names. `is_unique` says whether no other webhook lays claim to a value.
    fn choose(&self, is_unique: impl Fn(&Clue, &String) -> bool) -> Naming {
        let key = &self.key;
        if let Some(name) = &self.explicit_name {
            return Naming { names: vec![name.clone()], note: None };
        }

        // A clue confirms the key.
        if let Some(clue) = self.clues.iter().find(|clue| clue.values.contains(key)) {
            let others = Vec::from_iter(clue.values.iter().filter(|value| *value != key && is_unique(clue, value)));
            let note = (!others.is_empty()).then(|| {
                format!("its {} may also be {}, which no webhook describes", clue.field, list_for_note(others))
            });
            return Naming { names: vec![key.clone()], note };
        }

        // A clue spells the key differently, or has names that belong to this webhook alone.
        let respelt = self.clues.iter().find_map(|clue| Some((clue, vec![clue.respelling_of(key)?.clone()])));
        let unique_names = || {
            let mut unique = self.clues.iter().filter(|clue| clue.values.iter().all(|value| is_unique(clue, value)));
            let clue = unique.find(|clue| clue.names_the_event(key))?;
            Some((clue, Vec::from_iter(clue.values.iter().cloned())))
        };
        if let Some((clue, names)) = respelt.or_else(unique_names) {
            let note = format!("it is registered as {}, which is sent as its {}", list_for_note(&names), clue.field);
            return Naming { names, note: Some(note) };
        }

        // No clue is strong enough, so the key stays.
        let is_doubtful =
            |clue: &&Clue| !clue.is_vague() || !is_dotted(key) || clue.values.iter().all(|value| is_dotted(value));
        let note = self.clues.iter().find(is_doubtful).map(|clue| {
            let sent = format!("its {} is sent as {}", clue.field, list_for_note(&clue.values));
            format!(
                "it is registered under its key, but {sent}; if you publish another name, give that in {NAME_EXTENSION}"
            )
        });
        Naming { names: vec![key.clone()], note }
    }
}

impl Clue {
    fn is_vague(&self) -> bool {
        VAGUE_FIELDS.contains(&self.field)
    }

    /// The value that has the same words as `key`, as `parcel.shipped` does for `onParcelShipped`.
    fn respelling_of(&self, key: &str) -> Option<&String> {
        let label = words(key);
        let is_conclusive = label.len() > 1 || !self.is_vague();
        self.values.iter().find(|value| is_conclusive && words(value).concat() == label.concat())
    }

    /// Whether the clue's values are whole names of events, and neither data nor parts of a name.
    fn names_the_event(&self, key: &str) -> bool {
        let label = words(key);
        let is_related = self.values.iter().flat_map(|value| words(value)).any(|word| label.contains(&word));
        let are_dotted = self.values.iter().all(|value| is_dotted(value));
        if is_dotted(key) {
            // Examples are often copied from another webhook, so an example does not overrule a key that looks like a
            // name.
            return are_dotted && !self.is_example && (is_related || !self.is_vague());
        }
        if self.is_vague() {
            return are_dotted && (is_related || self.values.len() == 1);
        }
        !is_related || self.values.iter().all(|value| words(value).len() > 1)
    }
}

/// Chooses the names of each of `webhooks`. A value that several webhooks share is a category, and names none of them.
pub(crate) fn choose_names(webhooks: &[NameClues]) -> Vec<Naming> {
    let keys: BTreeSet<&String> = webhooks.iter().map(|webhook| &webhook.key).collect();
    let mut claims: BTreeMap<(bool, &String), usize> = BTreeMap::new();
    for webhook in webhooks {
        let values = webhook.clues.iter().flat_map(|clue| clue.values.iter().map(|value| (clue.is_example, value)));
        for claim in BTreeSet::from_iter(values) {
            *claims.entry(claim).or_default() += 1;
        }
    }
    let is_unique = |clue: &Clue, value: &String| !keys.contains(value) && claims[&(clue.is_example, value)] == 1;
    webhooks.iter().map(|webhook| webhook.choose(is_unique)).collect()
}

/// A bounded search of a schema for the strings that it allows.
struct ValueSearch<'a> {
    document: &'a ExactJson,
    visits_left: usize,
}

impl ValueSearch<'_> {
    const MAX_DEPTH: usize = 12;

    /// The only strings that `schema` allows in `field`, or as the value itself if `field` is `None`. Returns `None` if
    /// the search finds no such limit.
    fn allowed_strings(&mut self, schema: &ExactJson, field: Option<&str>, depth: usize) -> Option<Names> {
        if depth >= Self::MAX_DEPTH {
            return None;
        }
        self.visits_left = self.visits_left.checked_sub(1)?;

        let direct = match field {
            Some(field) => {
                find_member(&schema["properties"], field).and_then(|part| self.allowed_strings(part, None, depth + 1))
            }
            None => {
                let literals = schema["enum"].items().iter().chain(schema.get("const")).filter_map(ExactJson::as_str);
                Some(Names::from_iter(literals.map(str::to_owned))).filter(|names| !names.is_empty())
            }
        };
        let mut limits = Vec::from_iter(direct);

        let target = schema["$ref"].as_str().and_then(|reference| follow_reference(self.document, reference).ok());
        // A body may be a list of events.
        let item = if field.is_some() { schema.get("items") } else { None };
        for part in target.into_iter().chain(item).chain(schema["allOf"].items()) {
            limits.extend(self.allowed_strings(part, field, depth + 1));
        }
        for alternatives in ["oneOf", "anyOf"].into_iter().filter_map(|keyword| schema.get(keyword)) {
            let each: Option<Vec<Names>> =
                alternatives.items().iter().map(|part| self.allowed_strings(part, field, depth + 1)).collect();
            limits.extend(each.map(|each| each.into_iter().flatten().collect()));
        }
        limits.into_iter().min_by_key(Names::len)
    }
}

/// The member of `object` that is called `field`, in any spelling.
fn find_member<'a>(object: &'a ExactJson, field: &str) -> Option<&'a ExactJson> {
    object.members().find(|(name, _)| normalized(name) == field).map(|(_, value)| value)
}

/// The letters and digits of `name`, in lower case.
fn normalized(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Whether `name` looks like an event type with several segments, such as `order.paid` or `orders/paid`.
fn is_dotted(name: &str) -> bool {
    is_event_type(name) && name.contains(['.', '/', ':'])
}

/// The words of `name`, in lower case and without filler words. Punctuation or a capital letter starts a new word.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        if letter.is_ascii_uppercase() && before.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    let words = spaced.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty() && !FILLER_WORDS.contains(word)).map(str::to_owned).collect()
}

/// Joins the first few `values` with commas, and says how many more there are.
fn list_for_note<'a>(values: impl IntoIterator<Item = &'a String>) -> String {
    let values: Vec<&str> = values.into_iter().map(String::as_str).collect();
    match values.split_at_checked(MAX_LISTED) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => values.join(", "),
    }
}
