//! Makes a schema within an OpenAPI document stand alone, as plain JSON Schema without recursion.
//!
//! What cannot be checked is left out, with a note. The copy is then *looser* than the original: it allows more, and
//! never less.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use surehook_core::value::invalid::Invalid;

use crate::exact_json::{ExactJson, Members};
use crate::pattern_cost;
use crate::schema_cost::{Applies, follow_reference, subschemas_under};

/// The keywords that explain a schema, and check nothing.
const ANNOTATIONS: [&str; 7] = ["$comment", "default", "description", "example", "examples", "externalDocs", "title"];
/// The keywords that say what an object or an array may hold.
const CONTENT_KEYWORDS: [&str; 9] = [
    "additionalItems",
    "additionalProperties",
    "contains",
    "items",
    "patternProperties",
    "prefixItems",
    "properties",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Tells whether a schema is valid in one draft of JSON Schema.
type MetaSchema = fn(&Value) -> bool;

/// The end of each draft's `$schema`, with that draft's meta-schema.
const DRAFTS: [(&str, MetaSchema); 5] = [
    ("json-schema.org/draft-04/schema", jsonschema::draft4::meta::is_valid),
    ("json-schema.org/draft-06/schema", jsonschema::draft6::meta::is_valid),
    ("json-schema.org/draft-07/schema", jsonschema::draft7::meta::is_valid),
    ("json-schema.org/draft/2019-09/schema", jsonschema::draft201909::meta::is_valid),
    ("json-schema.org/draft/2020-12/schema", jsonschema::draft202012::meta::is_valid),
];

/// How much of a schema is copied.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    /// Whether annotations and `x-` extensions are kept.
    pub annotations: bool,
    /// Whether regular expressions are kept.
    pub patterns: bool,
    /// How many levels of the data are checked below its top. `None` for all.
    pub levels: Option<usize>,
}

/// Calls `visit` with each schema that stands right under a keyword of `schema`.
pub(crate) fn for_each_subschema_mut(schema: &mut ExactJson, visit: &mut dyn FnMut(&mut ExactJson)) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        subschemas_mut(keyword, value).into_iter().for_each(&mut *visit);
    }
}

/// The mutable counterpart of [`subschemas_under`].
fn subschemas_mut<'a>(keyword: &str, value: &'a mut ExactJson) -> Vec<&'a mut ExactJson> {
    let Some((_, subschemas)) = subschemas_under(keyword, value) else { return Vec::new() };
    // The value may itself be the keyword's only subschema.
    if subschemas.first().is_some_and(|first| std::ptr::eq(*first, value)) {
        return vec![value];
    }
    match value {
        ExactJson::Array(subschemas) => subschemas.iter_mut().collect(),
        ExactJson::Object(subschemas) => subschemas.values_mut().collect(),
        _ => Vec::new(),
    }
}

/// Returns a copy of `schema` that has all it refers to under its own `$defs`, and a note on each thing that the copy
/// leaves out.
pub(crate) fn make_standalone(
    document: &ExactJson,
    schema: &ExactJson,
    detail: Detail,
) -> Result<(ExactJson, Vec<String>), Invalid> {
    // A schema that is nothing but a reference is replaced by its target.
    let lone_reference = if schema.members().count() == 1 { schema["$ref"].as_str() } else { None };
    let target = lone_reference.and_then(|reference| Some((reference, follow_reference(document, reference).ok()?)));
    let mut copy = target.map_or(schema, |(_, target)| target).clone();

    let mut copier = SchemaCopier {
        document,
        detail,
        is_before_3_1: document.get("swagger").is_some() || version_text(&document["openapi"]).starts_with("3.0"),
        path: Vec::from_iter(target.map(|(reference, _)| reference.to_owned())),
        copies: BTreeMap::new(),
        defs: Members::new(),
        notes: Vec::new(),
    };
    let top = CopyScope { depth: 0, levels: detail.levels, is_valid: jsonschema::draft202012::meta::is_valid };
    copier.convert(&mut copy, top)?;

    if !copier.defs.is_empty()
        && let Some(keywords) = copy.as_object_mut()
    {
        keywords.insert("$defs".into(), ExactJson::object(copier.defs));
    }
    Ok((copy, copier.notes))
}

/// Where a subschema stands within the schema.
#[derive(Clone, Copy)]
struct CopyScope {
    depth: usize,
    /// What is left of [`Detail::levels`].
    levels: Option<usize>,
    /// The meta-schema of the draft that applies here.
    is_valid: MetaSchema,
}

/// The target of a reference, after it has been copied.
#[derive(Clone)]
struct CopiedReference {
    /// The copy's name under `$defs`.
    name: String,
    is_looser: bool,
}

struct SchemaCopier<'a> {
    document: &'a ExactJson,
    detail: Detail,
    is_before_3_1: bool,
    /// The references that are being copied, outermost first.
    path: Vec<String>,
    /// The finished copies, by reference and by the levels that were left when the reference was met.
    copies: BTreeMap<(String, Option<usize>), CopiedReference>,
    /// The `$defs` of the standalone schema.
    defs: Members,
    notes: Vec<String>,
}

impl SchemaCopier<'_> {
    /// Well beyond the depth that a schema may have, and well within the stack.
    const MAX_DEPTH: usize = 100;
    const MAX_DEFS: usize = 1000;

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// The schema that is being copied, as a note names it.
    fn place(&self) -> String {
        self.path.last().map_or("its schema".into(), Clone::clone)
    }

    /// Rewrites `schema` in place into a part of the copy. Returns true if that made it looser.
    fn convert(&mut self, schema: &mut ExactJson, mut scope: CopyScope) -> Result<bool, Invalid> {
        let is_in_bounds = scope.depth < Self::MAX_DEPTH && self.defs.len() < Self::MAX_DEFS;
        Invalid::unless(is_in_bounds, "is too large or too deep with its references followed")?;
        scope.depth += 1;
        let keywords = match schema {
            ExactJson::Object(keywords) => keywords,
            ExactJson::Bool(_) => return Ok(false),
            _ => {
                self.note(format!("a part of {} is no schema, so any value is allowed there", self.place()));
                *schema = json!({}).into();
                return Ok(true);
            }
        };

        keywords.retain(|keyword, _| !["$defs", "definitions", "$id"].contains(&keyword.as_str()));
        if !self.detail.annotations {
            keywords.retain(|keyword, _| !ANNOTATIONS.contains(&keyword.as_str()) && !keyword.starts_with("x-"));
        }
        if self.is_before_3_1 {
            upgrade_from_3_0(keywords);
        }
        match keywords.get("$schema").and_then(ExactJson::as_str).and_then(meta_schema) {
            Some(is_valid) => scope.is_valid = is_valid,
            None => drop(keywords.shift_remove("$schema")),
        }

        let mut is_looser = self.drop_invalid(keywords, scope.is_valid);
        is_looser |= self.drop_patterns(keywords);
        if scope.levels == Some(0) {
            is_looser |= drop_all(keywords, &CONTENT_KEYWORDS);
        }
        let loosened = self.convert_subschemas(keywords, scope)?;
        drop_tightened_keywords(keywords, &loosened);
        Ok(is_looser || !loosened.is_empty())
    }

    /// Converts the target of `$ref` and each subschema. Returns the keywords under which something became looser.
    fn convert_subschemas(&mut self, keywords: &mut Members, scope: CopyScope) -> Result<Vec<String>, Invalid> {
        let mut looser = Vec::new();
        if let Some(reference) = keywords.get("$ref").and_then(ExactJson::as_str) {
            let copied = self.copy(reference, scope)?;
            if copied.as_ref().is_none_or(|copied| copied.is_looser) {
                looser.push("$ref".to_owned());
            }
            match copied {
                Some(CopiedReference { name, .. }) => {
                    keywords.insert("$ref".into(), json!(format!("#/$defs/{name}")).into())
                }
                None => keywords.shift_remove("$ref"),
            };
        }

        for (keyword, value) in keywords {
            let goes_one_level_down = matches!(subschemas_under(keyword, value), Some((Applies::Apart, _)));
            let levels = scope.levels.map(|levels| levels.saturating_sub(goes_one_level_down.into()));
            // A list under `dependencies` holds names, and is no schema.
            let is_schema = |subschema: &&mut ExactJson| keyword != "dependencies" || subschema.as_array().is_none();
            for subschema in subschemas_mut(keyword, value).into_iter().filter(is_schema) {
                if self.convert(subschema, CopyScope { levels, ..scope })? {
                    looser.push(keyword.clone());
                }
            }
        }
        Ok(looser)
    }

    /// Copies the target of `reference` into `$defs`, unless it is there already. `None` if the reference cannot be
    /// followed, or would make the schema recursive.
    fn copy(&mut self, reference: &str, scope: CopyScope) -> Result<Option<CopiedReference>, Invalid> {
        if self.path.iter().any(|outer| outer == reference) {
            self.note(format!("{reference} is recursive, so any value is allowed where it recurs"));
            return Ok(None);
        }
        let key = (reference.to_owned(), scope.levels);
        if let Some(copied) = self.copies.get(&key) {
            return Ok(Some(copied.clone()));
        }
        let Ok(mut copy) = follow_reference(self.document, reference).cloned() else {
            self.note(format!("{reference} is not in this file, so any value is allowed in its place"));
            return Ok(None);
        };

        let last = reference.rsplit('/').next().unwrap_or_default();
        let mut name = last.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_");
        while self.defs.contains_key(&name) {
            name.push('_');
        }
        // Reserve the name before any schema within this one can take it.
        self.defs.insert(name.clone(), ExactJson::Null);
        self.path.push(reference.to_owned());
        let is_looser = self.convert(&mut copy, scope)?;
        self.path.pop();
        self.defs.insert(name.clone(), copy);
        Ok(Some(self.copies.entry(key).or_insert(CopiedReference { name, is_looser }).clone()))
    }

    /// Drops each keyword that is malformed or is a dynamic reference. Returns true if any of them checked something.
    fn drop_invalid(&mut self, keywords: &mut Members, is_valid: MetaSchema) -> bool {
        let are_valid = |keywords: &[(&String, &ExactJson)]| {
            let outline = keywords.iter().map(|(keyword, value)| (*keyword, without_subschemas(keyword, value)));
            ExactJson::object(outline).to_value().is_ok_and(|outline| is_valid(&outline))
        };
        let is_whole_valid = are_valid(&Vec::from_iter(&*keywords));
        let mut is_looser = false;
        keywords.retain(|keyword, value| {
            let is_dynamic = keyword == "$dynamicRef" || keyword == "$recursiveRef";
            if !is_dynamic && (is_whole_valid || are_valid(&[(keyword, value)])) {
                return true;
            }
            let why = if is_dynamic { "cannot be followed" } else { "is malformed" };
            self.note(format!("a `{keyword}` in {} {why}, and is left out", self.place()));
            is_looser |= !ANNOTATIONS.contains(&keyword.as_str());
            false
        });
        is_looser
    }

    /// Drops the patterns that cannot be checked in a bounded time, or are not wanted. Returns true if there were any.
    fn drop_patterns(&mut self, keywords: &mut Members) -> bool {
        let mut is_unusable = |pattern: &str| {
            if !self.detail.patterns {
                return true;
            }
            let is_refused = pattern_cost::parse(pattern).is_err();
            if is_refused {
                let why = "is malformed, or has a look-around or a back-reference";
                self.note(format!("the pattern {pattern} is left out, since it {why}"));
            }
            is_refused
        };

        let mut unusable = Vec::new();
        if keywords.get("pattern").and_then(ExactJson::as_str).is_some_and(&mut is_unusable) {
            unusable.push("pattern");
        }
        if keywords.get("patternProperties").is_some_and(|all| all.members().any(|(name, _)| is_unusable(name))) {
            // The members that those patterns allowed would now count as additional.
            unusable.extend(["patternProperties", "additionalProperties", "unevaluatedProperties"]);
        }
        drop_all(keywords, &unusable)
    }
}

/// The text of a version field, which is a number if YAML had an unquoted `3.0`.
fn version_text(field: &ExactJson) -> String {
    field.as_str().map_or_else(|| field.to_string(), str::to_owned)
}

fn meta_schema(uri: &str) -> Option<MetaSchema> {
    DRAFTS.into_iter().find(|(end, _)| uri.trim_end_matches('#').ends_with(end)).map(|(_, is_valid)| is_valid)
}

/// A keyword's value with its subschemas emptied, since each subschema is validated by itself.
fn without_subschemas(keyword: &str, value: &ExactJson) -> ExactJson {
    match value {
        _ if subschemas_under(keyword, value).is_none() => value.clone(),
        ExactJson::Object(_) => json!({}).into(),
        ExactJson::Array(subschemas) => json!(vec![json!({}); subschemas.len()]).into(),
        _ => value.clone(),
    }
}

/// Drops the keywords `names`. Returns true if any of them was there.
fn drop_all(keywords: &mut Members, names: &[&str]) -> bool {
    let before = keywords.len();
    keywords.retain(|keyword, _| !names.contains(&keyword.as_str()));
    keywords.len() < before
}

/// Drops or rewrites the keywords that would refuse good data, given that subschemas under the `loosened` keywords
/// allow more. For example, `not` refuses more once its subschema allows more.
fn drop_tightened_keywords(keywords: &mut Members, loosened: &[String]) {
    for keyword in loosened {
        let dependent: &[&str] = match keyword.as_str() {
            "not" => &["not"],
            "if" => &["if", "then", "else", "unevaluatedItems", "unevaluatedProperties"],
            "contains" => &["maxContains"],
            "$ref" | "allOf" | "anyOf" | "oneOf" | "then" | "else" | "dependentSchemas" => {
                &["unevaluatedItems", "unevaluatedProperties"]
            }
            _ => &[],
        };
        drop_all(keywords, dependent);
    }

    // `oneOf` refuses data that fits several alternatives, so it becomes `anyOf` where they may overlap. They may also
    // overlap where a `discriminator` was meant to choose among them.
    let may_overlap = keywords.contains_key("discriminator") || loosened.iter().any(|keyword| keyword == "oneOf");
    if !may_overlap {
        return;
    }
    let Some(alternatives) = keywords.shift_remove("oneOf") else { return };
    // An `anyOf` that was there already must still hold, so it moves into `allOf`.
    if let Some(earlier) = keywords.insert("anyOf".into(), alternatives)
        && let ExactJson::Array(all) = keywords.entry("allOf".into()).or_insert(ExactJson::Array(Vec::new()))
    {
        all.push(ExactJson::object([("anyOf", earlier)]));
    }
}

/// Rewrites what OpenAPI 3.0 says in other words than JSON Schema: `nullable`, and exclusive bounds as flags.
fn upgrade_from_3_0(keywords: &mut Members) {
    // OpenAPI 3.0 ignores what stands beside a reference. But many authors write `nullable` there, and mean it.
    if keywords.contains_key("$ref") {
        keywords.retain(|keyword, _| keyword == "$ref" || keyword == "nullable");
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(exclusive).and_then(ExactJson::as_bool).is_some()
            && keywords.shift_remove(exclusive) == Some(ExactJson::Bool(true))
            && let Some(bound) = keywords.shift_remove(bound)
        {
            keywords.insert(exclusive.into(), bound);
        }
    }
    if keywords.shift_remove("nullable") == Some(ExactJson::Bool(true)) {
        let alternatives = vec![json!({"type": "null"}).into(), ExactJson::object(std::mem::take(keywords))];
        keywords.insert("anyOf".into(), ExactJson::Array(alternatives));
    }
}
