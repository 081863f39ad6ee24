//! Counting, dismissing and recovering missing events: those that a subscription should have received and has not.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::{Map, Value};
use surehook_api_base::Result;
use surehook_api_base::auth::ForAccount;
use surehook_api_base::input::body_bytes;
use surehook_api_base::views::ReplayView;
use surehook_core::value::ids::SubscriptionId;
use surehook_http::extract::Path;
use surehook_http::parsing::parse;
use surehook_http::problem::Problem;
use surehook_service::missing;
use surehook_service::missing::scan::MissingCounts;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Missing)]
pub(crate) struct MissingView {
    /// The events that matched the subscription, and of which no delivery has arrived, waits or was canceled.
    missing: u64,
    /// The deliveries that wait for a retry.
    waiting: u64,
    /// False if the count stopped at its bound. The numbers are then lower bounds.
    complete: bool,
}

/// Count a subscription's missing events, and its deliveries that wait for a retry
#[utoipa::path(
    get, path = "/v1/webhooks/{id}/missing", operation_id = "countMissing", tag = "replays",
    responses((status = 200, description = "The counts", body = MissingView)),
)]
pub(crate) async fn count(ForAccount(caller): ForAccount, Path(id): Path<SubscriptionId>) -> Result<Json<MissingView>> {
    let subscription = caller.subscription(&id).await?;
    let MissingCounts { missing, waiting, is_complete } = missing::count_for(&caller, &subscription).await?;
    Ok(Json(MissingView { missing, waiting, complete: is_complete }))
}

/// Dismiss the events that are missing now
#[utoipa::path(
    delete, path = "/v1/webhooks/{id}/missing", operation_id = "dismissMissing", tag = "replays",
    responses((status = 204, description = "They no longer count as missing")),
)]
pub(crate) async fn dismiss(ForAccount(caller): ForAccount, Path(id): Path<SubscriptionId>) -> Result<StatusCode> {
    let subscription = caller.subscription(&id).await?;
    let dismissal = missing::dismiss::as_of_now(&caller, &subscription);
    missing::dismiss::apply(&caller, &subscription, &dismissal).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Resend every missing event, and bring every waiting retry forward
#[utoipa::path(
    post, path = "/v1/webhooks/{id}/recover", operation_id = "recoverWebhook", tag = "replays",
    responses((status = 202, description = "It runs in the background", body = ReplayView)),
)]
pub(crate) async fn recover(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
    body: axum::body::Body,
) -> Result<(StatusCode, Json<ReplayView>)> {
    // Refuse any field. A caller who sends dates or `dryRun` expects less to be sent than a recovery sends.
    let body = body_bytes(body).await?;
    let has_fields = !body.trim_ascii().is_empty() && !parse::<Map<String, Value>>(&body)?.is_empty();
    if has_fields {
        let why = "must be empty, since this recovers all that is missing; to choose events, use /replay";
        return Err(Problem::invalid("body", why));
    }
    Ok((StatusCode::ACCEPTED, Json(missing::recover(&caller, &id).await?.into())))
}
