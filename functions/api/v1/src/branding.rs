//! The operator's name, logo and colour.

use axum::Json;
use serde::Serialize;
use surehook_api_base::Result;
use surehook_api_base::auth::ForOperator;
use surehook_api_base::input::Body;
use surehook_core::account::Label;
use surehook_core::operator::branding::{Branding, BrandingChange, Color, Logo};
use surehook_service::branding;
use surehook_service::context::Context;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Branding)]
pub(crate) struct BrandingView {
    name: Option<Label>,
    logo: Option<Logo>,
    color: Option<Color>,
}

async fn view(cx: &Context, branding: Branding) -> Result<Json<BrandingView>> {
    let logo = branding::logo_of(cx, &branding).await?;
    Ok(Json(BrandingView { logo, name: branding.name, color: branding.color }))
}

/// Read the name, logo and colour of pages and emails
#[utoipa::path(
    get, path = "/v1/admin/branding", operation_id = "getBranding", tag = "operator",
    responses((status = 200, description = "The branding", body = BrandingView)),
)]
pub(crate) async fn read(ForOperator(cx): ForOperator) -> Result<Json<BrandingView>> {
    view(&cx, branding::get(&cx).await?).await
}

/// Set the name, logo and colour of pages and emails
#[utoipa::path(
    put, path = "/v1/admin/branding", operation_id = "putBranding", tag = "operator",
    request_body = BrandingChange,
    responses((status = 200, description = "The branding", body = BrandingView)),
)]
pub(crate) async fn put(
    ForOperator(cx): ForOperator,
    Body(change): Body<BrandingChange>,
) -> Result<Json<BrandingView>> {
    view(&cx, branding::change(&cx, &change).await?).await
}
