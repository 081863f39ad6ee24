//! The one HTTP client that reaches endpoints. Each request passes the URL guard first.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::{HeaderMap, HeaderName, LOCATION, RETRY_AFTER};
use reqwest::{Client, Response};
use surehook_core::attempt::{MAX_RESPONSE_BYTES, Outcome};
use surehook_core::policy::USUAL_TIMEOUT;
use surehook_http::client::explain;
use surehook_service::send::{Endpoints, Post};
use surehook_store::Result;
use surehook_store::guard::{Guard, Refusal};
use tokio::time::{Instant, timeout_at};

use crate::pins::Pins;

/// The status has settled the outcome by then, so a slow body is not worth paying Lambda for.
const BODY_TIMEOUT: Duration = Duration::from_secs(2);
/// Under the five seconds after which common servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Debug, Clone)]
pub struct EgressOptions {
    /// For a policy with the usual time-out. Other time-outs are in proportion to it.
    pub total_timeout: Duration,
    /// For TCP and TLS together.
    pub connect_timeout: Duration,
    /// Certificates to trust besides Mozilla's roots, in PEM.
    pub extra_roots: Vec<u8>,
}

impl Default for EgressOptions {
    fn default() -> Self {
        Self { total_timeout: USUAL_TIMEOUT, connect_timeout: Duration::from_secs(3), extra_roots: Vec::new() }
    }
}

pub struct Egress {
    client: Client,
    guard: Guard,
    pins: Pins,
    total_timeout: Duration,
}

impl Egress {
    pub fn new(guard: Guard, options: &EgressOptions) -> Result<Self> {
        let pins = Pins::default();
        let client = surehook_http::client::build(&options.extra_roots, |client| {
            let client = client.dns_resolver(pins.clone()).http1_only().http1_title_case_headers();
            client.connect_timeout(options.connect_timeout).pool_idle_timeout(IDLE_TIMEOUT)
        })?;
        Ok(Self { client, guard, pins, total_timeout: options.total_timeout })
    }
}

#[async_trait]
impl Endpoints for Egress {
    async fn post(&self, Post { url, headers, body, timeout }: Post<'_>) -> Outcome {
        let timeout = self.total_timeout * timeout.as_secs() as u32 / USUAL_TIMEOUT.as_secs() as u32;
        let deadline = Instant::now() + timeout;
        // Checked here and not in the client's resolver, which pooled connections and IP literals skip.
        let url = match self.guard.check(url).await {
            Ok(url) => url,
            Err(refusal @ Refusal::DnsTimedOut(_)) => return Outcome::TimedOut(refusal.to_string()),
            Err(Refusal::NotAllowed(why)) => return Outcome::Unreachable(format!("the URL was refused: {why}")),
            Err(refusal) => return Outcome::Unreachable(refusal.to_string()),
        };
        let _pin = self.pins.pin(&url);
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.insert(HeaderName::try_from(name).expect("checked"), value.try_into().expect("checked"));
        }
        match timeout_at(deadline, self.client.post(url.url().clone()).headers(map).body(body).send()).await {
            Ok(Ok(response)) => answered(response, deadline.min(Instant::now() + BODY_TIMEOUT)).await,
            Ok(Err(error)) if error.is_timeout() => Outcome::TimedOut(explain(&error)),
            Ok(Err(error)) => Outcome::Unreachable(explain(&error)),
            Err(_) => Outcome::TimedOut(format!(
                "timed out: no answer within {timeout:?}; answer first and do the work afterwards"
            )),
        }
    }
}

async fn answered(mut response: Response, deadline: Instant) -> Outcome {
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::to_owned);
    let mut bytes = Vec::new();
    while bytes.len() < MAX_RESPONSE_BYTES
        && let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await
    {
        bytes.extend(chunk.iter().take(MAX_RESPONSE_BYTES - bytes.len()));
    }
    let mut body = String::from_utf8_lossy(&bytes).into_owned();
    body.truncate(body.floor_char_boundary(MAX_RESPONSE_BYTES));
    let (status, location) = (response.status().as_u16(), response.headers().get(LOCATION));
    let target = location.and_then(|to| response.url().join(&String::from_utf8_lossy(to.as_bytes())).ok());
    match target.filter(|_| response.status().is_redirection()) {
        Some(target) => Outcome::Redirected { status, body, target },
        None => Outcome::Answered { status, body, retry_after },
    }
}
