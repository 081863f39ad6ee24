//! An endpoint's secret and its headers.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::header::{CACHE_CONTROL, USER_AGENT};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use surehook_api_base::Result;
use surehook_api_base::input::Body;
use surehook_core::render::headers::CustomHeaders;
use surehook_core::render::secret::{KeyType, Secret};
use surehook_core::subscription::change::{Rotation, SubscriptionChange};
use surehook_core::value::time::days;
use surehook_http::problem::Problem;
use surehook_service::failure::Failure;
use surehook_service::subscription;

use crate::auth::App;
use crate::errors::renaming;

/// Nobody can read their values back.
const WITHHELD: [&str; 6] =
    ["authorization", "proxy-authenticate", "proxy-authorization", "www-authenticate", "x-api-key", "x-auth-token"];
/// Besides those that no subscription may set.
const REFUSED: [&str; 6] = ["age", "cache-control", "content-language", "content-location", "expires", "pragma"];
const REFUSED_PREFIXES: [&str; 9] =
    ["svix-", "x-svix-", "x-amz-", "x-amzn-", "x-azure-", "x-fd-", "x-gfe", "x-goog-", "x-google"];

pub(crate) fn is_withheld(name: &str) -> bool {
    WITHHELD.contains(&name.to_lowercase().as_str())
}

pub(crate) fn check_header_names(names: &[String]) -> Result<()> {
    let is_refused = |name: &String| {
        REFUSED.contains(&name.as_str()) || REFUSED_PREFIXES.iter().any(|start| name.starts_with(start))
    };
    let refused = names.iter().map(|name| name.to_lowercase()).find(is_refused);
    refused.map_or(Ok(()), |name| Err(Problem::invalid("headers", format!("{name} is reserved; leave it out"))))
}

pub(crate) fn key_type_for(secret: Option<&SecretString>) -> Option<KeyType> {
    KeyType::needed_for(secret?.expose_secret())
}

pub(crate) async fn secret(app: App) -> Result<impl IntoResponse> {
    let id = app.endpoint().await?.into_inner().id;
    if !app.may_read_secrets() {
        return Err(Problem::forbidden(
            "a secret is shown to a token that may write, under the policy field revealSecrets",
        ));
    }
    Ok(shown(&subscription::secret::reveal(&app.caller, &id).await?.secret))
}

/// Of an ed25519 secret, only the public key.
fn shown(secret: &Secret) -> Response {
    let key = secret.public_key().unwrap_or_else(|| secret.expose().to_owned());
    ([(CACHE_CONTROL, "no-store")], Json(json!({"key": key}))).into_response()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewSecret {
    key: Option<SecretString>,
    grace_period_seconds: Option<u64>,
}

/// The open-source server answers 204. SDKs from 2.7 on fail without the new key, and earlier ones ignore it.
pub(crate) async fn rotate(app: App, request: HeaderMap, Body(new): Body<NewSecret>) -> Result<Response> {
    // A browser does not let an SDK name itself.
    let is_sdk = request.contains_key("svix-req-id")
        || request.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"svix-libs/"));
    let id = app.endpoint().await?.into_inner().id;
    if new.grace_period_seconds > Some(days(7).as_secs()) {
        return Err(Problem::invalid("gracePeriodSeconds", "must be from 0 to 604800, which is 7 days"));
    }
    let rotation =
        Rotation { key_type: key_type_for(new.key.as_ref()), secret: new.key, grace_seconds: new.grace_period_seconds };
    match subscription::secret::rotate_beside_others(&app.caller, &id, rotation)
        .await
        .map_err(renaming("secret", "key"))
    {
        Err(full @ Failure::TooManyOldSecrets) => Err(Problem::bad_request("limit_reached", full.to_string())),
        rotated => Ok(rotated.map(|new| if is_sdk { shown(&new) } else { StatusCode::NO_CONTENT.into_response() })?),
    }
}

pub(crate) async fn headers(app: App) -> Result<impl IntoResponse> {
    let (endpoint, mut shown) = (app.endpoint().await?, BTreeMap::new());
    if app.may_read_secrets() {
        shown.extend(subscription::secret::reveal(&app.caller, &endpoint.id).await?.headers.pairs());
        shown.retain(|name, _| !is_withheld(name));
    }
    let sensitive: Vec<_> = endpoint.header_names.iter().filter(|name| !shown.contains_key(*name)).collect();
    Ok(([(CACHE_CONTROL, "no-store")], Json(json!({"headers": shown, "sensitive": sensitive}))))
}

#[derive(Deserialize)]
pub(crate) struct NewHeaders {
    headers: CustomHeaders,
}

pub(crate) async fn put_headers(app: App, Body(NewHeaders { headers }): Body<NewHeaders>) -> Result<StatusCode> {
    let id = app.endpoint().await?.into_inner().id;
    check_header_names(&headers.names())?;
    let change = SubscriptionChange { headers: Some(Some(headers)), ..SubscriptionChange::default() };
    subscription::change(&app.caller, &id, &change).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HeaderEdits {
    headers: BTreeMap<String, Option<String>>,
    delete_headers: Option<Vec<String>>,
}

pub(crate) async fn patch_headers(app: App, Body(edits): Body<HeaderEdits>) -> Result<StatusCode> {
    let id = app.endpoint().await?.into_inner().id;
    let set = edits.headers.iter().filter(|(_, value)| value.is_some());
    check_header_names(&set.map(|(name, _)| name.clone()).collect::<Vec<_>>())?;
    let deletions = edits.delete_headers.into_iter().flatten().map(|name| (name, None));
    subscription::edit_headers(&app.caller, &id, &deletions.chain(edits.headers).collect()).await?;
    Ok(StatusCode::NO_CONTENT)
}
