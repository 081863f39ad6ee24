//! `PutItem`, `UpdateItem`, `DeleteItem` and `TransactWriteItems`.

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{Delete, Put, ReturnValue, TransactWriteItem, Update};

use crate::db::calls::Calls;
use crate::db::dynamo::connection::{TableClient, from_sdk, to_sdk};
use crate::db::dynamo::expression::Placeholders;
use crate::db::request::{Condition, Transacted, Write, Written};
use crate::db::value::{Attributes, ETAG};
use crate::error::{Error, Result};
use crate::retry::{Tries, back_off};

pub(crate) const WRITING: &str = "write to the table";

/// A write in the form that a transaction takes. A request for a single write has the same fields.
enum SdkWrite {
    Put(Put),
    Update(Update),
    Delete(Delete),
}

impl SdkWrite {
    fn new(table: &str, write: &Write) -> Self {
        let mut placeholders = Placeholders::default();
        let built = match write {
            Write::Insert { item, .. } => return Self::put(table, item, &Condition::KEY_IS_FREE),
            Write::Put { item, condition, .. } => return Self::put(table, item, condition),
            Write::Update { key, updates, condition } => (Update::builder().table_name(table))
                .set_key(Some(to_sdk(&key.attributes())))
                .update_expression(placeholders.updates(updates))
                .set_condition_expression(placeholders.condition(condition))
                .set_expression_attribute_names(placeholders.names)
                .set_expression_attribute_values(placeholders.values)
                .build()
                .map(Self::Update),
            Write::Delete { key, condition } => (Delete::builder().table_name(table))
                .set_key(Some(to_sdk(&key.attributes())))
                .set_condition_expression(placeholders.condition(condition))
                .set_expression_attribute_names(placeholders.names)
                .set_expression_attribute_values(placeholders.values)
                .build()
                .map(Self::Delete),
        };
        built.expect("has every required field")
    }

    /// The SDK repeats a write that answered with an error, although it may have succeeded. So the condition also
    /// passes if the stored item has this write's etag.
    fn put(table: &str, item: &Attributes, condition: &Condition) -> Self {
        let condition = match condition {
            Condition::Always => Condition::Always,
            _ => condition.clone().or(Condition::equals(ETAG, item[ETAG].clone())),
        };
        let mut placeholders = Placeholders::default();
        let put = (Put::builder().table_name(table).set_item(Some(to_sdk(item))))
            .set_condition_expression(placeholders.condition(&condition))
            .set_expression_attribute_names(placeholders.names)
            .set_expression_attribute_values(placeholders.values);
        Self::Put(put.build().expect("has every required field"))
    }

    fn in_transaction(self) -> TransactWriteItem {
        let item = TransactWriteItem::builder();
        match self {
            Self::Put(put) => item.put(put).build(),
            Self::Update(update) => item.update(update).build(),
            Self::Delete(delete) => item.delete(delete).build(),
        }
    }

    /// Makes the write in a request of its own. Returns `None` if a transaction holds the item.
    async fn send(self, db: &TableClient) -> Result<Option<Written>> {
        match self {
            Self::Put(put) => {
                let request = (db.client.put_item().table_name(put.table_name).set_item(Some(put.item)))
                    .set_condition_expression(put.condition_expression)
                    .set_expression_attribute_names(put.expression_attribute_names)
                    .set_expression_attribute_values(put.expression_attribute_values);
                unless_held(request.send().await.map(|_| Written::Done))
            }
            Self::Update(update) => {
                let request = (db.client.update_item().table_name(update.table_name).set_key(Some(update.key)))
                    .update_expression(update.update_expression)
                    .set_condition_expression(update.condition_expression)
                    .set_expression_attribute_names(update.expression_attribute_names)
                    .set_expression_attribute_values(update.expression_attribute_values)
                    .return_values(ReturnValue::AllNew);
                let reply = request.send().await;
                unless_held(reply.map(|reply| Written::Updated(from_sdk(reply.attributes.unwrap_or_default()))))
            }
            Self::Delete(delete) => {
                let request = (db.client.delete_item().table_name(delete.table_name).set_key(Some(delete.key)))
                    .set_condition_expression(delete.condition_expression)
                    .set_expression_attribute_names(delete.expression_attribute_names)
                    .set_expression_attribute_values(delete.expression_attribute_values);
                unless_held(request.send().await.map(|_| Written::Done))
            }
        }
    }
}

/// Returns what came of a write, or `None` if a transaction holds the item.
fn unless_held<E: ProvideErrorMetadata + std::error::Error + 'static>(
    reply: Result<Written, SdkError<E>>,
) -> Result<Option<Written>> {
    match reply {
        Ok(written) => Ok(Some(written)),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(Some(Written::Refused)),
        Err(error) if error.code() == Some("TransactionConflictException") => Ok(None),
        Err(error) => Err(Error::during(WRITING)(error)),
    }
}

/// Makes one write in a request of its own. The SDK does not retry a write whose item a transaction holds, so this
/// function does.
pub(crate) async fn write_alone(db: &TableClient, write: &Write, calls: &Calls) -> Result<Written> {
    let mut tries = Tries::to(WRITING);
    loop {
        let request = Box::pin(SdkWrite::new(&db.table, write).send(db));
        if let Some(written) = calls.make(WRITING, request).await?? {
            return Ok(written);
        }
        tries.lost().await?;
    }
}

/// Makes all of `writes` or none. The SDK does not retry a transaction that a conflict or throttling has canceled, so
/// this function does.
pub(crate) async fn transact(db: &TableClient, writes: &[Write], calls: &Calls) -> Result<Transacted> {
    let deadline = calls.deadline();
    let mut tries = Tries::to(WRITING);
    let mut throttles = 0;
    while !deadline.has_passed() {
        let items = writes.iter().map(|write| SdkWrite::new(&db.table, write).in_transaction());
        let request = db.client.transact_write_items().set_transact_items(Some(items.collect()));
        let Err(error) = calls.make(WRITING, Box::pin(request.send())).await? else { return Ok(Transacted::Done) };
        let Some(TransactWriteItemsError::TransactionCanceledException(canceled)) = error.as_service_error() else {
            return Err(Error::during(WRITING)(error));
        };

        let first_with = |code| canceled.cancellation_reasons().iter().position(|reason| reason.code() == Some(code));
        if let Some(index) = first_with("ConditionalCheckFailed") {
            return Ok(Transacted::RefusedAt(index));
        }
        if first_with("ThrottlingError").or(first_with("ProvisionedThroughputExceeded")).is_some() {
            back_off(throttles).await;
            throttles += 1;
        } else {
            tries.lost().await?;
        }
    }
    Err(Error::new(WRITING, "the transaction kept being canceled"))
}
