//! Signing a request in by its link, and keeping other sites from acting for whoever has one.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawQuery, Request, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use surehook_api_base::auth::serve_as;
use surehook_api_base::site::{NO_ZONE, Site, cookie};
use surehook_api_base::state::Api;
use surehook_catalog::definition::Viewer;
use surehook_core::account::Scope;
use surehook_core::render::signing::hmac_sha256;
use surehook_service::account;
use surehook_service::auth::link::Opened;
use surehook_store::fresh;

use crate::shell::fields::Fields;
use crate::shell::frame::{inside, is_browser, outside, protected};
use crate::shell::refusal::Refusal;
use crate::shell::session::{Session, named_in};
use crate::shell::zone::Zone;

pub(crate) async fn require(State((api, site)): State<(Arc<Api>, Site)>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let named = named_in(&mut parts).await;
    let token = site.token_in(&parts.headers, named.get("link").map(String::as_str)).unwrap_or_default();
    let (look, ends_at, scope, owner) = match site.open(&api, &token).await {
        Ok(Opened::Account(key, account)) => {
            (key.look.clone(), key.expires_at.expect("a sign-in expires"), key.scope, Some((key, account)))
        }
        Ok(Opened::Operator(sign_in)) => (sign_in.look, sign_in.expires_at, sign_in.scope, None),
        Ok(Opened::Nothing(look)) => return outside(&api.cx, site, Ok(look)).await,
        Err(failure) => return outside(&api.cx, site, Err(failure)).await,
    };
    let asked_zone = named.get("zone").filter(|zone| *zone != NO_ZONE);
    let zone = Zone::of(look.time_zone.clone().or_else(|| asked_zone?.replace(':', "/").parse().ok()));
    let (link_path, zone_in_path) =
        (site.path_of(&token, &look), asked_zone.map_or(NO_ZONE.into(), |_| zone.name.replace('/', ":")));
    let query = parts.uri.query().filter(|query| !query.is_empty());
    let mut session = Session {
        site,
        ends_at,
        may_write: scope == Scope::Write,
        account: owner.as_ref().map(|(_, account)| Arc::new((**account).clone())),
        root: format!("{link_path}/{zone_in_path}"),
        link_path,
        here: parts.uri.path().trim_end_matches('/').to_owned()
            + &query.map(|query| format!("?{query}")).unwrap_or_default(),
        lacks_zone: asked_zone.is_none() && look.time_zone.is_none(),
        form_token: hex::encode(hmac_sha256(token.as_bytes(), &[b"form"])),
        once: fresh::token(),
        fields: Fields::parse(query.unwrap_or_default().as_bytes()),
        look,
        zone,
    };
    let (method, headers) = (parts.method.clone(), parts.headers.clone());
    let viewer = owner.as_ref().map_or(Viewer::Operator, |(key, _)| Viewer::Account(key.feature_flags.clone()));
    let answer = async {
        if let Some(id) = named.get("account") {
            let id = id.parse().map_err(|_| Refusal::no_such_page())?;
            session.account = Some(Arc::new(account::get(&api.cx, &id).await?));
        }
        if method == Method::POST {
            session.read_form(body).await?;
        }
        parts.extensions.insert(session.clone());
        let request = Request::from_parts(parts, Body::empty());
        Ok::<_, Refusal>(match owner {
            Some((key, account)) => serve_as(&api, &key, *account, request, next).await,
            None => next.run(request).await,
        })
    };
    let response = answer.await.into_response();
    inside(&api.cx, &session, &viewer, (&method, &headers), response).await
}

/// Moves the token into cookies, and so out of the address bar.
pub(crate) async fn enter(
    State((api, site)): State<(Arc<Api>, Site)>,
    headers: HeaderMap,
    RawQuery(query): RawQuery,
) -> Response {
    let fields = Fields::parse(query.unwrap_or_default().as_bytes());
    let token = fields.text("token");
    let look = match site.open(&api, token).await {
        Ok(Opened::Account(key, _)) => key.look,
        Ok(Opened::Operator(sign_in)) => sign_in.look,
        Ok(Opened::Nothing(look)) => return outside(&api.cx, site, Ok(look)).await,
        Err(failure) => return outside(&api.cx, site, Err(failure)).await,
    };
    let path = site.path_of(token, &look);
    if look.embed_origin.is_some() {
        return protected(&look, Redirect::to(&format!("{path}/{NO_ZONE}")));
    }
    let cookie = cookie(site.cookie_name(), token, &api.cx);
    let cookies = [site.root(), &path].map(|path| (SET_COOKIE, cookie.clone().path(path).to_string()));
    // A browser's tab must go on meaning this link, whatever another tab opens.
    let first = if is_browser(&headers) { format!("{path}/{NO_ZONE}") } else { site.root().to_owned() };
    protected(&look, (AppendHeaders(cookies), Redirect::to(&first)))
}
