//! `GetItem`, `BatchGetItem` and `Query`.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::{ConsumedCapacity, KeysAndAttributes, ReturnConsumedCapacity};

use crate::db::calls::Calls;
use crate::db::dynamo::connection::{SdkItem, TableClient, from_sdk, to_sdk};
use crate::db::dynamo::expression::Placeholders;
use crate::db::dynamo::schema::DUE_INDEX;
use crate::db::request::{KeyRange, Range, RangePage};
use crate::db::value::{Attributes, Key, number, text};
use crate::error::{Error, Result};
use crate::retry::back_off;

const MAX_BATCH_GET: usize = 100;
const READING: &str = "read from the table";

fn total_units(billed: impl IntoIterator<Item = ConsumedCapacity>) -> f64 {
    billed.into_iter().filter_map(|capacity| capacity.capacity_units).sum()
}

pub(crate) async fn get_item(db: &TableClient, key: &Key, calls: &Calls) -> Result<Option<Attributes>> {
    let request = (db.client.get_item().table_name(&db.table).set_key(Some(to_sdk(&key.attributes()))))
        .consistent_read(true)
        .return_consumed_capacity(ReturnConsumedCapacity::Total);
    let reply = calls.make(READING, Box::pin(request.send())).await?.map_err(Error::during(READING))?;
    calls.count_read(total_units(reply.consumed_capacity));
    Ok(reply.item.map(from_sdk))
}

pub(crate) async fn get_items(db: &TableClient, keys: &[Key], calls: &Calls) -> Result<Vec<Attributes>> {
    let mut wanted: Vec<SdkItem> = keys.iter().map(|key| to_sdk(&key.attributes())).collect();
    let mut found = Vec::new();
    let mut stalls = 0;
    let deadline = calls.deadline();
    while !wanted.is_empty() {
        let batch = wanted.split_off(wanted.len().saturating_sub(MAX_BATCH_GET));
        let batch = KeysAndAttributes::builder().set_keys(Some(batch)).consistent_read(true).build();
        let request = (db.client.batch_get_item().request_items(&db.table, batch.expect("has keys")))
            .return_consumed_capacity(ReturnConsumedCapacity::Total);
        let reply = calls.make(READING, Box::pin(request.send())).await?.map_err(Error::during(READING))?;
        calls.count_read(total_units(reply.consumed_capacity.unwrap_or_default()));

        let found_before = found.len();
        found.extend(reply.responses.into_iter().flat_map(HashMap::into_values).flatten().map(from_sdk));
        for unprocessed in reply.unprocessed_keys.into_iter().flat_map(HashMap::into_values) {
            wanted.extend(unprocessed.keys);
            // A reply also ends at 1 MB from one partition, which is progress and not a stall.
            stalls += u32::from(found.len() == found_before);
            if stalls > 0 && deadline.has_passed() {
                return Err(Error::new(READING, "it keeps leaving keys unprocessed"));
            }
            back_off(stalls).await;
        }
    }
    Ok(found)
}

pub(crate) async fn query(db: &TableClient, range: Range, calls: &Calls) -> Result<RangePage> {
    let mut placeholders = Placeholders::default();
    let request = (db.client.query().table_name(&db.table))
        .set_filter_expression(placeholders.condition(&range.filter))
        .scan_index_forward(!range.descending)
        .set_exclusive_start_key(range.start.as_ref().map(to_sdk))
        .limit(range.limit as i32);
    let (doing, request) = match range.keys {
        KeyRange::Table { pk, sort_keys } => {
            placeholders.define(":pk", text(pk));
            placeholders.define(":from", text(sort_keys.start()));
            placeholders.define(":to", text(sort_keys.end()));
            let request = (request.key_condition_expression("pk = :pk AND sk BETWEEN :from AND :to"))
                .consistent_read(true)
                .return_consumed_capacity(ReturnConsumedCapacity::Total);
            ("query the table", request)
        }
        KeyRange::DueIndex { shard, millis } => {
            placeholders.define(":shard", text(shard));
            placeholders.define(":since", number(*millis.start()));
            placeholders.define(":until", number(*millis.end()));
            let request = request.key_condition_expression("due = :shard AND sweep BETWEEN :since AND :until");
            ("query the due index", request.index_name(DUE_INDEX))
        }
    };
    let request =
        request.set_expression_attribute_names(placeholders.names).set_expression_attribute_values(placeholders.values);
    let reply = calls.make(doing, Box::pin(request.send())).await?.map_err(Error::during(doing))?;
    calls.count_read(total_units(reply.consumed_capacity));
    let items = reply.items.into_iter().flatten().map(from_sdk).collect();
    Ok(RangePage { items, next: reply.last_evaluated_key.map(from_sdk) })
}
