//! Publishes the notices that wait for the operator, and then takes them off their items.

use futures::future::try_join_all;
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::step::Step;
use surehook_core::operator::operator_notice::OperatorNotice;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::table::untold::SetAside;

use crate::deliver::commit::Committer;
use crate::sweep::run::Sweep;

impl Sweep<'_> {
    pub(crate) async fn tell_of(&self, rows: Vec<Stored<Delivery>>, set_aside: Vec<Stored<SetAside>>) -> Result<()> {
        let table = &self.services.table;
        self.tell(
            rows.iter().flat_map(|row| &row.untold).chain(set_aside.iter().flat_map(|one| &one.notices)).collect(),
        )
        .await?;
        Committer::new(self.services, &[]).commit_until_won(rows, &|_| Some(Step::ClearOutbox)).await?;
        try_join_all(set_aside.iter().map(|one| table.delete(&**one)).collect::<Vec<_>>()).await.map(drop)
    }

    /// They are dropped if the notice account has been taken out of the settings.
    pub(crate) async fn tell(&self, notices: Vec<&OperatorNotice>) -> Result<()> {
        if !notices.is_empty()
            && let Some(account) = self.services.notice_account().await?
        {
            self.services.tell(&account, &notices).await?;
            self.count(|report| report.told += notices.len() as u64);
        }
        Ok(())
    }
}
