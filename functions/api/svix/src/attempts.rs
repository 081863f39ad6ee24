//! Attempts, newest first.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use surehook_api_base::Result;
use surehook_core::delivery::Trigger;
use surehook_core::delivery::attempt_id::AttemptId;
use surehook_core::value::ids::{EventId, SubscriptionId};
use surehook_core::value::time::Rfc3339;
use surehook_service::failure::Failure;
use surehook_service::log;
use surehook_service::log::attempts::{AttemptFilter, MadeAttempt};

use crate::auth::{App, OperatorsApp};
use crate::input::{Query, Search};
use crate::messages::MessageView;
use crate::page::{Page, Paging};
use crate::standings::StatusView;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AttemptView {
    id: String,
    msg_id: EventId,
    endpoint_id: SubscriptionId,
    url: String,
    response: String,
    response_status_code: u16,
    response_duration_ms: u64,
    #[serde(flatten)]
    status: StatusView,
    trigger_type: u8,
    timestamp: Rfc3339,
    msg: Option<MessageView>,
}

fn view(MadeAttempt { id, attempt, row, event }: MadeAttempt, search: &Search) -> Result<(String, AttemptView)> {
    let status = attempt.standing().into();
    let response = match attempt.body {
        _ if !search.with_content() => "{}".into(),
        _ if attempt.expunged || (row.erased && attempt.status.is_some()) => "EXPUNGED".into(),
        body => body.or(attempt.error).unwrap_or_default(),
    };
    let view = AttemptView {
        id: id.to_string(),
        msg_id: row.event.clone(),
        endpoint_id: row.subscription.clone(),
        url: attempt.url,
        response,
        response_status_code: attempt.status.unwrap_or(0),
        response_duration_ms: attempt.ms,
        status,
        trigger_type: (row.trigger != Trigger::Publish).into(),
        timestamp: Rfc3339(attempt.at),
        msg: event.map(|event| MessageView::of(&event, search)).transpose()?,
    };
    Ok((view.id.clone(), view))
}

fn filter(search: &Search) -> Result<AttemptFilter> {
    let (window, standing, status_class) = (search.window(), search.standing(), search.status_code_class);
    Ok(AttemptFilter { window, events: search.events()?, standing, status_class })
}

pub(crate) async fn of_endpoint(
    app: App,
    Query(paging): Query<Paging>,
    Query(search): Query<Search>,
) -> Result<Json<Page>> {
    let endpoint = app.endpoint().await?;
    let asked = paging.in_window(paging.id::<AttemptId>()?.map(|id| id.place(&endpoint.uid)), &search)?;
    let listed =
        log::attempts::of_subscription(&app.caller, &endpoint, &asked.request, &filter(&search)?, search.with_msg)
            .await?;
    asked.page(listed, |made| view(made, &search))
}

/// The path or the query may name an endpoint too.
pub(crate) async fn of_message(
    app: App,
    Query(paging): Query<Paging>,
    Query(search): Query<Search>,
) -> Result<Json<Page>> {
    let event = app.message().await?;
    let endpoints = match app.names.ep.as_ref().or(search.endpoint_id.as_ref()) {
        Some(name) => vec![app.endpoint_named(name).await?],
        None => app.caller.subscriptions().await?,
    };
    let past = match paging.id()? {
        Some(id) => Some(log::attempts::place_of_attempt(&app.caller, &event, &id).await?),
        None => None,
    };
    let asked = paging.in_window(past, &search)?;
    let listed = log::attempts::of_event(&app.caller, &event, &endpoints, &asked.request, &filter(&search)?).await?;
    asked.page(listed, |made| view(made, &search))
}

async fn named(app: &App) -> Result<MadeAttempt> {
    let event = app.message().await?;
    let id = app.names.attempt.as_ref().and_then(|id| id.parse().ok()).ok_or(Failure::NoAttempt)?;
    Ok(log::attempts::get(&app.caller, &event, &id).await?)
}

pub(crate) async fn read(app: App, Query(search): Query<Search>) -> Result<Json<AttemptView>> {
    Ok(Json(view(named(&app).await?, &search)?.1))
}

pub(crate) async fn expunge(OperatorsApp(app): OperatorsApp) -> Result<StatusCode> {
    log::attempts::expunge_answer(&app.caller, &named(&app).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}
