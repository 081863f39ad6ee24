//! The sweeper's wake messages, for each delivery that is about to fall due, or whose message seems lost.

use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_store::table::item::Stored;

use crate::deliver::commit::{Committer, RowChange};
use crate::scheduler::sweep::{CHORES_AT_ONCE, Sweep};
use crate::subscription::behind;

/// How many rows are committed between two checks of the sweep's deadline.
const ROWS_AT_ONCE: usize = 50;

/// Takes `step` on each of `rows` that it applies to. Returns false if a write failed, or if time ran out first.
///
/// If sweeps overlap, only the sweep whose write moves a row's due time sends the row's message.
pub(crate) async fn take_step(sweep: &Sweep<'_>, rows: &[Stored<Delivery>], step: Step<'_>) -> bool {
    let committer = Committer::new(sweep.cx, &[]);
    let mut handled_all = true;
    let mut remaining = rows;
    while !remaining.is_empty() {
        // A few rows are handled even past the deadline, so that every sweep makes progress.
        let is_late = sweep.deadline.has_passed();
        let has_made_progress = remaining.len() < rows.len();
        if is_late && has_made_progress {
            return false;
        }
        let chunk_size = if is_late { CHORES_AT_ONCE } else { ROWS_AT_ONCE };
        let (chunk, rest) = remaining.split_at(chunk_size.min(remaining.len()));
        remaining = rest;

        let change_of = |row| Some((row, RowChange::for_step(sweep.cx, row, step)?));
        let (old_rows, changes): (Vec<&Stored<Delivery>>, _) = chunk.iter().filter_map(change_of).unzip();
        for (old_row, committed) in old_rows.into_iter().zip(committer.commit(changes).await) {
            let Some(stored) = sweep.ok_or_log(committed) else {
                handled_all = false;
                continue;
            };
            if stored.is_some() && matches!(step, Step::Sweep) {
                count_message(sweep, old_row);
                // If no sender gets to the row, only the sweeper can tell that it is late.
                behind::note_if_late(sweep.cx, old_row, sweep.cx.now()).await;
            }
        }
    }
    handled_all
}

/// Counts the message that the sweep has sent for `old_row`. It is a rescue if the row already had a message queued.
fn count_message(sweep: &Sweep<'_>, old_row: &Delivery) {
    let is_rescue = old_row.waiting().is_some_and(|waiting| waiting.has_message);
    if is_rescue {
        sweep.update_report(|report| report.rescued += 1);
    } else {
        sweep.update_report(|report| report.woken += 1);
    }
}
