//! The embedded database behind the AWS SDK, on the run's own thread. Faults strike the SDK's requests.

use std::sync::Arc;

use aws_sdk_dynamodb::config::Builder;
use dynoxide::actions::batch_execute_statement::BatchExecuteStatementRequest;
use rand::RngExt;
use serde_json::{Value, from_value, json};
use surehook_local::database::answering::{DatabaseReply, dispatch, failed_statement};
use surehook_local::database::connector::in_process;
use surehook_store::db::value::{Attributes, Key};

use crate::calls::item_of;
use crate::simulation::cloud::faults::{CallKind, Fault};
use crate::simulation::cloud::table::{Change, How, TableName};
use crate::simulation::cloud::{Cloud, State, lambda};
use crate::text;

/// The table's name, in a database of its own.
pub(crate) const TABLE: &str = "surehook";

struct Embedded {
    cloud: Arc<Cloud>,
    table: TableName,
    engine: dynoxide::Database,
}

/// An SDK configuration whose requests go to a new, empty database.
pub(super) fn open(cloud: &Arc<Cloud>, table: TableName) -> Builder {
    let embedded = Arc::new(Embedded { cloud: cloud.clone(), table, engine: dynoxide::Database::memory().unwrap() });
    in_process(move |operation, body| {
        let embedded = embedded.clone();
        async move { embedded.answer(&operation, &body).await }
    })
}

impl Embedded {
    async fn answer(&self, operation: &str, body: &str) -> DatabaseReply {
        let is_lone_write = ["PutItem", "UpdateItem", "DeleteItem"].contains(&operation);
        if is_lone_write && self.cloud.state().strikes(|rates| rates.throttle / 2.0) {
            return DatabaseReply::injected("TransactionConflictException");
        }
        if self.cloud.state().strikes(|rates| rates.throttle / 2.0) {
            return DatabaseReply::injected("ThrottlingException");
        }

        let is_read = ["GetItem", "BatchGetItem", "Query"].contains(&operation);
        let struck = |state: &mut State, fault| {
            if operation == "PutItem" && fault == Fault::FailsBeforeActing && lambda::current().function == "sender" {
                state.ledger.excuse_row(&key_in(&serde_json::from_str::<Value>(body).unwrap()["Item"]));
            }
        };
        let kind = if is_read { CallKind::Read } else { CallKind::Write };
        let reply = self.cloud.call(kind, struck, |state| self.run(state, operation, body, is_read)).await;
        reply.unwrap_or_else(|_| DatabaseReply::injected("InjectedFault"))
    }

    fn run(&self, state: &mut State, operation: &str, body: &str, is_read: bool) -> DatabaseReply {
        if operation == "BatchExecuteStatement" {
            return self.run_statements(state, body);
        }
        let mut json = match dispatch(&self.engine, operation, body, |_, _| {}) {
            Ok(json) => json,
            Err(error) => return DatabaseReply { status: error.status_code(), json: error.to_json() },
        };
        if operation == "BatchGetItem" && state.strikes(|rates| rates.error * 3.0) {
            json = with_half_unprocessed(&json);
        }
        if !is_read {
            for (key, how) in keys_written(operation, &serde_json::from_str(body).unwrap()) {
                self.copy(state, key, how);
            }
        }
        DatabaseReply { status: 200, json }
    }

    /// A batch can fail from any statement on. That statement is made, but is reported as failed.
    fn run_statements(&self, state: &mut State, body: &str) -> DatabaseReply {
        let request: Value = serde_json::from_str(body).unwrap();
        let statements = request["Statements"].as_array().unwrap();
        let fails_in_part = state.strikes(|rates| rates.error * 4.0);
        let failing = if fails_in_part { state.random.random_range(0..statements.len()) } else { statements.len() };

        let mut answers = vec![failed_statement("ThrottlingError"); statements.len()];
        for (index, statement) in statements.iter().enumerate().take(failing + 1) {
            let statements = vec![from_value(statement.clone()).unwrap()];
            let request = BatchExecuteStatementRequest { statements, return_consumed_capacity: None };
            let reply = self.engine.batch_execute_statement(request);
            self.copy(state, key_in(&item_of(statement)), How::Put);
            answers[index] = match reply {
                Ok(reply) if index != failing => json!(reply.responses[0]).to_string(),
                _ => failed_statement("InternalServerError"),
            };
        }
        DatabaseReply { status: 200, json: format!(r#"{{"Responses":[{}]}}"#, answers.join(",")) }
    }

    /// Brings the copy in memory up to date with the item at `key`.
    fn copy(&self, state: &mut State, key: Key, how: How) {
        let request = json!({"TableName": TABLE, "Key": {"pk": {"S": key.pk}, "sk": {"S": key.sk}}});
        let stored = self.engine.get_item(from_value(request).unwrap()).unwrap().item;
        let new = stored.map(|item| Arc::new(from_value::<Attributes>(json!(item)).unwrap()));
        let old = state.table(self.table).item(&key);
        state.commit(self.table, Change { key, old, new, how });
    }
}

fn key_in(item: &Value) -> Key {
    Key { pk: text(&item["pk"]["S"]).into(), sk: text(&item["sk"]["S"]).into() }
}

fn keys_written(operation: &str, request: &Value) -> Vec<(Key, How)> {
    let each = |list: &Value| list.as_array().unwrap().clone().into_iter();
    match operation {
        "PutItem" | "Put" => vec![(key_in(&request["Item"]), How::Put)],
        "UpdateItem" | "Update" => vec![(key_in(&request["Key"]), How::Update)],
        "DeleteItem" | "Delete" => vec![(key_in(&request["Key"]), How::Delete)],
        "BatchWriteItem" => each(&request["RequestItems"][TABLE])
            .map(|one| (key_in(&one["DeleteRequest"]["Key"]), How::BulkDelete))
            .collect(),
        "TransactWriteItems" => {
            let steps = each(&request["TransactItems"]).flat_map(|step| step.as_object().unwrap().clone());
            steps.flat_map(|(operation, request)| keys_written(&operation, &request)).collect()
        }
        _ => Vec::new(),
    }
}

fn with_half_unprocessed(reply: &str) -> String {
    let mut reply: Value = serde_json::from_str(reply).unwrap();
    let items = reply["Responses"][TABLE].as_array_mut().unwrap();
    let keys = Vec::from_iter(items.drain(items.len() / 2..).map(|item| json!({"pk": item["pk"], "sk": item["sk"]})));
    if !keys.is_empty() {
        reply["UnprocessedKeys"] = json!({TABLE: {"Keys": keys}});
    }
    reply.to_string()
}
