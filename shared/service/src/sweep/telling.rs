//! Publishes the notices that wait for the operator, and then takes them off their items.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::operator_notice::OperatorNotice;
use surehook_store::Result;
use surehook_store::table::{SetAside, Stored};

use super::run::Sweep;

impl Sweep<'_> {
    pub(super) async fn tell_of(&self, rows: Vec<Stored<Delivery>>, set_aside: Vec<Stored<SetAside>>) -> Result<()> {
        let table = &self.services.table;
        self.tell(
            rows.iter().flat_map(|row| &row.untold).chain(set_aside.iter().flat_map(|one| &one.notices)).collect(),
        )
        .await?;
        try_join_all(rows.iter().map(|row| table.modify(row, |row| row.untold.clear())).collect::<Vec<_>>()).await?;
        try_join_all(set_aside.iter().map(|one| table.delete(&**one)).collect::<Vec<_>>()).await.map(drop)
    }

    /// They are dropped if the notice account has been taken out of the settings.
    pub(super) async fn tell(&self, notices: Vec<&OperatorNotice>) -> Result<()> {
        if !notices.is_empty()
            && let Some(account) = self.services.notice_account().await?
        {
            self.services.tell(&account, &notices).await?;
            self.count(|report| report.told += notices.len() as u64);
        }
        Ok(())
    }
}
