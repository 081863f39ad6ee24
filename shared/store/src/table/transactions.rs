//! Writes that happen together or not at all. They cost double, so none is on the delivery path.

use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{Delete, Put, TransactWriteItem, Update};

use super::details::encode_with;
use super::item::{Key, encode, new_stamp, text};
use super::writes::KEY_IS_FREE;
use super::{Item, Stored, TRIES, Table, back_off};
use crate::{Error, Result};

impl Table {
    pub(super) fn insert_step<T: Item>(&self, item: &T) -> Result<TransactWriteItem> {
        self.stored_insert_step(&Stored::new(item.clone()))
    }

    pub(super) fn stored_insert_step<T: Item>(&self, new: &Stored<T>) -> Result<TransactWriteItem> {
        let put =
            Put::builder().table_name(&self.name).set_item(Some(encode_with(&new.item, &new.stamp, &new.unknown)?));
        let put = put.condition_expression(KEY_IS_FREE).build().expect("has a table and an item");
        Ok(TransactWriteItem::builder().put(put).build())
    }

    /// [`replace`](Self::replace), which also writes `other` if it succeeds.
    pub(super) async fn replace_and_put<T: Item>(
        &self,
        old: &Stored<T>,
        new: &T,
        other: &impl Item,
    ) -> Result<Option<Stored<T>>> {
        let new = Stored { stamp: new_stamp(), ..old.changed_to(new.clone()) };
        let steps = vec![self.replace_step(old, &new)?, self.put_step(other)?];
        Ok(self.transact(steps).await?.is_none().then_some(new))
    }

    /// Writes `new`, with its own stamp, unless the item has been written or deleted since `old`.
    pub(super) fn replace_step<T: Item>(&self, old: &Stored<T>, new: &Stored<T>) -> Result<TransactWriteItem> {
        let item = encode_with(&new.item, &new.stamp, &new.unknown)?;
        let put = (Put::builder().table_name(&self.name).set_item(Some(item)))
            .condition_expression("stamp = :was OR stamp = :stamp")
            .expression_attribute_values(":was", text(&old.stamp))
            .expression_attribute_values(":stamp", text(&new.stamp));
        Ok(TransactWriteItem::builder().put(put.build().expect("has a table and an item")).build())
    }

    pub(super) fn put_step(&self, item: &impl Item) -> Result<TransactWriteItem> {
        let put = Put::builder().table_name(&self.name).set_item(Some(encode(item, &new_stamp())?));
        Ok(TransactWriteItem::builder().put(put.build().expect("has a table and an item")).build())
    }

    /// Deletes the item, whatever it holds.
    pub(super) fn remove_step(&self, key: &Key) -> TransactWriteItem {
        let delete = Delete::builder().table_name(&self.name).set_key(Some(key.attributes()));
        TransactWriteItem::builder().delete(delete.build().expect("has a table and a key")).build()
    }

    pub(super) fn update_step(
        &self,
        key: &Key,
        update: aws_sdk_dynamodb::types::builders::UpdateBuilder,
    ) -> TransactWriteItem {
        let update: Update =
            update.table_name(&self.name).set_key(Some(key.attributes())).build().expect("has an expression");
        TransactWriteItem::builder().update(update).build()
    }

    /// Does all of `steps` or none. Returns the first whose condition did not hold, if any.
    pub(super) async fn transact(&self, steps: Vec<TransactWriteItem>) -> Result<Option<usize>> {
        let (deadline, mut conflicts) = (self.call_deadline(), 0);
        for tried in (0..).take_while(|_| !deadline.has_passed()) {
            let reply =
                self.call(self.client.transact_write_items().set_transact_items(Some(steps.clone())).send()).await;
            let Err(error) = reply else { return Ok(None) };
            // The SDK does not retry one that was canceled by a conflict or by throttling.
            match error.as_service_error() {
                Some(TransactWriteItemsError::TransactionCanceledException(canceled)) => {
                    let step_with =
                        |code| canceled.cancellation_reasons().iter().position(|one| one.code() == Some(code));
                    if let Some(step) = step_with("ConditionalCheckFailed") {
                        return Ok(Some(step));
                    }
                    let is_throttled =
                        step_with("ThrottlingError").or(step_with("ProvisionedThroughputExceeded")).is_some();
                    conflicts += u32::from(!is_throttled);
                }
                _ => return Err(Error::during("write to the table")(error)),
            }
            if conflicts == TRIES {
                break;
            }
            back_off(tried).await;
        }
        Err(Error::new("write to the table", "the transaction kept being canceled"))
    }
}
