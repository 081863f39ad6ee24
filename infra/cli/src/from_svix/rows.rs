//! Turns what Svix shows into Surehook's fields, and says what is lost on the way.

use serde_json::{Value, json};
use surehook_core::render::secret::KeyType;

use crate::client::{given, text};
use crate::export::importable_rate;
use crate::output::cell;

pub(crate) struct Converted {
    pub fields: Value,
    pub gaps: Vec<String>,
}

/// All that Svix tells about one endpoint.
pub(crate) struct Endpoint {
    pub fields: Value,
    pub secret: Value,
    pub headers: Value,
    pub transformation: Value,
}

/// The first of `names` that holds anything.
fn filled<'a>(fields: &'a Value, names: &[&str]) -> &'a Value {
    let is_filled = |value: &&Value| ![json!(null), json!(""), json!([]), json!({})].contains(value);
    names.iter().map(|name| &fields[name]).find(is_filled).unwrap_or(&Value::Null)
}

fn rate(fields: &Value, gaps: &mut Vec<String>) -> Option<u64> {
    let theirs = filled(fields, &["throttleRate", "rateLimit"]);
    let ours = importable_rate(theirs).filter(|rate| *rate > 0);
    gaps.extend(
        ours.filter(|ours| theirs != ours).map(|ours| format!("its rate of {theirs} a second is lowered to {ours}")),
    );
    ours
}

fn shortened(fields: &Value, name: &str, most: usize, gaps: &mut Vec<String>) -> Option<String> {
    let whole = filled(fields, &[name]).as_str()?;
    gaps.extend((whole.chars().count() > most).then(|| format!("its {name} is cut to {most} characters")));
    Some(whole.chars().take(most).collect())
}

pub(crate) fn account(application: &Value) -> Converted {
    let mut gaps = Vec::new();
    let fields = json!({
        "name": shortened(application, "name", 256, &mut gaps).map(|name| name.replace(char::is_control, " ")),
        "alias": filled(application, &["uid"]),
        "metadata": filled(application, &["metadata"]),
        "rateLimit": rate(application, &mut gaps),
        "policy": "svix",
    });
    Converted { fields: given(fields), gaps }
}

/// One that would not get what it gets today is turned off, so that it is not sent anything wrong.
pub(crate) fn row(account: &str, Endpoint { fields, secret, headers, transformation }: &Endpoint) -> Converted {
    let (key, withheld) = (text(&secret["key"]), filled(headers, &["sensitive"]));
    let is_public_key = key.starts_with("whpk_");
    let has_transformation = transformation["enabled"] == true && !filled(transformation, &["code"]).is_null();
    let reasons = [
        (!withheld.is_null()).then(|| format!("Svix withholds the value of {}: set it", cell(withheld))),
        is_public_key.then(|| "Svix withholds its private key: give its owner the new public key".to_owned()),
        has_transformation.then(|| "Surehook cannot run its transformation: do without".to_owned()),
    ];
    let mut gaps: Vec<_> =
        reasons.into_iter().flatten().map(|why| format!("it is turned off, since {why}, and turn it on")).collect();
    let row = json!({
        "account": account,
        "id": fields["id"],
        "alias": filled(fields, &["uid"]),
        "url": fields["url"],
        "active": fields["disabled"] != true && gaps.is_empty(),
        "description": shortened(fields, "description", 1000, &mut gaps),
        "events": filled(fields, &["eventTypes", "filterTypes"]),
        "channels": filled(fields, &["channels"]),
        "metadata": filled(fields, &["metadata"]),
        "rateLimit": rate(fields, &mut gaps),
        "format": "svix",
        "secret": (!is_public_key).then_some(key),
        "keyType": is_public_key.then_some(KeyType::Ed25519).or(KeyType::needed_for(key)),
        "headers": filled(headers, &["headers"]),
    });
    Converted { fields: given(row), gaps }
}
