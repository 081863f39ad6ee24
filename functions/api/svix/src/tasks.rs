//! Background tasks: the three ways to resend in bulk, and expunging all of an application's messages.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use surehook_api_base::Result;
use surehook_api_base::auth::ForOperator;
use surehook_api_base::input::Body;
use surehook_core::delivery::attempt::StatusClass;
use surehook_core::delivery::standing::Standing;
use surehook_core::job::replay::JobStatus;
use surehook_core::job::task::{SvixReplay, TASK_ID_PREFIX, TaskKind, UsageQuestion};
use surehook_core::value::channels::Channel;
use surehook_core::value::ids::{EventType, Tag};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::time::{Rfc3339, days, minutes};
use surehook_http::extract::Path;
use surehook_http::problem::Problem;
use surehook_service::context::Context;
use surehook_service::count::task::TaskUsage;
use surehook_service::failure::Failure;
use surehook_service::replay::task::TaskProgress;
use surehook_service::{count, replay};

use crate::auth::{AppCaller, OperatorAppCaller};
use crate::errors::no_such;
use crate::input::{LenientQuery, StatusNumber, event_filter};
use crate::page::{Order, SvixPage, SvixPaging};

/// The longest range that `recover` accepts.
const MAX_RECOVER_RANGE: Duration = days(14);
/// Extra room for a caller that works out "14 days ago" by its own clock.
const CLOCK_TOLERANCE: Duration = minutes(5);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum TaskStatus {
    Running,
    Finished,
    Failed,
}

impl From<JobStatus> for TaskStatus {
    fn from(status: JobStatus) -> Self {
        match status {
            JobStatus::Running => Self::Running,
            JobStatus::Done => Self::Finished,
            JobStatus::Failed | JobStatus::Canceled => Self::Failed,
        }
    }
}

/// Returns Svix's name for a kind of task.
fn name_of(kind: TaskKind) -> &'static str {
    match kind {
        TaskKind::Recover => "endpoint.recover",
        TaskKind::ReplayMissing => "endpoint.replay",
        TaskKind::BulkReplay => "endpoint.bulk-replay",
        TaskKind::Expunge => "application.purge_content",
        TaskKind::Usage => "application.stats",
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskView {
    id: String,
    status: TaskStatus,
    task: &'static str,
    data: Value,
    /// When the task was started, since a job records no later time.
    updated_at: Rfc3339,
}

impl From<TaskProgress> for TaskView {
    fn from(TaskProgress { task, status, matched, error }: TaskProgress) -> Self {
        let count_key = if task.kind == TaskKind::Expunge { "messagesPurged" } else { "messagesSent" };
        let error = error.or((status == JobStatus::Canceled).then(|| "it was canceled".into()));
        Self {
            id: Ksuid::id(TASK_ID_PREFIX, &task.id),
            status: status.into(),
            task: name_of(task.kind),
            data: if task.usage.is_some() {
                json!({})
            } else {
                json!({"appId": task.account, count_key: matched, "error": error})
            },
            updated_at: Rfc3339(task.id.time()),
        }
    }
}

/// The response to a request that starts a task.
type StartedTask = Result<(StatusCode, Json<TaskView>)>;

#[derive(Deserialize)]
pub(crate) struct ResendRange {
    since: Rfc3339,
    until: Option<Rfc3339>,
}

async fn start_resending(
    app: AppCaller,
    ResendRange { since, until }: ResendRange,
    resending: SvixReplay,
) -> StartedTask {
    let endpoint = app.endpoint().await?;
    let end = until.map_or(app.caller.cx.now(), |until| until.0);
    if resending == SvixReplay::Recover && end.since(since.0) > MAX_RECOVER_RANGE + CLOCK_TOLERANCE {
        return Err(Problem::invalid("since", "may be at most 14 days before until; use bulk-replay for more"));
    }
    let task = replay::task::start_resending(&app.caller, &endpoint.id, since, until, resending).await?;
    Ok((StatusCode::ACCEPTED, Json(task.into())))
}

/// Starts a task that resends the messages that failed, and retries at once those that wait for a retry.
pub(crate) async fn recover(app: AppCaller, Body(range): Body<ResendRange>) -> StartedTask {
    start_resending(app, range, SvixReplay::Recover).await
}

/// Starts a task that sends the messages that have had no delivery to the endpoint.
pub(crate) async fn replay_missing(app: AppCaller, Body(range): Body<ResendRange>) -> StartedTask {
    start_resending(app, range, SvixReplay::Missing).await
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

/// Starts a task that resends the messages that match the body's filters.
pub(crate) async fn bulk_replay(app: AppCaller, Body(new): Body<BulkReplay>) -> StartedTask {
    let standing = new.status.map(|number| number.0);
    if standing == Some(Standing::Canceled) {
        return Err(Problem::invalid("status", "no bulk replay sends what was canceled; resend each message"));
    }
    if new.event_types.as_ref().is_some_and(Vec::is_empty) {
        return Err(Problem::invalid("eventTypes", "must list a type, or be null for all"));
    }

    let events = event_filter("eventTypes", new.event_types.unwrap_or_default(), new.channel, new.tag)?;
    let range = ResendRange { since: new.since, until: new.until };
    start_resending(app, range, SvixReplay::Bulk { events, standing, status_class: new.status_code_class }).await
}

pub(crate) async fn expunge_all(OperatorAppCaller(app): OperatorAppCaller) -> StartedTask {
    Ok((StatusCode::ACCEPTED, Json(replay::task::start_expunging(&app.caller).await?.into())))
}

#[derive(Deserialize)]
pub(crate) struct TaskQuery {
    status: Option<TaskStatus>,
    task: Option<String>,
}

pub(crate) async fn list(
    ForOperator(cx): ForOperator,
    LenientQuery(paging): LenientQuery<SvixPaging>,
    LenientQuery(query): LenientQuery<TaskQuery>,
) -> Result<Json<SvixPage>> {
    let past = paging.id::<String>()?.and_then(|id| Ksuid::parse(TASK_ID_PREFIX, &id)).map(|id| id.seq);
    let page = paging.past_item(past, paging.order.unwrap_or(Order::Descending))?;
    let is_wanted = |progress: &TaskProgress| {
        query.status.is_none_or(|status| status == progress.status.into())
            && query.task.as_ref().is_none_or(|name| name == name_of(progress.task.kind))
    };
    let listed = replay::task::list(&cx, &page.request, is_wanted).await?;
    page.respond(listed, |progress| Ok((Ksuid::id(TASK_ID_PREFIX, &progress.task.id), TaskView::from(progress))))
}

pub(crate) async fn read(ForOperator(cx): ForOperator, Path(name): Path<String>) -> Result<Json<TaskView>> {
    let id = Ksuid::parse(TASK_ID_PREFIX, &name).ok_or_else(|| no_such("task", &name))?;
    let progress = match replay::task::get(&cx, &id.seq).await {
        Err(Failure::NoJob) => return Err(no_such("task", &name)),
        found => found?,
    };
    let Some(question) = progress.task.usage.clone() else { return Ok(Json(progress.into())) };
    let data = usage_data(&cx, &question).await?;
    let status = if data["error"].is_null() { TaskStatus::Finished } else { TaskStatus::Failed };
    Ok(Json(TaskView { data, status, ..progress.into() }))
}

/// Returns the `data` of a task about usage.
async fn usage_data(cx: &Context, question: &UsageQuestion) -> Result<Value> {
    let TaskUsage { accounts, through, is_complete } = count::task::answer(cx, question).await?;
    let view = |(id, alias, deliveries)| json!({"appId": id, "appUid": alias, "messageDestinations": deliveries});
    if !is_complete {
        return Ok(json!({"error": "there are too many applications; name them in appIds, or use /v1/admin/usage"}));
    }
    Ok(json!({"appStats": Vec::from_iter(accounts.into_iter().map(view)), "through": Rfc3339(through)}))
}
