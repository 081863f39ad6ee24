//! All that a subscription stores encrypted, and the rules that keep it from reaching anyone else.

use serde_json::json;

use crate::render::access::{Access, Auth};
use crate::render::format::Format;
use crate::render::signing::Credentials;
use crate::subscription::url_rules::pasted_url;
use crate::subscription::{Sealed, SealedAccess, Subscription};
use crate::value::invalid::InvalidField;

const AUTHORIZATION: &str = "authorization";

#[derive(Clone)]
pub struct Confidential {
    pub credentials: Credentials,
    pub access: Access,
}

pub struct SealedConfidential {
    pub credentials: Sealed,
    pub access: Option<SealedAccess>,
}

impl PartialEq for Confidential {
    fn eq(&self, other: &Self) -> bool {
        json!(self.credentials) == json!(other.credentials) && self.access == other.access
    }
}

impl Confidential {
    pub(crate) fn check_beside(&self, format: &Format) -> Result<(), InvalidField> {
        check_headers(format, &self.credentials.headers.names(), self.access.auth.is_some())
    }

    pub(crate) fn token_url(&self) -> Option<&str> {
        self.access.auth.as_ref().and_then(Auth::token_url)
    }
}

impl Subscription {
    /// Whether its account may have this `format`.
    pub fn check_inheriting(&self, format: &Format) -> Result<(), InvalidField> {
        let checked = check_headers(format, &self.header_names, self.access_summary().auth_type.is_some());
        let in_its_name =
            |why| InvalidField::new("format", format!("does not go with the subscription {}: {why}", self.id));
        if self.format.is_some() { Ok(()) } else { checked.map_err(in_its_name) }
    }
}

/// No header may be set in two places, since only one of them would count.
fn check_headers(format: &Format, own: &[String], has_auth: bool) -> Result<(), InvalidField> {
    let has = |name: &str| own.iter().any(|own| own.eq_ignore_ascii_case(name));
    if let Some(name) = format.header_names().find(|name| has(name)) {
        return Err(InvalidField::new("headers", format!("{name} is set by the format; take it out of `headers`")));
    }
    if has_auth && has(AUTHORIZATION) {
        return Err(InvalidField::new("headers", "Authorization is set by `auth`; keep one of the two"));
    }
    if has_auth && format.header_names().any(|name| name.eq_ignore_ascii_case(AUTHORIZATION)) {
        return Err(InvalidField::new(
            "auth",
            "would replace the Authorization header that the format sets; keep one of the two",
        ));
    }
    Ok(())
}

/// How far stored `headers`, `auth` and `tls` may follow a change of the URL. They cannot be read back, so whoever
/// could point them at a server or a path of their own would learn them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// For an account's keys, links and tokens.
    SameUrl,
    /// For the operator: any port and path of the host, but not from HTTPS to HTTP.
    SameHost,
}

impl Reach {
    /// Whether what was entrusted to `old` may go to `new`.
    pub(crate) fn covers(self, old: &str, new: &str) -> bool {
        let (Ok(old), Ok(new)) = (pasted_url(old), pasted_url(new)) else { return false };
        match self {
            Self::SameUrl => old == new,
            Self::SameHost => old.host() == new.host() && (old.scheme(), new.scheme()) != ("https", "http"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_reaches_the_same_url_and_the_operator_the_same_host() {
        for (new, for_account, for_operator) in [
            ("https://A.test:443/hook", true, true),
            ("https://a.test/hook?to=me", false, true),
            ("https://a.test:8443/other", false, true),
            ("https://b.a.test/hook", false, false),
            ("http://a.test/hook", false, false),
        ] {
            let covered = [Reach::SameUrl, Reach::SameHost].map(|reach| reach.covers("https://a.test/hook", new));
            assert_eq!(covered, [for_account, for_operator], "{new}");
        }
        assert!(Reach::SameHost.covers("http://a.test/", "https://a.test/"));
    }
}
