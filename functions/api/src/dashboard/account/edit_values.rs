//! Between a subscription and the fields of its form. A field has the API's name, so that a refusal finds it.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use surehook_core::Invalid;
use surehook_core::access::{Auth, Oauth2, TokenParams};
use surehook_core::editing::{NewSubscription, SubscriptionChange};
use surehook_core::format::Format;
use surehook_core::headers::CustomHeaders;
use surehook_core::matching::Filter;
use surehook_core::secret::KeyType;
use surehook_core::signature::Signature;
use surehook_core::signing::hmac_sha256;
use surehook_core::subscription::Subscription;
use surehook_core::tls::Tls;

use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::refusal::{Refusal, Result};

/// What the form shows of a subscription. Each part is saved only if it was changed, so two tabs keep both their edits.
pub(super) const PARTS: [&str; 7] = ["url", "description", "events", "channels", "filter", "rateLimit", "format"];
/// What is stored and never shown, and the box that removes it.
pub(super) const SEALED: [(&str, &str); 3] = [("headers", "clearHeaders"), ("auth", "clearAuth"), ("tls", "clearTls")];
const FORMAT_FIELDS: [&str; 3] = ["idHeader", "typeHeader", "userAgent"];
const SIGNATURE_FIELDS: [&str; 6] = ["header", "value", "content", "algorithm", "encoding", "timestampHeader"];

pub(super) fn is_in(part: &str, field: &str) -> bool {
    field.split('.').next() == Some(part)
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&hmac_sha256(b"seen", &[bytes])[..8])
}

/// A part's value, without what a browser does to text on its own.
fn digest_of(fields: &Fields, part: &str) -> String {
    let plain =
        |text: &str| text.replace(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER, "").trim().to_owned();
    let values: BTreeSet<(&str, String)> = match part {
        "events" | "channels" => fields.items(part).map(|item| (part, item.to_owned())).collect(),
        _ => fields
            .pairs()
            .filter(|(name, _)| is_in(part, name))
            .map(|(name, text)| (name, plain(text)))
            .filter(|(_, text)| !text.is_empty())
            .collect(),
    };
    digest(json!(values).to_string().as_bytes())
}

/// The fields `was.…` say what the form showed.
pub(super) fn fields_of(stored: &Subscription) -> Fields {
    let mut fields = Fields::default().with("url", &stored.url);
    fields.extend(stored.description.iter().map(|text| ("description", text.as_str())));
    if stored.events != Default::default() {
        fields.extend(stored.events.iter().map(|pattern| ("events", pattern.as_str())));
    }
    fields.push(
        "channels",
        stored.channels.as_slice().iter().map(|channel| channel.as_str()).collect::<Vec<_>>().join(", "),
    );
    stored.filter.iter().for_each(|filter| fields.push("filter", json!(filter)));
    stored.rate_limit.iter().for_each(|limit| fields.push("rateLimit", limit.per_second()));
    if let Some(format) = &stored.format {
        fields.push("format", json!(format.preset).as_str().unwrap_or_default());
        let all = json!(format);
        let own = FORMAT_FIELDS.map(|name| (format!("format.{name}"), &all[name]));
        let of_signature = SIGNATURE_FIELDS.map(|name| (format!("format.signature.{name}"), &all["signature"][name]));
        fields
            .extend(own.iter().chain(&of_signature).filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))));
    }
    PARTS.iter().for_each(|part| fields.push(&format!("was.{part}"), digest_of(&fields, part)));
    fields.with("was.sealed", revision_of(stored))
}

/// It changes with every edit, since that seals the secrets anew.
pub(super) fn revision_of(stored: &Subscription) -> String {
    digest(&stored.credentials.bytes)
}

/// A form that does not say what it showed changes what it can have had: all but the parts that are newer than it.
pub(super) fn is_changed(fields: &Fields, part: &str) -> bool {
    match fields.given(&format!("was.{part}")) {
        Some(was) => was != digest_of(fields, part),
        None => !["channels", "format"].contains(&part) || fields.has(part),
    }
}

/// Whether `part` has been changed in `stored` since the form showed it.
pub(super) fn has_moved(fields: &Fields, stored: &Fields, part: &str) -> bool {
    let name = format!("was.{part}");
    fields.given(&name).is_some_and(|was| was != stored.text(&name))
}

/// Whether saving the form, which turns `old` into `new`, would undo what somebody else has saved since it was shown.
pub(super) fn would_undo(fields: &Fields, old: &Subscription, new: &Subscription, changes_sealed: bool) -> bool {
    let (old, new) = (fields_of(old), fields_of(new));
    let undoes = |part: &&str| has_moved(fields, &old, part) && digest_of(&old, part) != digest_of(&new, part);
    PARTS.iter().any(undoes) || (changes_sealed && has_moved(fields, &old, "sealed"))
}

fn list<T: std::str::FromStr<Err = Invalid>, L: TryFrom<Vec<T>, Error = Invalid>>(
    fields: &Fields,
    name: &str,
) -> Result<Option<L>> {
    fields.parsed_items(name)?.map(L::try_from).transpose().map_err(|why| Refusal::at(name, why))
}

fn filter(fields: &Fields) -> Result<Option<Filter>> {
    let Some(text) = fields.given("filter") else { return Ok(None) };
    let example = r#"must be a JSON object, such as {"/currency": "eur"}"#;
    serde_json::from_str(text).map_err(|why| match why.to_string().rsplit_once(" at line ") {
        _ if !text.starts_with('{') => Refusal::at("filter", example),
        _ if !why.is_data() => {
            Refusal::at("filter", format!("is not JSON at line {}, column {}; it {example}", why.line(), why.column()))
        }
        Some((why, _)) => Refusal::at("filter", why),
        None => Refusal::at("filter", why),
    })
}

/// A text area with a name and a value on each line. `example` shows the `separator`.
fn named_lines(fields: &Fields, field: &str, separator: char, example: &str) -> Result<BTreeMap<String, String>> {
    let mut named = BTreeMap::new();
    for line in fields.text(field).lines().filter(|line| !line.trim().is_empty()) {
        let malformed = || Refusal::at(field, format!("write each on its own line, as {example}"));
        let (name, value) = line.split_once(separator).ok_or_else(malformed)?;
        if named.insert(name.trim().to_owned(), value.trim().to_owned()).is_some() {
            return Err(Refusal::at(field, format!("{} is there twice; give it once", name.trim())));
        }
    }
    Ok(named)
}

fn headers(fields: &Fields) -> Result<Option<CustomHeaders>> {
    if !fields.has("headers") {
        return Ok(None);
    }
    named_lines(fields, "headers", ':', "Name: value")?.try_into().map(Some).map_err(|why| Refusal::at("headers", why))
}

/// Reads those of the fields `{prefix}.{name}` that are filled in, and `more`, as one object. A refusal of them
/// all is put at the field `whole`.
fn object<T: DeserializeOwned>(
    fields: &Fields,
    prefix: &str,
    names: &[&str],
    mut more: Map<String, Value>,
    whole: &str,
) -> Result<Option<T>> {
    more.extend(
        names.iter().filter_map(|name| Some((name.to_string(), fields.given(&format!("{prefix}.{name}"))?.into()))),
    );
    let read = (!more.is_empty()).then(|| serde_path_to_error::deserialize(Value::Object(more)));
    read.transpose().map_err(|error| {
        let field = Some(error.path().to_string()).filter(|path| names.contains(&path.as_str()));
        let why = error.inner().to_string();
        Refusal::at(
            &field.map_or(whole.into(), |field| format!("{prefix}.{field}")),
            if why.starts_with("missing field") { "is needed" } else { &why },
        )
    })
}

fn format(fields: &Fields) -> Result<Option<Format>> {
    let signature: Option<Signature> =
        object(fields, "format.signature", &SIGNATURE_FIELDS, Map::new(), "format.signature.header")?;
    let more = [
        ("signature", signature.map(|signature| json!(signature))),
        ("preset", fields.given("format").map(Value::from)),
    ];
    let more = more.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    match object(fields, "format", &FORMAT_FIELDS, more, "format")? {
        Some(_) if !fields.has("format") => {
            Err(Refusal::at("format", "pick one to go with the fields below, or empty those"))
        }
        format => Ok(format),
    }
}

fn auth(fields: &Fields) -> Result<Option<Auth>> {
    let (text, given) = (|name| fields.text(name).to_owned(), |name| fields.given(name).map(str::to_owned));
    Ok(match fields.text("auth") {
        "basic" => {
            Some(Auth::Basic { user: text("auth.user"), password: fields.untrimmed("auth.password").to_owned() })
        }
        "oauth2" => Some(Auth::Oauth2(Oauth2 {
            token_url: text("auth.tokenUrl"),
            client_id: text("auth.clientId"),
            client_secret: text("auth.clientSecret"),
            scope: given("auth.scope"),
            audience: given("auth.audience"),
            params: TokenParams(named_lines(fields, "auth.params", '=', "name=value")?),
        })),
        _ => None,
    })
}

fn tls(fields: &Fields) -> Option<Tls> {
    let [ca, certificate, key] =
        ["tls.ca", "tls.certificate", "tls.key"].map(|name| fields.given(name).map(str::to_owned));
    (ca.is_some() || certificate.is_some() || key.is_some()).then_some(Tls { ca, certificate, key })
}

/// All that the form says, or all that is wrong with it.
pub(super) fn filled_in(fields: &Fields) -> Result<NewSubscription, Vec<Refusal>> {
    fn kept<T>(read: Result<Option<T>>, refusals: &mut Vec<Refusal>) -> Option<T> {
        read.unwrap_or_else(|refusal| {
            refusals.push(refusal);
            None
        })
    }
    let mut refusals = Vec::new();
    let new = NewSubscription {
        url: fields.text("url").to_owned(),
        id: kept(fields.parsed("id"), &mut refusals),
        description: kept(fields.parsed("description"), &mut refusals),
        events: kept(list(fields, "events"), &mut refusals),
        channels: kept(list(fields, "channels"), &mut refusals),
        filter: kept(filter(fields), &mut refusals),
        rate_limit: kept(fields.parsed("rateLimit"), &mut refusals),
        format: kept(format(fields), &mut refusals),
        headers: kept(headers(fields), &mut refusals),
        key_type: (fields.text("keyType") == "ed25519").then_some(KeyType::Ed25519),
        auth: kept(auth(fields), &mut refusals),
        tls: tls(fields),
        ..NewSubscription::default()
    };
    if refusals.is_empty() { Ok(new) } else { Err(refusals) }
}

/// A part that was left alone is not even read, since it may have been stored under other limits.
pub(super) fn change(fields: &Fields, stored_url: &str) -> Result<SubscriptionChange, Vec<Refusal>> {
    let changed = |part: &str| is_changed(fields, part);
    let new = filled_in(&fields.only(|name| PARTS.iter().all(|part| !is_in(part, name) || changed(part))))?;
    if fields.has("was.events") && changed("events") && new.events.is_none() {
        return Err(vec![Refusal::at("events", "tick or type at least one, or type * to get all events")]);
    }
    let [clears_headers, clears_auth, clears_tls] = SEALED.map(|(_, clear)| fields.has(clear));
    Ok(SubscriptionChange {
        // A URL that is sent uses up a check, and must resolve.
        url: Some(new.url).filter(|url| changed("url") && url != stored_url),
        description: changed("description").then_some(new.description),
        events: changed("events").then_some(new.events),
        channels: changed("channels").then_some(new.channels),
        filter: changed("filter").then_some(new.filter),
        rate_limit: changed("rateLimit").then_some(new.rate_limit),
        format: changed("format").then_some(new.format),
        headers: (new.headers.is_some() || clears_headers).then_some(new.headers),
        auth: (new.auth.is_some() || clears_auth).then_some(new.auth),
        tls: (new.tls.is_some() || clears_tls).then_some(new.tls),
        ..SubscriptionChange::default()
    })
}
