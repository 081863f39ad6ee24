//! An HTTP client for the AWS SDK that uses no network. It hands each request through the tap to the database's thread.

use std::fmt;
use std::sync::Arc;

use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::config::{BehaviorVersion, Region, StalledStreamProtectionConfig};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_types::body::SdkBody;
use serde::Deserialize;
use serde_json::value::RawValue;
use surehook_store::db::dynamo::DynamoDb;
use surehook_store::table::Table;

use crate::database::Database;
use crate::database::answering::{DatabaseReply, failed_statement};
use crate::tap::{Call, Fault};

impl Database {
    /// A handle on the table `name`, whose calls the tap attributes to `function`.
    pub(crate) fn table(&self, name: &str, function: &'static str) -> Table {
        Table::new(Arc::new(self.db(name, function))).with_call_timeout(self.call_timeout)
    }

    /// The low-level client for `table`, whose calls the tap attributes to `function`.
    pub(crate) fn db(&self, table: &str, function: &'static str) -> DynamoDb {
        let database = self.clone();
        let answer = move |operation, body| {
            Arc::new(DatabaseRequest { database: database.clone(), function, operation, body }).through_tap()
        };
        DynamoDb::new(in_process(answer), table.to_owned())
    }
}

/// An SDK configuration that hands each request to `answer`, as the operation's name and the request's JSON.
pub fn in_process<F>(answer: impl Fn(String, String) -> F + Send + Sync + 'static) -> aws_sdk_dynamodb::config::Builder
where
    F: Future<Output = DatabaseReply> + Send + 'static,
{
    let connector = SharedHttpConnector::new(Connector(answer));
    aws_sdk_dynamodb::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static("local"))
        // The calls never leave the process.
        .allow_no_auth()
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .endpoint_url("http://127.0.0.1")
        .http_client(http_client_fn(move |_, _| connector.clone()))
        .timeout_config(TimeoutConfig::disabled())
}

struct Connector<A>(A);

impl<A> fmt::Debug for Connector<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the embedded database")
    }
}

impl<A, F> HttpConnector for Connector<A>
where
    A: Fn(String, String) -> F + Send + Sync,
    F: Future<Output = DatabaseReply> + Send + 'static,
{
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let target = request.headers().get("x-amz-target").unwrap_or_default();
        let operation = target.rsplit('.').next().unwrap_or_default().to_owned();
        let body = str::from_utf8(request.body().bytes().unwrap_or_default()).expect("is JSON").to_owned();
        let answering = self.0(operation, body);
        HttpConnectorFuture::new(async move {
            let DatabaseReply { status, json } = answering.await;
            Ok(HttpResponse::new(status.try_into().expect("an HTTP status"), SdkBody::from(json)))
        })
    }
}

struct DatabaseRequest {
    database: Database,
    function: &'static str,
    operation: String,
    body: String,
}

impl DatabaseRequest {
    fn call(&self) -> Call<'_> {
        Call { function: self.function, operation: &self.operation, body: &self.body }
    }

    /// Runs the request, unless a test makes it fail.
    async fn through_tap(self: Arc<Self>) -> DatabaseReply {
        match self.database.tap.intercept(self.call(), || self.clone().execute()).await {
            Ok(reply) if reply.status != 0 => reply,
            Err(Fault::Conflict) => DatabaseReply::injected("TransactionConflictException"),
            Err(Fault::Throttled) => DatabaseReply::injected("ThrottlingException"),
            _ => DatabaseReply::injected("InjectedFault"),
        }
    }

    /// Runs the request on the database's thread. A batch of statements is run one statement at a time, so that it can
    /// be split over several turns and can fail in part.
    async fn execute(self: Arc<Self>) -> DatabaseReply {
        let turns = self.database.turns.clone();
        if self.operation != "BatchExecuteStatement" {
            return turns.run(move || self.database.answer(self.call())).await;
        }

        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct StatementBatch<'a> {
            #[serde(borrow)]
            statements: Vec<&'a RawValue>,
        }
        let StatementBatch { statements } = serde_json::from_str(&self.body).expect("the SDK wrote it");
        let statements: Vec<String> = statements.into_iter().map(|statement| statement.get().to_owned()).collect();

        // If a test cuts the batch short, the statement at this index runs but is reported as failed, and those after
        // it do not run.
        let failing_index = self.database.tap.partial_batch_size(self.call(), statements.len());
        let answers = statements.into_iter().enumerate().map(move |(index, statement)| {
            if failing_index.is_some_and(|failing_index| index > failing_index) {
                return failed_statement("ThrottlingError");
            }
            match self.database.answer_statement(Call { body: &statement, ..self.call() }) {
                Ok(answer) if failing_index != Some(index) => answer,
                _ => failed_statement("InternalServerError"),
            }
        });
        let answers = turns.run_each(answers).await;
        DatabaseReply { status: 200, json: format!(r#"{{"Responses":[{}]}}"#, answers.join(",")) }
    }
}
