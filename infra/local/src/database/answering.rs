//! Runs a DynamoDB call on the embedded engine, and counts the capacity units that AWS would bill for it.

use dynoxide::actions::batch_execute_statement::BatchExecuteStatementRequest;
use dynoxide::types::{AttributeValue, ConsumedCapacity, item_size, write_capacity_units};
use dynoxide::{DynoxideError, Item};
use serde::Deserialize;
use serde_json::json;

use crate::database::Database;
use crate::tap::Call;

/// The HTTP response to a DynamoDB call.
#[derive(Default)]
pub struct DatabaseReply {
    /// The HTTP status. The default of 0 means that the call was not run.
    pub status: u16,
    pub json: String,
}

impl DatabaseReply {
    /// The error response for a fault that a test has injected. The SDK retries it if it knows `error_type`.
    pub fn injected(error_type: &str) -> Self {
        Self { status: 400, json: json!({"__type": error_type, "message": "a fault was injected"}).to_string() }
    }
}

fn validation_error(error: serde_json::Error) -> DynoxideError {
    DynoxideError::ValidationException(error.to_string())
}

/// The entry of a failed statement in the response to its batch.
pub fn failed_statement(code: &str) -> String {
    json!({"Error": {"Code": code}}).to_string()
}

impl Database {
    /// Bills a call's capacity units, and after a write asks for the write-ahead log to be flushed.
    fn record_usage(&self, call: Call<'_>, is_write: bool, units: f64) {
        if is_write {
            self.flusher.nudge();
        }
        self.tap.bill_units(call, is_write, units);
    }

    /// Runs `call` on the engine, and returns the response that DynamoDB would send.
    pub(crate) fn answer(&self, call: Call<'_>) -> DatabaseReply {
        self.scrubber.watch(call);
        match dispatch(&self.engine, call.operation, call.body, |is_write, units| {
            self.record_usage(call, is_write, units)
        }) {
            Ok(json) => {
                self.tap.answered(call, &json);
                DatabaseReply { status: 200, json }
            }
            Err(error) => {
                if error.short_error_code().starts_with("ConditionalCheckFailed") {
                    self.record_usage(call, true, refused_write_units(call.body));
                }
                match error.status_code() {
                    // The engine's own faults, such as a full disk, are not transient. So they get a status that the
                    // SDK does not retry.
                    500.. => {
                        let json = json!({"__type": "StorageFailure", "message": error.to_string()}).to_string();
                        DatabaseReply { status: 400, json }
                    }
                    status => DatabaseReply { status, json: error.to_json() },
                }
            }
        }
    }

    /// Runs one statement of a batch, which is the body of `call`, and returns its entry in the batch's response.
    pub(crate) fn answer_statement(&self, call: Call<'_>) -> Result<String, DynoxideError> {
        self.scrubber.watch(call);
        let statements = vec![serde_json::from_str(call.body).map_err(validation_error)?];
        let request = BatchExecuteStatementRequest { statements, return_consumed_capacity: Some("TOTAL".into()) };
        let reply = self.engine.batch_execute_statement(request)?;

        let units = reply.consumed_capacity.map_or_else(|| refused_write_units(call.body), CapacityUnits::units);
        self.record_usage(call, true, units);

        let json = serde_json::to_string(&reply.responses[0]).map_err(validation_error)?;
        if reply.responses[0].error.is_none() {
            self.tap.answered(call, &json);
        }
        Ok(json)
    }
}

/// Calls the engine's method for `operation`, and returns the response as JSON. `bill` is given whether the call
/// writes, and its capacity units.
pub fn dispatch(
    engine: &dynoxide::Database,
    operation: &str,
    body: &str,
    bill: impl Fn(bool, f64),
) -> Result<String, DynoxideError> {
    macro_rules! call {
        ($method:ident) => {
            serde_json::to_string(&engine.$method(serde_json::from_str(body).map_err(validation_error)?)?)
        };
        ($method:ident, $request:path, writes: $is_write:literal) => {{
            let mut request: $request = serde_json::from_str(body).map_err(validation_error)?;
            // Billing needs the consumed capacity, but the caller sees it only if it asked for it.
            let was_asked = request.return_consumed_capacity.replace("TOTAL".into()).is_some();
            let mut response = engine.$method(request)?;
            bill($is_write, response.consumed_capacity.clone().map_or(0.0, CapacityUnits::units));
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
    json.map_err(validation_error)
}

/// Adds up the capacity units in a response, which gives them for one table or for several.
trait CapacityUnits {
    fn units(self) -> f64;
}

impl CapacityUnits for ConsumedCapacity {
    fn units(self) -> f64 {
        self.capacity_units
    }
}

impl CapacityUnits for Vec<ConsumedCapacity> {
    fn units(self) -> f64 {
        self.into_iter().map(CapacityUnits::units).sum()
    }
}

/// Estimates the write units of a write whose condition failed. AWS bills such a write by the item's size, so the size
/// of the values in the request stands in for that.
fn refused_write_units(body: &str) -> f64 {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct WrittenValues {
        item: Item,
        parameters: Vec<AttributeValue>,
    }
    let WrittenValues { item, parameters } = serde_json::from_str(body).unwrap_or_default();
    write_capacity_units(item_size(&item) + AttributeValue::L(parameters).size())
}
