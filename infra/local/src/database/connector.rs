//! The SDK's HTTP client, which hands each request through the tap to the database's thread.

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
use crate::database::answering::{Reply, failed_statement};
use crate::tap::{Call, Fault};

impl Database {
    /// The table as `function` reaches it.
    pub(crate) fn table(&self, name: &str, function: &'static str) -> Table {
        Table::new(Arc::new(self.db(name, function))).with_call_timeout(self.call_timeout)
    }

    pub(crate) fn db(&self, table: &str, function: &'static str) -> DynamoDb {
        DynamoDb::new(self.client_config(function), table.to_owned())
    }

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
        let request = Arc::new(Request {
            connector: self.clone(),
            operation: target.rsplit('.').next().unwrap_or_default().to_owned(),
            body: str::from_utf8(request.body().bytes().unwrap_or_default()).expect("is JSON").to_owned(),
        });
        HttpConnectorFuture::new(async move {
            let reply = request.connector.database.tap.pass(request.call(), || request.clone().carry_out()).await;
            let injected = |kind| Reply(400, json!({"__type": kind, "message": "a fault was injected"}).to_string());
            let Reply(status, json) = match reply {
                Ok(reply) if reply.0 != 0 => reply,
                Err(Fault::Conflict) => injected("TransactionConflictException"),
                Err(Fault::Throttled) => injected("ThrottlingException"),
                // The SDK does not retry this one.
                _ => injected("InjectedFault"),
            };
            Ok(HttpResponse::new(status.try_into().expect("an HTTP status"), SdkBody::from(json)))
        })
    }
}

struct Request {
    connector: Connector,
    operation: String,
    body: String,
}

impl Request {
    fn call(&self) -> Call<'_> {
        Call { function: self.connector.function, operation: &self.operation, body: &self.body }
    }

    async fn carry_out(self: Arc<Self>) -> Reply {
        let turns = self.connector.database.turns.clone();
        if self.operation != "BatchExecuteStatement" {
            return turns.run(move || self.connector.database.answer(self.call())).await;
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Batch<'a> {
            #[serde(borrow)]
            statements: Vec<&'a RawValue>,
        }
        let Batch { statements } = serde_json::from_str(&self.body).expect("the SDK wrote it");
        let statements: Vec<String> = statements.into_iter().map(|statement| statement.get().to_owned()).collect();
        let cut = self.connector.database.tap.cuts_short(self.call(), statements.len());
        let answers = statements.into_iter().enumerate().map(move |(index, statement)| {
            if cut.is_some_and(|cut| index > cut) {
                return failed_statement("ThrottlingError");
            }
            let answer = self.connector.database.answer_statement(Call { body: &statement, ..self.call() });
            answer.ok().filter(|_| cut != Some(index)).unwrap_or_else(|| failed_statement("InternalServerError"))
        });
        Reply(200, format!(r#"{{"Responses":[{}]}}"#, turns.run_each(answers).await.join(",")))
    }
}
