//! Lists the unhealthy subscriptions of all accounts: those that are failing, and those that the server turned off.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use surehook_api_base::Result;
use surehook_api_base::auth::Admin;
use surehook_api_base::state::Api;
use surehook_api_base::views::{SubscriptionView, subscription_view};
use surehook_core::subscription::health::Health;
use surehook_core::value::ids::AccountId;
use surehook_http::extract::{Query, parse_cursor};
use surehook_http::page::{Limit, Page};
use surehook_service::subscription;
use surehook_service::subscription::unhealthy::UnhealthyPage;
use surehook_store::repo::unhealthy::UnhealthyCursor;
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct HealthQuery {
    /// `off` means by the server.
    health: Health,
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 200, default = 50)]
    limit: Limit,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = AccountsWebhook)]
pub(crate) struct UnhealthyView {
    account: AccountId,
    #[serde(flatten)]
    subscription: SubscriptionView,
}

#[derive(Serialize, ToSchema)]
#[schema(as = WebhooksByHealth)]
pub(crate) struct UnhealthyList {
    #[serde(flatten)]
    page: Page<UnhealthyView>,
    /// False just after an upgrade, while those that an earlier version stored are still being added.
    complete: bool,
}

/// List the subscriptions that are failing, or were turned off, in all accounts
#[utoipa::path(
    get, path = "/v1/admin/webhooks", operation_id = "listWebhooksByHealth", tag = "operator",
    params(HealthQuery),
    responses((status = 200, description = "A page", body = UnhealthyList)),
)]
pub(crate) async fn list(
    State(api): State<Arc<Api>>,
    _: Admin,
    Query(query): Query<HealthQuery>,
) -> Result<Json<UnhealthyList>> {
    let cursor = parse_cursor(query.cursor.as_deref())?;
    let UnhealthyPage { found, next, is_complete, .. } =
        subscription::unhealthy::list(&api.cx, query.health, cursor.as_ref(), query.limit.0).await?;

    let mut views = Vec::new();
    for (account, subscription) in found {
        let caller = api.caller(api.cx.clone(), account.into(), None);
        let view = UnhealthyView {
            subscription: subscription_view(&caller, &subscription).await,
            account: subscription.account.clone(),
        };
        views.push((UnhealthyCursor::of(&subscription).to_string(), view));
    }

    // A page of very large subscriptions ends early.
    let page = Page::of(views, query.limit);
    let next_cursor = page.next_cursor.or(next.map(|cursor| cursor.to_string()));
    Ok(Json(UnhealthyList { page: Page { next_cursor, ..page }, complete: is_complete }))
}
