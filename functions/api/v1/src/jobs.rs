//! Background jobs: an account's bulk replays, or the operator's replays and recalls.

use axum::Json;
use serde::Serialize;
use surehook_api_base::Result;
use surehook_api_base::auth::ForEither;
use surehook_api_base::views::{JobKind, actual_counts, job_id, replay_id};
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::job::replay::{JobStatus, Replay, ReplayCounts};
use surehook_core::value::ids::{AccountId, EventId, SubscriptionId};
use surehook_core::value::time::Rfc3339;
use surehook_http::extract::{Path, Query, parse_cursor};
use surehook_http::page::{Page, Paging};
use surehook_service::{operator_job, paging, replay};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Job)]
pub(crate) struct JobView {
    id: String,
    kind: JobKind,
    status: JobStatus,
    dry_run: bool,
    /// What it has sent, brought forward, recalled or erased so far, or in a dry run would have.
    matched: u64,
    /// If it is about one account.
    account: Option<AccountId>,
    /// Those of `eventIds` that name no event.
    not_found: Vec<EventId>,
    error: Option<String>,
    created_at: Rfc3339,
    #[serde(flatten)]
    of_kind: JobDetails,
}

/// The fields that only some jobs have.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = JobDetails)]
struct JobDetails {
    /// Of an account's replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook_id: Option<SubscriptionId>,
    /// Of a replay: the deliveries made so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<u64>,
    /// Of a replay: the waiting deliveries that it has brought forward.
    #[serde(skip_serializing_if = "Option::is_none")]
    retried: Option<u64>,
    /// Of a replay: the waiting deliveries that it has passed over.
    #[serde(skip_serializing_if = "Option::is_none")]
    left_pending: Option<u64>,
    /// Of the operator's replay: the subscriptions that it has begun on.
    #[serde(skip_serializing_if = "Option::is_none")]
    webhooks: Option<u64>,
    /// Those of them that were turned off or deleted before it was through with them.
    #[serde(skip_serializing_if = "Option::is_none")]
    webhooks_stopped: Option<u64>,
    /// The subscriptions that it has left out, because they were off or paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    webhooks_off: Option<u64>,
    /// Of a recall.
    #[serde(skip_serializing_if = "Option::is_none")]
    erase: Option<bool>,
}

impl From<ReplayCounts> for JobDetails {
    fn from(ReplayCounts { queued, retried, left_pending }: ReplayCounts) -> Self {
        Self { queued: Some(queued), retried: Some(retried), left_pending: Some(left_pending), ..Self::default() }
    }
}

impl From<Replay> for JobView {
    fn from(replay: Replay) -> Self {
        let id = replay.name();
        let counts = replay.counts();
        let created_at = Rfc3339(replay.id.time());
        let Replay { account, subscription, status, dry_run, not_found, error, .. } = replay;
        let of_kind = JobDetails { webhook_id: Some(subscription), ..actual_counts(counts, dry_run).into() };
        Self {
            id,
            kind: JobKind::Replay,
            status,
            dry_run,
            matched: counts.queued_or_retried(),
            account: Some(account),
            not_found,
            error,
            created_at,
            of_kind,
        }
    }
}

impl From<OperatorJob> for JobView {
    fn from(job: OperatorJob) -> Self {
        let id = job.name();
        let matched = job.matched();
        let account = job.account().cloned();
        let created_at = Rfc3339(job.id.time());
        let OperatorJob { status, dry_run, work, .. } = job;

        let (kind, not_found, of_kind) = match work {
            OperatorWork::Recall(recall) => {
                (JobKind::Recall, recall.not_found, JobDetails { erase: Some(recall.erase), ..JobDetails::default() })
            }
            OperatorWork::Replay(replay) => {
                let of_kind = JobDetails {
                    webhooks: Some(replay.started),
                    webhooks_stopped: Some(replay.stopped),
                    webhooks_off: Some(replay.skipped_disabled + replay.skipped_paused),
                    ..actual_counts(replay.counts(), dry_run).into()
                };
                // Until the job is done, an id that it has not seen may still turn up.
                let not_found = if status == JobStatus::Done { replay.unseen } else { Vec::new() };
                (JobKind::Replay, not_found, of_kind)
            }
        };
        Self { id, kind, status, dry_run, matched, account, not_found, error: None, created_at, of_kind }
    }
}

/// List an account's jobs, or with the admin key alone the operator's, newest first
#[utoipa::path(
    get, path = "/v1/jobs", operation_id = "listJobs", tag = "jobs",
    params(Paging),
    responses((status = 200, description = "A page", body = Page<JobView>)),
)]
pub(crate) async fn list(requester: ForEither, Query(paging): Query<Paging>) -> Result<Json<Page<JobView>>> {
    let before = parse_cursor(paging.cursor.as_deref())?;
    Ok(Json(match requester {
        ForEither::Account(caller) => {
            let paging::ListPage { items: replays, next } =
                replay::list(&caller, before.as_ref(), paging.limit.0).await?;
            let page = Page::of(replays.into_iter().map(|replay| (replay.id.to_string(), replay.into())), paging.limit);
            Page { next_cursor: page.next_cursor.or(next.map(|seq| seq.to_string())), ..page }
        }
        ForEither::Operator(cx) => {
            let jobs = operator_job::list(&cx, before.as_ref(), paging.limit.0 + 1).await?;
            Page::of(jobs.into_iter().map(|job| (job.id.to_string(), job.into())), paging.limit)
        }
    }))
}

/// Read a job
#[utoipa::path(
    get, path = "/v1/jobs/{id}", operation_id = "getJob", tag = "jobs",
    responses((status = 200, description = "Its progress", body = JobView)),
)]
pub(crate) async fn read(requester: ForEither, Path(id): Path<String>) -> Result<Json<JobView>> {
    Ok(Json(match requester {
        ForEither::Account(caller) => replay::get(&caller, &replay_id(&id)?).await?.into(),
        ForEither::Operator(cx) => operator_job::get(&cx, &job_id(&id)?).await?.into(),
    }))
}

/// Cancel a job. What it has done stays done
#[utoipa::path(
    post, path = "/v1/jobs/{id}/cancel", operation_id = "cancelJob", tag = "jobs",
    responses((status = 200, description = "The job", body = JobView)),
)]
pub(crate) async fn cancel(requester: ForEither, Path(id): Path<String>) -> Result<Json<JobView>> {
    Ok(Json(match requester {
        ForEither::Account(caller) => replay::cancel(&caller, &replay_id(&id)?).await?.into(),
        ForEither::Operator(cx) => operator_job::cancel(&cx, &job_id(&id)?).await?.into(),
    }))
}
