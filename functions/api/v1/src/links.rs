//! Sign-in links to an account's dashboard, and to the operator's pages.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use serde::Serialize;
use surehook_api_base::Result;
use surehook_api_base::auth::{Admin, ForOperator, LinkMaker};
use surehook_api_base::input::Body;
use surehook_api_base::site::Site;
use surehook_core::account::portal::NewPortalLink;
use surehook_core::value::ids::AccountId;
use surehook_core::value::time::Rfc3339;
use surehook_http::extract::Path;
use surehook_service::auth;
use surehook_service::auth::link::Link;
use surehook_service::context::Context;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PortalLink {
    url: String,
    expires_at: Rfc3339,
}

type LinkResponse = (StatusCode, Json<PortalLink>);

fn link_response(site: Site, link: &Link, cx: &Context, headers: &HeaderMap) -> LinkResponse {
    let url = site.sign_in_url(&link.token, cx, headers);
    (StatusCode::CREATED, Json(PortalLink { url, expires_at: Rfc3339(link.expires_at) }))
}

/// Create a sign-in link to an account's dashboard
#[utoipa::path(
    post, path = "/v1/accounts/{account}/portal", operation_id = "createPortalLink", tag = "accounts",
    request_body = NewPortalLink,
    responses((status = 201, description = "The link", body = PortalLink)),
)]
pub(crate) async fn create(
    LinkMaker(cx, maker): LinkMaker,
    Path(account): Path<AccountId>,
    headers: HeaderMap,
    Body(new): Body<NewPortalLink>,
) -> Result<LinkResponse> {
    let link = auth::link::create(&cx, account, new, maker).await?;
    Ok(link_response(Site::Account, &link, &cx, &headers))
}

/// End all links to an account's dashboard
#[utoipa::path(
    delete, path = "/v1/accounts/{account}/portal", operation_id = "endPortalLinks", tag = "accounts",
    responses((status = 204, description = "Ended")),
)]
pub(crate) async fn end(ForOperator(cx): ForOperator, Path(account): Path<AccountId>) -> Result<StatusCode> {
    auth::link::end_all(&cx, &account).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Create a sign-in link to the operator's pages
#[utoipa::path(
    post, path = "/v1/admin/portal", operation_id = "createOperatorLink", tag = "operator",
    request_body = NewPortalLink,
    responses((status = 201, description = "The link", body = PortalLink)),
)]
pub(crate) async fn create_for_operator(
    _: Admin,
    LinkMaker(cx, maker): LinkMaker,
    headers: HeaderMap,
    Body(new): Body<NewPortalLink>,
) -> Result<LinkResponse> {
    let link = auth::link::create_for_operator(&cx, new, maker).await?;
    Ok(link_response(Site::Operator, &link, &cx, &headers))
}

/// End all links to the operator's pages
#[utoipa::path(
    delete, path = "/v1/admin/portal", operation_id = "endOperatorLinks", tag = "operator",
    responses((status = 204, description = "Ended")),
)]
pub(crate) async fn end_for_operator(ForOperator(cx): ForOperator) -> Result<StatusCode> {
    auth::link::end_all_for_operator(&cx).await?;
    Ok(StatusCode::NO_CONTENT)
}
