//! Signing in by a portal link, and keeping other sites from acting for whoever has.

use std::sync::Arc;

use axum::extract::{FromRequestParts, RawQuery, Request, State};
use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use subtle::ConstantTimeEq;
use surehook_core::account::{AccountKey, Scope};
use surehook_core::signing::hmac_sha256;
use surehook_http::parsing::read_body;
use surehook_service::{Caller, Services};

use super::fields::Fields;
use crate::auth::{ForAccount, serve_for};
use crate::{Api, Problem, Result};

const COOKIE_NAME: &str = "surehook_portal";
const MAX_FORM_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(super) struct Session {
    /// Each form carries it. Another site can send the cookie, but cannot read this.
    pub form_token: String,
    pub may_write: bool,
    /// The form of a `POST`, or else the query string.
    pub fields: Fields,
}

/// Someone who is signed in.
pub(super) struct Visitor {
    pub caller: Caller,
    pub session: Session,
}

impl FromRequestParts<Arc<Api>> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let session = parts.extensions.remove().ok_or_else(signed_out)?;
        let ForAccount(caller) = ForAccount::from_request_parts(parts, api).await?;
        Ok(Self { caller, session })
    }
}

fn signed_out() -> Problem {
    Problem::unauthorized("this link has expired; open the webhooks page of your provider again to get a new one")
}

async fn sign_in(api: &Api, token: &str) -> Result<AccountKey> {
    api.services.sign_in_for(token).await?.ok_or_else(signed_out)
}

/// `request` has the headers of the call that asks for the link.
pub(crate) fn link_with(token: &str, services: &Services, request: &HeaderMap) -> String {
    // The template cannot tell a function its own URL, since that would be a cycle.
    let own = || format!("https://{}", request.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default());
    let base = services.settings.public_url.as_ref().map_or_else(own, ToString::to_string);
    format!("{}/portal/enter?token={token}", base.trim_end_matches('/'))
}

/// Moves the token into a cookie, and so out of the address bar.
pub(super) async fn enter(State(api): State<Arc<Api>>, RawQuery(query): RawQuery) -> Result<Response> {
    let fields = Fields::parse(query.unwrap_or_default().as_bytes());
    sign_in(&api, fields.text("token")).await?;
    let is_https = api.services.settings.public_url.as_ref().is_none_or(|url| url.scheme() == "https");
    // Not `Strict`, under which the redirect of a link on the operator's site would come without it.
    let cookie = Cookie::build((COOKIE_NAME, fields.text("token"))).same_site(SameSite::Lax);
    let cookie = cookie.path("/portal").http_only(true).secure(is_https);
    Ok(([(SET_COOKIE, cookie.to_string())], Redirect::to("/portal")).into_response())
}

pub(super) async fn require(State(api): State<Arc<Api>>, request: Request, next: Next) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let lines = parts.headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
    let cookie = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == COOKIE_NAME);
    let token = cookie.ok_or_else(signed_out)?.value().to_owned();
    let key = sign_in(&api, &token).await?;

    let form_token = hex::encode(hmac_sha256(token.as_bytes(), &[b"form"]));
    let fields = if parts.method == Method::POST {
        let fields = Fields::parse(&read_body(body, MAX_FORM_BYTES, "the form is over 64 KiB").await?);
        if !bool::from(fields.text("formToken").as_bytes().ct_eq(form_token.as_bytes())) {
            return Err(Problem::forbidden(
                "this form is from another site or an earlier sign-in; load the page again",
            ));
        }
        fields
    } else {
        Fields::parse(parts.uri.query().unwrap_or_default().as_bytes())
    };
    parts.extensions.insert(Session { form_token, may_write: key.scope == Scope::Write, fields });
    serve_for(&api, &key, Request::from_parts(parts, axum::body::Body::empty()), next).await
}
