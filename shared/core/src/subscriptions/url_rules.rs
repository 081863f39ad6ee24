//! Which URLs a subscription may have, and which addresses an attempt may reach.

use std::net::IpAddr;

use url::{Host, Url};

use crate::Invalid;
use crate::address::is_public;

const MAX_URL_BYTES: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UrlRules {
    /// HTTPS on port 443, to public addresses.
    Strict,
    /// Those, and loopback with either scheme on any port.
    AllowLoopback,
}

/// A URL whose form is allowed. Its addresses are still to be checked.
#[derive(Debug, Clone)]
pub struct Candidate {
    url: Url,
    rules: UrlRules,
}

/// A URL with the addresses that passed. Only [`Candidate::admit`] makes one.
#[derive(Debug, Clone)]
pub struct PublicUrl {
    url: Url,
    addresses: Vec<IpAddr>,
}

impl UrlRules {
    pub fn parse(self, text: &str) -> Result<Candidate, Invalid> {
        let too_long = "is longer than 2,048 bytes; shorten it";
        Invalid::unless(text.len() <= MAX_URL_BYTES, too_long)?;
        // The parser would drop these without a word.
        Invalid::unless(!text.trim().contains(char::is_control), "has a line break or control character; remove it")?;
        let url = Url::parse(text)
            .map_err(|error| Invalid(format!("is not a URL ({error}); write it like https://example.com/hook")))?;
        Invalid::unless(url.as_str().len() <= MAX_URL_BYTES, too_long)?;
        Invalid::unless(
            url.username().is_empty() && url.password().is_none(),
            "must not hold user:password@; put an Authorization header in `headers`",
        )?;
        if self == Self::Strict || !matches!(url.scheme(), "http" | "https") {
            require_https(&url)?;
        }
        Ok(Candidate { url, rules: self })
    }
}

fn require_https(url: &Url) -> Result<(), Invalid> {
    Invalid::unless(url.scheme() == "https", "must start with https://")?;
    Invalid::unless(url.port().is_none(), "must use port 443; remove the port")
}

impl Candidate {
    pub fn host(&self) -> Host<&str> {
        self.url.host().expect("an http(s) URL has a host")
    }

    /// Takes every address of the host. One that is not allowed refuses them all.
    pub fn admit(self, addresses: Vec<IpAddr>) -> Result<PublicUrl, Invalid> {
        let host = self.host();
        Invalid::unless(!addresses.is_empty(), format!("the host {host} has no address in DNS; check its name"))?;
        if self.rules == UrlRules::Strict || !addresses.iter().all(IpAddr::is_loopback) {
            // The address is not named: a private DNS zone is none of the account's business.
            let refusal = format!("the host {host} has an address that is not public; use a host on the internet");
            Invalid::unless(addresses.iter().copied().all(is_public), refusal)?;
            require_https(&self.url)?;
        }
        Ok(PublicUrl { url: self.url, addresses })
    }
}

impl PublicUrl {
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn addresses(&self) -> &[IpAddr] {
        &self.addresses
    }
}
