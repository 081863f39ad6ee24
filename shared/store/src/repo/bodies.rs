//! Received bodies that are too large for one item. Each part has a partition of its own, since a
//! partition takes only 1 MB of writes a second.

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::inbound::log::StoredBody;
use surehook_core::value::ids::Seq;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::fresh;
use crate::table::Table;
use crate::table::item::Item;

/// The size of one part of a body. With a record's other fields, a part still fits an item's 400 KB.
pub const PART_BYTES: usize = 320 * 1024;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    body: StoredBody,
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

/// Stores a compressed body in parts. Each call stores a copy under a new id, so no part is ever overwritten.
pub async fn store(table: &Table, compressed: &[u8], stored_until: Time, now: Time) -> Result<StoredBody> {
    let body = StoredBody { id: fresh::seq(now), key: fresh::token(), parts: compressed.len().div_ceil(PART_BYTES) };
    let part = |(number, bytes): (usize, &[u8])| Part { body: body.clone(), number, bytes: bytes.into(), stored_until };
    let parts: Vec<Part> = compressed.chunks(PART_BYTES).enumerate().map(part).collect();
    try_join_all(parts.iter().map(|part| table.put(part)).collect::<Vec<_>>()).await?;
    Ok(body)
}

/// Returns the description of the stored body `id`, which its first part holds.
pub async fn get(table: &Table, id: &Seq) -> Result<Option<StoredBody>> {
    Ok(table.get::<Part>(&part_key(id, 0)).await?.map(|part| part.into_inner().body))
}

/// Returns the compressed bytes that were given to [`store`].
pub async fn read(table: &Table, body: &StoredBody) -> Result<Vec<u8>> {
    let keys: Vec<Key> = (0..body.parts).map(|number| part_key(&body.id, number)).collect();
    let fetched = table.fetch(keys.clone()).await?;
    let mut bytes = Vec::new();
    for key in &keys {
        let part = fetched.get::<Part>(key)?.ok_or_else(|| Error::new("read a body", "a part of it is gone"))?;
        bytes.extend(&part.bytes);
    }
    Ok(bytes)
}
