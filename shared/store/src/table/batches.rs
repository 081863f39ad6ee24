//! Many conditional writes in one call, since a call costs far more CPU than an item.
//!
//! `BatchWriteItem` takes no conditions and a transaction costs double, so a batch is of PartiQL
//! statements. Each succeeds or fails alone, and is billed as the `PutItem` that it stands for.

use std::collections::HashSet;
use std::fmt::Write as _;

use aws_sdk_dynamodb::types::{BatchStatementErrorCodeEnum as Code, BatchStatementRequest, BatchStatementResponse};
use futures::StreamExt;
use futures::future::join_all;
use surehook_core::delivery::Delivery;
use tokio::time::{Instant, timeout_at};

use super::item::{Attributes, Key, encode, new_stamp, number, text};
use super::writes::KEY_IS_FREE;
use super::{Item, Stored, Table};
use crate::{Error, Result};

const MAX_STATEMENTS: usize = 25;
/// Bounds the memory of a large fan-out, whose items are encoded only as their batch starts.
const BATCHES_AT_ONCE: usize = 16;
/// All that a step can change in a delivery's item. PartiQL cannot replace a whole one.
const STEPPED: [&str; 10] = ["v", "stamp", "wake", "state", "attempts", "filed", "channels", "due", "sweep", "ttl"];
/// What a step can add to it besides, and never takes away.
const ADDED: [&str; 4] = ["canceled", "erased", "untold", "heldMs"];

#[derive(Clone, Copy)]
enum Condition {
    /// If the key is taken, one more read tells whether this very write took it.
    KeyIsFree,
    /// The same without that read, for a caller that does not care who took the key.
    KeyIsFreeNoReadBack,
    /// Not the stamp, because a rescue meanwhile must not void an attempt.
    WakeIs(u32),
}

struct Write<'a, T> {
    item: &'a T,
    condition: Condition,
    stamp: String,
    /// For when it is written alone, as a whole item.
    unknown: Attributes,
}

impl<'a, T: Item> Write<'a, T> {
    fn new(item: &'a T, condition: Condition) -> Self {
        Self { item, condition, stamp: new_stamp(), unknown: Attributes::new() }
    }

    /// Only attribute names and the table's go into the text. Every value is a parameter.
    fn statement(&self, table: &str) -> Result<BatchStatementRequest> {
        let mut item: Attributes = encode(self.item, &self.stamp)?;
        let (text, values) = match self.condition {
            Condition::KeyIsFree | Condition::KeyIsFreeNoReadBack => {
                let mut text = format!("INSERT INTO \"{table}\" VALUE {{");
                item.keys().for_each(|name| text.extend(["'", name, "':?,"]));
                text.pop();
                (text + "}", item.into_values().collect())
            }
            Condition::WakeIs(wake) => {
                let mut text = format!("UPDATE \"{table}\"");
                let (mut set, unset): (Vec<&str>, _) = STEPPED.iter().partition(|name| item.contains_key(**name));
                set.extend(ADDED.iter().filter(|name| item.contains_key(**name)));
                set.iter().for_each(|name| _ = write!(text, " SET \"{name}\"=?"));
                unset.iter().for_each(|name| _ = write!(text, " REMOVE \"{name}\""));
                let values = set.iter().chain(&["pk", "sk"]).filter_map(|name| item.remove(*name));
                (text + " WHERE pk=? AND sk=? AND wake=?", values.chain([number(wake)]).collect())
            }
        };
        Ok(BatchStatementRequest::builder().statement(text).set_parameters(Some(values)).build().expect("has a text"))
    }
}

impl<'a> Write<'a, Delivery> {
    fn step(next: &'a Delivery) -> Self {
        Self::new(next, Condition::WakeIs(next.wake - 1))
    }
}

/// Why a statement was not carried out, unless its condition is why.
fn failure_of(answer: &BatchStatementResponse) -> Option<String> {
    let error = answer.error.as_ref()?;
    let is_refusal = matches!(error.code, Some(Code::DuplicateItem | Code::ConditionalCheckFailed));
    (!is_refusal).then(|| format!("{}: {}", error.code().map_or("", Code::as_str), error.message().unwrap_or_default()))
}

impl Table {
    /// [`insert`](Self::insert) for each of `items`. True for those that this call wrote.
    pub async fn insert_all<T: Item>(&self, items: &[&T]) -> Vec<Result<bool>> {
        self.write_all(&items.iter().map(|item| Write::new(*item, Condition::KeyIsFree)).collect::<Vec<_>>()).await
    }

    /// [`insert_all`](Self::insert_all) without a read for each key that is taken. So `None` can also
    /// mean that the SDK repeated this call, and its first try took the key.
    pub async fn insert_missing<T: Item>(&self, items: &[&T]) -> Vec<Result<Option<Stored<T>>>> {
        let writes: Vec<_> = items.iter().map(|item| Write::new(*item, Condition::KeyIsFreeNoReadBack)).collect();
        let written = self.write_all(&writes).await;
        let stored = |Write { item, stamp, unknown, .. }: Write<'_, T>| Stored { item: item.clone(), stamp, unknown };
        writes.into_iter().zip(written).map(|(write, written)| Ok(written?.then(|| stored(write)))).collect()
    }

    /// Stores each row that has taken a step, unless another step from the same wake number won.
    /// True for those that this call wrote.
    pub async fn save_steps(&self, steps: &[&Stored<Delivery>]) -> Vec<Result<bool>> {
        let writes = steps.iter().map(|next| Write { unknown: next.unknown.clone(), ..Write::step(next) });
        self.write_all(&writes.collect::<Vec<_>>()).await
    }

    /// [`save_steps`](Self::save_steps) for one row.
    pub async fn save_step(&self, next: &Stored<Delivery>) -> Result<bool> {
        self.save_steps(&[next]).await.pop().expect("a result for each step")
    }

    /// [`save_step`](Self::save_step), but it may drop the fields that a later version wrote.
    pub async fn step(&self, next: &Delivery) -> Result<bool> {
        self.step_all(&[next]).await.pop().expect("a result for each step")
    }

    /// [`step`](Self::step) for each of `steps`.
    pub async fn step_all(&self, steps: &[&Delivery]) -> Vec<Result<bool>> {
        self.write_all(&steps.iter().map(|next| Write::step(next)).collect::<Vec<_>>()).await
    }

    async fn write_all<T: Item>(&self, writes: &[Write<'_, T>]) -> Vec<Result<bool>> {
        let batches: Vec<_> = writes.chunks(MAX_STATEMENTS).map(|batch| self.write_batch(batch)).collect();
        futures::stream::iter(batches).buffered(BATCHES_AT_ONCE).concat().await
    }

    async fn write_batch<T: Item>(&self, writes: &[Write<'_, T>]) -> Vec<Result<bool>> {
        // DynamoDB refuses a batch that names a key twice. A lone write is a `PutItem`, which is all that
        // the API's role allows for a step.
        let keys: HashSet<Key> = writes.iter().map(|write| write.item.key()).collect();
        if keys.len() < writes.len().max(2) {
            return join_all(writes.iter().map(|write| self.write_alone(write)).collect::<Vec<_>>()).await;
        }
        // One time-out for the batch and what follows it, so that no write lands later than a lone one could.
        let deadline = Instant::now() + self.call_deadline().left();
        let answers = self.execute(writes).await;
        let failure = match &answers {
            Ok(answers) => answers.iter().find_map(failure_of),
            Err(error) => Some(error.to_string()),
        };
        failure.inspect(|error| tracing::warn!(error, "a batch failed, or part of one; its items go one by one"));
        let mut answers = answers.unwrap_or_default().into_iter();
        join_all(writes.iter().map(|write| self.settle(write, answers.next(), deadline)).collect::<Vec<_>>()).await
    }

    async fn execute<T: Item>(&self, writes: &[Write<'_, T>]) -> Result<Vec<BatchStatementResponse>> {
        let statements = writes.iter().map(|write| write.statement(&self.name)).collect::<Result<_>>()?;
        let reply = self.call(self.client.batch_execute_statement().set_statements(Some(statements)).send()).await;
        Ok(reply.map_err(Error::during("write to the table"))?.responses.unwrap_or_default())
    }

    async fn settle<T: Item>(
        &self,
        write: &Write<'_, T>,
        answer: Option<BatchStatementResponse>,
        deadline: Instant,
    ) -> Result<bool> {
        let Some(answer) = answer.filter(|answer| failure_of(answer).is_none()) else {
            // The SDK retries a throttled call, but not a throttled statement in an answered one.
            let alone = timeout_at(deadline, self.write_alone(write)).await;
            return alone.map_err(Error::during("write to the table"))?;
        };
        if answer.error.is_none() || matches!(write.condition, Condition::KeyIsFreeNoReadBack) {
            return Ok(answer.error.is_none());
        }
        // If the SDK repeated the batch, what refused it is its own first try.
        let found = self.get_attributes(&write.item.key()).await?;
        Ok(found.is_some_and(|item| item.get("stamp") == Some(&text(&write.stamp))))
    }

    async fn write_alone<T: Item>(&self, Write { item, condition, stamp, unknown }: &Write<'_, T>) -> Result<bool> {
        let (condition, was) = match condition {
            Condition::KeyIsFree | Condition::KeyIsFreeNoReadBack => (KEY_IS_FREE, None),
            Condition::WakeIs(wake) => ("wake = :was", Some(number(*wake))),
        };
        self.put_stamped(*item, stamp, unknown, condition, was).await
    }
}
