//! Reading the delivery log.

use axum::Json;
use serde::{Deserialize, Serialize};
use surehook_api_base::Result;
use surehook_api_base::auth::ForAccount;
use surehook_api_base::views::{DeliveryView, resolved_views};
use surehook_core::delivery::attempt::Attempt;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{DeliveryId, EventId, SubscriptionId};
use surehook_core::value::time::Rfc3339;
use surehook_http::extract::{Path, Query, parse_cursor};
use surehook_http::page::{Limit, Page, Paging};
use surehook_service::caller::Caller;
use surehook_service::failure::Failure;
use surehook_service::log;
use surehook_service::log::sequel::SEQUEL_UNITS;
use surehook_service::log::{EventLog, LogPage};
use surehook_store::table::item::Stored;
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Attempt)]
pub(crate) struct AttemptView {
    number: u32,
    at: Rfc3339,
    url: String,
    duration_ms: u64,
    response_status: Option<u16>,
    /// Its first 1,024 bytes.
    response_body: Option<String>,
    error: Option<String>,
}

impl From<Attempt> for AttemptView {
    fn from(Attempt { number, at, url, ms, status, body, error, .. }: Attempt) -> Self {
        Self { number, at: Rfc3339(at), url, duration_ms: ms, response_status: status, response_body: body, error }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct LogQuery {
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 200, default = 50)]
    limit: Limit,
    cursor: Option<String>,
    status: Option<Status>,
    /// An event type, or a prefix such as `invoice.*`.
    event: Option<TypePattern>,
    /// Created at or after.
    since: Option<Rfc3339>,
    /// Created at or before.
    until: Option<Rfc3339>,
}

impl LogQuery {
    /// Converts the query string into the use case's query: for one subscription's log, or with `None` for all logs.
    fn for_log_of(self, subscription: Option<SubscriptionId>) -> Result<log::DeliveryQuery> {
        Ok(log::DeliveryQuery {
            subscription,
            status: self.status,
            kind: self.event,
            since: self.since.map(|at| at.0),
            until: self.until.map(|at| at.0),
            cursor: parse_cursor(self.cursor.as_deref())?,
            limit: self.limit.0,
        })
    }
}

/// Turns a page of rows into a page of views. The page ends early if finding `resolvedBy` for all of its rows would
/// exceed the read budget.
async fn page_of_views(caller: &Caller, LogPage { items: rows, mut next }: LogPage) -> Result<Page<DeliveryView>> {
    let budget = caller.read_budget();
    let mut data = Vec::new();
    for batch in budget.batches(&rows, SEQUEL_UNITS) {
        data.extend(resolved_views(caller, batch).await?);
    }
    if data.len() < rows.len() {
        next = Some(rows[data.len() - 1].id.clone());
    }
    Ok(Page { data, next_cursor: next.map(Into::into) })
}

/// The path parameters of a route about one delivery.
#[derive(Deserialize)]
pub(crate) struct DeliveryPath {
    /// The subscription, which only the routes under `/v1/webhooks/{id}` name.
    id: Option<SubscriptionId>,
    #[serde(rename = "did")]
    delivery: DeliveryId,
}

impl DeliveryPath {
    /// Reads the delivery and its subscription. A delivery of another subscription than the path names is not found.
    pub(crate) async fn find(self, caller: &Caller) -> Result<(Stored<Subscription>, Delivery)> {
        let (subscription, row) = log::delivery(caller, &self.delivery).await?;
        if self.id.is_some_and(|id| id != row.subscription) {
            return Err(Failure::NoDelivery(self.delivery).into());
        }
        Ok((subscription, row))
    }
}

/// List a subscription's deliveries, newest first
#[utoipa::path(
    get, path = "/v1/webhooks/{id}/deliveries", operation_id = "listWebhookDeliveries", tag = "deliveries",
    params(LogQuery),
    responses((status = 200, description = "A page", body = Page<DeliveryView>)),
)]
pub(crate) async fn of_subscription(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
    Query(query): Query<LogQuery>,
) -> Result<Json<Page<DeliveryView>>> {
    let rows = log::page(&caller, &query.for_log_of(Some(id))?).await?;
    Ok(Json(page_of_views(&caller, rows).await?))
}

/// List the account's deliveries, newest first
#[utoipa::path(
    get, path = "/v1/deliveries", operation_id = "listDeliveries", tag = "deliveries",
    params(LogQuery),
    responses((status = 200, description = "A page", body = Page<DeliveryView>)),
)]
pub(crate) async fn of_account(
    ForAccount(caller): ForAccount,
    Query(query): Query<LogQuery>,
) -> Result<Json<Page<DeliveryView>>> {
    let rows = log::page(&caller, &query.for_log_of(None)?).await?;
    Ok(Json(page_of_views(&caller, rows).await?))
}

/// Read a delivery
#[utoipa::path(
    get, path = "/v1/deliveries/{did}", operation_id = "getDelivery", tag = "deliveries",
    responses((status = 200, description = "The delivery", body = DeliveryView)),
)]
pub(crate) async fn read(ForAccount(caller): ForAccount, Path(path): Path<DeliveryPath>) -> Result<Json<DeliveryView>> {
    let (_, row) = path.find(&caller).await?;
    Ok(Json(resolved_views(&caller, &[row]).await?.remove(0)))
}

/// List a delivery's attempts, oldest first
#[utoipa::path(
    get, path = "/v1/deliveries/{did}/attempts", operation_id = "listAttempts", tag = "deliveries",
    params(Paging),
    responses((status = 200, description = "A page", body = Page<AttemptView>)),
)]
pub(crate) async fn attempts(
    ForAccount(caller): ForAccount,
    Path(path): Path<DeliveryPath>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AttemptView>>> {
    let after: u32 = parse_cursor(paging.cursor.as_deref())?.unwrap_or(0);
    let (_, row) = path.find(&caller).await?;
    let row = log::with_all_attempts(&caller, row).await?;
    let remaining = row.attempts.into_iter().filter(|attempt| attempt.number > after);
    Ok(Json(Page::of(remaining.map(|attempt| (attempt.number.to_string(), attempt.into())), paging.limit)))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Whereabouts {
    #[serde(flatten)]
    page: Page<DeliveryView>,
    /// The subscriptions that were off when it was published.
    skipped: Vec<SubscriptionId>,
}

/// Find where an event is
#[utoipa::path(
    get, path = "/v1/events/{id}/deliveries", operation_id = "listEventDeliveries", tag = "deliveries",
    params(Paging),
    responses((status = 200, description = "Its deliveries", body = Whereabouts)),
)]
pub(crate) async fn of_event(
    ForAccount(caller): ForAccount,
    Path(id): Path<EventId>,
    Query(paging): Query<Paging>,
) -> Result<Json<Whereabouts>> {
    let cursor = parse_cursor(paging.cursor.as_deref())?;
    let EventLog { page, skipped } = log::of_event(&caller, &id, cursor.as_ref(), paging.limit.0).await?;
    let page = Page { data: resolved_views(&caller, &page.items).await?, next_cursor: page.next.map(Into::into) };
    Ok(Json(Whereabouts { page, skipped }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct StatsQuery {
    /// Created at or after.
    since: Option<Rfc3339>,
    /// Created at or before.
    until: Option<Rfc3339>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Stats)]
pub(crate) struct StatsView {
    delivered: u64,
    failed: u64,
    pending: u64,
    /// Some deliveries of the range are not counted: there are too many to count at once, or `since` reaches back
    /// to those that the log no longer has.
    truncated: bool,
    /// If there are more to count: those created after this moment are counted. Pass it as `until` for the rest.
    counted_since: Option<Rfc3339>,
}

/// Count a subscription's deliveries
#[utoipa::path(
    get, path = "/v1/webhooks/{id}/stats", operation_id = "getWebhookStats", tag = "deliveries",
    params(StatsQuery),
    responses((status = 200, description = "The counts", body = StatsView)),
)]
pub(crate) async fn stats(
    ForAccount(caller): ForAccount,
    Path(id): Path<SubscriptionId>,
    Query(StatsQuery { since, until }): Query<StatsQuery>,
) -> Result<Json<StatsView>> {
    let stats = log::stats::count(&caller, &id, since.map(|at| at.0), until.map(|at| at.0)).await?;
    Ok(Json(StatsView {
        delivered: stats.delivered,
        failed: stats.failed,
        pending: stats.pending,
        truncated: stats.is_truncated(),
        counted_since: stats.truncated_at.map(Rfc3339),
    }))
}
