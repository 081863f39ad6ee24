//! The style sheet, the script, the brand's colours and its logo. None of them needs a link.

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

/// It goes into their addresses, so that a page after an upgrade gets no stale ones.
static VERSION: LazyLock<String> =
    LazyLock::new(|| hex::encode(&hmac_sha256(STYLE.as_bytes(), &[SCRIPT.as_bytes()])[..4]));

pub(crate) fn links(color: Option<&Color>) -> Markup {
    html! {
        link rel="stylesheet" href={ "/portal/style.css?v=" (*VERSION) };
        @if let Some(color) = color {
            link rel="stylesheet" href={ "/portal/colors/" (hex::encode(color.rgb())) "?v=" (*VERSION) };
        }
        script src={ "/portal/comfort.js?v=" (*VERSION) } defer {}
    }
}

fn served(kind: &'static str, body: impl IntoResponse) -> Response {
    ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=3600"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], body).into_response()
}

async fn colors(Path(digits): Path<String>) -> Result<Response> {
    let color: Color = format!("#{digits}").parse().map_err(|_| Problem::not_found("there is no such colour"))?;
    Ok(served("text/css", style_for(color.rgb())))
}

async fn logo(State(api): State<Arc<Api>>) -> Result<Response> {
    let logo = branding::logo_of(&api.cx, &branding::get(&api.cx).await?).await?;
    Ok(served("image/png", logo.ok_or_else(|| Problem::not_found("no logo is set"))?.0))
}

pub(crate) fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/portal/style.css", get(async || served("text/css", STYLE)))
        .route("/portal/comfort.js", get(async || served("text/javascript", SCRIPT)))
        .route("/portal/colors/{digits}", get(colors))
        .route("/portal/logo.png", get(logo))
}
