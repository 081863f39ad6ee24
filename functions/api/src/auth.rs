//! Who is calling. A handler states whom it serves by asking for [`Admin`], [`Publisher`] or [`ForAccount`].

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use surehook_core::account::{Account, AccountKey, Scope};
use surehook_core::time::Time;
use surehook_http::extract::bearer;
use surehook_service::Caller;
use surehook_service::limits::Meter;
use surehook_store::secret_source::{SUSPECT_AGE, USUAL_AGE};

use crate::{Api, Problem, Result};

#[derive(Clone)]
enum Identity {
    Admin,
    Publisher,
    Account(Arc<Account>, Meter),
}

pub(crate) async fn authenticate(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Result<Response> {
    let token = bearer(request.headers())?;
    if let Some(key) = api.services.key_for(token).await? {
        return serve_for(&api, &key, request, next).await;
    }
    let identity = operator(&api, token).await?;
    request.extensions_mut().insert(identity);
    Ok(next.run(request).await)
}

/// Runs the request for the account of `key`, within its scope and its limits.
pub(crate) async fn serve_for(api: &Api, key: &AccountKey, mut request: Request, next: Next) -> Result<Response> {
    let account = api.services.owner_of(key).await?.ok_or_else(unknown)?;
    let meter = Meter::new(key);
    let response = match meter.count_request(&api.services).await {
        Err(failure) => Problem::from(failure).into_response(),
        Ok(()) if key.scope == Scope::Read && ![Method::GET, Method::HEAD].contains(request.method()) => {
            Problem::forbidden("this key's scope is read, which allows only GET").into_response()
        }
        Ok(()) => {
            request.extensions_mut().insert(Identity::Account(Arc::new(account), meter.clone()));
            next.run(request).await
        }
    };
    Ok((limit_headers(&meter, api.services.now()), response).into_response())
}

fn limit_headers(meter: &Meter, now: Time) -> Option<[(&'static str, u64); 3]> {
    let tightest = meter.tightest()?;
    Some([
        ("ratelimit-limit", tightest.limit.into()),
        ("ratelimit-remaining", tightest.remaining.into()),
        ("ratelimit-reset", now.seconds_until(tightest.reset_at)),
    ])
}

fn unknown() -> Problem {
    Problem::unauthorized("the key in the Authorization header is unknown or has been revoked")
}

async fn operator(api: &Api, token: &str) -> Result<Identity> {
    for max_age in [USUAL_AGE, SUSPECT_AGE] {
        if api.admin_keys.holds(token, max_age).await? {
            return Ok(Identity::Admin);
        }
        if api.publish_keys.holds(token, max_age).await? {
            return Ok(Identity::Publisher);
        }
    }
    Err(unknown())
}

/// The operator, with the admin key.
pub struct Admin(());

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match parts.extensions.get() {
            Some(Identity::Admin) => Ok(Self(())),
            _ => Err(Problem::forbidden("this route takes the admin key")),
        }
    }
}

/// The operator, with the admin key or the publish key.
pub(crate) struct Publisher;

impl<S: Sync> FromRequestParts<S> for Publisher {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match parts.extensions.get() {
            Some(Identity::Admin | Identity::Publisher) => Ok(Self),
            _ => Err(Problem::forbidden("this route takes the publish key or the admin key")),
        }
    }
}

/// An account's key, or the admin key with the header `Surehook-Account`.
pub(crate) struct ForAccount(pub Caller);

impl FromRequestParts<Arc<Api>> for ForAccount {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let named = parts.headers.get("surehook-account").map(|value| value.to_str().unwrap_or_default());
        let (account, meter) = match (parts.extensions.get(), named) {
            (Some(Identity::Account(account, _)), Some(named)) if named != account.id.as_str() => {
                return Err(Problem::forbidden("Surehook-Account names another account than the key's; leave it out"));
            }
            (Some(Identity::Account(account, meter)), _) => (account.clone(), Some(meter.clone())),
            (Some(Identity::Admin), Some(named)) => {
                let id = named.parse().map_err(|why| Problem::invalid("Surehook-Account", why))?;
                (Arc::new(api.services.account(&id).await?), None)
            }
            _ => {
                let detail = "this route takes an account key, or the admin key with the header Surehook-Account: ID";
                return Err(Problem::forbidden(detail));
            }
        };
        let (services, guard, keyring) = (api.services.clone(), api.guard.clone(), api.keyring.clone());
        Ok(Self(Caller { policy: services.policy(&account), services, guard, keyring, account, meter }))
    }
}
