//! Writing whole items, conditional on what was read. Losing a race is a result, not an error.

use std::collections::HashMap;

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{AttributeValue, Delete, DeleteRequest, Put, TransactWriteItem, Update, WriteRequest};

use super::item::{Key, encode, new_stamp, text};
use super::{Item, Stored, TRIES, Table, back_off};
use crate::{Error, Result};

const MAX_BATCH_WRITE: usize = 25;
pub(super) const KEY_IS_FREE: &str = "attribute_not_exists(pk)";

/// The reply, or `None` if the write's condition did not hold.
pub(super) fn unless_refused<T, E, R>(reply: Result<T, SdkError<E, R>>) -> Result<Option<T>>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
    R: std::fmt::Debug,
{
    match reply {
        Ok(reply) => Ok(Some(reply)),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(None),
        Err(error) => Err(Error::during("write to the table")(error)),
    }
}

impl Table {
    /// Writes `item` if `condition` holds, in which `:was` stands for `was`.
    pub(super) async fn put_if<T: Item>(
        &self,
        item: &T,
        condition: &str,
        was: Option<AttributeValue>,
    ) -> Result<Option<Stored<T>>> {
        let stamp = new_stamp();
        let written = self.put_stamped(item, &stamp, condition, was).await?;
        Ok(written.then(|| Stored { item: item.clone(), stamp }))
    }

    pub(super) async fn put_stamped<T: Item>(
        &self,
        item: &T,
        stamp: &str,
        condition: &str,
        was: Option<AttributeValue>,
    ) -> Result<bool> {
        let values = [(":stamp".to_owned(), text(stamp))].into_iter().chain(was.map(|was| (":was".to_owned(), was)));
        let request = (self.client.put_item().table_name(&self.name))
            .set_item(Some(encode(item, stamp)?))
            .condition_expression(format!("{condition} OR stamp = :stamp"))
            .set_expression_attribute_values(Some(values.collect()));
        Ok(unless_refused(self.call(request.send()).await)?.is_some())
    }

    pub(super) async fn put<T: Item>(&self, item: &T) -> Result<()> {
        let request = self.client.put_item().table_name(&self.name).set_item(Some(encode(item, &new_stamp())?));
        self.call(request.send()).await.map(drop).map_err(Error::during("write to the table"))
    }

    /// `None` if its key is taken.
    pub async fn insert<T: Item>(&self, item: &T) -> Result<Option<Stored<T>>> {
        self.put_if(item, KEY_IS_FREE, None).await
    }

    /// `None` if the item has been written or deleted since `old`.
    pub async fn replace<T: Item>(&self, old: &Stored<T>, new: &T) -> Result<Option<Stored<T>>> {
        self.put_if(new, "stamp = :was", Some(text(&old.stamp))).await
    }

    /// Applies `change`, again on a fresh read after each lost race. It writes only if something
    /// changed, and gives `None` if the item is gone.
    pub async fn modify<T: Item + PartialEq>(
        &self,
        read: &Stored<T>,
        mut change: impl FnMut(&mut T),
    ) -> Result<Option<Stored<T>>> {
        let mut old = read.clone();
        for tried in 0..TRIES {
            let mut new = old.item.clone();
            change(&mut new);
            if new == old.item {
                return Ok(Some(old));
            }
            if let Some(stored) = self.replace(&old, &new).await? {
                return Ok(Some(stored));
            }
            back_off(tried).await;
            let Some(fresh) = self.reload(&old.item).await? else { return Ok(None) };
            old = fresh;
        }
        Err(Error::new("write to the table", "other calls kept changing the item"))
    }

    pub async fn delete<T: Item>(&self, item: &T) -> Result<()> {
        let request = self.client.delete_item().table_name(&self.name).set_key(Some(item.key().attributes()));
        self.call(request.send()).await.map(drop).map_err(Error::during("delete from the table"))
    }

    /// `keys` must differ from one another.
    pub(super) async fn delete_all(&self, keys: &[Key]) -> Result<()> {
        futures::future::try_join_all(keys.chunks(MAX_BATCH_WRITE).map(|keys| self.delete_batch(keys))).await.map(drop)
    }

    async fn delete_batch(&self, keys: &[Key]) -> Result<()> {
        let delete = |key: &Key| DeleteRequest::builder().set_key(Some(key.attributes())).build().expect("has a key");
        let requests = keys.iter().map(|key| WriteRequest::builder().delete_request(delete(key)).build());
        let mut left = HashMap::from([(self.name.clone(), requests.collect())]);
        for tried in 0..TRIES {
            let reply = self.call(self.client.batch_write_item().set_request_items(Some(left)).send()).await;
            left = reply.map_err(Error::during("delete from the table"))?.unprocessed_items.unwrap_or_default();
            if left.is_empty() {
                return Ok(());
            }
            back_off(tried).await;
        }
        Err(Error::new("delete from the table", "it keeps leaving keys unprocessed"))
    }

    pub(super) fn insert_step<T: Item>(&self, item: &T) -> Result<TransactWriteItem> {
        let put = Put::builder().table_name(&self.name).set_item(Some(encode(item, &new_stamp())?));
        let put = put.condition_expression(KEY_IS_FREE).build().expect("has a table and an item");
        Ok(TransactWriteItem::builder().put(put).build())
    }

    /// Deletes `item` if its `attribute` still is `value`.
    pub(super) fn delete_step<T: Item>(&self, item: &T, attribute: &str, value: AttributeValue) -> TransactWriteItem {
        let delete = (Delete::builder().table_name(&self.name).set_key(Some(item.key().attributes())))
            .condition_expression("#attribute = :value")
            .expression_attribute_names("#attribute", attribute)
            .expression_attribute_values(":value", value);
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
        for tried in 0..TRIES {
            let reply =
                self.call(self.client.transact_write_items().set_transact_items(Some(steps.clone())).send()).await;
            let Err(error) = reply else { return Ok(None) };
            // The SDK does not retry one that was canceled by a conflict or by throttling.
            match error.as_service_error() {
                Some(TransactWriteItemsError::TransactionCanceledException(canceled)) => {
                    let mut codes = canceled.cancellation_reasons().iter().map(|reason| reason.code());
                    if let Some(step) = codes.position(|code| code == Some("ConditionalCheckFailed")) {
                        return Ok(Some(step));
                    }
                }
                _ => return Err(Error::during("write to the table")(error)),
            }
            back_off(tried).await;
        }
        Err(Error::new("write to the table", "the transaction kept being canceled"))
    }
}
