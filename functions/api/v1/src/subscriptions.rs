//! Creating, reading, changing and deleting subscriptions.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use surehook_api_base::Result;
use surehook_api_base::auth::{ForAccount, ForSecrets};
use surehook_api_base::input::Body;
use surehook_api_base::views::{SubscriptionView, subscription_view};
use surehook_core::render::secret::Secret;
use surehook_core::render::signing::OldSecret;
use surehook_core::subscription::change::{NewSubscription, SubscriptionChange};
use surehook_core::subscription::rotation::Rotation;
use surehook_core::value::ids::SubscriptionId;
use surehook_http::extract::{Path, Query, parse_cursor};
use surehook_http::page::{Page, Paging};
use surehook_service::subscription;
use utoipa::{IntoParams, ToSchema};

/// Create a subscription
#[utoipa::path(
    post, path = "/v1/webhooks", operation_id = "createWebhook", tag = "webhooks",
    request_body = NewSubscription,
    responses((status = 201, description = "With its secret, shown once", body = SubscriptionView)),
)]
pub(crate) async fn create(
    ForAccount(caller): ForAccount,
    Body(new): Body<NewSubscription>,
) -> Result<(StatusCode, Json<SubscriptionView>)> {
    let (subscription, secret) = subscription::create(&caller, new).await?;
    let view = SubscriptionView { secret: Some(secret), ..subscription_view(&caller, &subscription).await };
    Ok((StatusCode::CREATED, Json(view)))
}

/// List subscriptions
#[utoipa::path(
    get, path = "/v1/webhooks", operation_id = "listWebhooks", tag = "webhooks",
    params(Paging),
    responses((status = 200, description = "A page", body = Page<SubscriptionView>)),
)]
pub(crate) async fn list(
    ForAccount(caller): ForAccount,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<SubscriptionView>>> {
    let after: Option<SubscriptionId> = parse_cursor(paging.cursor.as_deref())?;
    let subscriptions = caller.subscriptions().await?;
    let remaining = subscriptions.iter().filter(|subscription| Some(&subscription.id) > after.as_ref());
    let mut views = Vec::new();
    for subscription in remaining.take(paging.limit.0 + 1) {
        views.push((subscription.id.to_string(), subscription_view(&caller, subscription).await));
    }
    Ok(Json(Page::of(views, paging.limit)))
}

/// Read a subscription
#[utoipa::path(
    get, path = "/v1/webhooks/{id}", operation_id = "getWebhook", tag = "webhooks",
    responses((status = 200, description = "The subscription", body = SubscriptionView)),
)]
pub(crate) async fn read(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
) -> Result<Json<SubscriptionView>> {
    let subscription = caller.subscription(&id).await?;
    Ok(Json(subscription_view(&caller, &subscription).await))
}

/// Change, pause or resume a subscription
#[utoipa::path(
    patch, path = "/v1/webhooks/{id}", operation_id = "updateWebhook", tag = "webhooks",
    request_body = SubscriptionChange,
    responses((status = 200, description = "The subscription", body = SubscriptionView)),
)]
pub(crate) async fn update(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
    Body(change): Body<SubscriptionChange>,
) -> Result<Json<SubscriptionView>> {
    let subscription = subscription::change(&caller, &id, &change).await?;
    Ok(Json(subscription_view(&caller, &subscription).await))
}

/// Delete a subscription
#[utoipa::path(
    delete, path = "/v1/webhooks/{id}", operation_id = "deleteWebhook", tag = "webhooks",
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete(ForAccount(caller): ForAccount, Path(id): Path<SubscriptionId>) -> Result<StatusCode> {
    subscription::delete(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewSecret {
    secret: Secret,
    /// Only for an ed25519 secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    public_key: Option<String>,
    /// Only with `old=true`: those that were rotated out and still sign, newest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    old_secrets: Option<Vec<OldSecret>>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SecretQuery {
    /// Whether to add `oldSecrets`.
    #[serde(default)]
    old: bool,
}

impl From<Secret> for NewSecret {
    fn from(secret: Secret) -> Self {
        Self { public_key: secret.public_key(), secret, old_secrets: None }
    }
}

/// Read a subscription's secret
///
/// For the admin key, and under the policy field `revealSecrets` for an account's key that may write.
#[utoipa::path(
    get, path = "/v1/webhooks/{id}/secret", operation_id = "getSecret", tag = "webhooks",
    params(SecretQuery),
    responses((status = 200, description = "The newest secret", body = NewSecret)),
)]
pub(crate) async fn secret(
    ForSecrets(caller): ForSecrets,
    Path(id): Path<SubscriptionId>,
    Query(SecretQuery { old }): Query<SecretQuery>,
) -> Result<impl IntoResponse> {
    let credentials = subscription::secret::reveal(&caller, &id).await?;
    let old_secrets = old.then(|| credentials.old_secrets(caller.cx.now()));
    Ok(([(CACHE_CONTROL, "no-store")], Json(NewSecret { old_secrets, ..credentials.secret.into() })))
}

/// Rotate a subscription's secret
#[utoipa::path(
    post, path = "/v1/webhooks/{id}/rotate-secret", operation_id = "rotateSecret", tag = "webhooks",
    request_body = Rotation,
    responses((status = 200, description = "The new secret", body = NewSecret)),
)]
pub(crate) async fn rotate_secret(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
    Body(rotation): Body<Rotation>,
) -> Result<Json<NewSecret>> {
    Ok(Json(subscription::secret::rotate(&caller, &id, rotation).await?.into()))
}

/// Stop signing with the secrets that were rotated out
#[utoipa::path(
    post, path = "/v1/webhooks/{id}/drop-old-secret", operation_id = "dropOldSecret", tag = "webhooks",
    responses((status = 204, description = "Only the newest signs")),
)]
pub(crate) async fn drop_old_secret(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
) -> Result<StatusCode> {
    subscription::secret::drop_old(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
