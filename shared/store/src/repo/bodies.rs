//! Received bodies that are too large for one item. Each part has a partition of its own, since a
//! partition takes only 1 MB of writes a second.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::inbound::log::KeptBody;
use surehook_core::value::ids::Seq;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::fresh;
use crate::table::Table;
use crate::table::item::Item;

/// With a record's other fields, it still fits an item's 400 KB.
pub const PART_BYTES: usize = 320 * 1024;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    body: KeptBody,
    number: usize,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    stored_until: Time,
}

fn part_key(body: &Seq, number: usize) -> Key {
    Key { pk: format!("B#{body}#{number}"), sk: "part".into() }
}

impl Item for Part {
    fn key(&self) -> Key {
        part_key(&self.body.id, self.number)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

/// Each call stores a copy of its own, so no part is ever written over.
pub async fn store(table: &Table, compressed: &[u8], stored_until: Time, now: Time) -> Result<KeptBody> {
    let body = KeptBody { id: fresh::seq(now), key: fresh::token(), parts: compressed.len().div_ceil(PART_BYTES) };
    let part = |(number, bytes): (usize, &[u8])| Part { body: body.clone(), number, bytes: bytes.into(), stored_until };
    let parts: Vec<Part> = compressed.chunks(PART_BYTES).enumerate().map(part).collect();
    try_join_all(parts.iter().map(|part| table.put(part)).collect::<Vec<_>>()).await?;
    Ok(body)
}

pub async fn get(table: &Table, id: &Seq) -> Result<Option<KeptBody>> {
    Ok(table.get::<Part>(&part_key(id, 0)).await?.map(|part| part.into_inner().body))
}

/// What was given to [`keep_body`].
pub async fn read(table: &Table, body: &KeptBody) -> Result<Vec<u8>> {
    let keys: Vec<Key> = (0..body.parts).map(|number| part_key(&body.id, number)).collect();
    let (fetched, mut bytes) = (table.fetch(keys.clone()).await?, Vec::new());
    for key in &keys {
        let part = fetched.get::<Part>(key)?.ok_or_else(|| Error::new("read a body", "a part of it is gone"))?;
        bytes.extend(&part.bytes);
    }
    Ok(bytes)
}
