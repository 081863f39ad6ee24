//! The two sets of pages, and how a browser shows which link it came by.
//!
//! Every address on a page names its link: `/portal/in/LINK/ZONE/…`. So two links can be open side by side.
//! `LINK` picks a cookie. A frame in another site may get no cookies, so there it is the token itself.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::response::{AppendHeaders, Redirect, Response};
use cookie::{Cookie, CookieBuilder, SameSite};
use surehook_core::accounts::portal::Look;
use surehook_core::requests::signing::hmac_sha256;
use surehook_service::access::links::Opened;
use surehook_service::failure::Failure;
use surehook_service::services::Services;

use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::frame::{is_browser, outside, protected};
use crate::state::Api;

/// In the place of a zone that is not known.
pub const NO_ZONE: &str = "-";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Site {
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
    pub fn link_with(self, token: &str, services: &Services, request: &HeaderMap) -> String {
        // The template cannot tell a function its own URL, since that would be a cycle.
        let own = || format!("https://{}", request.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default());
        let base = services.settings.public_url.as_ref().map_or_else(own, ToString::to_string);
        format!("{}{}/enter?token={token}", base.trim_end_matches('/'), self.root())
    }

    /// How the addresses of that link's pages begin, up to the zone.
    pub(crate) fn path_of(self, token: &str, look: &Look) -> String {
        let link = if look.embed_origin.is_some() { token.to_owned() } else { handle_of(token) };
        format!("{}/in/{link}", self.root())
    }

    /// The token that a request has. An address that names no `link` means the latest.
    pub(crate) fn token_in(self, headers: &HeaderMap, link: Option<&str>) -> Option<String> {
        if let Some(token) = link.filter(|link| link.contains('_')) {
            return Some(token.to_owned());
        }
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let own = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == self.cookie_name());
        own.map(|cookie| cookie.value().to_owned()).find(|token| link.is_none_or(|link| link == handle_of(token)))
    }

    pub(crate) async fn open(self, api: &Api, token: &str) -> Result<Opened, Failure> {
        match self {
            Self::Account => surehook_service::access::links::open(&api.services, token, &api.admin_keys).await,
            Self::Operator => {
                surehook_service::access::links::open_for_operator(&api.services, token, &api.admin_keys).await
            }
        }
    }

    fn cookie_name(self) -> &'static str {
        match self {
            Self::Account => "surehook_portal",
            Self::Operator => "surehook_operator",
        }
    }
}

pub(crate) fn cookie<'a>(name: &'a str, value: &'a str, services: &Services) -> CookieBuilder<'a> {
    let is_https = services.settings.public_url.as_ref().is_none_or(|url| url.scheme() == "https");
    // Not `Strict`, under which the redirect of a link on the operator's site would come without it.
    Cookie::build((name, value)).same_site(SameSite::Lax).http_only(true).secure(is_https)
}

/// Moves the token into cookies, and so out of the address bar.
pub async fn enter(
    State((api, site)): State<(Arc<Api>, Site)>,
    headers: HeaderMap,
    RawQuery(query): RawQuery,
) -> Response {
    let fields = Fields::parse(query.unwrap_or_default().as_bytes());
    let token = fields.text("token");
    let look = match site.open(&api, token).await {
        Ok(Opened::Account(key, _)) => key.look,
        Ok(Opened::Operator(sign_in)) => sign_in.look,
        Ok(Opened::Nothing(look)) => return outside(&api.services, site, Ok(look)).await,
        Err(failure) => return outside(&api.services, site, Err(failure)).await,
    };
    let path = site.path_of(token, &look);
    if look.embed_origin.is_some() {
        return protected(&look, Redirect::to(&format!("{path}/{NO_ZONE}")));
    }
    let cookie = cookie(site.cookie_name(), token, &api.services);
    let cookies = [site.root(), &path].map(|path| (SET_COOKIE, cookie.clone().path(path).to_string()));
    // A browser's tab must go on meaning this link, whatever another tab opens.
    let first = if is_browser(&headers) { format!("{path}/{NO_ZONE}") } else { site.root().to_owned() };
    protected(&look, (AppendHeaders(cookies), Redirect::to(&first)))
}
