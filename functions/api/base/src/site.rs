//! The two sets of pages, and how a browser shows which link it came by.
//!
//! Every address on a page names its link: `/portal/in/LINK/ZONE/…`. So two links can be open side by side.
//! `LINK` picks a cookie. A frame in another site may get no cookies, so there it is the token itself.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST};
use cookie::{Cookie, CookieBuilder, SameSite};
use surehook_core::account::portal::Look;
use surehook_core::render::signing::hmac_sha256;
use surehook_service::auth;
use surehook_service::auth::link::Opened;
use surehook_service::context::Context;
use surehook_service::failure::Failure;

use crate::state::Api;

/// In the place of a zone that is not known.
pub const NO_ZONE: &str = "-";

#[derive(Clone, Copy, PartialEq)]
pub enum Site {
    Account,
    Operator,
}

fn handle_of(token: &str) -> String {
    hex::encode(&hmac_sha256(token.as_bytes(), &[b"path"])[..6])
}

impl Site {
    pub fn root(self) -> &'static str {
        match self {
            Self::Account => "/portal",
            Self::Operator => "/operator",
        }
    }

    /// `request` has the headers of the call that asks for the link.
    pub fn link_with(self, token: &str, cx: &Context, request: &HeaderMap) -> String {
        // The template cannot tell a function its own URL, since that would be a cycle.
        let own = || format!("https://{}", request.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default());
        let base = cx.settings.public_url.as_ref().map_or_else(own, ToString::to_string);
        format!("{}{}/enter?token={token}", base.trim_end_matches('/'), self.root())
    }

    /// How the addresses of that link's pages begin, up to the zone.
    pub fn path_of(self, token: &str, look: &Look) -> String {
        let link = if look.embed_origin.is_some() { token.to_owned() } else { handle_of(token) };
        format!("{}/in/{link}", self.root())
    }

    /// The token that a request has. An address that names no `link` means the latest.
    pub fn token_in(self, headers: &HeaderMap, link: Option<&str>) -> Option<String> {
        if let Some(token) = link.filter(|link| link.contains('_')) {
            return Some(token.to_owned());
        }
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let own = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == self.cookie_name());
        own.map(|cookie| cookie.value().to_owned()).find(|token| link.is_none_or(|link| link == handle_of(token)))
    }

    pub async fn open(self, api: &Api, token: &str) -> Result<Opened, Failure> {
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

pub fn cookie<'a>(name: &'a str, value: &'a str, cx: &Context) -> CookieBuilder<'a> {
    let is_https = cx.settings.public_url.as_ref().is_none_or(|url| url.scheme() == "https");
    // Not `Strict`, under which the redirect of a link on the operator's site would come without it.
    Cookie::build((name, value)).same_site(SameSite::Lax).http_only(true).secure(is_https)
}
