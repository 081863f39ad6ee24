//! The records of imported rows. They are stored beside the account's subscriptions, and are erased with the account.

use surehook_core::import::row_record::RowRecord;
use surehook_core::value::ids::Tenant;

use crate::db::value::{Attributes, Key, id_in, text_in};
use crate::error::Result;
use crate::keys::tenant_partition;
use crate::table::Table;
use crate::table::item::{Item, Stored};

const PREFIX: &str = "imported#";

impl Item for RowRecord {
    fn key(&self) -> Key {
        Key { pk: tenant_partition(&self.tenant), sk: format!("{PREFIX}{}", self.subscription) }
    }
}

/// Returns the record that a subscription's item [implies](RowRecord::implied), without decoding the rest of the item.
pub(crate) fn implied_by(tenant: &Tenant, subscription: &Attributes) -> Option<RowRecord> {
    RowRecord::implied(tenant, &id_in(subscription, "id").ok()?, text_in(subscription, "url")?)
}

pub async fn list(table: &Table, tenant: &Tenant) -> Result<Vec<RowRecord>> {
    let records = table.query_prefix(tenant_partition(tenant), PREFIX).take(usize::MAX).await?;
    Ok(records.into_iter().map(Stored::into_inner).collect())
}

pub async fn save(table: &Table, record: &RowRecord) -> Result<()> {
    table.put(record).await
}
