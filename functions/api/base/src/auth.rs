//! Who is calling. A handler states whom it serves by the extractor that it asks for, such as [`ForAccount`].

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use surehook_catalog::definition::Viewer;
use surehook_core::account::portal::Maker;
use surehook_core::account::{Account, AccountKey, Scope};
use surehook_core::operator::key::OperatorScope;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::Time;
use surehook_http::extract::bearer;
use surehook_http::problem::Problem;
use surehook_service::auth::limit::Meter;
use surehook_service::caller::Caller;
use surehook_service::context::Context;
use surehook_service::{account, auth};
use surehook_store::keyring::fingerprint;
use surehook_store::secret_source::{SUSPECT_AGE, USUAL_AGE};

use crate::Result;
use crate::state::Api;

#[derive(Clone)]
pub enum Identity {
    Admin,
    /// It gets only as far as a handler with `GET`.
    Reader,
    Publisher,
    /// With the key's id.
    Portal(Uid),
    Account(Arc<Account>, Meter),
}

/// On a request whose key or link may do more than read.
#[derive(Clone)]
pub struct MayWrite;

pub async fn authenticate(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Result<Response> {
    let token = bearer(request.headers())?;
    if let Some(key) = auth::key::find(&api.cx, token).await? {
        return serve_for(&api, &key, request, next).await;
    }
    let identity = match auth::operator_key::find(&api.cx, token).await?.map(|key| (key.scope, key.id)) {
        Some((OperatorScope::Read, _)) if !only_reads(&request) => return Err(read_only()),
        Some((OperatorScope::Read, _)) => Identity::Reader,
        Some((OperatorScope::Portal, id)) => Identity::Portal(id),
        None => operator(&api, token).await?,
    };
    if matches!(identity, Identity::Admin) {
        request.extensions_mut().insert(MayWrite);
    }
    request.extensions_mut().insert(identity);
    Ok(next.run(request).await)
}

/// Runs the request for the account of `key`, within its scope and its limits.
pub async fn serve_for(api: &Api, key: &AccountKey, request: Request, next: Next) -> Result<Response> {
    Ok(serve_as(
        api,
        key,
        auth::key::owner_of(&api.cx, key, &api.admin_keys).await?.ok_or_else(unknown)?,
        request,
        next,
    )
    .await)
}

/// The same, with the account that `key` speaks for.
pub async fn serve_as(api: &Api, key: &AccountKey, account: Account, mut request: Request, next: Next) -> Response {
    let meter = Meter::new(key);
    let response = match meter.count_request(&api.cx).await {
        Err(failure) => Problem::from(failure).into_response(),
        Ok(()) if key.scope == Scope::Read && !only_reads(&request) => read_only().into_response(),
        Ok(()) => {
            request.extensions_mut().insert(Identity::Account(Arc::new(account), meter.clone()));
            if key.scope == Scope::Write {
                request.extensions_mut().insert(MayWrite);
            }
            next.run(request).await
        }
    };
    (limit_headers(&meter, api.cx.now()), response).into_response()
}

fn limit_headers(meter: &Meter, now: Time) -> Option<[(&'static str, u64); 3]> {
    let tightest = meter.tightest()?;
    Some([
        ("ratelimit-limit", tightest.limit.into()),
        ("ratelimit-remaining", tightest.remaining.into()),
        ("ratelimit-reset", now.seconds_until(tightest.reset_at)),
    ])
}

fn only_reads(request: &Request) -> bool {
    [Method::GET, Method::HEAD].contains(request.method())
}

fn read_only() -> Problem {
    Problem::forbidden("this key's scope is read, which allows only GET")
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

fn named_account(parts: &Parts) -> Option<&str> {
    parts.headers.get("surehook-account").map(|value| value.to_str().unwrap_or_default())
}

/// An account's key names its account by itself, with or without the header.
pub(crate) fn account_named_by_operator(parts: &Parts) -> Option<&str> {
    named_account(parts).filter(|_| !matches!(parts.extensions.get(), Some(Identity::Account(..))))
}

/// With the ids that the request's `Idempotency-Key` has pinned, if it has one.
pub fn context_for(parts: &Parts, api: &Api) -> Context {
    Context { pinned_ids: parts.extensions.get().cloned(), ..api.cx.clone() }
}

/// The operator, with the admin key, or on a `GET` with a key of the scope `read`.
pub struct Admin(());

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match parts.extensions.get() {
            Some(Identity::Admin | Identity::Reader) => Ok(Self(())),
            _ => Err(Problem::forbidden("this route takes the admin key")),
        }
    }
}

/// [`Admin`], with the use cases.
pub struct ForOperator(pub Context);

impl FromRequestParts<Arc<Api>> for ForOperator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        Admin::from_request_parts(parts, api).await.map(|_| Self(context_for(parts, api)))
    }
}

/// The operator, with the admin key or a key of the scope `portal`, and which key that is.
pub struct LinkMaker(pub Context, pub Maker);

impl FromRequestParts<Arc<Api>> for LinkMaker {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let maker = match parts.extensions.get() {
            Some(Identity::Admin) => Maker::AdminKey(fingerprint(bearer(&parts.headers)?)),
            Some(Identity::Portal(id)) => Maker::OperatorKey(id.clone()),
            _ => return Err(Problem::forbidden("this route takes the admin key, or a key of the scope portal")),
        };
        Ok(Self(context_for(parts, api), maker))
    }
}

/// The operator, with the admin key or the publish key.
pub struct Publisher;

impl<S: Sync> FromRequestParts<S> for Publisher {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match parts.extensions.get() {
            Some(Identity::Admin | Identity::Publisher) => Ok(Self),
            _ => Err(Problem::forbidden("this route takes the publish key or the admin key")),
        }
    }
}

/// Any key, but for one of the scope `portal`.
pub struct CatalogReader(pub Viewer);

impl<S: Sync> FromRequestParts<S> for CatalogReader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        match parts.extensions.get() {
            Some(Identity::Admin | Identity::Reader | Identity::Publisher) => Ok(Self(Viewer::Operator)),
            Some(Identity::Account(account, meter)) => check_named(parts, account).map(|()| Self(meter.viewer())),
            _ => Err(Problem::forbidden("this key's scope is portal, which only makes links")),
        }
    }
}

fn check_named(parts: &Parts, own: &Account) -> Result<()> {
    let refusal = || Problem::forbidden("Surehook-Account names another account than the key's; leave it out");
    named_account(parts).is_none_or(|named| named == own.id.as_str()).then_some(()).ok_or_else(refusal)
}

/// An account's key, or the admin key with the header `Surehook-Account`.
pub struct ForAccount(pub Caller);

impl FromRequestParts<Arc<Api>> for ForAccount {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let (account, meter) = match (parts.extensions.get(), named_account(parts)) {
            (Some(Identity::Account(account, meter)), _) => {
                check_named(parts, account)?;
                (account.clone(), Some(meter.clone()))
            }
            (Some(Identity::Admin | Identity::Reader), Some(named)) => {
                let id = named.parse().map_err(|why| Problem::invalid("Surehook-Account", why))?;
                (Arc::new(account::get(&api.cx, &id).await?), None)
            }
            _ => {
                let detail = "this route takes an account key, or the admin key with the header Surehook-Account: ID";
                return Err(Problem::forbidden(detail));
            }
        };
        Ok(Self(api.caller(context_for(parts, api), account, meter)))
    }
}

/// [`ForAccount`], but no key that may only read, even on a `GET`.
pub struct ForSecrets(pub Caller);

impl FromRequestParts<Arc<Api>> for ForSecrets {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let ForAccount(caller) = ForAccount::from_request_parts(parts, api).await?;
        let refusal = || Problem::forbidden("this key's scope is read, which shows no secret");
        parts.extensions.get::<MayWrite>().map(|_| Self(caller)).ok_or_else(refusal)
    }
}

/// [`ForAccount`], or [`ForOperator`] if the request names no account.
pub enum ForEither {
    Account(Box<Caller>),
    Operator(Context),
}

impl FromRequestParts<Arc<Api>> for ForEither {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        match ForOperator::from_request_parts(parts, api).await {
            Ok(ForOperator(cx)) if named_account(parts).is_none() => Ok(Self::Operator(cx)),
            _ => ForAccount::from_request_parts(parts, api).await.map(|found| Self::Account(Box::new(found.0))),
        }
    }
}
