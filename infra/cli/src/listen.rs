//! `surehook listen`: an endpoint on this machine that verifies and prints the webhooks that it gets.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::HOST;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::post;
use serde_json::json;
use surehook_store::clock::{Clock, SystemClock};
use tokio::net::TcpListener;

use crate::checker::{Checker, SigningFlags};
use crate::console::TIME_OF_DAY;
use crate::moment::duration;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, short, default_value_t = 3000)]
    port: u16,
    #[command(flatten)]
    signing: SigningFlags,
    /// Answer with this status [default: 500]
    #[arg(long, value_name = "STATUS", num_args = 0..=1, default_missing_value = "500", value_parser = clap::value_parser!(u16).range(300..600))]
    fail: Option<u16>,
    /// Fail only the first N requests
    #[arg(long, value_name = "N")]
    fail_first: Option<u64>,
    /// Wait this long before answering, such as 11s for a time-out
    #[arg(long, default_value = "0s", value_parser = duration)]
    delay: Duration,
}

struct TestEndpoint {
    /// `None` if no secret was given, so that nothing is verified.
    checker: Option<Checker>,
    /// The status of a request that is failed on purpose.
    failure_status: StatusCode,
    /// How many of the first requests are failed on purpose.
    requests_to_fail: u64,
    delay: Duration,
    output: Output,
    /// How many requests have come, not counting those with a bad signature.
    requests: AtomicU64,
}

pub(crate) async fn run(Args { port, signing, fail, fail_first, delay }: Args, output: Output) -> Result<()> {
    let checker = signing.checker()?;
    let failure_status = fail.unwrap_or(500).try_into()?;
    let requests_to_fail = fail_first.unwrap_or(if fail.is_some() { u64::MAX } else { 0 });

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}; pick another with --port"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    let caveat = if checker.is_none() { " and not verifying, for want of --secret" } else { "" };
    output.line(&format!("listening on {url}{caveat}"), &json!({"listening": url}))?;

    let endpoint =
        TestEndpoint { checker, failure_status, requests_to_fail, delay, output, requests: AtomicU64::new(0) };
    Ok(axum::serve(listener, Router::new().fallback(post(answer)).with_state(Arc::new(endpoint))).await?)
}

async fn answer(
    State(endpoint): State<Arc<TestEndpoint>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, String) {
    let url = format!("http://{}{uri}", headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default());
    let checked = endpoint.checker.as_ref().map(|checker| checker.check(&headers, &body, &url));
    let (status, verdict) = match &checked {
        Some(Err(why)) => (StatusCode::UNAUTHORIZED, why.as_str()),
        _ if endpoint.requests.fetch_add(1, Ordering::Relaxed) < endpoint.requests_to_fail => {
            (endpoint.failure_status, "failed on purpose")
        }
        Some(Ok(())) => (StatusCode::OK, "verified"),
        None => (StatusCode::OK, "not verified"),
    };

    let now = SystemClock.now().to_string();
    let body = String::from_utf8_lossy(&body);
    let line = json!({
        "at": now,
        "status": status.as_u16(),
        "verified": checked.as_ref().map(Result::is_ok),
        "note": verdict,
        "body": body,
    });
    _ = endpoint.output.line(&format!("{}  {} {verdict}  {body}", &now[TIME_OF_DAY], status.as_u16()), &line);

    tokio::time::sleep(endpoint.delay).await;
    (status, verdict.to_owned())
}
