//! An account's pages: is it working, why not, what is missing, and how to get it.

pub mod actions;
pub mod banners;
pub mod chart;
pub mod deliveries;
pub mod delivery;
pub mod delivery_table;
pub mod edit_form;
pub mod edit_values;
pub mod editing;
pub mod event;
pub mod events;
pub mod format_fields;
pub mod missing;
pub mod missing_list;
pub mod progress;
pub mod replaying;
pub mod secrets;
pub mod selection;
pub mod subject;
pub mod subscription;
pub mod subscriptions;
pub mod testing;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use crate::dashboard::catalog;
use crate::state::Api;

pub(crate) fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/", get(subscriptions::list))
        .route("/new", get(editing::blank).post(editing::create))
        .route("/webhooks/{id}", get(subscription::show))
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
        .route("/types", get(catalog::list_for_account))
        .route("/types/{id}", get(catalog::show_for_account))
}
