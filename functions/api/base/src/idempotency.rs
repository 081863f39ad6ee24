//! The header `Idempotency-Key`, on every `POST` but an import and a publish. In a publish it stands in for an event's id.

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
use surehook_service::auth::idempotency::{Begun, KeyedRequest, StoredAnswer, Try};
use surehook_service::failure::Failure;
use surehook_store::error::Error;

use crate::Result;
use crate::auth::{Identity, account_named_by_operator};
use crate::input::bytes_of;
use crate::state::Api;

/// Their results can be part failures, which a repeat must try again.
pub const SAFE_BY_THEMSELVES: [&str; 3] = ["/v1/events", "/v1/events/batch", "/v1/admin/imports"];

/// The route of Svix's API that answers with a new account, which its request cannot name.
const NEW_APPLICATION: &str = "/app";

pub fn key_in(headers: &HeaderMap) -> Result<Option<&[u8]>> {
    match headers.get("idempotency-key").map(|value| value.as_bytes()) {
        Some(key) if !(1..=255).contains(&key.len()) => {
            Err(Problem::invalid("Idempotency-Key", "must be 1 to 255 characters"))
        }
        key => Ok(key),
    }
}

/// How a route remembers its calls.
pub struct Memory {
    pub kept: Duration,
    /// Whether a repeat with another body is refused.
    pub compares_bodies: bool,
    /// Without it, a repeat runs again with the same ids, which saves a write.
    pub keeps_answer: bool,
}

pub async fn once(State(api): State<Arc<Api>>, request: Request, next: Next) -> Result<Response> {
    if SAFE_BY_THEMSELVES.contains(&request.uri().path()) {
        return Ok(next.run(request).await);
    }
    once_with(Memory { kept: hours(24), compares_bodies: true, keeps_answer: true }, &api, request, next).await
}

pub async fn once_with(memory: Memory, api: &Api, request: Request, next: Next) -> Result<Response> {
    if request.method() != Method::POST || key_in(request.headers())?.is_none() {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let body = bytes_of(body).await?;
    let concerned = account_concerned(&mut parts, &body).await;
    let (credential, key) = (bearer(&parts.headers)?, key_in(&parts.headers)?.unwrap_or_default());
    let account = account_named_by_operator(&parts).unwrap_or_default();
    let identity = [credential.as_bytes(), account.as_bytes(), parts.uri.path().as_bytes(), key];
    let compared = if memory.compares_bodies { canonical(&body) } else { Vec::new() };
    let call = KeyedRequest {
        identity: &identity,
        body: &compared,
        kept: memory.kept,
        account: concerned.as_deref(),
        notes_account: memory.keeps_answer,
    };
    let this_try = match auth::idempotency::begin(&api.cx, &api.keyring, call).await? {
        Begun::Answered(answer) => return Ok(repeated(answer)),
        Begun::Try(this_try) => this_try,
    };

    let makes_account = parts.uri.path() == NEW_APPLICATION;
    parts.extensions.insert(this_try.ids());
    let (parts, body) = next.run(Request::from_parts(parts, body.into())).await.into_parts();
    let body = to_bytes(body, usize::MAX).await.map_err(Error::during("read an answer"))?;
    let stored = match parts.status {
        status if status.is_success() && memory.keeps_answer => {
            let account = if makes_account { text_in(&body, "id") } else { concerned };
            remember(*this_try, account, StoredAnswer { status: status.as_u16(), body: body.to_vec() }).await
        }
        status if status.is_client_error() => this_try.was_refused().await,
        _ => Ok(()),
    };
    if let Err(error) = stored {
        tracing::warn!(%error, "an answer was not stored; a repeat of its call will run again");
    }
    Ok(Response::from_parts(parts, body.into()))
}

/// `account` may have been made by the call.
async fn remember(mut this_try: Try<'_>, account: Option<String>, answer: StoredAnswer) -> Result<(), Failure> {
    if let Some(name) = account {
        this_try.note_account(&name).await?;
    }
    this_try.succeeded(&answer).await
}

/// The account that the operator names in the path, in the body or by the header.
async fn account_concerned(parts: &mut Parts, body: &[u8]) -> Option<String> {
    if matches!(parts.extensions.get(), Some(Identity::Account(..))) {
        return None;
    }
    let in_path = RawPathParams::from_request_parts(parts, &()).await.ok();
    let in_path = in_path.iter().flatten().find(|(name, _)| ["account", "app"].contains(name));
    match in_path {
        Some((_, name)) => Some(name.to_owned()),
        None => text_in(body, "account").or_else(|| account_named_by_operator(parts).map(str::to_owned)),
    }
}

fn text_in(json: &[u8], field: &str) -> Option<String> {
    Some(parse::<Value>(json).ok()?.get(field)?.as_str()?.to_owned())
}

/// Spaces and the order of fields do not make it another body.
fn canonical(body: &[u8]) -> Vec<u8> {
    let Ok(mut json) = parse::<Value>(body) else { return body.to_vec() };
    json.sort_all_objects();
    json.to_string().into_bytes()
}

fn repeated(StoredAnswer { status, body }: StoredAnswer) -> Response {
    let kind = (!body.is_empty()).then_some([(CONTENT_TYPE, "application/json")]);
    let status = StatusCode::from_u16(status).expect("was a status");
    (status, kind, [("idempotent-replayed", "true")], axum::body::Body::from(body)).into_response()
}
