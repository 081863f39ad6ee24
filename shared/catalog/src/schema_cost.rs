//! What a JSON Schema can cost, worked out before it is ever used.
//!
//! A schema's *weight* is the most checks that it can do on any one value within the data. Checking takes
//! a time of at most the weight times the data's size. A recursive schema has no such bound.

use percent_encoding::percent_decode_str;
use surehook_core::value::invalid::Invalid;

use crate::exact_json::ExactJson;
use crate::pattern_cost;
use crate::pattern_cost::{PATTERN_CACHE_BYTES, PatternScale, ranges_in};

/// With it, the largest event takes under half a second of one core. The API has a seventh of a core, for 20 seconds.
pub(crate) const MAX_WEIGHT: usize = 300;
/// These three count with every reference followed. They bound the time and the stack for compiling.
const MAX_PARTS: usize = 20_000;
const MAX_PATTERNS: usize = 200;
const MAX_DEPTH: usize = 60;
/// The ranges of characters in all patterns, with repetitions written out. `\p{L}` alone has about 700.
const MAX_RANGES: usize = 50_000;
/// Comparing with this many listed values or names costs about as much as one check.
const COMPARISONS_A_CHECK: usize = 2;
/// Looking through this many of a schema's `properties` costs about as much as one check.
const PROPERTIES_A_CHECK: usize = 16;
/// The keywords that each make one comparison on a number. Numbers are the values of which data can hold most.
const COMPARING: [&str; 6] = ["const", "exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum", "type"];

/// How the schemas under a keyword apply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Applies {
    /// Each of them, perhaps to the same value.
    Together,
    /// Each to another member or item.
    Apart,
}

/// The schemas that stand under `keyword`, if it takes any.
pub(crate) fn parts_under<'a>(keyword: &str, value: &'a ExactJson) -> Option<(Applies, Vec<&'a ExactJson>)> {
    let listed = || value.as_array().map_or(vec![value], |all| all.iter().collect());
    let named = || value.members().map(|(_, part)| part).collect();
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
pub(crate) fn follow<'a>(root: &'a ExactJson, reference: &str) -> Result<&'a ExactJson, Invalid> {
    let pointer = reference.strip_prefix('#').filter(|pointer| pointer.is_empty() || pointer.starts_with('/'));
    let pointer = pointer.ok_or_else(|| {
        Invalid(format!("refers to {reference}; a $ref must point within the schema, like #/$defs/name"))
    })?;
    let found = root.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
    found.ok_or_else(|| Invalid(format!("refers to {reference}, which leads to nothing")))
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub weight: usize,
    /// Finding the place of a fault keeps every error of every alternative. This many, for each value in the data.
    /// It is 0 without alternatives, since the first error then ends the search.
    pub errors: usize,
    parts: usize,
    patterns: usize,
    ranges: usize,
}

impl Cost {
    /// Roughly, once the schemas are compiled and have been used.
    pub(crate) fn memory_bytes(&self) -> usize {
        self.parts * 500 + self.ranges * 100 + self.patterns * 2 * PATTERN_CACHE_BYTES
    }
}

/// Of checking against each of `schemas`.
pub(crate) fn cost_of<'a>(
    schemas: impl Iterator<Item = &'a ExactJson>,
    mut patterns: PatternScale,
) -> Result<Cost, Invalid> {
    let mut cost = Cost::default();
    for root in schemas {
        Invalid::unless(
            matches!(root, ExactJson::Object(_) | ExactJson::Bool(_)),
            "is no JSON Schema: it must be an object",
        )?;
        let is_known = |draft: &str| draft.split('/').nth(2) == Some("json-schema.org");
        let rule = "has a $schema that is no draft of json-schema.org; take that out";
        Invalid::unless(root["$schema"].as_str().is_none_or(is_known), rule)?;
        let mut scale = Scale {
            root,
            patterns: &mut patterns,
            path: Vec::new(),
            cost,
            has_reference: false,
            has_alternatives: false,
        };
        let Weight { checks, errors } = scale.weigh(root)?;
        // An inner $id changes what the references below it mean. Draft 4 calls it `id`, and any part can switch to that.
        let ids: &[&str] = if root.to_string().contains("draft-04") { &["$id", "id"] } else { &["$id"] };
        let rule = "has both a $ref and an inner $id; take out each $id but the outermost";
        Invalid::unless(!scale.has_reference || !root.children().any(|child| has_id(child, ids)), rule)?;
        let errors = cost.errors.max(if scale.has_alternatives { errors } else { 0 });
        cost = Cost { weight: cost.weight.saturating_add(checks), errors, ..scale.cost };
    }
    Ok(cost)
}

/// How many values it is made of.
fn size_of(value: &ExactJson) -> usize {
    1 + value.children().map(size_of).sum::<usize>()
}

fn has_id(value: &ExactJson, ids: &[&str]) -> bool {
    let changes_base = |name: &str| value[name].as_str().is_some_and(|id| !id.starts_with('#'));
    ids.iter().any(|name| changes_base(name)) || value.children().any(|child| has_id(child, ids))
}

/// The most for any one value within the data.
#[derive(Clone, Copy, Default)]
struct Weight {
    checks: usize,
    errors: usize,
}

impl Weight {
    fn plus(self, more: Self) -> Self {
        Self { checks: self.checks.saturating_add(more.checks), errors: self.errors.saturating_add(more.errors) }
    }

    fn or(self, other: Self) -> Self {
        Self { checks: self.checks.max(other.checks), errors: self.errors.max(other.errors) }
    }
}

struct Scale<'a> {
    root: &'a ExactJson,
    patterns: &'a mut PatternScale,
    /// The schemas that are being weighed, outermost first.
    path: Vec<&'a ExactJson>,
    cost: Cost,
    has_reference: bool,
    has_alternatives: bool,
}

impl<'a> Scale<'a> {
    fn weigh(&mut self, schema: &'a ExactJson) -> Result<Weight, Invalid> {
        self.cost.parts += 1;
        if self.cost.parts > MAX_PARTS {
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
        let comparisons = COMPARING.iter().filter(|keyword| schema.get(keyword).is_some()).count();
        let mut together = Weight { checks: 1 + comparisons / COMPARISONS_A_CHECK, errors: 2 };
        let mut apart = Weight::default();
        let mut passes = 1;
        for (keyword, value) in schema.members() {
            if let ("$ref", ExactJson::String(reference)) = (keyword.as_str(), value) {
                self.has_reference = true;
                together = together.plus(self.weigh(follow(self.root, reference)?)?);
            }
            self.has_alternatives |= keyword == "anyOf" || keyword == "oneOf";
            // An error has a copy of these, or there is one for each of their names.
            let is_repeated =
                ["const", "dependencies", "dependentRequired", "enum", "not", "required"].contains(&keyword.as_str());
            let errors = if is_repeated { size_of(value) + value.to_string().len() / 300 } else { 0 };
            together = together.plus(Weight { checks: self.own_checks(keyword, value)?, errors });
            // These go through the other keywords again, to see what those covered.
            passes += if keyword.starts_with("unevaluated") { 2 } else { 0 };
            let (applies, parts) = parts_under(keyword, value).unwrap_or((Applies::Apart, Vec::new()));
            for part in parts {
                match (applies, self.weigh(part)?) {
                    (Applies::Together, weight) => together = together.plus(weight),
                    (Applies::Apart, weight) => apart = apart.or(weight),
                }
            }
        }
        self.path.pop();
        let weight = together.plus(apart);
        Ok(Weight { checks: weight.checks.saturating_mul(passes), ..weight })
    }

    /// Without the schemas that stand under it.
    fn own_checks(&mut self, keyword: &str, value: &ExactJson) -> Result<usize, Invalid> {
        let is_in_set = |item: &ExactJson| matches!(item, ExactJson::String(_) | ExactJson::Null);
        match (keyword, value) {
            ("$dynamicRef" | "$recursiveRef", _) => Err(Invalid(format!("has a {keyword}; use a plain $ref"))),
            ("pattern", ExactJson::String(pattern)) => self.weigh_pattern(pattern),
            ("patternProperties", ExactJson::Object(patterns)) => {
                patterns.keys().try_fold(0_usize, |sum, pattern| Ok(sum.saturating_add(self.weigh_pattern(pattern)?)))
            }
            // Exact division of floats is slow, and so are hashing whole items and decoding text.
            ("multipleOf" | "uniqueItems" | "contentEncoding" | "contentMediaType", _) => Ok(20),
            // Strings alone are looked up in a set. Other values are compared one by one.
            ("enum", ExactJson::Array(all)) if all.iter().all(is_in_set) => Ok(0),
            ("enum", _) => Ok(size_of(value) / COMPARISONS_A_CHECK),
            ("dependentRequired" | "dependentSchemas" | "dependencies", _) => Ok(size_of(value) / COMPARISONS_A_CHECK),
            ("properties", _) => Ok(value.children().count() / PROPERTIES_A_CHECK),
            _ => Ok(0),
        }
    }

    fn weigh_pattern(&mut self, pattern: &str) -> Result<usize, Invalid> {
        self.cost.patterns += 1;
        if self.cost.patterns > MAX_PATTERNS {
            return Err(Invalid(format!("has over {MAX_PATTERNS} patterns with its references followed")));
        }
        let parsed = pattern_cost::parse(pattern)?;
        self.cost.ranges = self.cost.ranges.saturating_add(ranges_in(&parsed));
        let too_large = "has patterns that would take too much memory; repeat large classes such as \\p{L} with + or *";
        Invalid::unless(self.cost.ranges <= MAX_RANGES, too_large)?;
        Ok(self.patterns.weigh(pattern, &parsed))
    }
}
