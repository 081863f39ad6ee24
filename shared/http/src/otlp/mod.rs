//! Sends spans to an OpenTelemetry collector, as OTLP over HTTP. A span that cannot be sent is dropped.

mod messages;

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use prost::Message;
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use surehook_service::context::Context;
use surehook_store::error::{Error, Result};
use surehook_store::spans::{Span, Spans};
use tokio::time::Instant;

use crate::client;

/// The longest that an instance spends on one export.
const TIMEOUT: Duration = Duration::from_secs(1);
/// After a failure, an instance drops its spans for this long. So a collector that is down ties up no instance.
const PAUSE: Duration = Duration::from_secs(30);

pub struct Exporter {
    url: String,
    spans: Spans,
    /// Made at the first export, so that it does not slow a cold start.
    client: OnceLock<Result<Client>>,
    paused_until: Mutex<Option<Instant>>,
}

impl Exporter {
    /// Returns the exporter of the spans of `cx`, or `None` if its settings name no collector.
    pub fn of(cx: &Context) -> Option<Self> {
        let url = cx.settings.otlp_endpoint.as_ref()?.traces_url.clone();
        Some(Self { url, spans: cx.spans.clone(), client: OnceLock::new(), paused_until: Mutex::default() })
    }

    /// Sends the spans that have ended since the last call.
    pub async fn export(&self) {
        let spans = self.spans.take();
        let is_paused = self.paused_until.lock().expect("never poisoned").is_some_and(|until| Instant::now() < until);
        if spans.is_empty() || is_paused {
            return;
        }
        if let Err(error) = self.send(spans).await {
            tracing::warn!(%error, "spans are dropped for {} seconds", PAUSE.as_secs());
            *self.paused_until.lock().expect("never poisoned") = Some(Instant::now() + PAUSE);
        }
    }

    async fn send(&self, spans: Vec<Span>) -> Result<()> {
        let client = self.client.get_or_init(|| client::build(&[], |builder| builder.timeout(TIMEOUT))).clone()?;
        let body = messages::request(spans).encode_to_vec();
        let sent = client.post(&self.url).header(CONTENT_TYPE, "application/x-protobuf").body(body).send().await;
        let answered = sent.and_then(|response| response.error_for_status());
        // The address can hold a password.
        answered.map(drop).map_err(reqwest::Error::without_url).map_err(Error::during("send spans to the collector"))
    }
}
