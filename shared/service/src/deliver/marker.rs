//! The sweeper's check of a [marker](surehook_core::delivery::marker) that format 3 has left.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::marker::Marker;
use surehook_core::delivery::step::Step;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::deliver::wake;
use crate::scheduler::sweep::Sweep;

/// Gives each row that `marker` stands for an entry in the due index, and then deletes the marker. If that takes several
/// sweeps, each meets only the rows that are left.
pub(crate) async fn check(sweep: &Sweep<'_>, marker: Stored<Marker>) -> Result<()> {
    let mut handled_all = true;
    for mut query in repo::markers::rows(&sweep.cx.table, &marker) {
        while query.has_more() {
            let page = query.page_of_results().await?;
            handled_all &= page.iter().all(Result::is_ok);
            let rows = page.into_iter().filter_map(|row| sweep.ok_or_log(row));

            // A row that was written late is not due yet.
            let (due, not_due): (Vec<Stored<Delivery>>, _) = rows.partition(|row| row.is_due_for_sweep(sweep.cx.now()));
            handled_all &= wake::take_step(sweep, &not_due, Step::Index).await;
            handled_all &= wake::take_step(sweep, &due, Step::Sweep).await;
            if !handled_all && sweep.deadline.has_passed() {
                return Ok(());
            }
        }
    }
    if handled_all {
        repo::markers::delete(&sweep.cx.table, &marker).await?;
    }
    Ok(())
}
