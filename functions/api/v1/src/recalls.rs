//! Recalling and erasing events.

use axum::Json;
use axum::http::StatusCode;
use surehook_api_base::Result;
use surehook_api_base::auth::{Admin, ForEither, ForOperator};
use surehook_api_base::input::Body;
use surehook_core::recall::NewRecall;
use surehook_core::value::ids::EventId;
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::recall;

use crate::jobs::JobView;

/// Recall events, and erase them if asked
#[utoipa::path(
    post, path = "/v1/admin/recalls", operation_id = "startRecall", tag = "operator",
    request_body = NewRecall,
    responses((status = 202, description = "It runs in the background", body = JobView)),
)]
pub(crate) async fn start(
    ForOperator(cx): ForOperator,
    Body(new): Body<NewRecall>,
) -> Result<(StatusCode, Json<JobView>)> {
    Ok((StatusCode::ACCEPTED, Json(recall::start_recall(&cx, new).await?.into())))
}

/// Recall and erase one event, with the admin key
#[utoipa::path(
    delete, path = "/v1/events/{id}", operation_id = "eraseEvent", tag = "feed",
    responses((status = 204, description = "Erased")),
)]
pub(crate) async fn erase(_: Admin, requester: ForEither, Path(id): Path<EventId>) -> Result<StatusCode> {
    let ForEither::Account(caller) = requester else {
        return Err(Problem::forbidden("this route takes the admin key with the header Surehook-Account: ID"));
    };
    recall::erase_event(&caller.cx, &caller.account, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Erase the event whose id is `batch`, which the route for batches would hide
#[utoipa::path(
    delete, path = "/v1/events/batch", operation_id = "eraseEventNamedBatch", tag = "feed",
    responses((status = 204, description = "Erased")),
)]
pub(crate) async fn erase_event_named_batch(admin: Admin, requester: ForEither) -> Result<StatusCode> {
    erase(admin, requester, Path("batch".parse().expect("is an id"))).await
}
