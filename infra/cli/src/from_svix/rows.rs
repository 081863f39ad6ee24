//! Turns what Svix shows into Surehook's fields, and says what is lost on the way.

use serde_json::{Value, json};
use surehook_core::render::secret::KeyType;

use crate::client::{text, without_nulls};
use crate::export::importable_rate;
use crate::output::cell;

const MAX_NAME_CHARS: usize = 256;
const MAX_DESCRIPTION_CHARS: usize = 1000;

/// An application or an endpoint, in Surehook's fields.
pub(crate) struct Converted {
    pub fields: Value,
    /// What could not be carried over, in words.
    pub omissions: Vec<String>,
}

/// All that Svix tells about one endpoint.
pub(crate) struct SvixEndpoint {
    pub fields: Value,
    pub secret: Value,
    pub headers: Value,
    pub transformation: Value,
}

/// The value of the first field among `names` that is not empty, or else `null`.
fn first_filled<'a>(fields: &'a Value, names: &[&str]) -> &'a Value {
    let is_filled = |value: &&Value| ![json!(null), json!(""), json!([]), json!({})].contains(value);
    names.iter().map(|name| &fields[name]).find(is_filled).unwrap_or(&Value::Null)
}

/// The rate limit in `fields`, capped at the highest that an import takes. Adds an omission if that lowers it.
fn rate_limit(fields: &Value, omissions: &mut Vec<String>) -> Option<u64> {
    let original = first_filled(fields, &["throttleRate", "rateLimit"]);
    let capped = importable_rate(original).filter(|rate| *rate > 0)?;
    if *original != capped {
        omissions.push(format!("its rate of {original} a second is lowered to {capped}"));
    }
    Some(capped)
}

/// The text in the field `name`, cut to `max_chars`. Adds an omission if that shortens it.
fn shortened(fields: &Value, name: &str, max_chars: usize, omissions: &mut Vec<String>) -> Option<String> {
    let whole = first_filled(fields, &[name]).as_str()?;
    if whole.chars().count() > max_chars {
        omissions.push(format!("its {name} is cut to {max_chars} characters"));
    }
    Some(whole.chars().take(max_chars).collect())
}

/// Converts an application to an account's fields.
pub(crate) fn account(application: &Value) -> Converted {
    let mut omissions = Vec::new();
    let name = shortened(application, "name", MAX_NAME_CHARS, &mut omissions);
    let fields = json!({
        "name": name.map(|name| name.replace(char::is_control, " ")),
        "alias": first_filled(application, &["uid"]),
        "metadata": first_filled(application, &["metadata"]),
        "rateLimit": rate_limit(application, &mut omissions),
        "policy": "svix",
    });
    Converted { fields: without_nulls(fields), omissions }
}

/// Converts an endpoint to a row of an import. If Surehook cannot send the endpoint what Svix sends it, the
/// subscription is turned off, so that it is not sent anything wrong.
pub(crate) fn row(account: &str, SvixEndpoint { fields, secret, headers, transformation }: &SvixEndpoint) -> Converted {
    let key = text(&secret["key"]);
    let withheld = first_filled(headers, &["sensitive"]);
    let is_public_key = key.starts_with("whpk_");
    let has_transformation = transformation["enabled"] == true && !first_filled(transformation, &["code"]).is_null();
    let reasons_to_turn_off = [
        (!withheld.is_null()).then(|| format!("Svix withholds the value of {}: set it", cell(withheld))),
        is_public_key.then(|| "Svix withholds its private key: give its owner the new public key".to_owned()),
        has_transformation.then(|| "Surehook cannot run its transformation: do without".to_owned()),
    ];
    let mut omissions: Vec<_> = reasons_to_turn_off
        .into_iter()
        .flatten()
        .map(|why| format!("it is turned off, since {why}, and turn it on"))
        .collect();

    let key_type = if is_public_key { Some(KeyType::Ed25519) } else { KeyType::needed_for(key) };
    let row = json!({
        "account": account,
        "id": fields["id"],
        "alias": first_filled(fields, &["uid"]),
        "url": fields["url"],
        "active": fields["disabled"] != true && omissions.is_empty(),
        "description": shortened(fields, "description", MAX_DESCRIPTION_CHARS, &mut omissions),
        "events": first_filled(fields, &["eventTypes", "filterTypes"]),
        "channels": first_filled(fields, &["channels"]),
        "metadata": first_filled(fields, &["metadata"]),
        "rateLimit": rate_limit(fields, &mut omissions),
        "format": "svix",
        "secret": (!is_public_key).then_some(key),
        "keyType": key_type,
        "headers": first_filled(headers, &["headers"]),
    });
    Converted { fields: without_nulls(row), omissions }
}
