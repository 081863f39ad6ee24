//! The dashboard: pages for the owner of an endpoint, and for the operator. They work without scripts.
//!
//! A page calls the same use cases as the API, so it has the same checks and limits. A request passes
//! `session`, which signs it in, and `once`, which keeps a form from acting twice. Its handler returns a
//! `Page`, around which `frame` puts what all pages have.

mod account;
mod catalog;
mod operator;
mod replay_form;
mod shell;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::get;
use surehook_api_base::site::Site;
use surehook_api_base::state::Api;

use crate::shell::refusal::Refusal;
use crate::shell::{assets, once, sign_in};

pub fn router(api: Arc<Api>) -> Router {
    let owners = account::routes().route_layer(from_fn_with_state(api.clone(), once::once));
    let operators = operator::routes().route_layer(from_fn_with_state(api.clone(), once::once));
    let operators = operators.nest("/accounts/{account}", owners.clone());
    mount(Site::Account, owners, &api)
        .merge(mount(Site::Operator, operators, &api))
        .merge(assets::routes())
        .with_state(api)
}

fn mount(site: Site, pages: Router<Arc<Api>>, api: &Arc<Api>) -> Router<Arc<Api>> {
    let pages = pages
        .route("/{*rest}", get(async || Refusal::no_such_page()))
        .method_not_allowed_fallback(async || Refusal::wrong_method())
        .route_layer(surehook_http::panics::caught())
        .route_layer(from_fn_with_state((api.clone(), site), sign_in::require));
    let root = site.root();
    Router::new()
        .nest(root, pages.clone())
        .nest(&format!("{root}/in/{{link}}/{{zone}}"), pages)
        .route(&format!("{root}/"), get(async move || Redirect::to(root)))
        .route(&format!("{root}/enter"), get(sign_in::enter).with_state((api.clone(), site)))
}
