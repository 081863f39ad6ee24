//! What a JSON Schema can cost, worked out before it is ever used.
//!
//! A schema's *weight* is the most checks that it can do on any one value within the data. Checking takes
//! a time of at most the weight times the data's size. A recursive schema has no such bound.

use percent_encoding::percent_decode_str;
use regex_syntax::hir::{Hir, HirKind};
use serde_json::{Map, Value};

use crate::Invalid;

pub const MAX_WEIGHT: usize = 300;
/// These three count with every reference followed. They bound the time and the stack for compiling.
const MAX_PARTS: usize = 20_000;
const MAX_PATTERNS: usize = 500;
const MAX_DEPTH: usize = 60;
/// Looking through this many names or listed values costs about as much as one check.
const ENTRIES_A_CHECK: usize = 16;

/// How the schemas under a keyword apply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Applies {
    /// Each of them, perhaps to the same value.
    Together,
    /// Each to another member or item.
    Apart,
}

/// The schemas that stand under `keyword`, if it takes any.
pub(crate) fn parts_under<'a>(keyword: &str, value: &'a Value) -> Option<(Applies, Vec<&'a Value>)> {
    let listed = || value.as_array().map_or(vec![value], |all| all.iter().collect());
    let named = || value.as_object().into_iter().flat_map(Map::values).collect();
    Some(match keyword {
        "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" | "contains" | "propertyNames" => {
            (Applies::Together, listed())
        }
        "patternProperties" | "dependentSchemas" | "dependencies" => (Applies::Together, named()),
        "properties" => (Applies::Apart, named()),
        "items"
        | "prefixItems"
        | "additionalItems"
        | "additionalProperties"
        | "unevaluatedItems"
        | "unevaluatedProperties" => (Applies::Apart, listed()),
        _ => return None,
    })
}

/// What a `$ref` leads to within `root`.
pub(crate) fn follow<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, Invalid> {
    let pointer = reference.strip_prefix('#').filter(|pointer| pointer.is_empty() || pointer.starts_with('/'));
    let pointer = pointer.ok_or_else(|| {
        Invalid(format!("refers to {reference}; a $ref must point within the schema, like #/$defs/name"))
    })?;
    let found = root.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
    found.ok_or_else(|| Invalid(format!("refers to {reference}, which leads to nothing")))
}

/// The weight of checking against each of `schemas`.
pub(crate) fn weigh<'a>(schemas: impl Iterator<Item = &'a Value>) -> Result<usize, Invalid> {
    let (mut weight, mut parts, mut patterns) = (0_usize, 0, 0);
    for root in schemas {
        Invalid::unless(root.is_object() || root.is_boolean(), "is no JSON Schema: it must be an object")?;
        let is_known = |draft: &str| draft.split('/').nth(2) == Some("json-schema.org");
        let rule = "has a $schema that is no draft of json-schema.org; take that out";
        Invalid::unless(root["$schema"].as_str().is_none_or(is_known), rule)?;
        let mut scale = Scale { root, path: Vec::new(), parts, patterns, has_reference: false };
        weight = weight.saturating_add(scale.weigh(root)?);
        let is_draft_4 = root["$schema"].as_str().is_some_and(|draft| draft.contains("draft-04"));
        let ids: &[&str] = if is_draft_4 { &["id"] } else { &["$id"] };
        // An inner $id changes what the references below it mean.
        let rule = "has both a $ref and an inner $id; take out each $id but the outermost";
        Invalid::unless(!scale.has_reference || !children(root).any(|child| has_id(child, ids)), rule)?;
        (parts, patterns) = (scale.parts, scale.patterns);
    }
    Ok(weight)
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_object().into_iter().flat_map(Map::values).chain(value.as_array().into_iter().flatten())
}

fn has_id(value: &Value, ids: &[&str]) -> bool {
    let changes_base = |name: &str| value[name].as_str().is_some_and(|id| !id.starts_with('#'));
    ids.iter().any(|name| changes_base(name)) || children(value).any(|child| has_id(child, ids))
}

struct Scale<'a> {
    root: &'a Value,
    /// The schemas that are being weighed, outermost first.
    path: Vec<&'a Value>,
    parts: usize,
    patterns: usize,
    has_reference: bool,
}

impl<'a> Scale<'a> {
    fn weigh(&mut self, schema: &'a Value) -> Result<usize, Invalid> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(Invalid(format!("has over {MAX_PARTS} parts with its references followed; describe less")));
        }
        if self.path.iter().any(|outer| std::ptr::eq(*outer, schema)) {
            return Err(Invalid::new(
                "is recursive, which can make checking endless; put {} in the place of that $ref",
            ));
        }
        if self.path.len() == MAX_DEPTH {
            return Err(Invalid(format!("is over {MAX_DEPTH} levels deep with its references followed")));
        }
        self.path.push(schema);
        let (mut together, mut apart, mut passes) = (1_usize, 0, 1);
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            together = together.saturating_add(self.own_weight(keyword, value)?);
            // These go through the other keywords again, to see what those covered.
            passes += if keyword.starts_with("unevaluated") { 2 } else { 0 };
            let (applies, parts) = parts_under(keyword, value).unwrap_or((Applies::Apart, Vec::new()));
            for part in parts {
                match (applies, self.weigh(part)?) {
                    (Applies::Together, weight) => together = together.saturating_add(weight),
                    (Applies::Apart, weight) => apart = apart.max(weight),
                }
            }
        }
        self.path.pop();
        Ok(together.saturating_add(apart).saturating_mul(passes))
    }

    /// Without the schemas that stand under it.
    fn own_weight(&mut self, keyword: &str, value: &Value) -> Result<usize, Invalid> {
        match (keyword, value) {
            ("$ref", Value::String(reference)) => {
                self.has_reference = true;
                self.weigh(follow(self.root, reference)?)
            }
            ("$dynamicRef" | "$recursiveRef", _) => Err(Invalid(format!("has a {keyword}; use a plain $ref"))),
            ("pattern", Value::String(pattern)) => self.weigh_pattern(pattern),
            ("patternProperties", Value::Object(patterns)) => {
                patterns.keys().try_fold(0_usize, |sum, pattern| Ok(sum.saturating_add(self.weigh_pattern(pattern)?)))
            }
            // Exact division of floats is slow, and so is hashing whole items.
            ("multipleOf" | "uniqueItems", _) => Ok(20),
            // Strings alone are looked up in a set.
            ("enum", Value::Array(all)) if all.iter().all(Value::is_string) => Ok(0),
            ("enum" | "properties" | "dependentRequired" | "dependentSchemas" | "dependencies", _) => {
                Ok(children(value).count() / ENTRIES_A_CHECK)
            }
            _ => Ok(0),
        }
    }

    fn weigh_pattern(&mut self, pattern: &str) -> Result<usize, Invalid> {
        self.patterns += 1;
        if self.patterns > MAX_PATTERNS {
            return Err(Invalid(format!("has over {MAX_PATTERNS} patterns with its references followed")));
        }
        let parsed = jsonschema_regex::to_standard_regex(pattern).ok().and_then(|text| regex_syntax::parse(&text).ok());
        let rule = || {
            Invalid(format!("has the pattern {pattern}, which is malformed, or has a look-around or a back-reference"))
        };
        Ok(1 + positions(&parsed.ok_or_else(rule)?) / 2)
    }
}

/// At how many places in a pattern a search can be at once.
fn positions(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Literal(text) => text.0.len(),
        HirKind::Repetition(each) => positions(&each.sub).saturating_mul(each.max.unwrap_or(each.min).max(1) as usize),
        kind => kind.subs().iter().map(positions).fold(0, usize::saturating_add).max(1),
    }
}
