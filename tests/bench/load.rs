//! Payloads, publishers, and the time from publish to arrival.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use rand::distr::{Alphanumeric, SampleString};
use surehook_tests::*;

#[derive(Clone, Copy)]
pub(crate) enum Payload {
    /// Random letters and digits, which compress badly.
    Bytes(usize),
    /// GitHub's example webhooks of 9 to 11 KB.
    Real,
}

static REAL: LazyLock<Vec<String>> = LazyLock::new(|| {
    let kinds: Vec<Value> =
        serde_json::from_slice(&std::fs::read(std::env::var("REAL_PAYLOADS").unwrap()).unwrap()).unwrap();
    let examples = kinds.iter().flat_map(|kind| kind["examples"].as_array().unwrap()).map(Value::to_string);
    examples.filter(|json| (9_000..=11_000).contains(&json.len())).collect()
});

impl Payload {
    pub(crate) fn make(self, index: usize) -> String {
        match self {
            Self::Bytes(size) => format!(r#"{{"text":"{}"}}"#, Alphanumeric.sample_string(&mut rand::rng(), size - 11)),
            Self::Real => REAL[index % REAL.len()].clone(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Publishing {
    /// By 32 publishers, as fast as they can.
    Singly,
    /// A hundred at a time, by two publishers.
    Batched,
    /// One every 20 ms.
    Paced,
    /// As `Singly`, but as an SDK of Svix does it: to an application by its uid, with a new idempotency key.
    Svix { with_event_ids: bool },
}

#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub publishing: Publishing,
    pub payload: Payload,
    pub events: usize,
    /// Events go to `acme`, `acme-1` and on, in turn.
    pub accounts: usize,
}

pub(crate) fn account(number: usize) -> String {
    if number == 0 { ACCOUNT.into() } else { format!("{ACCOUNT}-{number}") }
}

/// When each event's publish began.
pub(crate) struct Published {
    began: SystemTime,
    at: HashMap<String, SystemTime>,
    pub calls: usize,
}

impl Load {
    pub(crate) fn new(publishing: Publishing, events: usize) -> Self {
        Self { publishing, payload: Payload::Bytes(1000), events, accounts: 1 }
    }

    pub(crate) async fn publish(self, api: &Client) -> Published {
        let event = |n: usize| {
            format!(
                r#"{{"account":"{}","type":"bench.event","data":{}}}"#,
                account(n % self.accounts),
                self.payload.make(n)
            )
        };
        let events: Vec<String> = (0..self.events).map(event).collect();
        let (path, bodies, publishers) = match self.publishing {
            Publishing::Batched => (
                "/v1/events/batch",
                events.chunks(100).map(|some| format!(r#"{{"events":[{}]}}"#, some.join(","))).collect(),
                2,
            ),
            Publishing::Svix { with_event_ids } => {
                api.app(ACCOUNT).patch("", json!({"uid": "shop"})).await.expect(200);
                let message = |n: usize| {
                    let id = json!(with_event_ids.then(|| format!("order.{n}")));
                    format!(r#"{{"eventType":"bench.event","eventId":{id},"payload":{}}}"#, self.payload.make(n))
                };
                ("/api/v1/app/shop/msg?with_content=false", (0..self.events).map(message).collect(), 32)
            }
            _ => ("/v1/events", events, 32),
        };
        let (began, start, calls) = (SystemTime::now(), tokio::time::Instant::now(), bodies.len());
        let call = async |(index, body): (usize, String)| {
            if self.publishing == Publishing::Paced {
                tokio::time::sleep_until(start + Duration::from_millis(20 * index as u64)).await;
            }
            let keyed = matches!(self.publishing, Publishing::Svix { .. })
                .then(|| api.with("idempotency-key", &index.to_string()));
            let api = keyed.as_ref().unwrap_or(api);
            let (at, answer) = (SystemTime::now(), api.send("POST", path, body).await.expect(202));
            let results = answer["data"].as_array().map_or(std::slice::from_ref(&answer), Vec::as_slice);
            results.iter().map(|result| (text(&result["id"]).to_owned(), at)).collect::<Vec<_>>()
        };
        let at =
            futures::stream::iter(bodies.into_iter().enumerate()).map(call).buffer_unordered(publishers).concat().await;
        Published { began, at: at.into_iter().collect(), calls }
    }
}

pub(crate) struct Arrivals {
    pub per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

pub(crate) fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).max(1) - 1]
}

impl Published {
    /// Waits for a first attempt at each event on each of `endpoints`.
    pub(crate) async fn arrivals(&self, endpoints: &[&Endpoint]) -> Arrivals {
        eventually("all arrive", async || endpoints.iter().all(|endpoint| endpoint.count() >= self.at.len())).await;
        let got: Vec<Received> = endpoints.iter().flat_map(|endpoint| endpoint.take()).collect();
        let seconds = |from: SystemTime, to: SystemTime| to.duration_since(from).unwrap().as_secs_f64();
        let mut waits: Vec<f64> =
            got.iter().map(|one| 1000.0 * seconds(self.at[one.header("webhook-id")], one.at)).collect();
        let per_second = got.len() as f64 / seconds(self.began, got.iter().map(|one| one.at).max().unwrap());
        Arrivals { per_second, p50_ms: percentile(&mut waits, 0.5), p99_ms: percentile(&mut waits, 0.99) }
    }
}
