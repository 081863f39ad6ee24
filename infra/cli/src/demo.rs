//! `surehook dev --demo`: two endpoints on loopback, and an event for them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use reqwest::Method;
use serde_json::json;
use tokio::net::TcpListener;

use crate::client::ApiClient;
use crate::dashboard::print_links;
use crate::output::print;

const ACCOUNT: &str = "demo";

/// Starts a server with the endpoints `/healthy` and `/flaky`, and returns its URL. `/flaky` fails the first attempt at
/// each event.
async fn serve_endpoints() -> Result<String> {
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let flaky = async move |headers: HeaderMap| {
        let is_first = seen.lock().expect("never poisoned").insert(headers.get("webhook-id").cloned());
        if is_first { (StatusCode::SERVICE_UNAVAILABLE, "warming up") } else { (StatusCode::OK, "thanks") }
    };
    let app = Router::new().route("/healthy", post(async || "thanks")).route("/flaky", post(flaky));

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

pub(crate) async fn run(api: &ApiClient) -> Result<()> {
    let endpoints = serve_endpoints().await?;
    let api = api.for_account(ACCOUNT.parse()?);
    let policy = json!({"preset": "full", "retryDelays": [3, 60, 300], "jitter": 0});
    api.call(Method::PUT, &format!("/v1/accounts/{ACCOUNT}"), json!({"name": "Demo", "policy": policy})).await?;

    for id in ["healthy", "flaky"] {
        // An earlier demo's subscription may still be there, with another port in its URL.
        let url = format!("{endpoints}/{id}");
        let updated = api.call(Method::PATCH, &format!("/v1/webhooks/{id}"), json!({"url": url, "active": true})).await;
        if updated.is_err() {
            api.call(Method::POST, "/v1/webhooks", json!({"id": id, "url": url})).await?;
        }
    }

    print_links(&api, ACCOUNT).await?;
    _ = print(format_args!(
        "The account `{ACCOUNT}` has a healthy endpoint, and a flaky one that fails each first attempt:\n"
    ));
    let event = json!({"account": ACCOUNT, "type": "invoice.paid", "data": {"amount": 4200, "currency": "eur"}});
    api.call(Method::POST, "/v1/events", event).await?;
    Ok(())
}
