//! Converts between a subscription and the fields of its form.
//!
//! A field has the API's name, so that a refusal finds its field. For each value that the form shows, a hidden field
//! `was.NAME` holds a digest. That tells which fields the visitor changed, and which somebody else changed meanwhile.
//! The *sealed* settings (headers, `auth` and `tls`) are stored encrypted, and are never shown.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use surehook_core::render::access::{Auth, Oauth2, TokenParams};
use surehook_core::render::headers::CustomHeaders;
use surehook_core::render::signing::hmac_sha256;
use surehook_core::render::tls::Tls;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::amendment::Amendment;
use surehook_core::subscription::change::SubscriptionChange;
use surehook_core::subscription::matching::Filter;
use surehook_core::value::invalid::Invalid;

use crate::account::format_fields;
use crate::account::format_fields::{FORMAT_FIELDS, parse_format};
use crate::shell::fields::FormFields;
use crate::shell::refusal::{Mistakes, Refusal, Result};

const PLAIN_FIELDS: [&str; 6] = ["url", "description", "events", "channels", "filter", "rateLimit"];
/// Each sealed setting, with the name of the checkbox that removes it.
pub(crate) const SEALED: [(&str, &str); 3] = [("headers", "removeHeader"), ("auth", "clearAuth"), ("tls", "removeTls")];

/// Iterates over the fields whose stored values the form shows. Each is saved only if it was changed, so edits in two
/// tabs do not undo each other.
pub(crate) fn shown_fields() -> impl Iterator<Item = &'static str> {
    PLAIN_FIELDS.into_iter().chain(FORMAT_FIELDS)
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&hmac_sha256(b"seen", &[bytes])[..8])
}

/// Returns a digest of a field's value, ignoring the changes that a browser makes to text on its own.
fn digest_of(fields: &FormFields, name: &str) -> String {
    let plain = |text: &str| text.replace(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER, "");
    match name {
        "events" | "channels" => digest(json!(BTreeSet::from_iter(fields.items(name))).to_string().as_bytes()),
        _ => digest(plain(fields.text(name)).trim().as_bytes()),
    }
}

/// Returns the form's values for a stored subscription, with the `was.…` digests of what the form shows.
pub(crate) fn fields_of(stored: &Subscription) -> FormFields {
    let mut fields = stored.format.as_ref().map(format_fields::fields_of).unwrap_or_default().with("url", &stored.url);
    fields.extend(stored.description.iter().map(|text| ("description", text.as_str())));
    if stored.events != Default::default() {
        fields.extend(stored.events.iter().map(|pattern| ("events", pattern.as_str())));
    }
    let channels = Vec::from_iter(stored.channels.as_slice().iter().map(|channel| channel.as_str()));
    fields.push("channels", channels.join(", "));
    if let Some(filter) = &stored.filter {
        fields.push("filter", json!(filter));
    }
    if let Some(limit) = stored.rate_limit {
        fields.push("rateLimit", limit.per_second());
    }

    for name in shown_fields() {
        fields.push(&format!("was.{name}"), digest_of(&fields, name));
    }
    fields.with("was.sealed", revision_of(stored))
}

/// Returns a digest of the subscription's encrypted secrets. Every edit changes the digest, since an edit encrypts the
/// secrets anew.
pub(crate) fn revision_of(stored: &Subscription) -> String {
    digest(&stored.credentials.bytes)
}

/// Whether the visitor changed the field `name`. In a form without `was.…` digests, such as a new subscription's, every
/// field that is present counts as changed.
pub(crate) fn is_changed(fields: &FormFields, name: &str) -> bool {
    match fields.given(&format!("was.{name}")) {
        Some(was) => was != digest_of(fields, name),
        None => fields.all(name).next().is_some(),
    }
}

/// Whether somebody has changed the stored value of `name` since the form showed it. `stored` is the result of
/// [`fields_of`] for the subscription as it is now.
pub(crate) fn changed_meanwhile(fields: &FormFields, stored: &FormFields, name: &str) -> bool {
    let name = format!("was.{name}");
    fields.given(&name).is_some_and(|was| was != stored.text(&name))
}

/// Whether saving the form, which turns `old` into `new`, would undo what somebody else has saved since the form was
/// shown.
pub(crate) fn would_undo(fields: &FormFields, old: &Subscription, new: &Subscription, changes_sealed: bool) -> bool {
    let old = fields_of(old);
    let new = fields_of(new);
    let undoes = |name: &str| changed_meanwhile(fields, &old, name) && digest_of(&old, name) != digest_of(&new, name);
    shown_fields().any(undoes) || (changes_sealed && changed_meanwhile(fields, &old, "sealed"))
}

fn parse_list<T: std::str::FromStr<Err = Invalid>, L: TryFrom<Vec<T>, Error = Invalid>>(
    fields: &FormFields,
    name: &str,
) -> Result<Option<L>> {
    fields.parsed_items(name)?.map(L::try_from).transpose().map_err(|why| Refusal::at(name, why))
}

fn parse_filter(fields: &FormFields) -> Result<Option<Filter>> {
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

/// Parses a text area with a name and a value on each line. `example` shows such a line in the error.
fn parse_named_lines(
    fields: &FormFields,
    field: &str,
    separator: char,
    example: &str,
) -> Result<BTreeMap<String, String>> {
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

fn parse_headers(fields: &FormFields) -> Result<CustomHeaders> {
    parse_named_lines(fields, "headers", ':', "Name: value")?.try_into().map_err(|why| Refusal::at("headers", why))
}

fn parse_auth(fields: &FormFields, mistakes: &mut Mistakes) -> Option<Auth> {
    let text = |name| fields.text(name).to_owned();
    let given = |name| fields.given(name).map(str::to_owned);
    match fields.text("auth") {
        "basic" => {
            Some(Auth::Basic { user: text("auth.user"), password: fields.untrimmed("auth.password").to_owned() })
        }
        "oauth2" => Some(Auth::Oauth2(Oauth2 {
            token_url: text("auth.tokenUrl"),
            client_id: text("auth.clientId"),
            client_secret: text("auth.clientSecret"),
            scope: given("auth.scope"),
            audience: given("auth.audience"),
            params: TokenParams(mistakes.check(parse_named_lines(fields, "auth.params", '=', "name=value"))),
        })),
        _ => None,
    }
}

/// Parses the shown fields that the visitor changed. An unchanged field is not even parsed, since its value may have
/// been stored under other limits. A field with a mistake is added to `mistakes`, and left out.
pub(crate) fn parse_change(
    fields: &FormFields,
    stored: Option<&Subscription>,
    mistakes: &mut Mistakes,
) -> SubscriptionChange {
    fn parse_if<T>(mistakes: &mut Mistakes, is_changed: bool, parse: impl FnOnce() -> Result<T>) -> Option<T> {
        if is_changed { mistakes.check(parse().map(Some)) } else { None }
    }

    let changed = |name: &str| is_changed(fields, name);
    let events = || match parse_list(fields, "events")? {
        None if fields.has("was.events") => {
            Err(Refusal::at("events", "tick or type at least one, or type * to get all events"))
        }
        events => Ok(events),
    };
    let format = || {
        let stored_format =
            stored.and_then(|stored| stored.format.as_ref()).map(format_fields::fields_of).unwrap_or_default();
        let mut merged = FormFields::default();
        merged.extend(
            FORMAT_FIELDS
                .map(|name| (name, if changed(name) { fields.text(name) } else { stored_format.untrimmed(name) })),
        );
        parse_format(&merged)
    };
    // Leave out an unchanged URL. A URL in a change must resolve, and its check counts towards a limit.
    let is_new_url = |url: &String| stored.is_none_or(|stored| changed("url") && *url != stored.url);
    SubscriptionChange {
        url: Some(fields.text("url").to_owned()).filter(is_new_url),
        description: parse_if(mistakes, changed("description"), || fields.parsed("description")),
        events: parse_if(mistakes, changed("events"), events),
        channels: parse_if(mistakes, changed("channels"), || parse_list(fields, "channels")),
        filter: parse_if(mistakes, changed("filter"), || parse_filter(fields)),
        rate_limit: parse_if(mistakes, changed("rateLimit"), || fields.parsed("rateLimit")),
        format: parse_if(mistakes, FORMAT_FIELDS.into_iter().any(changed), format),
        ..SubscriptionChange::default()
    }
}

/// Adds the form's headers, `auth` and `tls` to the `change` for a new subscription.
pub(crate) fn with_sealed(
    change: SubscriptionChange,
    fields: &FormFields,
    mistakes: &mut Mistakes,
) -> SubscriptionChange {
    let [ca, certificate, key] =
        ["tls.ca", "tls.certificate", "tls.key"].map(|name| fields.given(name).map(str::to_owned));
    let tls = (ca.is_some() || certificate.is_some() || key.is_some()).then_some(Tls { ca, certificate, key });
    let headers = Some(Some(mistakes.check(parse_headers(fields))));
    SubscriptionChange { headers, auth: Some(parse_auth(fields, mistakes)), tls: Some(tls), ..change }
}

/// Parses what the form does to the headers, `auth` and `tls` of a stored subscription. An [`Amendment`] cannot remove
/// `auth`, so that removal is written to `change`.
pub(crate) fn parse_amendment(
    fields: &FormFields,
    change: &mut SubscriptionChange,
    mistakes: &mut Mistakes,
) -> Amendment {
    let typed = mistakes.check(parse_headers(fields));
    let is_typed = |name: &&str| typed.names().iter().any(|typed_name| typed_name.eq_ignore_ascii_case(name));
    let removed = fields.all("removeHeader").filter(|name| !is_typed(name)).map(|name| (name.to_owned(), None));
    // `None` keeps the stored text, and `Some(None)` removes it.
    let pem = |name: &str, part: &str| match fields.given(name) {
        Some(text) => Some(Some(text.to_owned())),
        None => fields.all("removeTls").any(|removed| removed == part).then_some(None),
    };

    let mut auth = parse_auth(fields, mistakes);
    if fields.has("clearAuth") {
        change.auth = Some(auth.take());
    }
    Amendment {
        headers: removed.chain(typed.pairs().map(|(name, value)| (name, Some(value)))).collect(),
        auth,
        ca: pem("tls.ca", "ca"),
        certificate: pem("tls.certificate", "certificate"),
        key: pem("tls.key", "certificate"),
    }
}
