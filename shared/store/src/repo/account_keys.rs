//! An account's API keys, and the sign-ins behind its links and tokens.

use surehook_core::account::AccountKey;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::tenant_partition;
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::query::RangeQuery;

fn api_key_key(tenant: &Tenant, id: &Uid) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("key#{id}") }
}

/// Returns the key of a sign-in. Sign-ins have a prefix of their own, so that listing the API keys does not read them.
fn sign_in_key(tenant: &Tenant, id: &Uid) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("signin#{id}") }
}

impl Item for AccountKey {
    fn key(&self) -> Key {
        if self.expires_at.is_some() {
            sign_in_key(&self.tenant, &self.id)
        } else {
            api_key_key(&self.tenant, &self.id)
        }
    }

    fn expires(&self) -> Option<Time> {
        self.expires_at.map(|end| self.look.stored_until(end))
    }
}

/// Deletes an API key. Returns false if there is no such key.
pub async fn delete_key(table: &Table, tenant: &Tenant, id: &Uid) -> Result<bool> {
    table.delete_if_there(&api_key_key(tenant, id)).await
}

pub async fn get_key(table: &Table, tenant: &Tenant, id: &Uid) -> Result<Option<Stored<AccountKey>>> {
    table.get(&api_key_key(tenant, id)).await
}

/// Reads the sign-in `id`, which may have expired.
pub async fn sign_in(table: &Table, tenant: &Tenant, id: &Uid) -> Result<Option<Stored<AccountKey>>> {
    table.get(&sign_in_key(tenant, id)).await
}

/// Queries the tenant's sign-ins, including expired ones that DynamoDB has not removed yet.
pub fn sign_ins<'t>(table: &'t Table, tenant: &Tenant) -> RangeQuery<'t, AccountKey> {
    table.query_prefix(tenant_partition(tenant), "signin#")
}

pub fn list_keys<'t>(table: &'t Table, tenant: &Tenant, after: Option<&Uid>) -> RangeQuery<'t, AccountKey> {
    table.query_prefix(tenant_partition(tenant), "key#").after(after.map(|id| api_key_key(tenant, id).sk))
}
