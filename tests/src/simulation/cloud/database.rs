//! The [`Db`] that the functions get. It puts each call and its answer into the journal, on either backend.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_dynamodb::config::Builder;
use rand::RngExt;
use surehook_store::db::Db;
use surehook_store::db::calls::Calls;
use surehook_store::db::dynamo::DynamoDb;
use surehook_store::db::request::{Range, RangePage, Transacted, Write, Written};
use surehook_store::db::value::{Attributes, Key};
use surehook_store::error::Result;

use crate::simulation::cloud::memory_db::MemoryDb;
use crate::simulation::cloud::table::TableName;
use crate::simulation::cloud::{Cloud, embedded};
use crate::simulation::mix::Backend;
use crate::simulation::report::describe;

pub(crate) struct Database {
    pub db: Arc<dyn Db>,
    /// Under [`Backend::Real`], for code that has an SDK client of its own.
    pub sdk: Option<Builder>,
}

pub(crate) async fn open(cloud: &Arc<Cloud>, table: TableName) -> Database {
    let sdk = (cloud.backend == Backend::Real).then(|| embedded::open(cloud, table));
    let inner: Box<dyn Db> = match &sdk {
        None => Box::new(MemoryDb { cloud: cloud.clone(), table }),
        Some(config) => {
            let db = DynamoDb::new(config.clone(), embedded::TABLE.into());
            db.create_table(table == TableName::Sending).await.unwrap();
            Box::new(db)
        }
    };
    Database { db: Arc::new(Journaled { cloud: cloud.clone(), inner }), sdk }
}

struct Journaled {
    cloud: Arc<Cloud>,
    inner: Box<dyn Db>,
}

#[async_trait]
impl Db for Journaled {
    async fn get(&self, keys: Vec<Key>, calls: &Calls) -> Result<Vec<Attributes>> {
        let asked = self.cloud.state().asked(&keys, |_| describe::keys(&keys));
        let answer = self.inner.get(keys, calls).await;
        self.cloud.state().answered(&answer, |_| describe::read(&asked, answer.as_ref().map(Vec::len)));
        answer
    }

    async fn query(&self, range: Range, calls: &Calls) -> Result<RangePage> {
        let asked = self.cloud.state().asked(&range, |_| describe::range(&range));
        let answer = self.inner.query(range, calls).await;
        self.cloud.state().answered(&answer, |_| describe::read(&asked, answer.as_ref().map(|page| page.items.len())));
        answer
    }

    async fn write(&self, writes: Vec<Write>, calls: &Calls) -> Vec<Result<Written>> {
        let is_overtaken = self.cloud.state().random.random();
        self.cloud.stall.before(&writes, is_overtaken).await;

        let keys = Vec::from_iter(writes.iter().map(Write::key));
        self.cloud.state().asked(&writes, |_| String::new());
        let answers = self.inner.write(writes, calls).await;
        self.cloud.state().answered(&answers, |_| describe::unmade_writes(&keys, &answers));
        answers
    }

    async fn transact(&self, writes: Vec<Write>, calls: &Calls) -> Result<Transacted> {
        let is_overtaken = self.cloud.state().random.random();
        self.cloud.stall.before(&writes, is_overtaken).await;

        self.cloud.state().asked(&writes, |_| String::new());
        let answer = self.inner.transact(writes, calls).await;
        self.cloud.state().answered(&answer, |_| format!("its transaction is answered {answer:?}"));
        answer
    }
}
