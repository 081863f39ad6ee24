//! How messages stand at endpoints: an endpoint's messages and counts, and a message's endpoints.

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

use crate::auth::App;
use crate::endpoints::EndpointView;
use crate::input::{Query, STATUSES, Search};
use crate::messages::{MessageView, position_in};
use crate::page::{Order, Page, Paging};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StatusView {
    status: usize,
    status_text: &'static str,
}

impl From<Standing> for StatusView {
    fn from(standing: Standing) -> Self {
        let status = STATUSES.iter().position(|(one, _)| *one == standing).expect("each has a number");
        Self { status, status_text: STATUSES[status].1 }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WithStatus<T> {
    #[serde(flatten)]
    view: T,
    #[serde(flatten)]
    status: StatusView,
    next_attempt: Option<Rfc3339>,
}

fn with_status<T>(view: T, row: &Delivery, search: &Search) -> WithStatus<T> {
    // Older SDKs cannot read the status 4, and Svix shows them a success instead.
    let shown = Some(row.standing()).filter(|standing| *standing != Standing::Canceled || search.expanded_statuses);
    WithStatus {
        view,
        status: shown.unwrap_or(Standing::Delivered).into(),
        next_attempt: row.next_attempt_at().map(Rfc3339),
    }
}

pub(crate) async fn of_endpoint(
    app: App,
    Query(paging): Query<Paging>,
    Query(search): Query<Search>,
) -> Result<Json<Page>> {
    let endpoint = app.endpoint().await?;
    let past = match paging.id()? {
        Some(id) => log::standings::position_at(&app.caller, &endpoint, &id).await?.or(position_in(&id)),
        None => None,
    };
    let asked = paging.in_window(past, &search)?;
    let listed = log::standings::sent_to(
        &app.caller,
        &endpoint,
        &asked.request,
        search.window(),
        &search.events()?,
        search.standing(),
    )
    .await?;
    asked.page(listed, |SentEvent { event, row }| {
        Ok((event.id.to_string(), with_status(MessageView::of(&event, &search)?, &row, &search)))
    })
}

pub(crate) async fn of_message(
    app: App,
    Query(paging): Query<Paging>,
    Query(search): Query<Search>,
) -> Result<Json<Page>> {
    let (event, asked) = (app.message().await?, paging.by_id(Order::Ascending)?);
    asked.page(log::standings::destinations_of(&app.caller, &event, &asked.request).await?, |(endpoint, row)| {
        Ok((endpoint.id.to_string(), with_status(EndpointView::from(endpoint), &row, &search)))
    })
}

#[derive(Deserialize)]
pub(crate) struct Span {
    since: Option<Rfc3339>,
    until: Option<Rfc3339>,
}

pub(crate) async fn stats(app: App, Query(span): Query<Span>) -> Result<Json<Value>> {
    let (endpoint, now) = (app.endpoint().await?, app.caller.cx.now());
    let until = span.until.map_or(now, |until| until.0);
    let since = span.since.map_or(until - days(28), |since| since.0);
    // The caller's clock may be a little ahead.
    if until > now + minutes(5) || until.since(since) > days(28) + minutes(5) {
        return Err(Problem::bad_request(
            "invalid_range",
            "until must be in the past, and at most 28 days after since",
        ));
    }
    let window = TimeRange { since, until: span.until.map_or(Time::MAX, |until| until.0) };
    let counted = log::stats::count_at_once(&app.caller, &endpoint, window).await?;
    let Stats { delivered, failed, pending, canceled, retrying, .. } = counted;
    Ok(Json(json!({
        "success": delivered, "pending": pending - retrying, "sending": retrying, "fail": failed - canceled,
        "canceled": canceled, "truncated": counted.is_truncated(),
    })))
}
