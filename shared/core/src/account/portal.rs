//! Links to the dashboard: how long a link lasts, how its pages look, and who may frame them.

use std::time::Duration;

use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::account::{Account, AccountKey, Label, Scope};
use crate::checked_text;
use crate::subscription::url_rules::is_invisible;
use crate::value::ids::Uid;
use crate::value::invalid::InvalidField;
use crate::value::stored::as_stored;
use crate::value::time::{Time, days, hours, seconds};

const DEFAULT_LIFETIME: Duration = hours(1);
const MAX_LIFETIME: Duration = days(7);
/// How long a link with a [`LinkAppearance`] of its own is stored after it has ended.
const KEPT_AFTER_END: Duration = days(7);

checked_text!(
    /// The name of a time zone in the IANA database.
    ZoneName,
    |text| TimeZoneDatabase::bundled().get(text).is_ok_and(|zone| !zone.is_unknown()),
    "must be the name of a time zone, such as America/Los_Angeles or UTC"
);
checked_text!(
    /// A page of the operator's product.
    ReturnUrl,
    |text| text.len() <= 2048 && parse_web_url(text).is_some(),
    "must be a link of up to 2,048 characters, such as https://app.example.com/settings"
);
checked_text!(
    /// The origin of a site that may frame the dashboard.
    Origin,
    |text| text.len() <= 300 && parse_origin(text).is_some(),
    "must be one origin without a path or a wildcard, such as https://app.example.com"
);

/// Parses an absolute HTTP or HTTPS URL that has no spaces, control characters or invisible characters.
fn parse_web_url(text: &str) -> Option<Url> {
    let has_hidden_characters = text.contains(|c: char| c.is_whitespace() || c.is_control() || is_invisible(c));
    if has_hidden_characters || !text.contains("://") {
        return None;
    }
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Returns the origin as a browser writes it, or `None` unless `text` is an origin and nothing more.
fn parse_origin(text: &str) -> Option<String> {
    let url = parse_web_url(text)?;
    // A URL's host may hold `*` and `;`, which have a meaning of their own in a content security policy.
    let has_plain_host = url.host_str()?.bytes().all(|b| b.is_ascii_alphanumeric() || b".-".contains(&b));
    let origin = url.origin().ascii_serialization();
    let is_only_origin = url.as_str() == format!("{origin}/");
    (has_plain_host && is_only_origin).then_some(origin)
}

impl ZoneName {
    /// The zone's rules, or `None` if the bundled database has dropped this name since it was stored.
    pub fn rules(&self) -> Option<TimeZone> {
        TimeZoneDatabase::bundled().get(&self.0).ok()
    }
}

impl Origin {
    /// The origin as a browser writes it.
    pub fn serialized(&self) -> Option<String> {
        parse_origin(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Theme {
    Light,
    Dark,
}

/// How a link's pages look, where they lead back to, and who may frame them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LinkAppearance {
    #[serde(deserialize_with = "as_stored")]
    pub time_zone: Option<ZoneName>,
    pub theme: Option<Theme>,
    #[serde(deserialize_with = "as_stored")]
    pub return_url: Option<ReturnUrl>,
    #[serde(deserialize_with = "as_stored")]
    pub embed_origin: Option<Origin>,
}

impl LinkAppearance {
    /// Whether the link sets none of the fields.
    pub(crate) fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// Until when a link that ends at `end` is stored. A link that sets any of these fields is kept for a while longer,
    /// so that its frame can say that it has ended, and lead back.
    pub fn stored_until(&self, end: Time) -> Time {
        if self.is_plain() { end } else { end + KEPT_AFTER_END }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"user": "ana", "lifetimeSeconds": 900, "embedOrigin": "https://app.example.com"})))]
pub struct NewPortalLink {
    /// Whose hourly limits it uses. Links without one share those of the user `portal`.
    pub user: Option<Label>,
    pub scope: Option<Scope>,
    /// An hour by default, at most 7 days.
    pub lifetime_seconds: Option<u64>,
    /// The reader's own by default, or UTC in a browser that runs no scripts.
    pub time_zone: Option<ZoneName>,
    /// The reader's own by default.
    pub theme: Option<Theme>,
    /// Every page links back to it.
    pub return_url: Option<ReturnUrl>,
    /// The one origin that may frame the pages.
    pub embed_origin: Option<Origin>,
}

impl NewPortalLink {
    pub fn lifetime(&self) -> Result<Duration, InvalidField> {
        let lifetime = self.lifetime_seconds.map_or(DEFAULT_LIFETIME, seconds);
        if !(seconds(1)..=MAX_LIFETIME).contains(&lifetime) {
            return Err(InvalidField::new("lifetimeSeconds", "must be from 1 to 604800, which is 7 days"));
        }
        Ok(lifetime)
    }

    pub fn look(&self) -> LinkAppearance {
        LinkAppearance {
            time_zone: self.time_zone.clone(),
            theme: self.theme,
            return_url: self.return_url.clone(),
            embed_origin: self.embed_origin.clone(),
        }
    }
}

impl Account {
    /// Whether the account still accepts `key`. False for a sign-in that was made before all of the account's links
    /// were ended.
    pub fn honors(&self, key: &AccountKey) -> bool {
        key.expires_at.is_none() || key.link_epoch >= self.link_epoch
    }
}

/// The key that made a link or a token. The link or token ends when that key does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IssuingKey {
    /// The admin key, by its fingerprint.
    AdminKey(String),
    OperatorKey(Uid),
}

/// The sign-in that a link to the operator's own pages carries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorSignIn {
    pub id: Uid,
    /// SHA-256 of the whole token, in hex.
    pub hash: String,
    #[serde(default, deserialize_with = "as_stored")]
    pub user: Option<Label>,
    pub scope: Scope,
    pub expires_at: Time,
    pub look: LinkAppearance,
    /// `None` if a format before 4 stored the sign-in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<IssuingKey>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_one_site_and_cannot_add_to_a_policy() {
        for (text, origin) in [
            ("https://App.Example.com:443/", Some("https://app.example.com")),
            ("http://127.0.0.1:3000", Some("http://127.0.0.1:3000")),
            ("https://bücher.example", Some("https://xn--bcher-kva.example")),
            ("https://*.example.com", None),
            ("https://a.com;script-src", None),
            ("https://a.com https://b.com", None),
            ("https://a.com/settings", None),
            ("https://me@a.com", None),
            ("app.example.com", None),
        ] {
            assert_eq!(text.parse().ok().and_then(|origin: Origin| origin.serialized()).as_deref(), origin, "{text}");
        }
    }

    #[test]
    fn a_way_back_is_a_web_page() {
        assert!("https://app.example.com/settings?tab=1".parse::<ReturnUrl>().is_ok());
        for text in ["javascript:alert(1)", "javascript://%0aalert(1)", "/settings", "https:settings", " https://a.com"]
        {
            assert!(text.parse::<ReturnUrl>().is_err(), "{text}");
        }
    }
}
