//! Links to an account's dashboard, and to the operator's pages.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use serde::Serialize;
use surehook_core::accounts::portal::NewPortalLink;
use surehook_core::values::ids::AccountId;
use surehook_core::values::time::Rfc3339;
use surehook_http::extract::Path;
use surehook_service::access::links::Link;
use surehook_service::services::Services;
use utoipa::ToSchema;

use crate::Result;
use crate::auth::{Admin, ForOperator, LinkMaker};
use crate::dashboard::shell::site::Site;
use crate::input::Body;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PortalLink {
    url: String,
    expires_at: Rfc3339,
}

type Created = (StatusCode, Json<PortalLink>);

fn created(site: Site, link: &Link, services: &Services, headers: &HeaderMap) -> Created {
    let url = site.link_with(&link.token, services, headers);
    (StatusCode::CREATED, Json(PortalLink { url, expires_at: Rfc3339(link.expires_at) }))
}

/// Create a sign-in link to an account's dashboard
#[utoipa::path(
    post, path = "/v1/accounts/{account}/portal", operation_id = "createPortalLink", tag = "accounts",
    request_body = NewPortalLink,
    responses((status = 201, description = "The link", body = PortalLink)),
)]
pub(crate) async fn create(
    LinkMaker(services, maker): LinkMaker,
    Path(account): Path<AccountId>,
    headers: HeaderMap,
    Body(new): Body<NewPortalLink>,
) -> Result<Created> {
    Ok(created(
        Site::Account,
        &surehook_service::access::links::create(&services, account, new, maker).await?,
        &services,
        &headers,
    ))
}

/// End all links to an account's dashboard
#[utoipa::path(
    delete, path = "/v1/accounts/{account}/portal", operation_id = "endPortalLinks", tag = "accounts",
    responses((status = 204, description = "Ended")),
)]
pub(crate) async fn end(ForOperator(services): ForOperator, Path(account): Path<AccountId>) -> Result<StatusCode> {
    surehook_service::access::links::end_all(&services, &account).await?;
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
    LinkMaker(services, maker): LinkMaker,
    headers: HeaderMap,
    Body(new): Body<NewPortalLink>,
) -> Result<Created> {
    Ok(created(
        Site::Operator,
        &surehook_service::access::links::create_for_operator(&services, new, maker).await?,
        &services,
        &headers,
    ))
}

/// End all links to the operator's pages
#[utoipa::path(
    delete, path = "/v1/admin/portal", operation_id = "endOperatorLinks", tag = "operator",
    responses((status = 204, description = "Ended")),
)]
pub(crate) async fn end_for_operator(ForOperator(services): ForOperator) -> Result<StatusCode> {
    surehook_service::access::links::end_all_for_operator(&services).await?;
    Ok(StatusCode::NO_CONTENT)
}
