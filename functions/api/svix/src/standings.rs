//! The delivery status of messages at endpoints: an endpoint's messages and counts, and a message's endpoints.

use std::time::Duration;

use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use surehook_api_base::Result;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::standing::Standing;
use surehook_core::value::time::{Rfc3339, Time, days, minutes};
use surehook_http::problem::Problem;
use surehook_service::log;
use surehook_service::log::standings::SentEvent;
use surehook_service::log::stats::Stats;
use surehook_service::paging::TimeRange;

use crate::auth::AppCaller;
use crate::endpoints::EndpointView;
use crate::input::{LenientQuery, MessageQuery, STATUSES};
use crate::messages::{MessageView, position_from_id};
use crate::page::{Order, SvixPage, SvixPaging};
use crate::payloads::Payloads;

/// The longest range that an endpoint's counts can cover, which is also the default.
const MAX_STATS_RANGE: Duration = days(28);
/// How far the caller's clock may be ahead.
const CLOCK_TOLERANCE: Duration = minutes(5);

/// A status as Svix gives it: by number and by name.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StatusView {
    status: usize,
    status_text: &'static str,
}

impl From<Standing> for StatusView {
    fn from(standing: Standing) -> Self {
        let status = STATUSES.iter().position(|(listed, _)| *listed == standing).expect("each has a number");
        Self { status, status_text: STATUSES[status].1 }
    }
}

/// The view of a message or of an endpoint, with the status of the delivery between the two.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WithStatus<T> {
    #[serde(flatten)]
    view: T,
    #[serde(flatten)]
    status: StatusView,
    next_attempt: Option<Rfc3339>,
}

fn with_status<T>(view: T, row: &Delivery, query: &MessageQuery) -> WithStatus<T> {
    // Older SDKs cannot read the status 4, "canceled". Svix shows them a success instead.
    let standing = match row.standing() {
        Standing::Canceled if !query.expanded_statuses => Standing::Delivered,
        standing => standing,
    };
    WithStatus { view, status: standing.into(), next_attempt: row.next_attempt_at().map(Rfc3339) }
}

/// Lists the messages that were sent to an endpoint.
pub(crate) async fn of_endpoint(
    app: AppCaller,
    LenientQuery(paging): LenientQuery<SvixPaging>,
    LenientQuery(query): LenientQuery<MessageQuery>,
) -> Result<Json<SvixPage>> {
    let endpoint = app.endpoint().await?;
    let past = match paging.id()? {
        Some(id) => log::standings::position_at(&app.caller, &endpoint, &id).await?.or(position_from_id(&id)),
        None => None,
    };
    let page = paging.newest_first(past, &query)?;
    let mut listed = log::standings::sent_to(
        &app.caller,
        &endpoint,
        &page.request,
        query.window(),
        &query.events()?,
        query.standing(),
    )
    .await?;
    let payloads = Payloads::read_for_page(&app.caller, &query, &mut listed, |sent| Some(&sent.event)).await?;
    page.respond(listed, |SentEvent { event, row }| {
        Ok((event.id.to_string(), with_status(MessageView::of(&event, &payloads)?, &row, &query)))
    })
}

/// Lists the endpoints that a message was sent to.
pub(crate) async fn of_message(
    app: AppCaller,
    LenientQuery(paging): LenientQuery<SvixPaging>,
    LenientQuery(query): LenientQuery<MessageQuery>,
) -> Result<Json<SvixPage>> {
    let event = app.message().await?;
    let page = paging.by_id(Order::Ascending)?;
    let listed = log::standings::destinations_of(&app.caller, &event, &page.request).await?;
    page.respond(listed, |(endpoint, row)| {
        Ok((endpoint.id.to_string(), with_status(EndpointView::from(endpoint), &row, &query)))
    })
}

#[derive(Deserialize)]
pub(crate) struct StatsRange {
    pub since: Option<Rfc3339>,
    pub until: Option<Rfc3339>,
}

/// Counts an endpoint's deliveries by status.
pub(crate) async fn stats(app: AppCaller, LenientQuery(range): LenientQuery<StatsRange>) -> Result<Json<Value>> {
    let endpoint = app.endpoint().await?;
    let now = app.caller.cx.now();
    let until = range.until.map_or(now, |until| until.0);
    let since = range.since.map_or(until - MAX_STATS_RANGE, |since| since.0);
    let ends_in_future = until > now + CLOCK_TOLERANCE;
    if ends_in_future || until.since(since) > MAX_STATS_RANGE + CLOCK_TOLERANCE {
        return Err(Problem::bad_request(
            "invalid_range",
            "until must be in the past, and at most 28 days after since",
        ));
    }

    let window = TimeRange { since, until: range.until.map_or(Time::MAX, |until| until.0) };
    let counted = log::stats::count_without_paging(&app.caller, &endpoint, window).await?;
    let Stats { delivered, failed, pending, canceled, retrying, .. } = counted;
    Ok(Json(json!({
        "success": delivered, "pending": pending - retrying, "sending": retrying, "fail": failed - canceled,
        "canceled": canceled, "truncated": counted.is_truncated(),
    })))
}
