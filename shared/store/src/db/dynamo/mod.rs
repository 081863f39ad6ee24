//! [`Db`] on DynamoDB. It runs unchanged on AWS and on a laptop, where the SDK's requests go to an embedded database.
#![expect(
    clippy::disallowed_types,
    clippy::disallowed_methods,
    reason = "the SDK takes hash maps, and no seed repeats on it"
)]

mod batch;
mod connection;
mod expression;
mod read;
mod schema;
mod write;

use async_trait::async_trait;

use crate::db::Db;
use crate::db::calls::Calls;
use crate::db::dynamo::connection::TableClient;
use crate::db::request::{Range, RangePage, Transacted, Write, Written};
use crate::db::value::{Attributes, Key};
use crate::error::Result;

pub struct DynamoDb(TableClient);

impl DynamoDb {
    /// Makes a client for `table`. The retry settings in `config` are replaced.
    pub fn new(config: aws_sdk_dynamodb::config::Builder, table: String) -> Self {
        Self(TableClient::new(config, table))
    }

    /// Creates the table unless it exists, for where there is no CloudFormation.
    pub async fn create_table(&self, with_due_index: bool) -> Result<()> {
        schema::create_table(&self.0, with_due_index).await
    }
}

#[async_trait]
impl Db for DynamoDb {
    async fn get(&self, keys: Vec<Key>, calls: &Calls) -> Result<Vec<Attributes>> {
        match keys.as_slice() {
            [key] => Ok(Vec::from_iter(read::get_item(&self.0, key, calls).await?)),
            keys => read::get_items(&self.0, keys, calls).await,
        }
    }

    async fn query(&self, range: Range, calls: &Calls) -> Result<RangePage> {
        read::query(&self.0, range, calls).await
    }

    async fn write(&self, writes: Vec<Write>, calls: &Calls) -> Vec<Result<Written>> {
        batch::write_all(&self.0, &writes, calls).await
    }

    async fn transact(&self, writes: Vec<Write>, calls: &Calls) -> Result<Transacted> {
        write::transact(&self.0, &writes, calls).await
    }
}
