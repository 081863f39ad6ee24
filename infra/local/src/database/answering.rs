//! Carries out a call on the engine, and bills it.

use dynoxide::actions::batch_execute_statement::BatchExecuteStatementRequest;
use dynoxide::types::{AttributeValue, ConsumedCapacity, item_size, write_capacity_units};
use dynoxide::{DynoxideError, Item};
use serde::Deserialize;
use serde_json::json;

use crate::database::Database;
use crate::tap::Call;

/// An HTTP status and a body.
#[derive(Default)]
pub(crate) struct Reply(pub u16, pub String);

fn invalid(error: serde_json::Error) -> DynoxideError {
    DynoxideError::ValidationException(error.to_string())
}

/// A statement's answer in the reply to its batch.
pub(crate) fn failed_statement(code: &str) -> String {
    json!({"Error": {"Code": code}}).to_string()
}

impl Database {
    fn note(&self, call: Call<'_>, is_write: bool, units: f64) {
        if is_write {
            self.flusher.nudge();
        }
        self.tap.bill_units(call, is_write, units);
    }

    pub(crate) fn answer(&self, call: Call<'_>) -> Reply {
        self.scrubber.watch(call);
        match self.dispatch(call.operation, call.body, |is_write, units| self.note(call, is_write, units)) {
            Ok(mut json) => {
                self.tap.answered(call, &mut json);
                Reply(200, json)
            }
            Err(error) => {
                if error.short_error_code().starts_with("ConditionalCheckFailed") {
                    self.note(call, true, refused_write_units(call.body));
                }
                // The engine's own faults, such as a full disk, do not pass by themselves. So the SDK must not retry them.
                match error.status_code() {
                    500.. => Reply(400, json!({"__type": "StorageFailure", "message": error.to_string()}).to_string()),
                    status => Reply(status, error.to_json()),
                }
            }
        }
    }

    /// The call's body is one statement of a batch.
    pub(crate) fn answer_statement(&self, call: Call<'_>) -> Result<String, DynoxideError> {
        self.scrubber.watch(call);
        let statements = vec![serde_json::from_str(call.body).map_err(invalid)?];
        let request = BatchExecuteStatementRequest { statements, return_consumed_capacity: Some("TOTAL".into()) };
        let reply = self.engine.batch_execute_statement(request)?;
        self.note(call, true, reply.consumed_capacity.map_or_else(|| refused_write_units(call.body), Units::units));
        let mut json = serde_json::to_string(&reply.responses[0]).map_err(invalid)?;
        if reply.responses[0].error.is_none() {
            self.tap.answered(call, &mut json);
        }
        Ok(json)
    }

    fn dispatch(&self, operation: &str, body: &str, bill: impl Fn(bool, f64)) -> Result<String, DynoxideError> {
        macro_rules! call {
            ($method:ident) => {
                serde_json::to_string(&self.engine.$method(serde_json::from_str(body).map_err(invalid)?)?)
            };
            ($method:ident, $request:path, writes: $is_write:literal) => {{
                let mut request: $request = serde_json::from_str(body).map_err(invalid)?;
                let was_asked = request.return_consumed_capacity.replace("TOTAL".into()).is_some();
                let mut response = self.engine.$method(request)?;
                bill($is_write, response.consumed_capacity.clone().map_or(0.0, Units::units));
                if !was_asked {
                    response.consumed_capacity = None;
                }
                serde_json::to_string(&response)
            }};
        }
        use dynoxide::actions::*;
        let json = match operation {
            "CreateTable" => call!(create_table),
            "UpdateTimeToLive" => call!(update_time_to_live),
            "GetItem" => call!(get_item, get_item::GetItemRequest, writes: false),
            "BatchGetItem" => call!(batch_get_item, batch_get_item::BatchGetItemRequest, writes: false),
            "Query" => call!(query, query::QueryRequest, writes: false),
            "PutItem" => call!(put_item, put_item::PutItemRequest, writes: true),
            "UpdateItem" => call!(update_item, update_item::UpdateItemRequest, writes: true),
            "DeleteItem" => call!(delete_item, delete_item::DeleteItemRequest, writes: true),
            "BatchWriteItem" => call!(batch_write_item, batch_write_item::BatchWriteItemRequest, writes: true),
            "TransactWriteItems" => {
                call!(transact_write_items, transact_write_items::TransactWriteItemsRequest, writes: true)
            }
            other => return Err(DynoxideError::ValidationException(format!("no function may call {other}"))),
        };
        json.map_err(invalid)
    }
}

trait Units {
    fn units(self) -> f64;
}

impl Units for ConsumedCapacity {
    fn units(self) -> f64 {
        self.capacity_units
    }
}

impl Units for Vec<ConsumedCapacity> {
    fn units(self) -> f64 {
        self.into_iter().map(Units::units).sum()
    }
}

/// AWS bills a failed condition by the item's size, which the values that were offered stand in for.
fn refused_write_units(body: &str) -> f64 {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Offered {
        item: Item,
        parameters: Vec<AttributeValue>,
    }
    let Offered { item, parameters } = serde_json::from_str(body).unwrap_or_default();
    write_capacity_units(item_size(&item) + AttributeValue::L(parameters).size())
}
