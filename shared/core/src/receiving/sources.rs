//! The receiving side's sources: who may send, how they sign, and where to poll them.

use std::collections::BTreeMap;

use base64::Engine;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::Deserialize;
use url::{Host, Url};

use crate::headers::CustomHeaders;
use crate::ids::SourceName;
use crate::signing::{BASE64, Brand};
use crate::time::Rfc3339;
use crate::{Invalid, checked_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scheme {
    Standard,
    Branded,
    Stripe,
    Github,
    Shopify,
    Slack,
}

/// How a source's webhooks are checked. Any of its keys may have signed.
pub struct Verifier {
    pub(crate) scheme: Scheme,
    pub(crate) keys: Vec<SecretSlice<u8>>,
    pub(crate) brand: Brand,
}

checked_text!(JsonPointer, |text| text.is_empty() || text.starts_with('/'), "must be a JSON Pointer, such as /data");

/// A source's list of what changed. The defaults fit Surehook's feed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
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
    pub(crate) items: Option<JsonPointer>,
    pub(crate) id: Option<JsonPointer>,
    pub(crate) updated_at: Option<JsonPointer>,
    pub(crate) next_cursor: Option<JsonPointer>,
    pub(crate) since_param: Option<String>,
    pub(crate) cursor_param: Option<String>,
}

/// `Url`'s own error would repeat the text, and with it any token in its query.
fn url_unquoted<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    String::deserialize(from)?.parse().map_err(|why| serde::de::Error::custom(format!("is not a URL ({why})")))
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Source {
    pub verifier: Option<Verifier>,
    pub poll: Option<Poll>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    scheme: Option<Scheme>,
    #[serde(default)]
    secrets: Vec<SecretString>,
    brand: Option<Brand>,
    poll: Option<Poll>,
}

impl Scheme {
    /// Unlike for sending, a short secret is allowed: it is the other side's choice.
    fn key(self, secret: &str) -> Result<SecretSlice<u8>, &'static str> {
        let bare = secret.strip_prefix("whsec_").unwrap_or(secret);
        match self {
            _ if bare.is_empty() => Err("is empty; paste the whole secret"),
            Self::Standard => {
                BASE64.decode(bare).map(Into::into).map_err(|_| "is not base64 after whsec_; paste it again")
            }
            _ => Ok(secret.as_bytes().to_vec().into()),
        }
    }
}

impl Verifier {
    pub fn new(scheme: Scheme, secrets: &[SecretString], brand: Brand) -> Result<Self, Invalid> {
        let key = |(index, secret): (usize, &SecretString)| {
            scheme.key(secret.expose_secret().trim()).map_err(|why| Invalid(format!("secrets[{index}] {why}")))
        };
        Ok(Self { scheme, keys: secrets.iter().enumerate().map(key).collect::<Result<_, _>>()?, brand })
    }
}

impl TryFrom<Written> for Source {
    type Error = Invalid;

    fn try_from(Written { scheme, secrets, brand, poll }: Written) -> Result<Self, Invalid> {
        Invalid::unless(scheme.is_some() || poll.is_some(), "needs `scheme` and `secrets`, or `poll`, or all three")?;
        Invalid::unless(scheme.is_some() != secrets.is_empty(), "`scheme` and at least one of `secrets` go together")?;
        Invalid::unless(brand.is_none() || scheme == Some(Scheme::Branded), "`brand` goes with the scheme `branded`")?;
        poll.iter().try_for_each(Poll::check)?;
        let verifier = |scheme| Verifier::new(scheme, &secrets, brand.unwrap_or_default());
        Ok(Self { verifier: scheme.map(verifier).transpose()?, poll })
    }
}

impl Poll {
    fn check(&self) -> Result<(), Invalid> {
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
}

pub type Sources = BTreeMap<SourceName, Source>;

/// An error names the place and never repeats a value, which could be a secret.
pub fn parse_sources(text: &str) -> Result<Sources, Invalid> {
    let text = text.trim_start_matches('\u{feff}');
    let json: &serde_json::value::RawValue =
        serde_json::from_str(text).map_err(|error| Invalid(format!("not JSON: {error}")))?;
    serde_path_to_error::deserialize(json).map_err(|error| {
        let why = error.inner().to_string();
        let why = why.rsplit_once(" at line ").map_or(why.as_str(), |(why, _)| why);
        match why.rsplit_once(", expected ").filter(|_| why.starts_with("invalid ")) {
            Some((_, expected)) => Invalid(format!("{}: must be {expected}", error.path())),
            None => Invalid(format!("{}: {why}", error.path())),
        }
    })
}
