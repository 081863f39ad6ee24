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

pub(crate) async fn rows_and_items(
    sweep: &Sweep<'_>,
    rows: Vec<Stored<Delivery>>,
    set_aside: Vec<Stored<SetAside>>,
) -> Result<()> {
    let table = &sweep.services.table;
    crate::sweep::telling::notices(
        sweep,
        rows.iter().flat_map(|row| &row.untold).chain(set_aside.iter().flat_map(|one| &one.notices)).collect(),
    )
    .await?;
    Committer::new(sweep.services, &[]).commit_until_won(rows, &|_| Some(Step::ClearOutbox)).await?;
    try_join_all(set_aside.iter().map(|one| table.delete(&**one)).collect::<Vec<_>>()).await.map(drop)
}

/// They are dropped if the notice account has been taken out of the settings.
pub(crate) async fn notices(sweep: &Sweep<'_>, notices: Vec<&OperatorNotice>) -> Result<()> {
    if !notices.is_empty()
        && let Some(account) = crate::operator::notices::notice_account(&sweep.services).await?
    {
        crate::operator::notices::publish_notices(&sweep.services, &account, &notices).await?;
        sweep.count(|report| report.told += notices.len() as u64);
    }
    Ok(())
}
