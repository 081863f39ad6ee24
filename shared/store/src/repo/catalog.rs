//! The catalog of event types. Each has its definition and a summary, which one transaction writes.

use surehook_catalog::definition::{Definition, Summary};
use surehook_core::value::ids::EventType;

use crate::db::request::{Transacted, Write};
use crate::db::value::Key;
use crate::error::Result;
use crate::keys::NO_TENANT;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;
use crate::table::write::{insertion, overwrite};

const DEFINITION: &str = "type#";
const SUMMARY: &str = "name#";

fn partition() -> String {
    format!("types#{NO_TENANT}")
}

fn key(prefix: &str, name: &EventType) -> Key {
    Key { pk: partition(), sk: format!("{prefix}{name}") }
}

impl Item for Definition {
    fn key(&self) -> Key {
        key(DEFINITION, &self.name)
    }
}

impl Item for Summary {
    fn key(&self) -> Key {
        key(SUMMARY, &self.name)
    }
}

pub async fn get(table: &Table, name: &EventType) -> Result<Option<Stored<Definition>>> {
    table.get(&key(DEFINITION, name)).await
}

/// In the order of their names.
pub fn list<'t>(table: &'t Table, after: Option<&EventType>, descending: bool) -> RangeQuery<'t, Definition> {
    table.query_prefix(partition(), DEFINITION).in_order(descending).after(after.map(|name| key(DEFINITION, name).sk))
}

pub async fn summaries(table: &Table) -> Result<Vec<Summary>> {
    let all = table.query_prefix(partition(), SUMMARY).in_pages_of(2000).take(usize::MAX).await?;
    Ok(all.into_iter().map(Stored::into_inner).collect())
}

/// False if the type is no longer as `old` says.
pub async fn save(table: &Table, old: Option<&Stored<Definition>>, new: &Definition) -> Result<bool> {
    let summary = overwrite(&new.summary())?;
    match old {
        Some(old) => Ok(table.replace_with(old, new, Some(summary)).await?.is_some()),
        None => Ok(table.transact(vec![insertion(new)?, summary]).await? == Transacted::Done),
    }
}

pub async fn delete(table: &Table, name: &EventType) -> Result<()> {
    table.transact([DEFINITION, SUMMARY].map(|prefix| Write::delete(key(prefix, name))).into()).await.map(drop)
}
