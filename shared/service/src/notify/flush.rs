//! Flushes outboxes: publishes the notices that wait for the operator, and then takes them off their items.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::operator::notice::OperatorNotice;
use surehook_store::error::Result;
use surehook_store::repo::outbox::DetachedNotices;
use surehook_store::table::item::Stored;

use crate::deliver::commit::Committer;
use crate::notify::outbox;
use crate::scheduler::sweep::Sweep;

/// Publishes the notices in the outboxes of `rows` and in the `detached` items. Then clears those outboxes, and deletes
/// the detached items.
pub(crate) async fn flush_rows_and_detached(
    sweep: &Sweep<'_>,
    rows: Vec<Stored<Delivery>>,
    detached: Vec<Stored<DetachedNotices>>,
) -> Result<()> {
    let mut pending: Vec<&OperatorNotice> = rows.iter().flat_map(|row| &row.outbox).collect();
    pending.extend(detached.iter().flat_map(|item| &item.notices));
    publish_notices(sweep, pending).await?;

    Committer::new(sweep.cx, &[]).commit_until_won(rows, &|_| Some(Step::ClearOutbox)).await?;
    try_join_all(detached.iter().map(|item| sweep.cx.table.delete(&**item)).collect::<Vec<_>>()).await?;
    Ok(())
}

/// Publishes `publish_notices` to the notice account. They are dropped if the settings no longer name a notice account.
pub(crate) async fn publish_notices(sweep: &Sweep<'_>, notices: Vec<&OperatorNotice>) -> Result<()> {
    if !notices.is_empty()
        && let Some(account) = outbox::notice_account(sweep.cx).await?
    {
        outbox::publish_notices(sweep.cx, &account, &notices).await?;
        sweep.update_report(|report| report.notices_flushed += notices.len() as u64);
    }
    Ok(())
}
