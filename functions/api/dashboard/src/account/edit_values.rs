//! Between a subscription and the fields of its form. A field has the API's name, so that a refusal finds it.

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
use crate::account::format_fields::{FORMAT_FIELDS, format_in};
use crate::shell::fields::Fields;
use crate::shell::refusal::{Mistakes, Refusal, Result};

const PLAIN_FIELDS: [&str; 6] = ["url", "description", "events", "channels", "filter", "rateLimit"];
/// What is stored and never shown, and the boxes that remove it.
pub(crate) const SEALED: [(&str, &str); 3] = [("headers", "removeHeader"), ("auth", "clearAuth"), ("tls", "removeTls")];

/// What the form shows of a subscription. Each is saved only if it was changed, so two tabs keep both their edits.
pub(crate) fn shown_fields() -> impl Iterator<Item = &'static str> {
    PLAIN_FIELDS.into_iter().chain(FORMAT_FIELDS)
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&hmac_sha256(b"seen", &[bytes])[..8])
}

/// A field's value, without what a browser does to text on its own.
fn digest_of(fields: &Fields, name: &str) -> String {
    let plain = |text: &str| text.replace(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER, "");
    match name {
        "events" | "channels" => digest(json!(BTreeSet::from_iter(fields.items(name))).to_string().as_bytes()),
        _ => digest(plain(fields.text(name)).trim().as_bytes()),
    }
}

/// The fields `was.…` say what the form showed.
pub(crate) fn fields_of(stored: &Subscription) -> Fields {
    let mut fields = stored.format.as_ref().map(format_fields::fields_of).unwrap_or_default().with("url", &stored.url);
    fields.extend(stored.description.iter().map(|text| ("description", text.as_str())));
    if stored.events != Default::default() {
        fields.extend(stored.events.iter().map(|pattern| ("events", pattern.as_str())));
    }
    let channels = Vec::from_iter(stored.channels.as_slice().iter().map(|channel| channel.as_str()));
    fields.push("channels", channels.join(", "));
    stored.filter.iter().for_each(|filter| fields.push("filter", json!(filter)));
    stored.rate_limit.iter().for_each(|limit| fields.push("rateLimit", limit.per_second()));
    shown_fields().for_each(|name| fields.push(&format!("was.{name}"), digest_of(&fields, name)));
    fields.with("was.sealed", revision_of(stored))
}

/// It changes with every edit, since that seals the secrets anew.
pub(crate) fn revision_of(stored: &Subscription) -> String {
    digest(&stored.credentials.bytes)
}

/// A form that does not say what it showed, as that of a new subscription, changes each field that it has.
pub(crate) fn is_changed(fields: &Fields, name: &str) -> bool {
    match fields.given(&format!("was.{name}")) {
        Some(was) => was != digest_of(fields, name),
        None => fields.all(name).next().is_some(),
    }
}

/// Whether `name` has been changed in `stored` since the form showed it.
pub(crate) fn has_moved(fields: &Fields, stored: &Fields, name: &str) -> bool {
    let name = format!("was.{name}");
    fields.given(&name).is_some_and(|was| was != stored.text(&name))
}

/// Whether saving the form, which turns `old` into `new`, would undo what somebody else has saved since it was shown.
pub(crate) fn would_undo(fields: &Fields, old: &Subscription, new: &Subscription, changes_sealed: bool) -> bool {
    let (old, new) = (fields_of(old), fields_of(new));
    let undoes = |name: &str| has_moved(fields, &old, name) && digest_of(&old, name) != digest_of(&new, name);
    shown_fields().any(undoes) || (changes_sealed && has_moved(fields, &old, "sealed"))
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

fn headers(fields: &Fields) -> Result<CustomHeaders> {
    named_lines(fields, "headers", ':', "Name: value")?.try_into().map_err(|why| Refusal::at("headers", why))
}

fn auth(fields: &Fields, mistakes: &mut Mistakes) -> Option<Auth> {
    let (text, given) = (|name| fields.text(name).to_owned(), |name| fields.given(name).map(str::to_owned));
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
            params: TokenParams(mistakes.kept(named_lines(fields, "auth.params", '=', "name=value"))),
        })),
        _ => None,
    }
}

/// The fields that were changed. One that was left alone is not even read, since it may have been stored under other
/// limits. A field with a mistake is left out.
pub(crate) fn change(fields: &Fields, stored: Option<&Subscription>, mistakes: &mut Mistakes) -> SubscriptionChange {
    fn read<T>(mistakes: &mut Mistakes, is_changed: bool, read: impl FnOnce() -> Result<T>) -> Option<T> {
        mistakes.kept(is_changed.then(read).transpose())
    }
    let changed = |name: &str| is_changed(fields, name);
    let events = || match list(fields, "events")? {
        None if fields.has("was.events") => {
            Err(Refusal::at("events", "tick or type at least one, or type * to get all events"))
        }
        events => Ok(events),
    };
    let format = || {
        let kept = stored.and_then(|stored| stored.format.as_ref()).map(format_fields::fields_of).unwrap_or_default();
        let mut whole = Fields::default();
        whole.extend(
            FORMAT_FIELDS.map(|name| (name, if changed(name) { fields.text(name) } else { kept.untrimmed(name) })),
        );
        format_in(&whole)
    };
    // A URL that is sent uses up a check, and must resolve.
    let is_new_url = |url: &String| stored.is_none_or(|stored| changed("url") && *url != stored.url);
    SubscriptionChange {
        url: Some(fields.text("url").to_owned()).filter(is_new_url),
        description: read(mistakes, changed("description"), || fields.parsed("description")),
        events: read(mistakes, changed("events"), events),
        channels: read(mistakes, changed("channels"), || list(fields, "channels")),
        filter: read(mistakes, changed("filter"), || filter(fields)),
        rate_limit: read(mistakes, changed("rateLimit"), || fields.parsed("rateLimit")),
        format: read(mistakes, FORMAT_FIELDS.into_iter().any(changed), format),
        ..SubscriptionChange::default()
    }
}

/// Adds the headers, `auth` and `tls` of a subscription that has none yet.
pub(crate) fn with_sealed(change: SubscriptionChange, fields: &Fields, mistakes: &mut Mistakes) -> SubscriptionChange {
    let [ca, certificate, key] =
        ["tls.ca", "tls.certificate", "tls.key"].map(|name| fields.given(name).map(str::to_owned));
    let tls = (ca.is_some() || certificate.is_some() || key.is_some()).then_some(Tls { ca, certificate, key });
    let headers = Some(Some(mistakes.kept(headers(fields))));
    SubscriptionChange { headers, auth: Some(auth(fields, mistakes)), tls: Some(tls), ..change }
}

/// What the form does to the headers, `auth` and `tls` of a stored subscription. Only removing `auth` is a whole change.
pub(crate) fn amendment(fields: &Fields, change: &mut SubscriptionChange, mistakes: &mut Mistakes) -> Amendment {
    let typed = mistakes.kept(headers(fields));
    let is_typed = |name: &&str| typed.names().iter().any(|own| own.eq_ignore_ascii_case(name));
    let removed = fields.all("removeHeader").filter(|name| !is_typed(name)).map(|name| (name.to_owned(), None));
    let pem = |name: &str, part: &str| match fields.given(name) {
        Some(text) => Some(Some(text.to_owned())),
        None => fields.all("removeTls").any(|removed| removed == part).then_some(None),
    };
    let mut auth = auth(fields, mistakes);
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
