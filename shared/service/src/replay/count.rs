//! Counting at once what a bulk replay would send.

use surehook_core::job::replay::{Replay, ReplayStatus};
use surehook_core::job::selection::NewReplay;
use surehook_core::subscription::Subscription;
use surehook_core::value::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::table::item::Stored;

use crate::budget::{HISTORY_UNITS, ReadBudget};
use crate::caller::Caller;
use crate::failure::Result;
use crate::replay::choose::ReplayTarget;
use crate::replay::job;
use crate::scheduler::worker::Worker;

/// The most events that a page counts.
const MAX_COUNTED: u64 = 1000;
/// A small event costs two units to count, with its row.
const COUNT_UNITS: u64 = 2 * MAX_COUNTED;

/// A dry run that is not stored. If it is still `Running`, there is more to count.
pub async fn dry_run(caller: &Caller, subscription: &Stored<Subscription>, new: NewReplay) -> Result<Replay> {
    let selection = new.selection(caller.cx.now())?;
    let mut replay = Replay { dry_run: true, ..Replay::new(caller.cx.new_ids().seq, subscription, selection) };
    let to = ReplayTarget {
        account: (*caller.account).clone(),
        subscription: subscription.clone(),
        policy: caller.policy.clone(),
        format: caller.format_for(subscription.format.as_ref()).clone(),
    };
    let (budget, deadline) = (ReadBudget::new(&caller.cx.table, COUNT_UNITS), Deadline::after(seconds(4)));
    let worker = Worker::new(&caller.cx, deadline);
    let mut left = MAX_COUNTED;
    while replay.status == ReplayStatus::Running && left > 0 && !budget.is_spent() && !deadline.has_passed() {
        let events = budget.room_for(HISTORY_UNITS).min(left);
        job::count_next(&worker, &mut replay, &to, events).await?;
        left -= events;
    }
    Ok(replay)
}
