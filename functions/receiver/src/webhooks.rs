//! The routes that take no key: a source's webhooks, and the links to large bodies.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use surehook_core::inbound::work::MAX_BODY_BYTES;
use surehook_core::value::ids::SourceName;
use surehook_http::extract::Path;
use surehook_http::parsing::read_body;
use surehook_http::problem::Problem;
use surehook_service::inbound;
use surehook_service::inbound::inbox::Inbox;
use surehook_service::inbound::receive::{Accepted, PostedWebhook, ReceiveError};

use crate::inbox::InboxWithUrl;

/// Receives a webhook for the source that the path names, and records a refusal in that source's log.
pub(crate) async fn receive(
    InboxWithUrl(inbox): InboxWithUrl,
    rest: Result<Path<String>, Problem>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let source = rest.ok().and_then(|Path(rest)| rest.trim_matches('/').parse::<SourceName>().ok());
    let source = source.ok_or_else(|| problem_for(ReceiveError::NoSource))?;

    // The details of a source's mistake are for the log, and not for the sender.
    let mut mistake = None;
    let receiving = async {
        let body = read_body(body, MAX_BODY_BYTES, "the body is over 4 MiB").await?;
        let path = uri.path_and_query().map_or("", |path| path.as_str());
        let posted = PostedWebhook { source: &source, headers: &headers, body: &body, path };
        let result = inbound::receive::webhook(&inbox, &posted).await;
        if let Err(ReceiveError::Mistake(found)) = &result {
            mistake = Some(found.to_string());
        }
        result.map_err(problem_for)
    };

    match receiving.await {
        Ok(Accepted::Event { wants_empty_answer: true, .. }) => Ok(().into_response()),
        Ok(Accepted::Event { duplicate, .. }) => Ok(Json(json!({"duplicate": duplicate})).into_response()),
        Ok(Accepted::Challenge(answer)) => Ok(Json(answer).into_response()),
        Err(problem) => {
            inbox.metrics.count("Refused", (!problem.is_retryable()).into());
            let why = mistake.as_ref().unwrap_or(&problem.detail);
            tracing::info!(%source, status = problem.status, why, "refused a webhook");
            inbound::refusals::record(&inbox, &source, problem.status, why).await;
            Err(problem)
        }
    }
}

/// Serves a stored body as plain bytes. Its own content type is never used, so that a browser runs nothing in the body,
/// and Lambda does not treat it as text.
pub(crate) async fn body(State(inbox): State<Inbox>, Path(token): Path<String>) -> Result<Response, Problem> {
    let headers =
        [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    Ok((headers, inbound::bodies::open(&inbox, &token).await?).into_response())
}

fn problem_for(why: ReceiveError) -> Problem {
    match why {
        ReceiveError::NoSource => Problem::not_found(why.to_string()),
        ReceiveError::Unverified(_) | ReceiveError::UnverifiedUrl(_) => Problem::unauthorized(&why.to_string()),
        // Neither is the sender's fault, so the sender should try again.
        ReceiveError::Mistake(_) | ReceiveError::InFlight => Problem::unavailable(&why.to_string()),
        ReceiveError::Fault(error) => error.into(),
    }
}
