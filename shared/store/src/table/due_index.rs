//! The due index: a sparse index of every item that is owed work, by the time it is owed.

use std::ops::RangeInclusive;

use surehook_core::delivery::Delivery;
use surehook_core::replay::Replay;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::item::{Attributes, Key, number, text};
use super::{Erasure, Shard, Stored, Table, replays, subscriptions};
use crate::{Error, Result};

pub(super) const INDEX: &str = "due";

/// An item that the index named, as it is now. The index may be stale, so it may not be due.
#[allow(clippy::large_enum_variant)]
pub enum Chore {
    Delivery(Stored<Delivery>),
    Subscription(Stored<Subscription>),
    Replay(Stored<Replay>),
    Erasure(Stored<Erasure>),
}

/// What is due in one shard, longest overdue first.
pub struct DueWalk<'a> {
    table: &'a Table,
    shard: Shard,
    until: Time,
    start: Option<Attributes>,
    done: bool,
}

impl DueWalk<'_> {
    /// The next page, or `None` at the end. An item that cannot be read fails alone.
    pub async fn page(&mut self) -> Result<Option<Vec<Result<Chore>>>> {
        if self.done {
            return Ok(None);
        }
        let (entries, next) =
            self.table.due_entries(self.shard, Time::MIN..=self.until, self.start.take(), 100).await?;
        (self.done, self.start) = (next.is_none(), next);
        let keys: Vec<Key> = entries.iter().map(Key::of).collect();
        let fetched = self.table.fetch(keys.clone()).await?;
        let chore = |key: &Key| {
            Ok(match self.shard {
                Shard::Deliveries(_) => fetched.get(key)?.map(Chore::Delivery),
                _ if key.sk.starts_with(subscriptions::PREFIX) => fetched.get(key)?.map(Chore::Subscription),
                _ if key.sk.starts_with(replays::PREFIX) => fetched.get(key)?.map(Chore::Replay),
                _ => fetched.get(key)?.map(Chore::Erasure),
            })
        };
        Ok(Some(keys.iter().filter_map(|key| chore(key).transpose()).collect()))
    }
}

impl Table {
    pub fn due(&self, shard: Shard, until: Time) -> DueWalk<'_> {
        DueWalk { table: self, shard, until, start: None, done: false }
    }

    /// A page of the index, and where the next one starts.
    pub(super) async fn due_entries(
        &self,
        shard: Shard,
        due: RangeInclusive<Time>,
        start: Option<Attributes>,
        most: i32,
    ) -> Result<(Vec<Attributes>, Option<Attributes>)> {
        let request = (self.client.query().table_name(&self.name).index_name(INDEX))
            .key_condition_expression("due = :shard AND sweep BETWEEN :since AND :until")
            .expression_attribute_values(":shard", text(shard))
            .expression_attribute_values(":since", number(due.start().millis()))
            .expression_attribute_values(":until", number(due.end().millis()))
            .set_exclusive_start_key(start)
            .limit(most);
        let reply = self.call(request.send()).await.map_err(Error::during("query the due index"))?;
        Ok((reply.items.unwrap_or_default(), reply.last_evaluated_key))
    }
}
