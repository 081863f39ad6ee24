//! Signing a request in by its link, and keeping other sites from acting for whoever has one.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use subtle::ConstantTimeEq;
use surehook_core::accounts::account::{Account, Scope};
use surehook_core::accounts::portal::Look;
use surehook_core::catalog::definition::Viewer;
use surehook_core::requests::signing::hmac_sha256;
use surehook_core::values::time::Time;
use surehook_http::parsing::read_body;
use surehook_service::access::links::Opened;
use surehook_service::caller::Caller;
use surehook_service::services::Services;
use surehook_store::fresh;

use crate::auth::{ForAccount, serve_as, services_for};
use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::frame::{inside, outside};
use crate::dashboard::shell::refusal::{Refusal, Result};
use crate::dashboard::shell::site::{NO_ZONE, Site};
use crate::dashboard::shell::zone::Zone;
use crate::state::Api;

const MAX_FORM_BYTES: usize = 512 * 1024;

#[derive(Clone)]
pub struct Session {
    pub site: Site,
    pub look: Look,
    pub zone: Zone,
    pub ends_at: Time,
    pub may_write: bool,
    /// Whose pages these are. The operator's own have none.
    pub account: Option<Arc<Account>>,
    /// How this link's addresses begin, without and with the zone.
    pub(crate) link_path: String,
    pub(crate) root: String,
    /// The request's own address, after `root`.
    pub(crate) here: String,
    /// Whether neither the link nor the address names a zone.
    pub(crate) lacks_zone: bool,
    /// Each form carries it. Another site can send the cookie, but cannot read this.
    pub(crate) form_token: String,
    /// What the forms on this showing of the page are known by.
    pub(crate) once: String,
    /// The form of a `POST`, or else the query string.
    pub fields: Fields,
}

/// What a route's path has named.
type Named = HashMap<String, String>;

async fn named_in(parts: &mut Parts) -> Named {
    Path::from_request_parts(parts, &()).await.map(|Path(named)| named).unwrap_or_default()
}

impl Session {
    /// The address of a page of the account, or of the operator if there is no account.
    pub fn to(&self, path: &str) -> String {
        match self.account.as_ref().filter(|_| self.site == Site::Operator) {
            Some(account) => format!("{}/accounts/{}{path}", self.root, account.id),
            None => format!("{}{path}", self.root),
        }
    }

    /// This page's address, with another `query`.
    pub fn with_query(&self, query: &Fields) -> String {
        format!("{}{}?{query}", self.root, self.here.split('?').next().unwrap_or_default())
    }

    pub fn go_to(&self, path: &str) -> Redirect {
        Redirect::to(&self.to(path))
    }

    /// Spares someone filling in a form that they could not send.
    pub fn require_write(&self) -> Result<()> {
        self.may_write.then_some(()).ok_or_else(Refusal::read_only)
    }

    async fn read_form(&mut self, body: Body) -> Result<()> {
        self.fields = Fields::parse(
            &read_body(body, MAX_FORM_BYTES, "the form holds over 512 KiB; go back and shorten it").await?,
        );
        if !bool::from(self.fields.text("formToken").as_bytes().ct_eq(self.form_token.as_bytes())) {
            return Err(Refusal::foreign_form());
        }
        self.require_write()
    }
}

pub async fn require(State((api, site)): State<(Arc<Api>, Site)>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let named = named_in(&mut parts).await;
    let token = site.token_in(&parts.headers, named.get("link").map(String::as_str)).unwrap_or_default();
    let (look, ends_at, scope, owner) = match site.open(&api, &token).await {
        Ok(Opened::Account(key, account)) => {
            (key.look.clone(), key.expires_at.expect("a sign-in expires"), key.scope, Some((key, account)))
        }
        Ok(Opened::Operator(sign_in)) => (sign_in.look, sign_in.expires_at, sign_in.scope, None),
        Ok(Opened::Nothing(look)) => return outside(&api.services, site, Ok(look)).await,
        Err(failure) => return outside(&api.services, site, Err(failure)).await,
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
            session.account = Some(Arc::new(surehook_service::accounts::get(&api.services, &id).await?));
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
    inside(&api.services, &session, &viewer, (&method, &headers), response).await
}

/// Someone on an account's pages: its owner, or the operator.
pub struct Visitor {
    pub caller: Caller,
    session: Session,
}

/// The operator, on the pages across accounts.
pub struct Operator {
    pub services: Services,
    session: Session,
}

impl Deref for Visitor {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Deref for Operator {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl FromRequestParts<Arc<Api>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let session: Session = parts.extensions.remove().ok_or_else(Refusal::no_such_page)?;
        let caller = match (session.site, &session.account) {
            (Site::Operator, Some(account)) => api.caller(services_for(parts, api), account.clone(), None),
            _ => ForAccount::from_request_parts(parts, api).await?.0,
        };
        Ok(Self { caller, session })
    }
}

impl FromRequestParts<Arc<Api>> for Operator {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let session = parts.extensions.remove().filter(|session: &Session| session.site == Site::Operator);
        Ok(Self { session: session.ok_or_else(Refusal::no_such_page)?, services: services_for(parts, api) })
    }
}

/// The `{id}` in a page's path.
pub struct Id<T>(pub T);

impl<T: std::str::FromStr, S: Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        named_in(parts).await.get("id").and_then(|id| id.parse().ok()).map(Self).ok_or_else(Refusal::no_such_page)
    }
}
