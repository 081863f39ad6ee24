//! Recalling and erasing events.

use axum::Json;
use axum::http::StatusCode;
use surehook_core::operator::recall::NewRecall;
use surehook_core::values::ids::EventId;
use surehook_http::extract::Path;
use surehook_http::problem::Problem;

use crate::Result;
use crate::auth::{Admin, ForEither, ForOperator};
use crate::input::Body;
use crate::v1::jobs::JobView;

/// Recall events, and erase them if asked
#[utoipa::path(
    post, path = "/v1/admin/recalls", operation_id = "startRecall", tag = "operator",
    request_body = NewRecall,
    responses((status = 202, description = "It runs in the background", body = JobView)),
)]
pub(crate) async fn start(
    ForOperator(services): ForOperator,
    Body(new): Body<NewRecall>,
) -> Result<(StatusCode, Json<JobView>)> {
    Ok((StatusCode::ACCEPTED, Json(surehook_service::operator::jobs::start_recall(&services, new).await?.into())))
}

/// Recall and erase one event, with the admin key
#[utoipa::path(
    delete, path = "/v1/events/{id}", operation_id = "eraseEvent", tag = "feed",
    responses((status = 204, description = "Erased")),
)]
pub(crate) async fn erase(_: Admin, whose: ForEither, Path(id): Path<EventId>) -> Result<StatusCode> {
    let ForEither::Account(caller) = whose else {
        return Err(Problem::forbidden("this route takes the admin key with the header Surehook-Account: ID"));
    };
    surehook_service::operator::recalling::erase_event(&caller.services, &caller.account, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erase the event whose id is `batch`, which the route for batches would hide
#[utoipa::path(
    delete, path = "/v1/events/batch", operation_id = "eraseEventNamedBatch", tag = "feed",
    responses((status = 204, description = "Erased")),
)]
pub(crate) async fn erase_batch(admin: Admin, whose: ForEither) -> Result<StatusCode> {
    erase(admin, whose, Path("batch".parse().expect("is an id"))).await
}
