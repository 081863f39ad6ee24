//! An embedded DynamoDB: the *engine*, dynoxide, on a SQLite file. It has no port, since the SDK's requests reach it in
//! process.
//!
//! `connector` takes a request from the SDK, and passes it through the tap. `turns` queues it for the database's one
//! thread, where `answering` runs it on the engine. Beside that, `flusher` syncs the write-ahead log to disk, and
//! `scrubber` removes erased data from the files.

pub mod answering;
pub mod connector;
pub mod flusher;
mod scrubber;
mod turns;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use dynoxide::Item;
use serde_json::{from_value, json};
use surehook_core::value::time::Time;
use surehook_store::table::shard::Shard;

use crate::database::flusher::Flusher;
use crate::database::scrubber::Scrubber;
use crate::database::turns::Turns;
use crate::tap::Tap;

/// The sending side's table.
pub(crate) const TABLE: &str = "surehook";

#[derive(Clone)]
pub(crate) struct Database {
    engine: dynoxide::Database,
    turns: Turns,
    flusher: Flusher,
    pub scrubber: Scrubber,
    /// For how long a call to a table is tried.
    call_timeout: Duration,
    pub tap: Arc<Tap>,
}

impl Database {
    pub(crate) fn open(path: &Path, tap: Arc<Tap>, call_timeout: Duration) -> Result<Self> {
        let engine = dynoxide::Database::new(&path.to_string_lossy());
        let engine = engine.with_context(|| format!("cannot open {}", path.display()))?;
        // This sets SQLite's `synchronous = NORMAL`: a write survives `kill -9`, and waits for no disk.
        engine.disable_bulk_loading()?;
        Ok(Self {
            engine,
            turns: Turns::start()?,
            flusher: Flusher::start(path)?,
            scrubber: Scrubber::new(path),
            call_timeout,
            tap,
        })
    }

    /// Removes erased data from the database's files, if a scrub is pending. A scrub that fails stays pending.
    pub(crate) async fn scrub(&self) {
        if let Err(error) = self.run(|database| database.scrubber.scrub_if_pending(&database.engine)).await {
            tracing::warn!("erased data is still in the table's file: {error:#}");
        }
    }

    /// Runs `work` on the database's thread.
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let database = self.clone();
        self.turns.run(move || work(&database)).await
    }

    pub(crate) async fn has_tables(&self) -> Result<bool> {
        Ok(!self.run(|database| database.engine.table_stats()).await?.is_empty())
    }

    /// The number of items in all tables, and their size in bytes.
    pub(crate) async fn size(&self) -> Result<(i64, u64)> {
        let tables = self.run(|database| database.engine.table_stats()).await?;
        let items = tables.iter().map(|table| table.item_count).sum();
        let bytes = tables.iter().map(|table| table.size_bytes).sum();
        Ok((items, bytes))
    }

    /// The earliest time in each of these `shards` of the due index. This asks the engine directly, without the SDK's overhead,
    /// because moving the clock needs the answer at every stop.
    pub(crate) async fn first_entries(&self, shards: Vec<Shard>) -> Result<Vec<(Shard, Time)>> {
        let earliest_in = |database: &Self, shard: Shard| {
            let page = database.engine.query(from_value(json!({
                "TableName": TABLE,
                "IndexName": "due",
                "KeyConditionExpression": "due = :shard",
                "ExpressionAttributeValues": {":shard": {"S": shard.to_string()}},
                "Limit": 1,
            }))?)?;
            let items = json!(page.items);
            let millis = items[0]["sweep"]["N"].as_str().map(str::parse).transpose()?;
            anyhow::Ok(millis.map(|millis| (shard, Time::from_millis(millis))))
        };
        let earliest_of_each = move |database: &Self| {
            shards.into_iter().map(|shard| earliest_in(database, shard)).collect::<Result<Vec<_>>>()
        };
        Ok(self.run(earliest_of_each).await?.into_iter().flatten().collect())
    }

    /// Deletes the items whose TTL has passed at `now`. The engine's own expiry is of no use, since it goes by real
    /// time and not by the moved clock.
    pub(crate) async fn expire(&self, now: Time) -> Result<()> {
        for table in self.run(|database| database.engine.table_stats()).await? {
            let mut start: Option<Item> = None;
            loop {
                let name = table.table_name.clone();
                start = self.run(move |database| database.expire_page(&name, start, now)).await?;
                if start.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Deletes the expired items in one page of a scan. Returns the key at which the next page starts, if there is one.
    fn expire_page(&self, table: &str, start: Option<Item>, now: Time) -> Result<Option<Item>> {
        let page = self.engine.scan(from_value(json!({
            "TableName": table,
            "ExclusiveStartKey": start,
            // Without a limit, the engine loads the whole rest of the table for each page.
            "Limit": 32,
            "ProjectionExpression": "pk, sk",
            "FilterExpression": "#ttl <= :now",
            "ExpressionAttributeNames": {"#ttl": "ttl"},
            "ExpressionAttributeValues": {":now": {"N": now.unix_seconds().to_string()}},
        }))?)?;
        for key in page.items.unwrap_or_default() {
            self.scrubber.request_scrub();
            self.engine.delete_item(from_value(json!({"TableName": table, "Key": key}))?)?;
        }
        Ok(page.last_evaluated_key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn expiry_holds_a_few_items_at_a_time_and_reaches_them_all() {
        let folder = tempfile::tempdir().unwrap();
        let database =
            Database::open(&folder.path().join("table.sqlite"), Arc::new(Tap::new(None)), Duration::from_secs(60))
                .unwrap();
        database.db(TABLE, "setup").create_table(false).await.unwrap();
        for ttl in 0..200 {
            let item = json!({"pk": {"S": ttl.to_string()}, "sk": {"S": "a"}, "ttl": {"N": ttl.to_string()}});
            database.engine.put_item(from_value(json!({"TableName": TABLE, "Item": item})).unwrap()).unwrap();
        }
        let now = Time::from_millis(189_000);
        database.expire_page(TABLE, None, now).unwrap();
        assert!(database.size().await.unwrap().0 > 150);
        database.expire(now).await.unwrap();
        assert_eq!(database.size().await.unwrap().0, 10);
    }
}
