//! Counting within one call what a bulk replay would send, for the dashboard to show before the replay is started.

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use surehook_core::job::replay::{JobStatus, Replay};
use surehook_core::job::selection::NewReplay;
use surehook_core::subscription::Subscription;
use surehook_core::value::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::table::item::Stored;

use crate::budget::{HISTORY_UNITS, ReadBudget};
use crate::caller::Caller;
use crate::failure::Result;
use crate::replay::choose::ReplayScope;
use crate::replay::job;
use crate::scheduler::worker::Worker;

/// The most events that one call looks at.
const MAX_COUNTED: u64 = 1000;
/// The read budget of one call. A small event costs two read units, with its row.
const COUNT_UNITS: u64 = 2 * MAX_COUNTED;
const TIME_LIMIT: Duration = seconds(4);

/// Does a dry run of `new` without storing it, and returns the replay with its counts.
///
/// If the replay is still `Running`, a limit was reached first, and the counts are incomplete.
#[boxed]
pub async fn dry_run(caller: &Caller, subscription: &Stored<Subscription>, new: NewReplay) -> Result<Replay> {
    let selection = new.selection(caller.cx.now())?;
    let mut replay = Replay { dry_run: true, ..Replay::new(caller.cx.ids_for_call().seq, subscription, selection) };
    let scope = ReplayScope {
        account: (*caller.account).clone(),
        subscription: subscription.clone(),
        policy: caller.policy.clone(),
        format: caller.format_for(subscription.format.as_ref()).clone(),
    };

    let budget = ReadBudget::new(&caller.cx.table, COUNT_UNITS);
    let deadline = Deadline::after(TIME_LIMIT);
    let worker = Worker::new(&caller.cx, deadline);
    let mut events_left = MAX_COUNTED;
    while replay.status == JobStatus::Running && events_left > 0 && !budget.is_spent() && !deadline.has_passed() {
        let events = budget.room_for(HISTORY_UNITS).min(events_left);
        job::advance(&worker, &mut replay, &scope, events).await?;
        events_left -= events;
    }
    Ok(replay)
}
