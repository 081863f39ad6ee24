//! Creating, listing and lifting holds, which keep attempts from starting.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use surehook_api_base::Result;
use surehook_api_base::auth::ForOperator;
use surehook_api_base::input::Body;
use surehook_core::hold::{Hold, NewHold};
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{AccountId, HoldId};
use surehook_core::value::time::Rfc3339;
use surehook_http::extract::{Path, Query, parse_cursor};
use surehook_http::page::{Page, Paging};
use surehook_service::hold;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Hold)]
pub(crate) struct HoldView {
    id: HoldId,
    /// `null` for all accounts.
    account: Option<AccountId>,
    /// `null` for all types.
    r#type: Option<TypePattern>,
    created_at: Rfc3339,
}

impl From<Hold> for HoldView {
    fn from(Hold { id, account, kind, created_at, .. }: Hold) -> Self {
        Self { id, account, r#type: kind, created_at: Rfc3339(created_at) }
    }
}

/// Keep attempts from starting, within 5 seconds
#[utoipa::path(
    post, path = "/v1/admin/holds", operation_id = "createHold", tag = "operator",
    request_body = NewHold,
    responses((status = 201, description = "The hold", body = HoldView)),
)]
pub(crate) async fn create(
    ForOperator(cx): ForOperator,
    Body(new): Body<NewHold>,
) -> Result<(StatusCode, Json<HoldView>)> {
    Ok((StatusCode::CREATED, Json(hold::create(&cx, new).await?.into())))
}

/// List the holds that are on
#[utoipa::path(
    get, path = "/v1/admin/holds", operation_id = "listHolds", tag = "operator",
    params(Paging),
    responses((status = 200, description = "A page", body = Page<HoldView>)),
)]
pub(crate) async fn list(ForOperator(cx): ForOperator, Query(paging): Query<Paging>) -> Result<Json<Page<HoldView>>> {
    let after: Option<HoldId> = parse_cursor(paging.cursor.as_deref())?;
    let remaining = hold::list(&cx).await?.into_iter().filter(|hold| Some(&hold.id) > after.as_ref());
    Ok(Json(Page::of(remaining.map(|hold| (hold.id.to_string(), hold.into())), paging.limit)))
}

/// Lift a hold
#[utoipa::path(
    delete, path = "/v1/admin/holds/{id}", operation_id = "liftHold", tag = "operator",
    responses((status = 204, description = "Its deliveries start within 3 minutes")),
)]
pub(crate) async fn lift(ForOperator(cx): ForOperator, Path(id): Path<HoldId>) -> Result<StatusCode> {
    hold::lift(&cx, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
