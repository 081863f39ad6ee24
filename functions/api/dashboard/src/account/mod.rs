//! An account's pages. They answer four questions: is it working, why not, what is missing, and how to get that.
//!
//! The pages say *resend* for a replay, and *recover* for resending all that a subscription is missing. A handler takes
//! a `Visitor`, who is the account's owner or the operator. A `GET` shows a page or a form. A `POST` acts, and most
//! then redirect to a page, whose query field `done` picks the notice to show.
//!
//! `tests/src/routes.rs` reads the list of routes from this file's text.

mod actions;
mod banners;
mod chart;
mod deliveries;
mod delivery;
pub(crate) mod delivery_table;
mod edit_form;
mod edit_values;
mod editing;
mod event;
mod events;
mod format_fields;
mod history;
pub(crate) mod missing;
mod missing_list;
mod payload;
mod progress;
mod replaying;
mod secrets;
mod selection;
mod subject;
mod subscription;
mod subscriptions;
mod testing;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use surehook_api_base::state::Api;

use crate::{catalog, metrics};

pub(crate) fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/", get(subscriptions::list))
        .route("/new", get(editing::blank).post(editing::create))
        .route("/webhooks/{id}", get(subscription::show))
        .route("/webhooks/{id}/history", get(history::list))
        .route("/webhooks/{id}/metrics", get(metrics::of_subscription))
        .route("/webhooks/{id}/edit", get(editing::filled).post(editing::update))
        .route("/webhooks/{id}/pause", get(actions::ask_to_pause).post(actions::pause))
        .route("/webhooks/{id}/enable", post(actions::enable))
        .route("/webhooks/{id}/delete", get(actions::ask_to_delete).post(actions::delete))
        .route("/webhooks/{id}/test", get(testing::pick))
        .route("/webhooks/{id}/ping", post(testing::send))
        .route("/webhooks/{id}/rotate", post(secrets::rotate))
        .route("/webhooks/{id}/reveal", post(secrets::reveal))
        .route("/webhooks/{id}/drop-old-secret", post(secrets::drop_old))
        .route("/webhooks/{id}/replay", get(replaying::review).post(replaying::start))
        .route("/webhooks/{id}/recover", post(missing::recover))
        .route("/webhooks/{id}/dismiss", post(missing::dismiss))
        .route("/deliveries", get(deliveries::list))
        .route("/deliveries/{id}", get(delivery::show))
        .route("/deliveries/{id}/retry", post(delivery::retry))
        .route("/selection", get(selection::review))
        .route("/resend", post(selection::resend))
        .route("/cancel", post(selection::cancel))
        .route("/events", get(events::list))
        .route("/events/{id}", get(event::show))
        .route("/events/{id}/resend", post(event::resend))
        .route("/replays", get(progress::show))
        .route("/replays/{id}/cancel", post(progress::cancel))
        .route("/metrics", get(metrics::of_account))
        .route("/types", get(catalog::list_for_account))
        .route("/types/{id}", get(catalog::show_for_account))
}
