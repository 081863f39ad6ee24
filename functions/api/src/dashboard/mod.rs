//! The dashboard: pages without scripts, for the owner of an endpoint.
//!
//! A page calls the same use cases as the API, so it has the same checks and limits.

mod actions;
mod chart;
mod deliveries;
mod delivery;
mod editing;
mod fields;
mod frame;
mod resending;
mod session;
mod subscriptions;

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{get, post};

pub(crate) use self::session::link_with;
use crate::{Api, Problem};

pub(crate) fn router(api: Arc<Api>) -> Router {
    let style = async || ([(CONTENT_TYPE, "text/css"), (CACHE_CONTROL, "max-age=3600")], include_str!("style.css"));
    Router::new()
        .route("/portal", get(subscriptions::list))
        .route("/portal/new", get(editing::blank).post(editing::create))
        .route("/portal/webhooks/{id}", get(subscriptions::show))
        .route("/portal/webhooks/{id}/edit", get(editing::filled).post(editing::update))
        .route("/portal/webhooks/{id}/pause", post(actions::pause))
        .route("/portal/webhooks/{id}/enable", post(actions::enable))
        .route("/portal/webhooks/{id}/ping", post(actions::ping))
        .route("/portal/webhooks/{id}/rotate", post(actions::rotate))
        .route("/portal/webhooks/{id}/drop-old-secret", post(actions::drop_old_secret))
        .route("/portal/webhooks/{id}/delete", post(actions::delete))
        .route("/portal/webhooks/{id}/replay", post(resending::since))
        .route("/portal/deliveries", get(deliveries::list))
        .route("/portal/deliveries/{did}", get(delivery::show))
        .route("/portal/resend", post(resending::selection))
        .route("/portal/replays", get(resending::progress))
        .route("/portal/{*rest}", get(async || Problem::not_found("there is no such page")))
        .route_layer(from_fn_with_state(api.clone(), session::require))
        .route("/portal/", get(async || Redirect::to("/portal")))
        .route("/portal/enter", get(session::enter))
        .method_not_allowed_fallback(async || Problem::method_not_allowed())
        .route_layer(from_fn_with_state(api.clone(), frame::protect))
        .route("/portal/style.css", get(style))
        .with_state(api)
}
