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
use surehook_service::inbound::receive::{NotTaken, Posted, Taken};

use crate::inbox::Reached;

fn problem(why: NotTaken) -> Problem {
    match why {
        NotTaken::NoSource => Problem::not_found(why.to_string()),
        NotTaken::Unverified(_) | NotTaken::UnverifiedUrl(_) => Problem::unauthorized(&why.to_string()),
        // A mistake is ours and not the sender's, which should try again.
        NotTaken::Mistake(_) | NotTaken::InFlight => Problem::unavailable(&why.to_string()),
        NotTaken::Fault(error) => error.into(),
    }
}

pub(crate) async fn receive(
    Reached(inbox): Reached,
    rest: Result<Path<String>, Problem>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    let source = rest.ok().and_then(|Path(rest)| rest.trim_matches('/').parse::<SourceName>().ok());
    let source = source.ok_or_else(|| problem(NotTaken::NoSource))?;
    let mut mistake = None;
    let taken = async {
        let body = read_body(body, MAX_BODY_BYTES, "the body is over 4 MiB").await?;
        let path = uri.path_and_query().map_or("", |path| path.as_str());
        let taken =
            inbound::receive::webhook(&inbox, &Posted { source: &source, headers: &headers, body: &body, path }).await;
        if let Err(NotTaken::Mistake(found)) = &taken {
            mistake = Some(found.to_string());
        }
        taken.map_err(problem)
    };
    match taken.await {
        Ok(Taken::Event { wants_empty_answer: true, .. }) => Ok(().into_response()),
        Ok(Taken::Event { duplicate, .. }) => Ok(Json(json!({"duplicate": duplicate})).into_response()),
        Ok(Taken::Challenge(answer)) => Ok(Json(answer).into_response()),
        Err(problem) => {
            inbox.metrics.count("Refused", (!problem.is_ours()).into());
            let why = mistake.as_ref().unwrap_or(&problem.detail);
            tracing::info!(%source, status = problem.status, why, "refused a webhook");
            inbound::refusals::note(&inbox, &source, problem.status, why).await;
            Err(problem)
        }
    }
}

/// Never under its own content type, so that a browser runs nothing in it, and Lambda passes it as bytes.
pub(crate) async fn body(State(inbox): State<Inbox>, Path(token): Path<String>) -> Result<Response, Problem> {
    let headers =
        [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    Ok((headers, inbound::bodies::open(&inbox, &token).await?).into_response())
}
