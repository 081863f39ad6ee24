//! [`Db`] on the table in memory. It fails as the store's own `Db` would, once that has retried what it can.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use rand::seq::SliceRandom;
use surehook_store::db::Db;
use surehook_store::db::calls::Calls;
use surehook_store::db::request::{Condition, Range, RangePage, Transacted, Write, Written};
use surehook_store::db::value::{Attributes, Key};
use surehook_store::error::{Error, Result};

use crate::simulation::cloud::faults::{CallKind, Fault};
use crate::simulation::cloud::item_rules::{Refusal, check};
use crate::simulation::cloud::table::{Change, How, TableName};
use crate::simulation::cloud::{Cloud, State, lambda};

const DOING: &str = "call the table";

pub(super) struct MemoryDb {
    pub cloud: Arc<Cloud>,
    pub table: TableName,
}

fn injected(_: Fault) -> Error {
    Error::new(DOING, "a fault was injected")
}

/// Whether the store's own `Db` makes `writes` in one request.
fn share_a_request(writes: &[Write]) -> bool {
    let is_statement = |write: &Write| matches!(write, Write::Insert { .. } | Write::Put { replaces: Some(_), .. });
    writes.len() > 1 && (writes.iter().all(is_statement) || writes.iter().all(is_plain_delete))
}

fn is_plain_delete(write: &Write) -> bool {
    matches!(write, Write::Delete { condition: Condition::Always, .. })
}

impl MemoryDb {
    async fn read<T>(&self, calls: &Calls, read: impl FnMut(&mut State) -> (T, f64)) -> Result<T> {
        let call = self.cloud.call(CallKind::Read, |_, _| {}, read);
        let (answer, units) = calls.make(DOING, call).await?.map_err(injected)?;
        calls.count_read(units);
        Ok(answer)
    }

    fn apply(&self, state: &mut State, write: &Write, is_in_batch: bool) -> Result<Written> {
        let refuses_itself = is_in_batch && matches!(write, Write::Insert { may_refuse_itself: true, .. });
        let table = state.table(self.table);
        // An `INSERT` statement looks at the key before it looks at the item.
        let meets_a_taken_key =
            || is_in_batch && matches!(write, Write::Insert { .. }) && table.item(&write.key()).is_some();
        let mut change = match table.prepare(write, !refuses_itself) {
            Ok(change) => change,
            Err(Refusal::Condition) => return Ok(Written::Refused),
            Err(Refusal::Invalid(_)) if meets_a_taken_key() => return Ok(Written::Refused),
            Err(Refusal::Invalid(why)) => return Err(Error::new(DOING, why)),
        };
        let written = match &change {
            Change { how: How::Update, new: Some(item), .. } => Written::Updated((**item).clone()),
            _ => Written::Done,
        };
        if is_in_batch && change.how == How::Delete {
            change.how = How::BulkDelete;
        }
        state.commit(self.table, change);
        Ok(written)
    }

    async fn write_alone(&self, write: &Write) -> Result<Written> {
        let struck = |state: &mut State, fault| {
            if fault == Fault::FailsBeforeActing && lambda::current().function == "sender" {
                state.ledger.excuse_row(&write.key());
            }
        };
        self.cloud.call(CallKind::Write, struck, |state| self.apply(state, write, false)).await.map_err(injected)?
    }

    /// What a batch has failed to write, or cannot say that it has written, is written again alone.
    async fn write_together(&self, writes: &[Write]) -> Vec<Result<Written>> {
        let write_most = |state: &mut State| {
            let write_one = |write| {
                let is_left_out = state.strikes(|rates| rates.error);
                let written = (!is_left_out).then(|| self.apply(state, write, true));
                written.filter(|_| !state.strikes(|rates| rates.error))
            };
            Vec::from_iter(writes.iter().map(write_one))
        };
        let answers = match self.cloud.call(CallKind::Write, |_, _| {}, write_most).await {
            Ok(answers) => answers,
            Err(fault) if writes.iter().all(is_plain_delete) => return vec![Err(injected(fault)); writes.len()],
            Err(_) => vec![None; writes.len()],
        };
        let settle = async |(write, answer): (&Write, Option<Result<Written>>)| match answer {
            Some(answer) => answer,
            None => self.write_alone(write).await,
        };
        join_all(Vec::from_iter(writes.iter().zip(answers).map(settle))).await
    }
}

#[async_trait]
impl Db for MemoryDb {
    async fn get(&self, keys: Vec<Key>, calls: &Calls) -> Result<Vec<Attributes>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        // DynamoDB reads each key of a batch at a moment of its own.
        let mut keys = keys;
        let is_torn = {
            let mut state = self.cloud.state();
            keys.shuffle(&mut state.random);
            keys.len() > 1 && state.strikes(|rates| rates.error * 3.0)
        };
        let later = keys.split_off(if is_torn { keys.len() / 2 } else { keys.len() });
        let mut items = self.read(calls, |state| state.table(self.table).get(&keys)).await?;
        if is_torn {
            items.extend(self.read(calls, |state| state.table(self.table).get(&later)).await?);
        }
        Ok(items)
    }

    async fn query(&self, range: Range, calls: &Calls) -> Result<RangePage> {
        let query = |state: &mut State| {
            let now = state.now();
            state.table(self.table).query(&range, now)
        };
        self.read(calls, query).await
    }

    async fn write(&self, writes: Vec<Write>, calls: &Calls) -> Vec<Result<Written>> {
        if share_a_request(&writes) {
            let written = calls.make(DOING, self.write_together(&writes)).await;
            return written.unwrap_or_else(|timed_out| vec![Err(timed_out); writes.len()]);
        }
        let alone = async |write| calls.make(DOING, self.write_alone(write)).await?;
        join_all(Vec::from_iter(writes.iter().map(alone))).await
    }

    async fn transact(&self, writes: Vec<Write>, calls: &Calls) -> Result<Transacted> {
        // The SDK's token keeps a transaction that is sent twice from being made twice.
        let mut is_made = false;
        let transact = |state: &mut State| {
            if is_made {
                return Ok(Transacted::Done);
            }
            // Every item is validated before any condition is looked at.
            for write in &writes {
                if let Write::Insert { item, .. } | Write::Put { item, .. } = write
                    && let Err(Refusal::Invalid(why)) = check(item)
                {
                    return Err(Error::new(DOING, why));
                }
            }
            let mut changes = Vec::new();
            for (index, write) in writes.iter().enumerate() {
                match state.table(self.table).prepare(write, true) {
                    Ok(change) => changes.push(change),
                    Err(Refusal::Condition) => return Ok(Transacted::RefusedAt(index)),
                    Err(Refusal::Invalid(why)) => return Err(Error::new(DOING, why)),
                }
            }
            changes.into_iter().for_each(|change| state.commit(self.table, change));
            is_made = true;
            Ok(Transacted::Done)
        };
        calls.make(DOING, self.cloud.call(CallKind::Write, |_, _| {}, transact)).await?.map_err(injected)?
    }
}
