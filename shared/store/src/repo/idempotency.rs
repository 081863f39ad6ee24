//! What is remembered of a call that came with an `Idempotency-Key`.

use serde::{Deserialize, Serialize};
use surehook_core::subscription::Sealed;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::table::Table;
use crate::table::item::{Item, Stored};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyedCall {
    /// A hash of who called what, and of the key.
    pub digest: String,
    /// Its answer can hold a secret.
    pub sealed: Sealed,
    pub until: Time,
}

fn call_key(digest: &str) -> Key {
    Key { pk: format!("C#{digest}"), sk: "call".into() }
}

impl Item for KeyedCall {
    fn key(&self) -> Key {
        call_key(&self.digest)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.until)
    }
}

/// It may be past its time.
pub async fn get(table: &Table, digest: &str) -> Result<Option<Stored<KeyedCall>>> {
    table.get(&call_key(digest)).await
}
