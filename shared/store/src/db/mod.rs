//! The four calls that Surehook makes to its database. Only [`dynamo`] knows the AWS SDK.
//!
//! An *item* is a map of attributes, stored under a partition key and a sort key. Its attribute `stamp` is its *etag*:
//! a random value that is new with each write. Reads of the table are consistent, and reads of the due index may lag.

pub mod calls;
pub mod dynamo;
pub mod request;
pub mod value;

use async_trait::async_trait;

use crate::db::calls::Calls;
use crate::db::request::{Range, RangePage, Transacted, Write, Written};
use crate::db::value::{Attributes, Key};
use crate::error::Result;

/// Each method makes its requests through `calls`, which bounds their number and their time.
#[async_trait]
pub trait Db: Send + Sync {
    /// The items that exist under `keys`, in no order. No key may be given twice.
    async fn get(&self, keys: Vec<Key>, calls: &Calls) -> Result<Vec<Attributes>>;

    /// One page of `range`. A page can be empty and still have a next one.
    async fn query(&self, range: Range, calls: &Calls) -> Result<RangePage>;

    /// Makes up to [`MAX_WRITES`](request::MAX_WRITES) writes, each of which succeeds or fails alone.
    /// The results are in the order of `writes`.
    async fn write(&self, writes: Vec<Write>, calls: &Calls) -> Vec<Result<Written>>;

    /// Makes all of `writes` or none. That costs double, so no plain delivery needs a transaction.
    async fn transact(&self, writes: Vec<Write>, calls: &Calls) -> Result<Transacted>;
}
