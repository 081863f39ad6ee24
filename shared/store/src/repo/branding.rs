//! The operator's branding, and its logo.

use serde::{Deserialize, Serialize};
use surehook_core::operator::branding::{Branding, Logo};

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::operator_partition;
use crate::table::Table;
use crate::table::item::{Item, Stored};

fn key(name: &str) -> Key {
    Key { pk: operator_partition(), sk: name.into() }
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredLogo {
    #[serde(with = "serde_bytes")]
    png: Vec<u8>,
}

impl Item for Branding {
    fn key(&self) -> Key {
        key("branding")
    }
}

impl Item for StoredLogo {
    fn key(&self) -> Key {
        key("logo")
    }
}

pub async fn get(table: &Table) -> Result<Option<Stored<Branding>>> {
    table.get(&key("branding")).await
}

pub async fn logo(table: &Table) -> Result<Option<Logo>> {
    Ok(table.get::<StoredLogo>(&key("logo")).await?.map(|stored| Logo(stored.item.png)))
}

/// Stores `logo`, or deletes the stored logo if `logo` is `None`.
pub async fn save_logo(table: &Table, logo: Option<&Logo>) -> Result<()> {
    match logo {
        Some(logo) => table.put(&StoredLogo { png: logo.0.clone() }).await,
        None => table.delete_at(&key("logo")).await,
    }
}
