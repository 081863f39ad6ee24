//! Puts the routes together.

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use surehook_http::panics;
use surehook_http::problem::Problem;

use crate::state::Api;
use crate::v1::{openapi, routes};
use crate::{auth, dashboard, idempotency, svix};

impl Api {
    pub fn router(self) -> Router {
        self.router_with(Router::new())
    }

    /// With further routes behind the same authentication, whose handlers ask for [`Admin`](crate::auth::Admin).
    pub fn router_with(self, further: Router) -> Router {
        let api = Arc::new(self);
        let (keyed, description) = routes::keyed().split_for_parts();
        let keyed = keyed.route_layer(from_fn_with_state(api.clone(), idempotency::once));
        let keyed = keyed.with_state(api.clone()).merge(further);
        let description = Arc::new(openapi::complete(description));
        let is_up = async || Json(json!({"status": "ok"}));
        let services = api.services.clone();
        let is_healthy = async move || match surehook_service::probe::is_healthy(&services).await {
            true => Ok(is_up().await),
            false => Err(Problem::unavailable("the table cannot be read or written")),
        };
        keyed
            .route_layer(from_fn_with_state(api.clone(), auth::authenticate))
            .merge(svix::routes::router(api.clone()))
            .merge(dashboard::router(api))
            // `surehook doctor` has an attempt sent here.
            .route("/healthz", get(is_healthy).post(is_up))
            .route("/openapi.json", get(async move || Json(&*description).into_response()))
            .fallback(async || Problem::not_found("there is no such route; /openapi.json lists them"))
            .method_not_allowed_fallback(async || Problem::method_not_allowed())
            .layer(panics::caught())
    }
}
