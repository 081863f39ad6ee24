//! The header `Idempotency-Key`: a repeat of a `POST` gets the first successful answer, and does nothing.
//!
//! Imports and publishes bypass this middleware. In a publish, the key stands in for a missing event id.

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use surehook_core::value::time::hours;
use surehook_http::extract::bearer;
use surehook_http::parsing::parse;
use surehook_http::problem::Problem;
use surehook_service::auth;
use surehook_service::auth::idempotency::{Begun, KeyedRequest, KeyedTry, StoredAnswer};
use surehook_service::failure::Failure;
use surehook_store::error::Error;

use crate::Result;
use crate::auth::{CallerIdentity, account_named_by_operator};
use crate::input::body_bytes;
use crate::state::Api;

/// The routes that are safe to repeat without a stored answer. Their answers can report partial failures, which a
/// repeat must try again.
pub const SELF_IDEMPOTENT_PATHS: [&str; 3] = ["/v1/events", "/v1/events/batch", "/v1/admin/imports"];

/// The route of Svix's API that creates an account. Only its answer names that account, and not its request.
const NEW_APPLICATION_PATH: &str = "/app";

const MAX_KEY_BYTES: usize = 255;

/// Returns the request's `Idempotency-Key`, if it has one. Refuses a key that is empty or too long.
pub fn key_in(headers: &HeaderMap) -> Result<Option<&[u8]>> {
    match headers.get("idempotency-key").map(|value| value.as_bytes()) {
        Some(key) if !(1..=MAX_KEY_BYTES).contains(&key.len()) => {
            Err(Problem::invalid("Idempotency-Key", "must be 1 to 255 characters"))
        }
        key => Ok(key),
    }
}

/// How a route remembers its calls.
pub struct IdempotencyRules {
    /// How long a key is remembered.
    pub kept: Duration,
    /// Whether a repeat with another body is refused.
    pub compares_bodies: bool,
    /// Whether the answer is stored. If it is not, a repeat runs again with the same ids, which saves a write.
    pub keeps_answer: bool,
}

/// Middleware that applies `Idempotency-Key` to the routes under `/v1`.
pub async fn deduplicate(State(api): State<Arc<Api>>, request: Request, next: Next) -> Result<Response> {
    if SELF_IDEMPOTENT_PATHS.contains(&request.uri().path()) {
        return Ok(next.run(request).await);
    }
    let rules = IdempotencyRules { kept: hours(24), compares_bodies: true, keeps_answer: true };
    deduplicate_with(rules, &api, request, next).await
}

/// Runs the request, unless it repeats a `POST` with the same `Idempotency-Key` whose answer is stored. Such a repeat
/// gets the stored answer.
pub async fn deduplicate_with(rules: IdempotencyRules, api: &Api, request: Request, next: Next) -> Result<Response> {
    if request.method() != Method::POST || key_in(request.headers())?.is_none() {
        return Ok(next.run(request).await);
    }

    let (mut parts, body) = request.into_parts();
    let body = body_bytes(body).await?;
    let account_name = account_concerned(&mut parts, &body).await;
    let credential = bearer(&parts.headers)?;
    let key = key_in(&parts.headers)?.unwrap_or_default();
    let account = account_named_by_operator(&parts).unwrap_or_default();
    let identity = [credential.as_bytes(), account.as_bytes(), parts.uri.path().as_bytes(), key];
    let compared_body = if rules.compares_bodies { canonical_body(&body) } else { Vec::new() };
    let call = KeyedRequest {
        identity: &identity,
        body: &compared_body,
        kept_for: rules.kept,
        account: account_name.as_deref(),
        notes_account: rules.keeps_answer,
    };
    let this_try = match auth::idempotency::begin(&api.cx, &api.keyring, call).await? {
        Begun::Answered(answer) => return Ok(replayed_response(answer)),
        Begun::Try(this_try) => this_try,
    };

    let makes_account = parts.uri.path() == NEW_APPLICATION_PATH;
    parts.extensions.insert(this_try.ids());
    let (parts, body) = next.run(Request::from_parts(parts, body.into())).await.into_parts();
    let body = to_bytes(body, usize::MAX).await.map_err(Error::during("read an answer"))?;

    let stored = match parts.status {
        status if status.is_success() && rules.keeps_answer => {
            let account = if makes_account { string_field(&body, "id") } else { account_name };
            store_answer(*this_try, account, StoredAnswer { status: status.as_u16(), body: body.to_vec() }).await
        }
        status if status.is_client_error() => this_try.free_key().await,
        _ => Ok(()),
    };
    if let Err(error) = stored {
        tracing::warn!(%error, "an answer was not stored; a repeat of its call will run again");
    }
    Ok(Response::from_parts(parts, body.into()))
}

/// Stores a successful call's answer, and ties its key to `account`, which the call itself may have created.
async fn store_answer(
    mut this_try: KeyedTry<'_>,
    account: Option<String>,
    answer: StoredAnswer,
) -> Result<(), Failure> {
    if let Some(name) = account {
        this_try.note_account(&name).await?;
    }
    this_try.store_answer(&answer).await
}

/// Returns the account that the operator names in the path, in the body or in the header `Surehook-Account`. Returns
/// `None` for an account's own key.
async fn account_concerned(parts: &mut Parts, body: &[u8]) -> Option<String> {
    if matches!(parts.extensions.get(), Some(CallerIdentity::Account(..))) {
        return None;
    }
    let params = RawPathParams::from_request_parts(parts, &()).await.ok();
    let in_path = params.iter().flatten().find(|(name, _)| ["account", "app"].contains(name));
    match in_path {
        Some((_, name)) => Some(name.to_owned()),
        None => string_field(body, "account").or_else(|| account_named_by_operator(parts).map(str::to_owned)),
    }
}

fn string_field(json: &[u8], field: &str) -> Option<String> {
    Some(parse::<Value>(json).ok()?.get(field)?.as_str()?.to_owned())
}

/// Returns `body` in a form that does not depend on whitespace or on the order of JSON fields.
fn canonical_body(body: &[u8]) -> Vec<u8> {
    let Ok(mut json) = parse::<Value>(body) else { return body.to_vec() };
    json.sort_all_objects();
    json.to_string().into_bytes()
}

/// Builds the response to a repeated call from the stored answer.
fn replayed_response(StoredAnswer { status, body }: StoredAnswer) -> Response {
    let content_type = (!body.is_empty()).then_some([(CONTENT_TYPE, "application/json")]);
    let status = StatusCode::from_u16(status).expect("was a status");
    (status, content_type, [("idempotent-replayed", "true")], axum::body::Body::from(body)).into_response()
}
