//! A source's `poll`: where its list of events is, and how that list is asked and paged.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Host, Url};

use crate::headers::CustomHeaders;
use crate::time::{Rfc3339, Time, days};
use crate::{Invalid, checked_text};

checked_text!(JsonPointer, |text| text.is_empty() || text.starts_with('/'), "must be a JSON Pointer, such as /data");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SinceFormat {
    Rfc3339,
    Seconds,
    Milliseconds,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Preset {
    #[default]
    Surehook,
    Stripe,
}

/// What a field that is left out means.
pub(crate) struct Defaults {
    since_param: &'static str,
    since_format: SinceFormat,
    cursor_param: &'static str,
    pub has_more: Option<&'static str>,
    /// The page size to ask for, unless the URL has one.
    limit: Option<&'static str>,
    /// How far back the list goes, if it does not say so itself.
    pub reach: Option<Duration>,
}

impl Preset {
    pub fn defaults(self) -> Defaults {
        match self {
            Self::Surehook => Defaults {
                since_param: "updated_since",
                since_format: SinceFormat::Rfc3339,
                cursor_param: "cursor",
                has_more: None,
                limit: None,
                reach: None,
            },
            Self::Stripe => Defaults {
                since_param: "created[gte]",
                since_format: SinceFormat::Seconds,
                cursor_param: "starting_after",
                has_more: Some("/has_more"),
                limit: Some("100"),
                reach: Some(days(30)),
            },
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = r#"an object, such as {"url": "https://…"}"#)]
pub struct Poll {
    #[serde(deserialize_with = "url_unquoted")]
    pub url: Url,
    pub token: Option<SecretString>,
    #[serde(default)]
    pub headers: CustomHeaders,
    pub since: Option<Rfc3339>,
    pub overlap: Option<u64>,
    #[serde(default)]
    pub versioned: bool,
    #[serde(default)]
    pub(crate) preset: Preset,
    pub(crate) items: Option<JsonPointer>,
    pub(crate) id: Option<JsonPointer>,
    #[serde(rename = "type")]
    pub(crate) kind: Option<JsonPointer>,
    pub(crate) updated_at: Option<JsonPointer>,
    pub(crate) next_cursor: Option<JsonPointer>,
    pub(crate) next_url: Option<JsonPointer>,
    pub(crate) has_more: Option<JsonPointer>,
    pub(crate) since_param: Option<String>,
    pub(crate) since_format: Option<SinceFormat>,
    pub(crate) cursor_param: Option<String>,
}

/// `Url`'s own error would repeat the text, and with it any token in its query.
fn url_unquoted<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    String::deserialize(from)?.parse().map_err(|why| serde::de::Error::custom(format!("is not a URL ({why})")))
}

impl Poll {
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        let is_loopback = match self.url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        let is_safe = self.url.scheme() == "https" || (self.url.scheme() == "http" && is_loopback);
        Invalid::unless(is_safe, "poll.url must start with https://, since the token goes with it")?;
        let is_token = |token: &str| !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic());
        let token_holds = self.token.as_ref().is_none_or(|token| is_token(token.expose_secret().trim()));
        Invalid::unless(token_holds, "poll.token must be printable ASCII without spaces; leave off \"Bearer\"")
    }

    /// The token and the headers were given for this origin alone.
    pub(crate) fn may_ask(&self, url: &Url) -> bool {
        url.origin() == self.url.origin() && url.scheme() == self.url.scheme()
    }

    /// `since` is a mark. One that is no time goes back as the source wrote it.
    pub(crate) fn url_for(&self, since: &str, cursor: Option<&str>) -> Url {
        let (defaults, mut url) = (self.preset.defaults(), self.url.clone());
        let since = match (since.parse::<Time>(), self.since_format.unwrap_or(defaults.since_format)) {
            (Ok(time), SinceFormat::Seconds) => time.unix_seconds().to_string(),
            (Ok(time), SinceFormat::Milliseconds) => time.millis().to_string(),
            _ => since.to_owned(),
        };
        let limit = defaults.limit.filter(|_| !self.url.query_pairs().any(|(name, _)| name == "limit"));
        url.query_pairs_mut()
            .extend_pairs(limit.map(|limit| ("limit", limit)))
            .append_pair(self.since_param.as_deref().unwrap_or(defaults.since_param), &since)
            .extend_pairs(cursor.map(|cursor| (self.cursor_param.as_deref().unwrap_or(defaults.cursor_param), cursor)));
        url
    }
}
