//! Who is calling, and the application, endpoint and message that the path names for them.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use surehook_api_base::auth::{Admin, Identity, MayWrite, context_for, serve_for};
use surehook_api_base::state::Api;
use surehook_api_base::{Result, auth};
use surehook_catalog::strictness::Strictness;
use surehook_core::account::{Account, Scope};
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_http::extract::{Path, bearer};
use surehook_http::problem::Problem;
use surehook_service::alias;
use surehook_service::auth::limit::Meter;
use surehook_service::caller::{Caller, ValidationMode};
use surehook_service::context::Context;
use surehook_store::table::item::Stored;

use crate::errors::no_such;

pub(crate) const LOGOUT: &str = "/auth/logout";

/// It takes an app token, besides every key of `/v1`. A request with one carries its `AccountKey`.
pub(crate) async fn authenticate(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Result<Response> {
    let Some(mut key) = surehook_service::auth::app_token::find(&api.cx, bearer(request.headers())?).await? else {
        return auth::authenticate(State(api), request, next).await;
    };
    if request.uri().path() == LOGOUT {
        key.scope = Scope::Write;
    }
    request.extensions_mut().insert(key.clone());
    serve_for(&api, &key, request, next).await
}

pub(crate) fn caller(api: &Api, cx: Context, account: Arc<Account>, meter: Option<Meter>) -> Caller {
    // Svix has no setting for this: an endpoint's types must always be registered.
    let validation = ValidationMode { strictness: Strictness::Known, saves_unresolved_hosts: true };
    Caller { validation, ..api.caller(cx, account, meter) }
}

/// Each is an id or an alias.
#[derive(Deserialize)]
pub(crate) struct Names {
    pub app: String,
    pub ep: Option<String>,
    pub msg: Option<String>,
    pub attempt: Option<String>,
}

/// The operator, or the application's own token. To any other application's token, it does not exist.
pub(crate) struct App {
    pub caller: Caller,
    pub names: Names,
    may_write: bool,
}

impl FromRequestParts<Arc<Api>> for App {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let Path(names) = Path::<Names>::from_request_parts(parts, api).await?;
        let is_named =
            |own: &Account| own.id.as_str() == names.app || own.alias.iter().any(|alias| alias.as_str() == names.app);
        let found = match parts.extensions.get() {
            Some(Identity::Account(own, meter)) => is_named(own).then(|| (own.clone(), Some(meter.clone()))),
            Some(Identity::Admin | Identity::Reader) => {
                alias::find_account(&api.cx, &names.app).await?.map(|one| (one.into(), None))
            }
            _ => return Err(Problem::forbidden("this route takes the admin key, or a token of the application")),
        };
        let (account, meter) = found.ok_or_else(|| no_such("application", &names.app))?;
        let may_write = parts.extensions.get::<MayWrite>().is_some();
        Ok(Self { caller: caller(api, context_for(parts, api), account, meter), names, may_write })
    }
}

impl App {
    pub(crate) fn may_read_secrets(&self) -> bool {
        self.may_write && self.caller.may_read_secrets()
    }

    pub(crate) async fn endpoint(&self) -> Result<Stored<Subscription>> {
        self.endpoint_named(self.names.ep.as_deref().unwrap_or_default()).await
    }

    pub(crate) async fn endpoint_named(&self, name: &str) -> Result<Stored<Subscription>> {
        alias::find_subscription(&self.caller, name).await?.ok_or_else(|| no_such("endpoint", name))
    }

    pub(crate) async fn message(&self) -> Result<Event> {
        let name = self.names.msg.as_deref().unwrap_or_default();
        alias::find_event(&self.caller, name).await?.ok_or_else(|| no_such("message", name))
    }
}

/// [`App`], for the operator alone.
pub(crate) struct OperatorsApp(pub App);

impl FromRequestParts<Arc<Api>> for OperatorsApp {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        Admin::from_request_parts(parts, api).await?;
        App::from_request_parts(parts, api).await.map(Self)
    }
}

/// The operator, with the admin key or the publish key.
pub(crate) struct Sender {
    pub cx: Context,
    pub is_admin: bool,
}

impl FromRequestParts<Arc<Api>> for Sender {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        auth::Publisher::from_request_parts(parts, api).await?;
        Ok(Self { cx: context_for(parts, api), is_admin: matches!(parts.extensions.get(), Some(Identity::Admin)) })
    }
}
