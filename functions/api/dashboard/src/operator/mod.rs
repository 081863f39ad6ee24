//! The operator's pages across accounts: unhealthy subscriptions, search, holds, jobs, metrics, the catalog, the sources,
//! the audit log and the keys.
//!
//! An account's own pages open from these, under `/accounts/{account}`. A recall or a resend across accounts takes two
//! steps: its form starts a dry run, and that job's page then offers to do the work for real.
//!
//! `tests/src/routes.rs` reads the list of routes from this file's text.

mod audit;
mod behind;
mod catalog;
mod erasing;
mod holds;
mod job_forms;
mod jobs;
mod keys;
mod search;
mod sources;
mod subscription_list;
mod turning_on;
mod unhealthy;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use surehook_api_base::state::Api;

use crate::metrics;

pub(crate) fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/", get(unhealthy::list))
        .route("/turn-on", get(turning_on::ask).post(turning_on::all))
        .route("/accounts/{account}/events/{id}/erase", get(erasing::ask).post(erasing::erase))
        .route("/search", get(search::find))
        .route("/holds", get(holds::list).post(holds::create))
        .route("/holds/{id}/lift", get(holds::ask_to_lift).post(holds::lift))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(jobs::show))
        .route("/jobs/{id}/confirm", post(jobs::confirm))
        .route("/jobs/{id}/cancel", post(jobs::cancel))
        .route("/jobs/{id}/turn-on", post(turning_on::left_out_by))
        .route("/recalls", get(job_forms::blank_recall).post(job_forms::count_recall))
        .route("/replays", get(job_forms::blank_replay).post(job_forms::count_replay))
        .route("/metrics", get(metrics::of_all_accounts))
        .route("/new-type", get(catalog::blank).post(catalog::create))
        .route("/types", get(catalog::list))
        .route("/types/{id}", get(catalog::show))
        .route("/types/{id}/edit", get(catalog::filled).post(catalog::update))
        .route("/types/{id}/archive", post(catalog::archive))
        .route("/sources", get(sources::list))
        .route("/sources/{id}", get(sources::show))
        .route("/sources/{id}/test", post(sources::send_sample))
        .route("/sources/{id}/event", get(sources::event::show))
        .route("/sources/{id}/replay", post(sources::event::replay))
        .route("/sources/{id}/erase", get(sources::event::ask_to_erase).post(sources::event::erase))
        .route("/sources/{id}/search", get(sources::search::blank).post(sources::search::run))
        .route("/audit", get(audit::list))
        .route("/keys", get(keys::list))
        .route("/keys/{id}/revoke", get(keys::ask_to_revoke).post(keys::revoke))
}
