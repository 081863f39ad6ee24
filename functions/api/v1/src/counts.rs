//! Counts over time, for an account and for the operator, and each account's usage.

use axum::Json;
use serde::{Deserialize, Serialize};
use surehook_api_base::Result;
use surehook_api_base::auth::{ForAccount, ForOperator};
use surehook_core::counts::series::{Interval, Series};
use surehook_core::counts::{Counts, Usage};
use surehook_core::value::ids::{AccountId, SubscriptionId};
use surehook_core::value::time::{Rfc3339, Time};
use surehook_http::extract::{Query, parse_cursor};
use surehook_http::page::{Limit, Page};
use surehook_service::count;
use surehook_service::count::read::{SeriesRequest, UsagePage};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct MetricsQuery {
    /// By default 24 hours before `until`, or 30 days if `step` is `day`.
    since: Option<Rfc3339>,
    /// An hour or a day that begins at this time is left out. By default now.
    until: Option<Rfc3339>,
    /// In UTC. By default `hour`.
    step: Option<Interval>,
    /// Counts only this subscription, which may have been deleted since.
    webhook: Option<SubscriptionId>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct AllMetricsQuery {
    /// By default 24 hours before `until`, or 30 days if `step` is `day`.
    since: Option<Rfc3339>,
    /// An hour or a day that begins at this time is left out. By default now.
    until: Option<Rfc3339>,
    /// In UTC. By default `hour`.
    step: Option<Interval>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct UsageQuery {
    /// By default the start of the month, in UTC.
    since: Option<Rfc3339>,
    /// An hour that begins at this time is left out. By default now.
    until: Option<Rfc3339>,
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 200, default = 50)]
    limit: Limit,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Metrics)]
pub(crate) struct SeriesView {
    /// Oldest first, with a point for each hour or day that begins before `through`.
    data: Vec<PointView>,
    /// Up to when the counts reach.
    through: Rfc3339,
}

/// The deliveries that were made in one hour or day, with what has become of them since.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = MetricsPoint)]
struct PointView {
    at: Rfc3339,
    deliveries: u64,
    delivered: u64,
    failed: u64,
    pending: u64,
    attempts: u64,
    latency_ms: LatencyView,
}

/// The endpoints' time to answer, to within 10%. Each is null if no attempt was answered.
#[derive(Serialize, ToSchema)]
#[schema(as = Latency)]
struct LatencyView {
    p50: Option<u64>,
    p95: Option<u64>,
    p99: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Usage)]
pub(crate) struct UsageView {
    account: AccountId,
    events: u64,
    deliveries: u64,
    attempts: u64,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct UsageList {
    #[serde(flatten)]
    page: Page<UsageView>,
    /// Up to when the counts reach.
    through: Rfc3339,
}

impl From<Series> for SeriesView {
    fn from(Series { points, through, .. }: Series) -> Self {
        Self { data: points.into_iter().map(PointView::from).collect(), through: Rfc3339(through) }
    }
}

impl From<(Time, Counts)> for PointView {
    fn from((at, counts): (Time, Counts)) -> Self {
        let Counts { deliveries, delivered, failed, attempts, .. } = counts;
        let [p50, p95, p99] = [50, 95, 99].map(|percent| counts.latencies.percentile(percent));
        let latency_ms = LatencyView { p50, p95, p99 };
        Self { at: Rfc3339(at), deliveries, delivered, failed, pending: counts.pending(), attempts, latency_ms }
    }
}

fn request(since: Option<Rfc3339>, until: Option<Rfc3339>, step: Option<Interval>) -> SeriesRequest {
    SeriesRequest { since: since.map(|at| at.0), until: until.map(|at| at.0), interval: step.unwrap_or_default() }
}

/// Count the account's deliveries and attempts, by the hour or the day
#[utoipa::path(
    get, path = "/v1/metrics", operation_id = "getMetrics", tag = "deliveries",
    params(MetricsQuery),
    responses((status = 200, description = "The counts", body = SeriesView)),
)]
pub(crate) async fn of_account(
    ForAccount(caller): ForAccount,
    Query(MetricsQuery { since, until, step, webhook }): Query<MetricsQuery>,
) -> Result<Json<SeriesView>> {
    Ok(Json(count::read::of_account(&caller, request(since, until, step), webhook.as_ref()).await?.into()))
}

/// Count the deliveries and attempts of all accounts, by the hour or the day
#[utoipa::path(
    get, path = "/v1/admin/metrics", operation_id = "getAllMetrics", tag = "operator",
    params(AllMetricsQuery),
    responses((status = 200, description = "The counts", body = SeriesView)),
)]
pub(crate) async fn of_all_accounts(
    ForOperator(cx): ForOperator,
    Query(AllMetricsQuery { since, until, step }): Query<AllMetricsQuery>,
) -> Result<Json<SeriesView>> {
    Ok(Json(count::read::of_all_accounts(&cx, request(since, until, step)).await?.into()))
}

/// List each account's events, deliveries and attempts, to bill by
#[utoipa::path(
    get, path = "/v1/admin/usage", operation_id = "listUsage", tag = "operator",
    params(UsageQuery),
    responses((status = 200, description = "A page, in the order of the accounts' ids", body = UsageList)),
)]
pub(crate) async fn usage(ForOperator(cx): ForOperator, Query(query): Query<UsageQuery>) -> Result<Json<UsageList>> {
    let after: Option<AccountId> = parse_cursor(query.cursor.as_deref())?;
    let SeriesRequest { since, until, .. } = request(query.since, query.until, None);
    let UsagePage { accounts, through } = count::read::usage(&cx, since, until, after.as_ref(), query.limit.0).await?;

    let view = |(account, Usage { events, deliveries, attempts })| UsageView { account, events, deliveries, attempts };
    let page = Page {
        data: accounts.items.into_iter().map(view).collect(),
        next_cursor: accounts.next.map(|id| id.to_string()),
    };
    Ok(Json(UsageList { page, through: Rfc3339(through) }))
}
