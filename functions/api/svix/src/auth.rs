//! Identifies the caller, and finds the application, endpoint and message that the path names.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use surehook_api_base::auth::{Admin, CallerIdentity, MayWrite, context_for, serve_for};
use surehook_api_base::state::Api;
use surehook_api_base::{Result, auth};
use surehook_catalog::strictness::Strictness;
use surehook_core::account::{Account, Scope};
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_http::extract::{Path, bearer};
use surehook_http::problem::Problem;
use surehook_service::alias;
use surehook_service::auth::limit::RateLimiter;
use surehook_service::caller::{Caller, ValidationMode};
use surehook_service::context::Context;
use surehook_store::table::item::Stored;

use crate::errors::no_such;

pub(crate) const LOGOUT: &str = "/auth/logout";

/// Middleware that accepts an application's token, and also every key that `/v1` accepts. For an application's token it
/// puts the token's `AccountKey` into the request's extensions.
pub(crate) async fn authenticate(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Result<Response> {
    let Some(mut key) = surehook_service::auth::app_token::find(&api.cx, bearer(request.headers())?).await? else {
        return auth::authenticate(State(api), request, next).await;
    };
    if request.uri().path() == LOGOUT {
        // Logging out is a `POST`, which even a read-only token may make.
        key.scope = Scope::Write;
    }
    request.extensions_mut().insert(key.clone());
    serve_for(&api, &key, request, next).await
}

/// Returns a [`Caller`] for `account` that validates input as Svix does.
pub(crate) fn caller(api: &Api, cx: Context, account: Arc<Account>, limiter: Option<RateLimiter>) -> Caller {
    // Svix has no setting for this: an endpoint's types must always be registered.
    let validation = ValidationMode { strictness: Strictness::Known, saves_unresolved_hosts: true };
    Caller { validation, ..api.caller(cx, account, limiter) }
}

/// The parameters of a route's path. An application, an endpoint or a message is named by its id or its alias.
#[derive(Deserialize)]
pub(crate) struct PathNames {
    pub app: String,
    #[serde(rename = "ep")]
    pub endpoint: Option<String>,
    #[serde(rename = "msg")]
    pub message: Option<String>,
    pub attempt: Option<String>,
}

/// Admits the operator, or a token of the application that the path names. Another application's token gets a 404, as
/// if this application did not exist.
pub(crate) struct AppCaller {
    pub caller: Caller,
    pub names: PathNames,
    may_write: bool,
}

impl FromRequestParts<Arc<Api>> for AppCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let Path(names) = Path::<PathNames>::from_request_parts(parts, api).await?;
        let is_named = |account: &Account| {
            account.id.as_str() == names.app || account.alias.iter().any(|alias| alias.as_str() == names.app)
        };
        let found = match parts.extensions.get() {
            Some(CallerIdentity::Account(account, limiter)) => {
                is_named(account).then(|| (account.clone(), Some(limiter.clone())))
            }
            Some(CallerIdentity::Admin | CallerIdentity::Reader) => {
                alias::find_account(&api.cx, &names.app).await?.map(|account| (account.into(), None))
            }
            _ => return Err(Problem::forbidden("this route takes the admin key, or a token of the application")),
        };
        let (account, limiter) = found.ok_or_else(|| no_such("application", &names.app))?;

        let may_write = parts.extensions.get::<MayWrite>().is_some();
        Ok(Self { caller: caller(api, context_for(parts, api), account, limiter), names, may_write })
    }
}

impl AppCaller {
    pub(crate) fn may_read_secrets(&self) -> bool {
        self.may_write && self.caller.may_read_secrets()
    }

    /// Reads the endpoint that the path names.
    pub(crate) async fn endpoint(&self) -> Result<Stored<Subscription>> {
        self.endpoint_named(self.names.endpoint.as_deref().unwrap_or_default()).await
    }

    pub(crate) async fn endpoint_named(&self, name: &str) -> Result<Stored<Subscription>> {
        alias::find_subscription(&self.caller, name).await?.ok_or_else(|| no_such("endpoint", name))
    }

    /// Reads the message that the path names.
    pub(crate) async fn message(&self) -> Result<Event> {
        let name = self.names.message.as_deref().unwrap_or_default();
        alias::find_event(&self.caller, name).await?.ok_or_else(|| no_such("message", name))
    }
}

/// An [`AppCaller`] that admits only the operator.
pub(crate) struct OperatorAppCaller(pub AppCaller);

impl FromRequestParts<Arc<Api>> for OperatorAppCaller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        Admin::from_request_parts(parts, api).await?;
        AppCaller::from_request_parts(parts, api).await.map(Self)
    }
}

/// Admits the operator with the admin key or the publish key.
pub(crate) struct MessagePublisher {
    pub cx: Context,
    pub is_admin: bool,
}

impl FromRequestParts<Arc<Api>> for MessagePublisher {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        auth::Publisher::from_request_parts(parts, api).await?;
        let is_admin = matches!(parts.extensions.get(), Some(CallerIdentity::Admin));
        Ok(Self { cx: context_for(parts, api), is_admin })
    }
}
