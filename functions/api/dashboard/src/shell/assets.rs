//! Serves the style sheet, the script, and the brand's colours and logo. These need no sign-in.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use maud::{Markup, html};
use surehook_api_base::Result;
use surehook_api_base::state::Api;
use surehook_core::operator::branding::Color;
use surehook_core::render::signing::hmac_sha256;
use surehook_http::problem::Problem;
use surehook_service::branding;

use crate::shell::palette::style_for;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("comfort.js");

/// A hash of the style sheet and the script. Their addresses include the hash, so no page gets stale files after an
/// upgrade.
static VERSION: LazyLock<String> =
    LazyLock::new(|| hex::encode(&hmac_sha256(STYLE.as_bytes(), &[SCRIPT.as_bytes()])[..4]));

/// Renders the tags that load the style sheets and the script.
pub(crate) fn links(color: Option<&Color>) -> Markup {
    html! {
        link rel="stylesheet" href={ "/portal/style.css?v=" (*VERSION) };
        @if let Some(color) = color {
            link rel="stylesheet" href={ "/portal/colors/" (hex::encode(color.rgb())) "?v=" (*VERSION) };
        }
        script src={ "/portal/comfort.js?v=" (*VERSION) } defer {}
    }
}

fn asset_response(content_type: &'static str, body: impl IntoResponse) -> Response {
    ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "max-age=3600"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
        .into_response()
}

/// Serves the style sheet for the brand colour whose hex digits are in the path.
async fn colors(Path(digits): Path<String>) -> Result<Response> {
    let color: Color = format!("#{digits}").parse().map_err(|_| Problem::not_found("there is no such colour"))?;
    Ok(asset_response("text/css", style_for(color.rgb())))
}

async fn logo(State(api): State<Arc<Api>>) -> Result<Response> {
    let logo = branding::logo_of(&api.cx, &branding::get(&api.cx).await?).await?;
    Ok(asset_response("image/png", logo.ok_or_else(|| Problem::not_found("no logo is set"))?.0))
}

pub(crate) fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/portal/style.css", get(async || asset_response("text/css", STYLE)))
        .route("/portal/comfort.js", get(async || asset_response("text/javascript", SCRIPT)))
        .route("/portal/colors/{digits}", get(colors))
        .route("/portal/logo.png", get(logo))
}
