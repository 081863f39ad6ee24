//! Links to the dashboard: how long one lasts, how its pages look, and who may frame them.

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

checked_text!(
    ZoneName,
    |text| TimeZoneDatabase::bundled().get(text).is_ok_and(|zone| !zone.is_unknown()),
    "must be the name of a time zone, such as America/Los_Angeles or UTC"
);
checked_text!(
    /// A page of the operator's product.
    ReturnUrl,
    |text| text.len() <= 2048 && web_url(text).is_some(),
    "must be a link of up to 2,048 characters, such as https://app.example.com/settings"
);
checked_text!(
    Origin,
    |text| text.len() <= 300 && origin_in(text).is_some(),
    "must be one origin without a path or a wildcard, such as https://app.example.com"
);

fn web_url(text: &str) -> Option<Url> {
    let is_plain =
        text.contains("://") && !text.contains(|c: char| c.is_whitespace() || c.is_control() || is_invisible(c));
    Url::parse(text).ok().filter(|url| is_plain && matches!(url.scheme(), "http" | "https"))
}

/// A host may hold `*` and `;`, which mean more than themselves in a content security policy.
fn origin_in(text: &str) -> Option<String> {
    let url = web_url(text)?;
    let is_plain = url.host_str()?.bytes().all(|b| b.is_ascii_alphanumeric() || b".-".contains(&b));
    Some(url.origin().ascii_serialization()).filter(|origin| is_plain && url.as_str() == format!("{origin}/"))
}

impl ZoneName {
    /// `None` if a later list of zones has dropped it.
    pub fn rules(&self) -> Option<TimeZone> {
        TimeZoneDatabase::bundled().get(&self.0).ok()
    }
}

impl Origin {
    /// As a browser writes it.
    pub fn serialized(&self) -> Option<String> {
        origin_in(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Theme {
    Light,
    Dark,
}

/// What a link says about its pages.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Look {
    #[serde(deserialize_with = "as_stored")]
    pub time_zone: Option<ZoneName>,
    pub theme: Option<Theme>,
    #[serde(deserialize_with = "as_stored")]
    pub return_url: Option<ReturnUrl>,
    #[serde(deserialize_with = "as_stored")]
    pub embed_origin: Option<Origin>,
}

impl Look {
    pub(crate) fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// A link that has ended is kept for a while, so that its frame can say so and lead back.
    pub fn stored_until(&self, end: Time) -> Time {
        if self.is_plain() { end } else { end + days(7) }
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
        let lifetime = Some(self.lifetime_seconds.map_or(hours(1), seconds));
        let refusal = || InvalidField::new("lifetimeSeconds", "must be from 1 to 604800, which is 7 days");
        lifetime.filter(|lifetime| (seconds(1)..=days(7)).contains(lifetime)).ok_or_else(refusal)
    }

    pub fn look(&self) -> Look {
        Look {
            time_zone: self.time_zone.clone(),
            theme: self.theme,
            return_url: self.return_url.clone(),
            embed_origin: self.embed_origin.clone(),
        }
    }
}

impl Account {
    /// False for a sign-in that was made before all of the account's links were ended.
    pub fn honors(&self, key: &AccountKey) -> bool {
        key.expires_at.is_none() || key.link_epoch >= self.link_epoch
    }
}

/// The key that made a link or a token. They end with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Maker {
    /// With that key's fingerprint.
    AdminKey(String),
    OperatorKey(Uid),
}

/// What a link to the operator's own pages signs in with.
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
    pub look: Look,
    /// Formats before 4 did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<Maker>,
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
