//! Retrying a waiting delivery now, and canceling one.

use axum::Json;
use axum::http::StatusCode;
use surehook_api_base::Result;
use surehook_api_base::auth::ForAccount;
use surehook_api_base::views::{DeliveryView, resolved_views};
use surehook_http::extract::Path;
use surehook_service::deliver;

use crate::log::DeliveryPath;

/// Make a waiting delivery's next attempt now
#[utoipa::path(
    post, path = "/v1/deliveries/{did}/retry", operation_id = "retryDelivery", tag = "deliveries",
    responses((status = 202, description = "The same delivery", body = DeliveryView)),
)]
pub(crate) async fn retry(
    ForAccount(caller): ForAccount,
    Path(path): Path<DeliveryPath>,
) -> Result<(StatusCode, Json<DeliveryView>)> {
    let (subscription, row) = path.find(&caller).await?;
    let row = deliver::manual::retry(&caller, &subscription, &row).await?;
    Ok((StatusCode::ACCEPTED, Json(resolved_views(&caller, &[row]).await?.remove(0))))
}

/// Cancel a waiting delivery
#[utoipa::path(
    post, path = "/v1/deliveries/{did}/cancel", operation_id = "cancelDelivery", tag = "deliveries",
    responses((status = 200, description = "The delivery, failed and canceled", body = DeliveryView)),
)]
pub(crate) async fn cancel(
    ForAccount(caller): ForAccount,
    Path(path): Path<DeliveryPath>,
) -> Result<Json<DeliveryView>> {
    let (subscription, row) = path.find(&caller).await?;
    let row = deliver::manual::cancel(&caller, &subscription, &row).await?;
    Ok(Json(resolved_views(&caller, &[row]).await?.remove(0)))
}
