//! A slice of a purge, which removes what an account stored under a longer retention.

use surehook_core::purge::Purge;
use surehook_store::Result;
use surehook_store::table::Stored;

use super::worker::Worker;

impl Worker {
    /// True if it can go on at once.
    pub(super) async fn purge(&self, purge: &Stored<Purge>) -> Result<bool> {
        let table = &self.services.table;
        let Some(account) = table.account_of(&purge.account, &purge.tenant).await? else {
            return table.delete(&**purge).await.map(|()| false);
        };
        // The stack's default may have been raised again, without a call for this account.
        let account = self.services.with_retention_noted(&account);
        let before = account.retentions.purge_before(self.services.now());
        let place = table.purge_slice(purge, before).await?;
        let has_more = place.is_some();
        match purge.after_slice(place, &account, before, self.services.now()) {
            Some(next) => Ok(table.replace(purge, &next).await?.is_some() && has_more),
            None => table.delete(&**purge).await.map(|()| false),
        }
    }
}
