//! Many writes in one request, since a request costs far more CPU than an item in it.
//!
//! `BatchWriteItem` takes no conditions, and a transaction costs double. So conditional writes go as a batch of PartiQL
//! statements. Each succeeds or fails alone, and is billed as the `PutItem` that it stands for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write as _;

use aws_sdk_dynamodb::types::{
    BatchStatementErrorCodeEnum as Code, BatchStatementRequest, BatchStatementResponse, DeleteRequest, WriteRequest,
};
use futures::future::join_all;
use serde_dynamo::AttributeValue;

use crate::clock::Deadline;
use crate::db::calls::Calls;
use crate::db::dynamo::connection::{TableClient, to_sdk};
use crate::db::dynamo::read::get_item;
use crate::db::dynamo::write::{WRITING, write_alone};
use crate::db::request::{Condition, Write, Written};
use crate::db::value::{Attributes, ETAG, Key};
use crate::error::{Error, Result};
use crate::retry::back_off;

const DELETING: &str = "delete from the table";

/// Makes `writes` in one request if they can share one, and otherwise side by side in a request each.
pub(crate) async fn write_all(db: &TableClient, writes: &[Write], calls: &Calls) -> Vec<Result<Written>> {
    // DynamoDB refuses a batch that names a key twice.
    let has_distinct_keys = || HashSet::<Key>::from_iter(writes.iter().map(Write::key)).len() == writes.len();
    if writes.len() > 1 && has_distinct_keys() {
        if writes.iter().all(|write| matches!(write, Write::Delete { condition: Condition::Always, .. })) {
            return vec![delete_all(db, writes, calls).await.map(|()| Written::Done); writes.len()];
        }
        if let Some(statements) = writes.iter().map(|write| statement(&db.table, write)).collect() {
            return execute_all(db, writes, statements, calls).await;
        }
    }
    join_all(Vec::from_iter(writes.iter().map(|write| write_alone(db, write, calls)))).await
}

/// Returns the statement that stands for `write`, or `None` if no statement can. Only the names of the table and of
/// attributes go into the text. Every value is a parameter.
fn statement(table: &str, write: &Write) -> Option<BatchStatementRequest> {
    let (text, values) = match write {
        Write::Insert { item, .. } => insert_statement(table, item),
        Write::Put { item, replaces: Some(old), .. } => update_statement(table, old, item),
        _ => return None,
    };
    let values = values.into_iter().map(|value| value.clone().into()).collect();
    Some(BatchStatementRequest::builder().statement(text).set_parameters(Some(values)).build().expect("has a text"))
}

fn insert_statement<'a>(table: &str, item: &'a Attributes) -> (String, Vec<&'a AttributeValue>) {
    let mut text = format!("INSERT INTO \"{table}\" VALUE {{");
    item.keys().for_each(|name| text.extend(["'", name, "':?,"]));
    text.pop();
    (text + "}", item.values().collect())
}

/// PartiQL cannot replace a whole item, so this writes the difference between `old` and `new`.
/// The difference gives `new` only if the stored item is still `old`, so the statement requires the old etag.
fn update_statement<'a>(table: &str, old: &'a Attributes, new: &'a Attributes) -> (String, Vec<&'a AttributeValue>) {
    let mut text = format!("UPDATE \"{table}\"");
    let mut values = Vec::new();
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
    for name in names.into_iter().filter(|name| old.get(*name) != new.get(*name)) {
        _ = match new.get(name) {
            Some(_) => write!(text, " SET \"{name}\"=?"),
            None => write!(text, " REMOVE \"{name}\""),
        };
        values.extend(new.get(name));
    }
    values.extend([&new["pk"], &new["sk"], &old[ETAG]]);
    (format!("{text} WHERE pk=? AND sk=? AND {ETAG}=?"), values)
}

/// Returns why a statement failed, or `None` if it was carried out or only its condition did not hold.
fn failure_of(answer: &BatchStatementResponse) -> Option<String> {
    let error = answer.error.as_ref()?;
    let is_refusal = matches!(error.code, Some(Code::DuplicateItem | Code::ConditionalCheckFailed));
    (!is_refusal).then(|| format!("{}: {}", error.code().map_or("", Code::as_str), error.message().unwrap_or_default()))
}

async fn execute_all(
    db: &TableClient,
    writes: &[Write],
    statements: Vec<BatchStatementRequest>,
    calls: &Calls,
) -> Vec<Result<Written>> {
    // One time-out for the batch and what follows it, so that no write lands later than a lone one could.
    let deadline = calls.deadline();
    let request = db.client.batch_execute_statement().set_statements(Some(statements));
    let reply = calls.make(WRITING, Box::pin(request.send())).await;
    let answers = reply.and_then(|reply| Ok(reply.map_err(Error::during(WRITING))?.responses.unwrap_or_default()));

    let failure = match &answers {
        Ok(answers) => answers.iter().find_map(failure_of),
        Err(error) => Some(error.to_string()),
    };
    if let Some(error) = failure {
        tracing::warn!(error, "a batch failed, or part of one; its items go one by one");
    }

    let mut answers = answers.unwrap_or_default().into_iter();
    join_all(Vec::from_iter(writes.iter().map(|write| settle(db, write, answers.next(), deadline, calls)))).await
}

/// Turns a statement's answer into the result of its write. If the answer does not tell, the write is made alone.
async fn settle(
    db: &TableClient,
    write: &Write,
    answer: Option<BatchStatementResponse>,
    deadline: Deadline,
    calls: &Calls,
) -> Result<Written> {
    // The SDK retries a throttled request, but not a throttled statement in a request that was answered.
    let is_refused = answer.filter(|answer| failure_of(answer).is_none()).map(|answer| answer.error.is_some());
    match (is_refused, write) {
        (Some(false), _) => Ok(Written::Done),
        (Some(true), Write::Insert { may_refuse_itself: true, .. }) => Ok(Written::Refused),
        // If the SDK repeated the batch, the key was taken by this very write.
        (Some(true), Write::Insert { item, .. }) => {
            let stored = get_item(db, &write.key(), calls).await?;
            let is_own = stored.is_some_and(|stored| stored.get(ETAG) == item.get(ETAG));
            Ok(if is_own { Written::Done } else { Written::Refused })
        }
        // A put whose item has another etag by now may still fulfil its own condition.
        (Some(true) | None, _) => {
            let alone = tokio::time::timeout(deadline.left(), write_alone(db, write, calls)).await;
            alone.map_err(Error::during(WRITING))?
        }
    }
}

async fn delete_all(db: &TableClient, deletes: &[Write], calls: &Calls) -> Result<()> {
    let request_for = |write: &Write| {
        let delete = DeleteRequest::builder().set_key(Some(to_sdk(&write.key().attributes())));
        WriteRequest::builder().delete_request(delete.build().expect("has a key")).build()
    };
    let mut unprocessed = HashMap::from([(db.table.clone(), deletes.iter().map(request_for).collect())]);
    let deadline = calls.deadline();
    for pauses in (0..).take_while(|_| !deadline.has_passed()) {
        let request = db.client.batch_write_item().set_request_items(Some(unprocessed));
        let reply = calls.make(DELETING, Box::pin(request.send())).await?.map_err(Error::during(DELETING))?;
        unprocessed = reply.unprocessed_items.unwrap_or_default();
        if unprocessed.is_empty() {
            return Ok(());
        }
        back_off(pauses).await;
    }
    Err(Error::new(DELETING, "it keeps leaving keys unprocessed"))
}
