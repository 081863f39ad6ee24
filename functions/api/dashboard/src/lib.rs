//! The dashboard: pages for an account, and pages for the operator. They work without scripts.
//!
//! A page calls the same use cases as the API, so it has the same checks and limits. A request first passes
//! `shell::sign_in`, which turns its link into a `Session`, and then `shell::once`, which keeps a form from acting
//! twice. Its handler returns an `HtmlPage`, and `shell::frame` adds the header and the navigation.

mod account;
mod audit_entries;
mod catalog;
mod metrics;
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

/// Returns the routes of both sites. The operator's site also has every account's pages, under `/accounts/{account}`.
pub fn router(api: Arc<Api>) -> Router {
    let account_pages = account::routes().route_layer(from_fn_with_state(api.clone(), once::deduplicate_form));
    let operator_pages = operator::routes().route_layer(from_fn_with_state(api.clone(), once::deduplicate_form));
    let operator_pages = operator_pages.nest("/accounts/{account}", account_pages.clone());
    mount(Site::Account, account_pages, &api)
        .merge(mount(Site::Operator, operator_pages, &api))
        .merge(assets::routes())
        .with_state(api)
}

/// Puts `pages` behind the sign-in, and mounts them twice: at the site's root, and under the address that names a link.
fn mount(site: Site, pages: Router<Arc<Api>>, api: &Arc<Api>) -> Router<Arc<Api>> {
    let pages = pages
        .route("/{*rest}", get(async || Refusal::no_such_page()))
        .method_not_allowed_fallback(async || Refusal::wrong_method())
        .route_layer(surehook_http::panics::catch_layer())
        .route_layer(from_fn_with_state((api.clone(), site), sign_in::require));

    let root = site.root();
    Router::new()
        .nest(root, pages.clone())
        .nest(&format!("{root}/in/{{link}}/{{zone}}"), pages)
        .route(&format!("{root}/"), get(async move || Redirect::to(root)))
        .route(&format!("{root}/enter"), get(sign_in::enter).with_state((api.clone(), site)))
}
