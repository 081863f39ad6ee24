//! Sends the message for each delivery that is about to fall due, or whose message seems lost.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_store::table::item::Stored;

use crate::deliver::commit::{Committer, RowChange};
use crate::scheduler::sweep::{CHORES_AT_ONCE, Sweep};

/// The sweep looks at its deadline after each so many rows.
const ROWS_AT_ONCE: usize = 50;

/// Takes `step` on each of `rows` that it applies to. False if it has not seen to all of them.
///
/// Of overlapping sweeps, only the one whose write moves a row's due time sends its message.
pub(crate) async fn rows(sweep: &Sweep<'_>, rows: &[Stored<Delivery>], step: Step<'_>) -> bool {
    let committer = Committer::new(sweep.cx, &[]);
    let mut is_whole = true;
    let mut left = rows;
    while !left.is_empty() {
        let is_late = sweep.deadline.has_passed();
        if is_late && left.len() < rows.len() {
            return false;
        }
        // The first few are begun whatever the time, so that even a hurried sweep makes progress.
        let some =
            left.split_off(..left.len().min(if is_late { CHORES_AT_ONCE } else { ROWS_AT_ONCE })).unwrap_or_default();
        let change_of = |row| Some((row, RowChange::of(sweep.cx, row, step)?));
        let (before, changes): (Vec<&Stored<Delivery>>, _) = some.iter().filter_map(change_of).unzip();
        for (row, committed) in before.into_iter().zip(committer.commit(changes).await) {
            match sweep.checked(committed) {
                None => is_whole = false,
                Some(Some(_)) if matches!(step, Step::Sweep) => {
                    let is_rescue = row.waiting().is_some_and(|waiting| waiting.queued);
                    sweep.count(|report| *if is_rescue { &mut report.rescued } else { &mut report.woken } += 1);
                }
                Some(_) => {}
            }
        }
    }
    is_whole
}
