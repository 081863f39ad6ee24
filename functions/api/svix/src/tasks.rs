//! Background tasks: the three ways to resend in bulk, and expunging all of an application's messages.

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use surehook_api_base::Result;
use surehook_api_base::auth::ForOperator;
use surehook_api_base::input::Body;
use surehook_core::delivery::attempt::StatusClass;
use surehook_core::delivery::standing::Standing;
use surehook_core::job::replay::ReplayStatus;
use surehook_core::job::task::{PREFIX, Resending, TaskKind};
use surehook_core::value::channels::Channel;
use surehook_core::value::ids::{EventType, Tag};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::time::{Rfc3339, days, minutes};
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::failure::Failure;
use surehook_service::replay;
use surehook_service::replay::task::TaskProgress;

use crate::auth::{App, OperatorsApp};
use crate::errors::no_such;
use crate::input::{Query, StatusNumber, event_filter};
use crate::page::{Order, Page, Paging};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Status {
    Running,
    Finished,
    Failed,
}

impl From<ReplayStatus> for Status {
    fn from(status: ReplayStatus) -> Self {
        match status {
            ReplayStatus::Running => Self::Running,
            ReplayStatus::Done => Self::Finished,
            ReplayStatus::Failed | ReplayStatus::Canceled => Self::Failed,
        }
    }
}

fn name_of(kind: TaskKind) -> &'static str {
    match kind {
        TaskKind::Recover => "endpoint.recover",
        TaskKind::ReplayMissing => "endpoint.replay",
        TaskKind::BulkReplay => "endpoint.bulk-replay",
        TaskKind::Expunge => "application.purge_content",
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskView {
    id: String,
    status: Status,
    task: &'static str,
    data: Value,
    /// When it was started. A job keeps no later time.
    updated_at: Rfc3339,
}

impl From<TaskProgress> for TaskView {
    fn from(TaskProgress { task, status, matched, error }: TaskProgress) -> Self {
        let count = if task.kind == TaskKind::Expunge { "messagesPurged" } else { "messagesSent" };
        let error = error.or((status == ReplayStatus::Canceled).then(|| "it was canceled".into()));
        Self {
            id: Ksuid::id(PREFIX, &task.id),
            status: status.into(),
            task: name_of(task.kind),
            data: json!({"appId": task.account, count: matched, "error": error}),
            updated_at: Rfc3339(task.id.time()),
        }
    }
}

type Started = Result<(StatusCode, Json<TaskView>)>;

#[derive(Deserialize)]
pub(crate) struct Span {
    since: Rfc3339,
    until: Option<Rfc3339>,
}

async fn start(app: App, Span { since, until }: Span, resending: Resending) -> Started {
    let endpoint = app.endpoint().await?;
    let end = until.map_or(app.caller.cx.now(), |until| until.0);
    // With some room, for a caller that works out "14 days ago" by its own clock.
    if resending == Resending::Recover && end.since(since.0) > days(14) + minutes(5) {
        return Err(Problem::invalid("since", "may be at most 14 days before until; use bulk-replay for more"));
    }
    let task = replay::task::start_resending(&app.caller, &endpoint.id, since, until, resending).await?;
    Ok((StatusCode::ACCEPTED, Json(task.into())))
}

pub(crate) async fn recover(app: App, Body(span): Body<Span>) -> Started {
    start(app, span, Resending::Recover).await
}

pub(crate) async fn replay_missing(app: App, Body(span): Body<Span>) -> Started {
    start(app, span, Resending::Missing).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BulkReplay {
    since: Rfc3339,
    until: Option<Rfc3339>,
    event_types: Option<Vec<EventType>>,
    channel: Option<Channel>,
    tag: Option<Tag>,
    status: Option<StatusNumber>,
    status_code_class: Option<StatusClass>,
}

pub(crate) async fn bulk_replay(app: App, Body(new): Body<BulkReplay>) -> Started {
    let standing = new.status.map(|number| number.0);
    if standing == Some(Standing::Canceled) {
        return Err(Problem::invalid("status", "no bulk replay sends what was canceled; resend each message"));
    }
    if new.event_types.as_ref().is_some_and(Vec::is_empty) {
        return Err(Problem::invalid("eventTypes", "must list a type, or be null for all"));
    }
    let events = event_filter("eventTypes", new.event_types.unwrap_or_default(), new.channel, new.tag)?;
    let span = Span { since: new.since, until: new.until };
    start(app, span, Resending::Bulk { events, standing, status_class: new.status_code_class }).await
}

pub(crate) async fn expunge_all(OperatorsApp(app): OperatorsApp) -> Started {
    Ok((StatusCode::ACCEPTED, Json(replay::task::start_expunging(&app.caller).await?.into())))
}

#[derive(Deserialize)]
pub(crate) struct TaskSearch {
    status: Option<Status>,
    task: Option<String>,
}

pub(crate) async fn list(
    ForOperator(cx): ForOperator,
    Query(paging): Query<Paging>,
    Query(search): Query<TaskSearch>,
) -> Result<Json<Page>> {
    let past = paging.id::<String>()?.and_then(|id| Ksuid::read(PREFIX, &id)).map(|id| id.seq);
    let asked = paging.past(past, paging.order.unwrap_or(Order::Descending))?;
    let is_wanted = |one: &TaskProgress| {
        search.status.is_none_or(|status| status == one.status.into())
            && search.task.as_ref().is_none_or(|name| name == name_of(one.task.kind))
    };
    let listed = replay::task::list(&cx, &asked.request, is_wanted).await?;
    asked.page(listed, |one| Ok((Ksuid::id(PREFIX, &one.task.id), TaskView::from(one))))
}

pub(crate) async fn read(ForOperator(cx): ForOperator, Path(name): Path<String>) -> Result<Json<TaskView>> {
    let id = Ksuid::read(PREFIX, &name).ok_or_else(|| no_such("task", &name))?;
    match replay::task::get(&cx, &id.seq).await {
        Err(Failure::NoJob) => Err(no_such("task", &name)),
        found => Ok(Json(found?.into())),
    }
}
