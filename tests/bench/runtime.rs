//! A stand-in for Lambda's runtime API, and the sender's binary under it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use surehook_tests::*;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::dev::Build;

pub(crate) struct Runtime {
    address: String,
    asked: UnboundedReceiver<Instant>,
}

impl Runtime {
    /// It hands out one batch of `messages`, and serves `further` routes too.
    pub(crate) async fn start(messages: &[String], further: Router) -> Self {
        let (batch, (ask, asked)) =
            (Arc::new(Mutex::new(Some(json!(sqs_event(messages)).to_string()))), unbounded_channel());
        let next = async move || {
            ask.send(Instant::now()).unwrap();
            let Some(batch) = batch.lock().unwrap().take() else { return std::future::pending().await };
            ([("lambda-runtime-aws-request-id", "1"), ("lambda-runtime-deadline-ms", "99999999999999")], batch)
        };
        let app = further.route("/2018-06-01/runtime/invocation/next", get(next)).fallback(async || "");
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(axum::serve(listener, app.layer(DefaultBodyLimit::disable())).into_future());
        Self { address, asked }
    }

    /// When a sender next asks for work.
    pub(crate) async fn is_asked(&mut self) -> Instant {
        tokio::time::timeout(seconds(30), self.asked.recv()).await.expect("the sender asks for work").unwrap()
    }

    /// Its calls to AWS go to the further routes.
    pub(crate) fn sender(&self, build: Build) -> Command {
        let (address, url) = (self.address.as_str(), format!("http://{}", self.address));
        let environment = [
            ("AWS_LAMBDA_RUNTIME_API", address),
            ("AWS_LAMBDA_FUNCTION_NAME", "sender"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            ("AWS_ENDPOINT_URL", &url),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("SUREHOOK_STACK", "bench"),
            ("SUREHOOK_TABLE", "surehook"),
            ("SUREHOOK_QUEUE_URL", &url),
            ("SUREHOOK_RETRY_QUEUE_URL", &url),
            ("SUREHOOK_ENCRYPTION_KEY_SECRET", "key"),
            ("SUREHOOK_ALLOW_LOOPBACK", "true"),
        ];
        let mut command = Command::new(build.binary("surehook-sender"));
        command.env_clear().envs(environment).kill_on_drop(true);
        command
    }
}
