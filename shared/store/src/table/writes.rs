//! Writing whole items, conditional on what was read. Losing a race is a result, not an error.

use std::collections::HashMap;

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::types::{AttributeValue, DeleteRequest, WriteRequest};

use super::details::encode_with;
use super::item::{Attributes, Key, encode, new_stamp, text};
use super::{Item, Stored, TRIES, Table, back_off};
use crate::{Error, Result};

const MAX_BATCH_WRITE: usize = 25;
pub(super) const KEY_IS_FREE: &str = "attribute_not_exists(pk)";

impl Table {
    /// Makes a write. `None` if its condition did not hold.
    pub(super) async fn unless_refused<T, E, R, F>(&self, write: impl Fn() -> F) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, SdkError<E, R>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
        R: std::fmt::Debug,
    {
        for tried in 0..TRIES {
            match self.call(write()).await {
                Ok(reply) => return Ok(Some(reply)),
                Err(error) if error.code() == Some("ConditionalCheckFailedException") => return Ok(None),
                // A transaction holds the item. The SDK does not try that again.
                Err(error) if error.code() == Some("TransactionConflictException") => {}
                Err(error) => return Err(Error::during("write to the table")(error)),
            }
            back_off(tried).await;
        }
        Err(Error::new("write to the table", "transactions kept holding the item"))
    }

    /// Writes `new` if `condition` holds, in which `:was` stands for `was`.
    pub(super) async fn put_if<T: Item>(
        &self,
        new: Stored<T>,
        condition: &str,
        was: Option<AttributeValue>,
    ) -> Result<Option<Stored<T>>> {
        Ok(self.put_stamped(&new.item, &new.stamp, &new.unknown, condition, was).await?.then_some(new))
    }

    pub(super) async fn put_stamped<T: Item>(
        &self,
        item: &T,
        stamp: &str,
        unknown: &Attributes,
        condition: &str,
        was: Option<AttributeValue>,
    ) -> Result<bool> {
        let values = [(":stamp".to_owned(), text(stamp))].into_iter().chain(was.map(|was| (":was".to_owned(), was)));
        let request = (self.client.put_item().table_name(&self.name))
            .set_item(Some(encode_with(item, stamp, unknown)?))
            .condition_expression(format!("{condition} OR stamp = :stamp"))
            .set_expression_attribute_values(Some(values.collect()));
        Ok(self.unless_refused(|| request.clone().send()).await?.is_some())
    }

    pub(super) async fn put<T: Item>(&self, item: &T) -> Result<()> {
        let request = self.client.put_item().table_name(&self.name).set_item(Some(encode(item, &new_stamp())?));
        self.unless_refused(|| request.clone().send()).await.map(drop)
    }

    /// `None` if its key is taken.
    pub async fn insert<T: Item>(&self, item: &T) -> Result<Option<Stored<T>>> {
        self.put_if(Stored::new(item.clone()), KEY_IS_FREE, None).await
    }

    /// `None` if the item has been written or deleted since `old`.
    pub async fn replace<T: Item>(&self, old: &Stored<T>, new: &T) -> Result<Option<Stored<T>>> {
        let mut new = Stored { stamp: new_stamp(), ..old.changed_to(new.clone()) };
        match self.place_details(Some(old), &mut new).await? {
            Some(details) => {
                Ok(self.transact(vec![self.replace_step(old, &new)?, details]).await?.is_none().then_some(new))
            }
            None => self.put_if(new, "stamp = :was", Some(text(&old.stamp))).await,
        }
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
        self.delete_at(&item.key()).await
    }

    pub(super) async fn delete_at(&self, key: &Key) -> Result<()> {
        let request = self.client.delete_item().table_name(&self.name).set_key(Some(key.attributes()));
        self.unless_refused(|| request.clone().send()).await.map(drop)
    }

    /// Deletes the item if its `attribute` is `value`. False if it is not, or there is no such item.
    pub(super) async fn delete_if(&self, key: &Key, attribute: &str, value: &AttributeValue) -> Result<bool> {
        let request = (self.client.delete_item().table_name(&self.name).set_key(Some(key.attributes())))
            .condition_expression("#attribute = :value")
            .expression_attribute_names("#attribute", attribute)
            .expression_attribute_values(":value", value.clone());
        Ok(self.unless_refused(|| request.clone().send()).await?.is_some())
    }

    /// False if there was no such item. It reads first, since the SDK's repeat of a delete finds none.
    pub(super) async fn delete_if_there(&self, key: &Key) -> Result<bool> {
        let exists = self.get_attributes(key).await?.is_some();
        if exists { self.delete_at(key).await.map(|()| true) } else { Ok(false) }
    }

    /// `keys` must differ from one another.
    pub(super) async fn delete_all(&self, keys: &[Key]) -> Result<()> {
        futures::future::try_join_all(keys.chunks(MAX_BATCH_WRITE).map(|keys| self.delete_batch(keys))).await.map(drop)
    }

    async fn delete_batch(&self, keys: &[Key]) -> Result<()> {
        let delete = |key: &Key| DeleteRequest::builder().set_key(Some(key.attributes())).build().expect("has a key");
        let requests = keys.iter().map(|key| WriteRequest::builder().delete_request(delete(key)).build());
        let mut left = HashMap::from([(self.name.clone(), requests.collect())]);
        let deadline = self.call_deadline();
        for tried in (0..).take_while(|_| !deadline.has_passed()) {
            let reply = self.call(self.client.batch_write_item().set_request_items(Some(left)).send()).await;
            left = reply.map_err(Error::during("delete from the table"))?.unprocessed_items.unwrap_or_default();
            if left.is_empty() {
                return Ok(());
            }
            back_off(tried).await;
        }
        Err(Error::new("delete from the table", "it keeps leaving keys unprocessed"))
    }
}
