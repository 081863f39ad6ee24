//! Between a subscription's format and the fields of its form.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use surehook_core::render::format::{Format, UserAgent};
use surehook_core::value::signature::{HeaderName, Signature};

use crate::shell::fields::Fields;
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

/// A signature that has a vendor's name is spelled out.
pub(crate) fn fields_of(format: &Format) -> Fields {
    let mut whole = Format::serialize(format, serde_json::value::Serializer).expect("is JSON");
    if let Some(signature) = &format.signature {
        whole["signature"] = Signature::serialize(signature, serde_json::value::Serializer).expect("is JSON");
    }
    let value = |name: &'static str| match name.strip_prefix("format")? {
        "" => Some((name, whole["preset"].as_str()?)),
        path => Some((name, whole.pointer(&path.replace('.', "/"))?.as_str()?)),
    };
    let mut fields = Fields::default();
    fields.extend(FORMAT_FIELDS.into_iter().filter_map(value));
    fields
}

/// Those of the fields directly under `prefix` that are filled in.
fn object(fields: &Fields, prefix: &str) -> Map<String, Value> {
    let entry = |name: &'static str| {
        let key = name.strip_prefix(prefix).filter(|key| !key.contains('.'))?;
        Some((key.to_owned(), Value::from(fields.untrimmed(name)))).filter(|_| fields.has(name))
    };
    FORMAT_FIELDS.into_iter().filter_map(entry).collect()
}

/// A refusal names its field by the path, or else in its first word.
fn read<T: DeserializeOwned>(object: Map<String, Value>, prefix: &str) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        let (path, why) = (error.path().to_string(), error.inner().to_string());
        let named = why.strip_prefix('`').and_then(|rest| rest.split_once("` "));
        let (field, why) = named.unwrap_or((&path, &why));
        let field = format!("{prefix}{field}");
        Refusal::at(if FORMAT_FIELDS.contains(&field.as_str()) { &field } else { "format" }, why)
    })
}

fn first_mistake_or_format(fields: &Fields) -> Result<Format> {
    let (mut whole, signature) = (object(fields, "format."), object(fields, "format.signature."));
    for name in FORMAT_FIELDS.into_iter().filter(|name| name.to_lowercase().ends_with("header")) {
        fields.parsed::<HeaderName>(name)?;
    }
    fields.parsed::<UserAgent>("format.userAgent")?;
    if !signature.is_empty() {
        let needed = || Refusal::at(SIGNATURE_HEADER, "is needed for the signature that the fields below describe");
        fields.given(SIGNATURE_HEADER).ok_or_else(needed)?;
        whole.insert("signature".into(), json!(read::<Signature>(signature, "format.signature.")?));
    }
    let why = "pick one to go with the fields below, or empty those";
    whole.insert("preset".into(), fields.given("format").ok_or_else(|| Refusal::at("format", why))?.into());
    read(whole, "format.")
}

/// `None` if no field is filled in. After each mistake it reads them again without that one, to find the next.
pub(crate) fn format_in(fields: &Fields) -> Result<Option<Format>> {
    if !FORMAT_FIELDS.iter().any(|name| fields.has(name)) {
        return Ok(None);
    }
    let (mut fields, mut mistakes) = (fields.clone(), Mistakes::default());
    loop {
        let refusal = match first_mistake_or_format(&fields) {
            Ok(format) => return mistakes.or(Some(format)),
            Err(refusal) => refusal,
        };
        let field = refusal.field.clone().unwrap_or_default();
        if mistakes.concern(&field) {
            return mistakes.or(None);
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
