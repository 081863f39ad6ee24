//! The dashboard's two sites, and how a browser's request shows which sign-in link it belongs to.
//!
//! Every address on a page names its link: `/portal/in/LINK/ZONE/…`. So two links can be open side by side. `LINK` is
//! normally a *handle*, a short hash of the link's token, which selects the cookie that holds the token. A frame in
//! another site may get no cookies, so in a frame `LINK` is the token itself.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST};
use cookie::{Cookie, CookieBuilder, SameSite};
use surehook_core::account::portal::LinkAppearance;
use surehook_core::render::signing::hmac_sha256;
use surehook_service::auth;
use surehook_service::auth::link::LinkTarget;
use surehook_service::context::Context;
use surehook_service::failure::Failure;

use crate::state::Api;

/// Stands for `ZONE` in an address while the reader's time zone is unknown.
pub const NO_ZONE: &str = "-";

/// Which set of dashboard pages: an account's, or the operator's.
#[derive(Clone, Copy, PartialEq)]
pub enum Site {
    Account,
    Operator,
}

/// Returns the short hash that names a link in addresses without revealing its token.
fn handle_of(token: &str) -> String {
    hex::encode(&hmac_sha256(token.as_bytes(), &[b"path"])[..6])
}

impl Site {
    /// Returns the path under which the site is mounted.
    pub fn root(self) -> &'static str {
        match self {
            Self::Account => "/portal",
            Self::Operator => "/operator",
        }
    }

    /// Returns the sign-in URL for `token`. `headers` holds the headers of the call that asks for the link.
    pub fn sign_in_url(self, token: &str, cx: &Context, headers: &HeaderMap) -> String {
        // Fall back on the `Host` header. The template cannot tell a function its own URL, since that would be a cycle.
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let base = cx.settings.public_url.as_ref().map_or_else(|| format!("https://{host}"), ToString::to_string);
        format!("{}{}/enter?token={token}", base.trim_end_matches('/'), self.root())
    }

    /// Returns how the addresses of a link's pages begin: `/portal/in/LINK`, without the zone.
    pub fn path_of(self, token: &str, look: &LinkAppearance) -> String {
        let link = if look.embed_origin.is_some() { token.to_owned() } else { handle_of(token) };
        format!("{}/in/{link}", self.root())
    }

    /// Returns the token that a request signs in with. `link` is the `LINK` of its address. An address without one
    /// means the link that was opened last.
    pub fn token_in(self, headers: &HeaderMap, link: Option<&str>) -> Option<String> {
        // A token contains an underscore, and a handle does not.
        if let Some(token) = link.filter(|link| link.contains('_')) {
            return Some(token.to_owned());
        }

        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let site_cookies =
            lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == self.cookie_name());
        site_cookies
            .map(|cookie| cookie.value().to_owned())
            .find(|token| link.is_none_or(|link| link == handle_of(token)))
    }

    /// Looks up what `token` gives access to on this site.
    pub async fn open(self, api: &Api, token: &str) -> Result<LinkTarget, Failure> {
        match self {
            Self::Account => auth::link::open(&api.cx, token, &api.admin_keys).await,
            Self::Operator => auth::link::open_for_operator(&api.cx, token, &api.admin_keys).await,
        }
    }

    pub fn cookie_name(self) -> &'static str {
        match self {
            Self::Account => "surehook_portal",
            Self::Operator => "surehook_operator",
        }
    }
}

/// Starts a cookie with the attributes that all of the dashboard's cookies have.
pub fn cookie<'a>(name: &'a str, value: &'a str, cx: &Context) -> CookieBuilder<'a> {
    let is_https = cx.settings.public_url.as_ref().is_none_or(|url| url.scheme() == "https");
    // With `Strict`, a link that is followed from the operator's site would be redirected without the cookie.
    Cookie::build((name, value)).same_site(SameSite::Lax).http_only(true).secure(is_https)
}
