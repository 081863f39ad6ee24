//! Makes a schema within an OpenAPI document stand alone, as plain JSON Schema without recursion.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::Invalid;
use crate::schema_cost::{follow, parts_under};

/// Calls `visit` with each schema that stands right under a keyword of `schema`.
pub(crate) fn each_part_mut(schema: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let Some((_, parts)) = parts_under(keyword, value) else { continue };
        let is_its_own_part = parts.first().is_some_and(|first| std::ptr::eq(*first, value));
        match value {
            _ if is_its_own_part => visit(value),
            Value::Array(parts) => parts.iter_mut().for_each(&mut *visit),
            Value::Object(parts) => parts.values_mut().for_each(&mut *visit),
            _ => {}
        }
    }
}

/// A copy of `schema` with all that it refers to under its own `$defs`.
pub(crate) fn standing_alone(document: &Value, schema: &Value, notes: &mut Vec<String>) -> Result<Value, Invalid> {
    let is_lone_reference = schema.as_object().is_some_and(|keywords| keywords.len() == 1);
    let reference = schema["$ref"].as_str().filter(|_| is_lone_reference);
    let mut copy = reference.map_or(Ok(schema), |reference| follow(document, reference))?.clone();
    let is_3_0 = document["openapi"].as_str().is_some_and(|version| version.starts_with("3.0"));
    let path = Vec::from_iter(reference.map(str::to_owned));
    let mut copier =
        Copier { document, is_3_0, path, depth: 0, names: BTreeMap::new(), defs: Map::new(), has_cut: false, notes };
    copier.adopt(&mut copy)?;
    copier.defs.values_mut().chain([&mut copy]).for_each(|part| loosen(part, copier.has_cut));
    if !copier.defs.is_empty() {
        copy["$defs"] = copier.defs.into();
    }
    Ok(copy)
}

/// Turns `oneOf` into `anyOf` where good data may fit several alternatives. It may where a `discriminator` was
/// meant to choose among them, and anywhere once a recursion has been cut.
fn loosen(schema: &mut Value, everywhere: bool) {
    each_part_mut(schema, &mut |part| loosen(part, everywhere));
    let Some(keywords) = schema.as_object_mut().filter(|all| everywhere || all.contains_key("discriminator")) else {
        return;
    };
    if let Some(alternatives) = keywords.remove("oneOf")
        && let Some(earlier) = keywords.insert("anyOf".into(), alternatives)
        && let Value::Array(all) = keywords.entry("allOf").or_insert(json!([]))
    {
        all.push(json!({"anyOf": earlier}));
    }
}

struct Copier<'a> {
    document: &'a Value,
    is_3_0: bool,
    /// The references that are being copied, outermost first.
    path: Vec<String>,
    depth: usize,
    /// Under which name in `defs` each reference has been copied.
    names: BTreeMap<String, String>,
    defs: Map<String, Value>,
    has_cut: bool,
    notes: &'a mut Vec<String>,
}

impl Copier<'_> {
    /// Well past what a schema may have, and well within the stack.
    const MAX_DEPTH: usize = 100;
    const MAX_DEFS: usize = 1000;

    fn adopt(&mut self, schema: &mut Value) -> Result<(), Invalid> {
        let Some(keywords) = schema.as_object_mut() else { return Ok(()) };
        let is_in_bounds = self.depth < Self::MAX_DEPTH && self.names.len() < Self::MAX_DEFS;
        Invalid::unless(is_in_bounds, "is too large or too deep with its references followed")?;
        self.depth += 1;
        keywords.retain(|keyword, _| !["$defs", "definitions", "$id"].contains(&keyword.as_str()));
        if self.is_3_0 {
            modernize(keywords);
        }
        if let Some(Value::String(reference)) = keywords.remove("$ref") {
            keywords.extend(self.copy(&reference)?.map(|name| ("$ref".into(), json!(format!("#/$defs/{name}")))));
        }
        let mut adopted = Ok(());
        each_part_mut(schema, &mut |part| adopted = adopted.clone().and_then(|()| self.adopt(part)));
        self.depth -= 1;
        adopted
    }

    /// The name of the copy, or `None` where the schema would become recursive.
    fn copy(&mut self, reference: &str) -> Result<Option<String>, Invalid> {
        if self.path.iter().any(|outer| outer == reference) {
            let note = format!("{reference} is recursive, so any value is allowed where it recurs");
            self.notes.extend((!self.notes.contains(&note)).then_some(note));
            self.has_cut = true;
            return Ok(None);
        }
        if !self.names.contains_key(reference) {
            let last = reference.rsplit('/').next().unwrap_or_default();
            let mut name = last.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_");
            while self.names.values().any(|taken| *taken == name) {
                name.push('_');
            }
            self.names.insert(reference.to_owned(), name.clone());
            let mut copy = follow(self.document, reference)?.clone();
            self.path.push(reference.to_owned());
            self.adopt(&mut copy)?;
            self.path.pop();
            self.defs.insert(name, copy);
        }
        Ok(self.names.get(reference).cloned())
    }
}

/// OpenAPI 3.0 says some things in other words than JSON Schema does.
fn modernize(keywords: &mut Map<String, Value>) {
    // It ignores what stands beside a reference. But many write `nullable` there, and mean it.
    if keywords.contains_key("$ref") {
        keywords.retain(|keyword, _| keyword == "$ref" || keyword == "nullable");
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(exclusive).is_some_and(Value::is_boolean)
            && keywords.remove(exclusive) == Some(json!(true))
            && let Some(bound) = keywords.remove(bound)
        {
            keywords.insert(exclusive.into(), bound);
        }
    }
    if keywords.remove("nullable") == Some(json!(true)) {
        *keywords = Map::from_iter([("anyOf".into(), json!([{"type": "null"}, keywords]))]);
    }
}
