//! The records of imported rows. They stand beside the account's subscriptions, and are erased with the account.

use surehook_core::ids::Tenant;
use surehook_core::import_plan::RowRecord;

use crate::Result;
use crate::table::accounts::tenant_partition;
use crate::table::item::{Attributes, Key, id_in};
use crate::table::{Item, Stored, Table};

const PREFIX: &str = "imported#";

impl Item for RowRecord {
    fn key(&self) -> Key {
        Key { pk: tenant_partition(&self.tenant), sk: format!("{PREFIX}{}", self.subscription) }
    }
}

/// [`RowRecord::implied`] by a subscription's item, which need not be readable.
pub(super) fn implied_by(tenant: &Tenant, subscription: &Attributes) -> Option<RowRecord> {
    RowRecord::implied(tenant, &id_in(subscription, "id").ok()?, subscription.get("url")?.as_s().ok()?)
}

impl Table {
    pub async fn row_records(&self, tenant: &Tenant) -> Result<Vec<RowRecord>> {
        let records = self.walk_prefix(tenant_partition(tenant), PREFIX).take(usize::MAX).await?;
        Ok(records.into_iter().map(Stored::into_inner).collect())
    }

    pub async fn save_row_record(&self, record: &RowRecord) -> Result<()> {
        self.put(record).await
    }
}
