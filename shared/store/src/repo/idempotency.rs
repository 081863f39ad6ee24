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
    /// A hash of the caller, of what was called, and of the `Idempotency-Key`.
    pub digest: String,
    /// What is remembered of the call. It is encrypted, since the call's answer can hold a secret.
    pub sealed: Sealed,
    /// When the call is forgotten.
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

/// Returns the stored call with this digest, even if its `until` has passed.
pub async fn get(table: &Table, digest: &str) -> Result<Option<Stored<KeyedCall>>> {
    table.get(&call_key(digest)).await
}
