//! Checks an event's data against JSON Schemas, in a time that is bounded by the size of the data.

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;
use surehook_core::value::invalid::Invalid;

use crate::definition::Versions;
use crate::exact_json::ExactJson;
use crate::pattern_cost::{PATTERN_CACHE_BYTES, PatternWeigher};
use crate::schema_cost::{Cost, MAX_WEIGHT, cost_of};

/// How many errors, each of a few hundred bytes, may be kept to find the place of a fault. Where it could take more, a
/// refusal names no place.
const MAX_ERRORS: usize = 100_000;
const COMPILED_PATTERN_BYTES: usize = 1 << 20;

/// The compiled schemas of one event type, one for each version.
pub struct Schemas {
    validators: Vec<Validator>,
    cost: Cost,
}

impl Schemas {
    /// Compiles schemas that are to be saved, and refuses those that could be slow to check.
    pub fn compile(versions: &Versions) -> Result<Self, Invalid> {
        let cost @ Cost { weight, .. } = cost_of(versions.0.values(), PatternWeigher::new())?;
        let too_slow = format!(
            "could be slow to check: it may do {weight} checks on one value, and the most is {MAX_WEIGHT}; \
            use fewer alternatives, minimum and maximum instead of a long enum of numbers, \
            and maxLength instead of a long repetition in a pattern"
        );
        Invalid::unless(weight <= MAX_WEIGHT, too_slow)?;
        Self::with_cost(versions, cost)
    }

    /// Compiles saved schemas without the limit on weight, since they may have been saved under other rules.
    pub fn compile_stored(versions: &Versions) -> Result<Self, Invalid> {
        Self::with_cost(versions, cost_of(versions.0.values(), PatternWeigher::rough())?)
    }

    fn with_cost(versions: &Versions, cost: Cost) -> Result<Self, Invalid> {
        // This engine does not backtrack.
        let patterns = PatternOptions::regex().size_limit(COMPILED_PATTERN_BYTES).dfa_size_limit(PATTERN_CACHE_BYTES);
        let options = jsonschema::options().offline().should_validate_formats(false).with_pattern_options(patterns);
        let compile = |schema: &ExactJson| {
            let schema = schema.to_value().map_err(|error| Invalid(format!("cannot be read: {error}")))?;
            options.build(&schema).map_err(|error| Invalid(format!("is no JSON Schema{}", describe_error(&error))))
        };
        Ok(Self { validators: versions.0.values().map(compile).collect::<Result<_, _>>()?, cost })
    }

    /// A rough size of the compiled schemas in memory.
    pub fn memory_bytes(&self) -> usize {
        self.cost.memory_bytes()
    }

    /// Checks that `json` fits at least one of the schemas, if there are any. The error repeats no value of `json`,
    /// since errors are logged.
    pub fn check(&self, json: &str) -> Result<(), Invalid> {
        let Some(first) = self.validators.first() else { return Ok(()) };
        let data: Value = serde_json::from_str(json)
            .map_err(|error| Invalid(format!("cannot be checked against the schema: {error}")))?;
        if self.validators.iter().any(|validator| validator.is_valid(&data)) {
            return Ok(());
        }

        let can_find_place = self.cost.errors.saturating_mul(count_values(&data)) <= MAX_ERRORS;
        let error = if can_find_place { first.validate(&data).err() } else { None };
        Err(Invalid(format!("does not fit the schema{}", error.as_ref().map(describe_error).unwrap_or_default())))
    }
}

fn count_values(data: &Value) -> usize {
    let members = data.as_object().into_iter().flat_map(|members| members.values());
    1 + members.chain(data.as_array().into_iter().flatten()).map(count_values).sum::<usize>()
}

/// The end of a message: where `error` is and what it is, without the value.
fn describe_error(error: &ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => format!(": {}", error.masked()),
        path => format!(" at {path}: {}", error.masked()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn compiled(schema: Value) -> Result<Schemas, Invalid> {
        Schemas::compile(&Versions([("1".to_owned(), schema.into())].into()))
    }

    #[track_caller]
    fn assert_refused(schema: Value, words: &str) {
        let why = compiled(schema).err().expect("is refused").0;
        assert!(why.contains(words), "{why}");
    }

    #[test]
    fn a_refusal_names_the_place_and_not_the_value() {
        let schema =
            json!({"properties": {"card": {"$ref": "#/$defs/a%20b"}}, "$defs": {"a b": {"pattern": "^\\d{4}$"}}});
        let schemas = compiled(schema).unwrap();
        assert_eq!(schemas.check(r#"{"card": "4242"}"#), Ok(()));
        let why = schemas.check(r#"{"card": "private"}"#).unwrap_err().0;
        assert!(why.contains("at /card") && !why.contains("private"), "{why}");
        assert!(schemas.check("1e999").unwrap_err().0.contains("cannot be checked"));
    }

    #[test]
    fn a_refusal_names_no_place_if_finding_it_would_keep_too_many_errors() {
        let items = json!({"items": {"required": Vec::from_iter((0..30).map(|n| n.to_string()))}});
        let why = |schema: &Value, count| {
            compiled(schema.clone()).unwrap().check(&json!(vec![json!({}); count]).to_string()).unwrap_err().0
        };
        let nullable = json!({"anyOf": [items, {"type": "null"}]});
        assert!(why(&nullable, 100).contains("anyOf") && why(&items, 30_000).contains("at /0"));
        assert_eq!(why(&nullable, 30_000), "does not fit the schema");
    }

    #[test]
    fn data_may_fit_any_version() {
        let versions = serde_json::from_value(json!({"1": {"type": "string"}, "2": {"type": "object"}})).unwrap();
        let schemas = Schemas::compile(&versions).unwrap();
        assert_eq!(["\"a\"", "{}", "1"].map(|data| schemas.check(data).is_ok()), [true, true, false]);
    }

    #[test]
    fn nothing_outside_the_schema_is_read() {
        for reference in ["http://127.0.0.1:9/a.json", "file:///a.json", "other.json#/a", "#anchor"] {
            assert_refused(json!({"items": {"$ref": reference}}), "within the schema");
        }
        assert_refused(json!({"$schema": "http://127.0.0.1:9/meta"}), "$schema");
        assert_refused(json!({"$ref": "#/$defs/none"}), "leads to nothing");
        assert_refused(json!({"type": "text"}), "is no JSON Schema");
    }

    #[test]
    fn a_schema_that_refers_to_itself_is_refused() {
        assert_refused(json!({"properties": {"child": {"$ref": "#"}}}), "recursive");
        let defs = json!({"a": {"not": {"$ref": "#/$defs/b"}}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}});
        assert_refused(json!({"$ref": "#/$defs/a", "$defs": defs}), "recursive");
        let draft_4 = json!({"$schema": "http://json-schema.org/draft-04/schema#", "id": "urn:a", "items": {"$ref": "#/$defs/a"}});
        assert_refused(json!({"allOf": [draft_4], "$defs": {"a": {}}}), "$id");
        assert_refused(json!({"items": {"$dynamicRef": "#a"}, "$dynamicAnchor": "a"}), "$dynamicRef");
        assert_refused(json!({"items": {"$id": "inner", "items": {"$ref": "#/$defs/a"}}, "$defs": {"a": {}}}), "$id");
    }

    #[test]
    fn a_schema_that_could_be_slow_is_refused() {
        let doubling = |keyword: &str, two: fn(Value) -> Value| {
            let level =
                |n: u32| (format!("d{n}"), json!({keyword: two(json!({"$ref": format!("#/$defs/d{}", n + 1)}))}));
            let defs: serde_json::Map<_, _> = (0..25).map(level).chain([("d25".into(), json!({}))]).collect();
            json!({"$ref": "#/$defs/d0", "$defs": defs})
        };
        assert_refused(doubling("anyOf", |next| json!([next, next])), "parts");
        assert_refused(doubling("properties", |next| json!({"a": next, "b": next})), "parts");
        assert_refused(json!({"allOf": vec![json!({"items": {"type": "number"}}); 200]}), "slow");
        assert_refused(json!({"pattern": "([ab]{50}){50}c"}), "slow");
        let letters: serde_json::Map<_, _> =
            (0..20).map(|n| (n.to_string(), json!({"pattern": "^\\p{L}{1,15}$"}))).collect();
        assert_refused(json!({"properties": letters}), "memory");
        assert_refused(json!({"pattern": "^(?=(a+)+b)"}), "look-around");
        let nested = (0..12).fold(json!({}), |inner, _| json!({"allOf": [inner], "unevaluatedProperties": false}));
        assert_refused(nested, "slow");
        assert_refused((0..100).fold(json!({}), |inner, _| json!({"items": inner})), "deep");
    }

    #[test]
    fn what_is_slow_on_the_largest_event_is_refused_when_saved_and_still_checked_if_stored() {
        let numbers = Vec::from_iter((0..1000).map(|n| f64::from(n) + 0.5));
        let names: serde_json::Map<_, _> = (0..1000).map(|n| (n.to_string(), json!([]))).collect();
        let bounded = json!({"minimum": 0, "maximum": 9, "exclusiveMinimum": -1, "exclusiveMaximum": 10});
        for schema in [
            json!({"pattern": "[ab]*a[ab]{100}[cd]"}),
            json!({"propertyNames": {"pattern": "[ab]*a[ab]{100}[cd]"}}),
            json!({"allOf": Vec::from_iter((20..30).map(|n| json!({"pattern": format!("a[ab]{{{n}}}c")})))}),
            json!({"items": {"not": {"enum": numbers}}}),
            json!({"items": {"dependentRequired": names}}),
            json!({"items": {"allOf": vec![bounded; 200]}}),
        ] {
            let stored = Schemas::compile_stored(&Versions([("1".to_owned(), schema.clone().into())].into()));
            assert_eq!(stored.unwrap().check("[1]"), Ok(()));
            assert_refused(schema, "slow");
        }
    }

    #[test]
    fn a_pattern_that_would_backtrack_is_checked_like_any_other() {
        let schemas = compiled(json!({"pattern": "^(a+)+$"})).unwrap();
        assert!(schemas.check(&json!("a".repeat(100_000) + "!").to_string()).is_err());
    }
}
