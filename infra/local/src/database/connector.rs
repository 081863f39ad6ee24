//! An HTTP client for the AWS SDK that uses no network. It hands each request through the tap to the database's thread.

use std::fmt;
use std::sync::Arc;

use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::config::{BehaviorVersion, Region, StalledStreamProtectionConfig};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_types::body::SdkBody;
use serde::Deserialize;
use serde_json::json;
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
        DynamoDb::new(self.client_config(function), table.to_owned())
    }

    /// An SDK configuration whose requests go to this database, as calls of `function`.
    pub(crate) fn client_config(&self, function: &'static str) -> aws_sdk_dynamodb::config::Builder {
        let connector = SharedHttpConnector::new(Connector { database: self.clone(), function });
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
}

#[derive(Clone)]
struct Connector {
    database: Database,
    function: &'static str,
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the embedded database")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let target = request.headers().get("x-amz-target").unwrap_or_default();
        let request = Arc::new(DatabaseRequest {
            connector: self.clone(),
            operation: target.rsplit('.').next().unwrap_or_default().to_owned(),
            body: str::from_utf8(request.body().bytes().unwrap_or_default()).expect("is JSON").to_owned(),
        });
        HttpConnectorFuture::new(async move {
            let tap = &request.connector.database.tap;
            let reply = tap.intercept(request.call(), || request.clone().execute()).await;
            let DatabaseReply { status, json } = match reply {
                Ok(reply) if reply.status != 0 => reply,
                Err(Fault::Conflict) => injected_error("TransactionConflictException"),
                Err(Fault::Throttled) => injected_error("ThrottlingException"),
                // The SDK does not know this error type, and so does not retry the call.
                _ => injected_error("InjectedFault"),
            };
            Ok(HttpResponse::new(status.try_into().expect("an HTTP status"), SdkBody::from(json)))
        })
    }
}

/// The error response for a fault that a test has injected.
fn injected_error(error_type: &str) -> DatabaseReply {
    DatabaseReply { status: 400, json: json!({"__type": error_type, "message": "a fault was injected"}).to_string() }
}

struct DatabaseRequest {
    connector: Connector,
    operation: String,
    body: String,
}

impl DatabaseRequest {
    fn call(&self) -> Call<'_> {
        Call { function: self.connector.function, operation: &self.operation, body: &self.body }
    }

    /// Runs the request on the database's thread. A batch of statements is run one statement at a time, so that it can
    /// be split over several turns and can fail in part.
    async fn execute(self: Arc<Self>) -> DatabaseReply {
        let turns = self.connector.database.turns.clone();
        if self.operation != "BatchExecuteStatement" {
            return turns.run(move || self.connector.database.answer(self.call())).await;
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
        let failing_index = self.connector.database.tap.partial_batch_size(self.call(), statements.len());
        let answers = statements.into_iter().enumerate().map(move |(index, statement)| {
            if failing_index.is_some_and(|failing_index| index > failing_index) {
                return failed_statement("ThrottlingError");
            }
            match self.connector.database.answer_statement(Call { body: &statement, ..self.call() }) {
                Ok(answer) if failing_index != Some(index) => answer,
                _ => failed_statement("InternalServerError"),
            }
        });
        let answers = turns.run_each(answers).await;
        DatabaseReply { status: 200, json: format!(r#"{{"Responses":[{}]}}"#, answers.join(",")) }
    }
}
