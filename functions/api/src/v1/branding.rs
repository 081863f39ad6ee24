//! The operator's name, logo and colour.

use axum::Json;
use serde::Serialize;
use surehook_core::accounts::account::Label;
use surehook_core::operator::branding::{Branding, BrandingChange, Color, Logo};
use surehook_service::services::Services;
use utoipa::ToSchema;

use crate::Result;
use crate::auth::ForOperator;
use crate::input::Body;

#[derive(Serialize, ToSchema)]
#[schema(as = Branding)]
pub(crate) struct BrandingView {
    name: Option<Label>,
    logo: Option<Logo>,
    color: Option<Color>,
}

async fn view(services: &Services, branding: Branding) -> Result<Json<BrandingView>> {
    Ok(Json(BrandingView {
        logo: surehook_service::operator::branding::logo_of(&services, &branding).await?,
        name: branding.name,
        color: branding.color,
    }))
}

/// Read the name, logo and colour of pages and emails
#[utoipa::path(
    get, path = "/v1/admin/branding", operation_id = "getBranding", tag = "operator",
    responses((status = 200, description = "The branding", body = BrandingView)),
)]
pub(crate) async fn read(ForOperator(services): ForOperator) -> Result<Json<BrandingView>> {
    view(&services, surehook_service::operator::branding::get(&services).await?).await
}

/// Set the name, logo and colour of pages and emails
#[utoipa::path(
    put, path = "/v1/admin/branding", operation_id = "putBranding", tag = "operator",
    request_body = BrandingChange,
    responses((status = 200, description = "The branding", body = BrandingView)),
)]
pub(crate) async fn put(
    ForOperator(services): ForOperator,
    Body(change): Body<BrandingChange>,
) -> Result<Json<BrandingView>> {
    view(&services, surehook_service::operator::branding::change(&services, &change).await?).await
}
