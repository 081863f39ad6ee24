//! Converts between a subscription's format and the fields of its form.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use surehook_core::render::format::{Format, UserAgent};
use surehook_core::value::signature::{HeaderName, Signature};

use crate::shell::fields::FormFields;
use crate::shell::refusal::{Mistakes, Refusal, Result};

pub(crate) const FORMAT_FIELDS: [&str; 10] = [
    "format",
    "format.idHeader",
    "format.typeHeader",
    "format.userAgent",
    "format.signature.header",
    "format.signature.value",
    "format.signature.content",
    "format.signature.algorithm",
    "format.signature.encoding",
    "format.signature.timestampHeader",
];
const SIGNATURE_HEADER: &str = "format.signature.header";

/// Returns the form's values for `format`. A signature that is stored as a vendor's name is expanded into its fields.
pub(crate) fn fields_of(format: &Format) -> FormFields {
    let mut format_json = Format::serialize(format, serde_json::value::Serializer).expect("is JSON");
    if let Some(signature) = &format.signature {
        format_json["signature"] = Signature::serialize(signature, serde_json::value::Serializer).expect("is JSON");
    }
    let value = |name: &'static str| match name.strip_prefix("format")? {
        "" => Some((name, format_json["preset"].as_str()?)),
        path => Some((name, format_json.pointer(&path.replace('.', "/"))?.as_str()?)),
    };
    let mut fields = FormFields::default();
    fields.extend(FORMAT_FIELDS.into_iter().filter_map(value));
    fields
}

/// Returns as a JSON object the fields directly under `prefix` that are filled in.
fn json_object(fields: &FormFields, prefix: &str) -> Map<String, Value> {
    let entry = |name: &'static str| {
        let key = name.strip_prefix(prefix).filter(|key| !key.contains('.'))?;
        fields.has(name).then(|| (key.to_owned(), Value::from(fields.untrimmed(name))))
    };
    FORMAT_FIELDS.into_iter().filter_map(entry).collect()
}

/// Deserializes `object`, whose fields are under `prefix` in the form. An error's field is the name in backticks that
/// its message starts with, or else the error's path.
fn deserialize_fields<T: DeserializeOwned>(object: Map<String, Value>, prefix: &str) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        let path = error.path().to_string();
        let why = error.inner().to_string();
        let named = why.strip_prefix('`').and_then(|rest| rest.split_once("` "));
        let (field, why) = named.unwrap_or((&path, &why));
        let field = format!("{prefix}{field}");
        Refusal::at(if FORMAT_FIELDS.contains(&field.as_str()) { &field } else { "format" }, why)
    })
}

/// Parses the format, and stops at the first mistake.
fn try_parse_format(fields: &FormFields) -> Result<Format> {
    let mut format_json = json_object(fields, "format.");
    let signature = json_object(fields, "format.signature.");
    for name in FORMAT_FIELDS.into_iter().filter(|name| name.to_lowercase().ends_with("header")) {
        fields.parsed::<HeaderName>(name)?;
    }
    fields.parsed::<UserAgent>("format.userAgent")?;

    if !signature.is_empty() {
        let needed = || Refusal::at(SIGNATURE_HEADER, "is needed for the signature that the fields below describe");
        fields.given(SIGNATURE_HEADER).ok_or_else(needed)?;
        format_json.insert("signature".into(), json!(deserialize_fields::<Signature>(signature, "format.signature.")?));
    }

    let why = "pick one to go with the fields below, or empty those";
    format_json.insert("preset".into(), fields.given("format").ok_or_else(|| Refusal::at("format", why))?.into());
    deserialize_fields(format_json, "format.")
}

/// Parses the format, or returns `None` if none of its fields is filled in. To report every mistake, this replaces each
/// bad value with a valid stand-in, and parses again.
pub(crate) fn parse_format(fields: &FormFields) -> Result<Option<Format>> {
    if !FORMAT_FIELDS.iter().any(|name| fields.has(name)) {
        return Ok(None);
    }

    let mut fields = fields.clone();
    let mut mistakes = Mistakes::default();
    loop {
        let refusal = match try_parse_format(&fields) {
            Ok(format) => return mistakes.finish(Some(format)),
            Err(refusal) => refusal,
        };
        let field = refusal.field.clone().unwrap_or_default();
        if mistakes.has_field(&field) {
            return mistakes.finish(None);
        }
        mistakes.add(refusal);

        let stand_in = match field.as_str() {
            "format" => "envelope",
            SIGNATURE_HEADER => "X-Stand-In",
            "format.signature.timestampHeader" => "X-Stand-In-Time",
            "format.signature.value" => "t={timestamp},v1={signature}",
            _ => "",
        };
        fields = fields.with(&field, stand_in);
    }
}
