//! A source's `poll`: where its list of events is, and how that list is asked and paged.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Host, Url, form_urlencoded};

use crate::checked_text;
use crate::render::headers::CustomHeaders;
use crate::subscription::url_rules::pasted_url;
use crate::value::invalid::Invalid;
use crate::value::signature::HeaderName;
use crate::value::time::{Rfc3339, Time, days};

checked_text!(JsonPointer, |text| text.is_empty() || text.starts_with('/'), "must be a JSON Pointer, such as /data");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SinceFormat {
    Rfc3339,
    /// Without a fraction of a second.
    #[serde(rename = "rfc3339Seconds")]
    Rfc3339Seconds,
    Seconds,
    Milliseconds,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PollPreset {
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
    /// Its items are events. A change in one, such as Stripe's `pending_webhooks`, is no update.
    pub lists_events: bool,
}

/// How a feed numbers its pages, with the query parameter that takes the number.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Numbering<'a> {
    Pages(&'a str),
    Offsets(&'a str),
}

impl<'a> Numbering<'a> {
    fn param(self) -> &'a str {
        let (Self::Pages(param) | Self::Offsets(param)) = self;
        param
    }
}

impl PollPreset {
    pub(crate) fn defaults(self) -> Defaults {
        match self {
            Self::Surehook => Defaults {
                since_param: "updated_since",
                since_format: SinceFormat::Rfc3339,
                cursor_param: "cursor",
                has_more: None,
                limit: None,
                reach: None,
                lists_events: false,
            },
            Self::Stripe => Defaults {
                since_param: "created[gte]",
                since_format: SinceFormat::Seconds,
                cursor_param: "starting_after",
                has_more: Some("/has_more"),
                limit: Some("100"),
                reach: Some(days(30)),
                lists_events: true,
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
    pub(crate) preset: PollPreset,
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
    pub(crate) next_cursor_header: Option<HeaderName>,
    /// The feed names a next page in its `Link` header whenever there is one.
    #[serde(default)]
    pub(crate) next_link: bool,
    /// The feed refuses the mark beside a cursor.
    #[serde(default)]
    pub(crate) cursor_alone: bool,
    pub(crate) page_param: Option<String>,
    pub(crate) offset_param: Option<String>,
    #[serde(default)]
    pub(crate) one_page: bool,
    /// Its source takes webhooks too, so its items are events.
    #[serde(skip)]
    pub(crate) has_webhooks: bool,
}

/// `Url`'s own error would repeat the text, and with it any token in its query.
fn url_unquoted<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    pasted_url(&String::deserialize(from)?).map_err(serde::de::Error::custom)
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
        Invalid::unless(token_holds, "poll.token must be printable ASCII without spaces; leave off \"Bearer\"")?;
        self.check_pages_in_one_way()
    }

    fn check_pages_in_one_way(&self) -> Result<(), Invalid> {
        let by_cursor = [
            ("nextCursor", self.next_cursor.is_some()),
            ("nextCursorHeader", self.next_cursor_header.is_some()),
            ("nextUrl", self.next_url.is_some()),
            ("cursorAlone", self.cursor_alone),
        ];
        let others = [
            ("pageParam", self.page_param.is_some()),
            ("offsetParam", self.offset_param.is_some()),
            ("onePage", self.one_page),
        ];
        let mut ways = others.into_iter().chain(by_cursor).filter(|(_, is_set)| *is_set).map(|(field, _)| field);
        match (self.numbering(), ways.next(), ways.next()) {
            (Some(_), Some(one), Some(other)) => {
                Err(Invalid(format!("poll.{one} and poll.{other} are two ways of paging; keep one")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn numbering(&self) -> Option<Numbering<'_>> {
        self.page_param.as_deref().map(Numbering::Pages).or(self.offset_param.as_deref().map(Numbering::Offsets))
    }

    /// The number of the first page, if `url` gives it.
    pub(crate) fn number_in_url(&self, numbering: Numbering<'_>) -> Option<u64> {
        self.url.query_pairs().find(|(name, _)| name == numbering.param())?.1.parse().ok()
    }

    /// The token and the headers were given for this origin alone.
    pub(crate) fn may_ask(&self, url: &Url) -> bool {
        url.origin() == self.url.origin() && url.scheme() == self.url.scheme()
    }

    /// `since` is a mark. One that is no time goes back as the source wrote it. `cursor` may be a page's number.
    pub(crate) fn url_for(&self, since: &str, cursor: Option<&str>) -> Url {
        let defaults = self.preset.defaults();
        let since = match (since.parse::<Time>(), self.since_format.unwrap_or(defaults.since_format)) {
            (Ok(time), SinceFormat::Rfc3339Seconds) => {
                Time::from_millis(time.unix_seconds() * 1000).to_string().replace(".000Z", "Z")
            }
            (Ok(time), SinceFormat::Seconds) => time.unix_seconds().to_string(),
            (Ok(time), SinceFormat::Milliseconds) => time.millis().to_string(),
            _ => since.to_owned(),
        };
        let since_param = self.since_param.as_deref().unwrap_or(defaults.since_param);
        let cursor_param =
            self.numbering().map(Numbering::param).or(self.cursor_param.as_deref()).unwrap_or(defaults.cursor_param);
        let url_has = |param: &str| self.url.query_pairs().any(|(name, _)| name == param);

        let mut url = self.url.clone();
        if cursor.is_some() && url_has(cursor_param) {
            url.query_pairs_mut().clear().extend_pairs(self.url.query_pairs().filter(|(name, _)| name != cursor_param));
        }
        if let Some(limit) = defaults.limit
            && !url_has("limit")
        {
            url.query_pairs_mut().append_pair("limit", limit);
        }
        if cursor.is_none() || !self.cursor_alone {
            url.query_pairs_mut().append_pair(since_param, &since);
        }
        if let Some(cursor) = cursor {
            url.query_pairs_mut().append_pair(cursor_param, cursor);
        }
        url
    }

    /// A link as it is stored: without what it repeats of `url`'s user and query, which may hold a credential.
    pub(crate) fn stored_link(&self, link: &Url) -> String {
        let mut stored = link.clone();
        _ = stored.set_username("");
        _ = stored.set_password(None);
        let masked = |pair: &str| {
            let place = self.url.query_pairs().position(|own| form_urlencoded::parse(pair.as_bytes()).eq([own]));
            place.map_or_else(|| pair.to_owned(), |place| format!("{{{place}}}"))
        };
        stored
            .set_query(link.query().map(|query| query.split('&').map(masked).collect::<Vec<_>>().join("&")).as_deref());
        stored.into()
    }

    /// The reverse of [`stored_link`](Self::stored_link). `None` if the link is not at `url`'s origin.
    pub(crate) fn link_from(&self, stored: &str) -> Option<Url> {
        let stored: Url = stored.parse().ok().filter(|link| self.may_ask(link))?;
        let own: Vec<&str> = self.url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()).collect();
        let place_in = |pair: &str| pair.strip_prefix('{')?.strip_suffix('}')?.parse::<usize>().ok();
        let query = stored.query().map(|query| {
            let pairs =
                query.split('&').map(|pair| place_in(pair).and_then(|place| own.get(place).copied()).unwrap_or(pair));
            pairs.collect::<Vec<_>>().join("&")
        });
        let mut link = self.url.clone();
        link.set_path(stored.path());
        link.set_query(query.as_deref());
        Some(link)
    }
}
