//! Lists the unhealthy subscriptions of all accounts: those that are failing, turned off by the server, or behind.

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

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Health)]
pub(crate) enum Trouble {
    /// It is on, and its failure clock is running.
    Failing,
    /// The server turned it off.
    Off,
    /// Its attempts start more than 5 minutes late.
    Behind,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct HealthQuery {
    /// `off` means by the server.
    health: Trouble,
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 200, default = 50)]
    limit: Limit,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = AccountsWebhook)]
pub(crate) struct UnhealthyView {
    account: AccountId,
    /// How late its attempts start. There only with `health=behind`.
    #[serde(skip_serializing_if = "Option::is_none")]
    behind_seconds: Option<u64>,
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

/// List the subscriptions that are failing, were turned off or are behind, in all accounts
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
    let with_health = |health| subscription::unhealthy::list(&api.cx, health, cursor.as_ref(), query.limit.0);
    let (UnhealthyPage { found, next, is_complete, .. }, behind_seconds) = match query.health {
        Trouble::Failing => (with_health(Health::Failing).await?, Vec::new()),
        Trouble::Off => (with_health(Health::Off).await?, Vec::new()),
        Trouble::Behind => subscription::behind::list(&api.cx, cursor.as_ref(), query.limit.0).await?,
    };

    let mut views = Vec::new();
    for (index, (account, subscription)) in found.into_iter().enumerate() {
        let caller = api.caller(api.cx.clone(), account.into(), None);
        let view = UnhealthyView {
            subscription: subscription_view(&caller, &subscription).await,
            account: subscription.account.clone(),
            behind_seconds: behind_seconds.get(index).copied(),
        };
        views.push((UnhealthyCursor::of(&subscription).to_string(), view));
    }

    // A page of very large subscriptions ends early.
    let page = Page::of(views, query.limit);
    let next_cursor = page.next_cursor.or(next.map(|cursor| cursor.to_string()));
    Ok(Json(UnhealthyList { page: Page { next_cursor, ..page }, complete: is_complete }))
}
