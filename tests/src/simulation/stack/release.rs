//! A release's own functions, on the same table, queues and clocks as today's.

use std::sync::Arc;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use aws_sdk_dynamodb::config::retry::RetryConfig;
use axum::Router;
use futures::future::BoxFuture;
use surehook_core::timing::LONGEST_INVOCATION;
use surehook_store::clock::Clock;
use surehook_store::wake::Queues;

use crate::simulation::cloud::embedded::TABLE;
use crate::simulation::cloud::lambda::Function;
use crate::simulation::stack::Stack;
use crate::simulation::stack::functions::{API_URL, ENCRYPTION_KEY};
use crate::simulation::stack::triggers::client_of;
use crate::{ADMIN_KEY, Client, seconds};

/// What an instance of a release is started with.
pub struct Resources {
    pub client: aws_sdk_dynamodb::Client,
    pub table: &'static str,
    pub queues: Queues,
    pub clock: Arc<dyn Clock>,
    pub encryption_key: &'static str,
}

/// One instance of each of a release's functions.
pub struct Release {
    pub api: Router,
    pub send: Box<dyn Fn(SqsEvent) -> BoxFuture<'static, SqsBatchResponse> + Send + Sync>,
    pub sweep: Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>,
}

pub type StartRelease = fn(Resources) -> Release;

#[derive(Clone)]
pub(super) struct ReleaseFunctions {
    pub sender: Arc<Function<Release>>,
    pub sweeper: Arc<Function<Release>>,
}

impl Stack {
    /// Runs the release beside today's functions, until the next deployment. Returns a client of the release's API.
    pub(crate) fn start_release(&self, start: StartRelease) -> Client {
        let config = self.functions.config.clone();
        let start = move || {
            let sdk = config.sdk.clone().expect("a release runs only on the real backend");
            let client = aws_sdk_dynamodb::Client::from_conf(sdk.retry_config(RetryConfig::disabled()).build());
            let cx = config.cx();
            start(Resources {
                client,
                table: TABLE,
                queues: cx.queues,
                clock: cx.clock,
                encryption_key: ENCRYPTION_KEY,
            })
        };
        *self.functions.release.lock().unwrap() = Some(ReleaseFunctions {
            sender: Function::new(&self.cloud, "sender", LONGEST_INVOCATION, start.clone()),
            sweeper: Function::new(&self.cloud, "sweeper", seconds(60), start.clone()),
        });
        let api = Function::new(&self.cloud, "api", seconds(20), move || start().api);
        client_of(&self.cloud, API_URL, api).with_key(ADMIN_KEY)
    }
}
