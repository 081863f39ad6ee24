//! The embedded database with nothing around it.

use dynoxide::{Database, DynoxideError};

/// Carries out one of the calls that delivering makes.
pub(crate) fn call(engine: &Database, operation: &str, body: &str) -> String {
    macro_rules! call {
        ($method:ident) => {
            match engine.$method(serde_json::from_str(body).unwrap()) {
                // Publishers race to shard their account.
                Err(refusal @ DynoxideError::ConditionalCheckFailedException(..)) => refusal.to_json(),
                reply => serde_json::to_string(&reply.unwrap()).unwrap(),
            }
        };
    }
    match operation {
        "GetItem" => call!(get_item),
        "BatchGetItem" => call!(batch_get_item),
        "BatchExecuteStatement" => call!(batch_execute_statement),
        "Query" => call!(query),
        "PutItem" => call!(put_item),
        "UpdateItem" => call!(update_item),
        other => panic!("delivering does not call {other}"),
    }
}

/// With the settings of `surehook dev`.
pub(crate) fn open(path: &std::path::Path) -> Database {
    let engine = Database::new(path.to_str().unwrap()).unwrap();
    engine.disable_bulk_loading().unwrap();
    engine
}
