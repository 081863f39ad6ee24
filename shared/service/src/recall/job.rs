//! One slice of a recall's job: find the next hundred events or so, in one account or in many, and recall them.

use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::recall::{Recall, RecalledEvents};
use surehook_store::error::Result;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::recall::apply::{EventRecaller, FoundEvent, RecallKind, RecallResult};
use crate::recall::find::EventFinder;
use crate::scheduler::worker::Worker;
use crate::{operator_job, recall};

/// Runs one slice of the recall `stored`, and saves the job. Returns whether the next slice can run at once.
pub(crate) async fn run_slice(worker: &Worker, stored: &Stored<OperatorJob>) -> Result<bool> {
    let cx = &worker.cx;
    let mut job = (**stored).clone();
    recall::untag_erased(cx, &mut job).await?;
    let (Some(rule), OperatorWork::Recall(recall)) = (recall::rule_of(cx, stored), &mut job.work) else {
        unreachable!("the job is a recall");
    };

    let mut finder = EventFinder::new(cx, stored, rule, &mut job.accounts);
    let ends_pass = match &mut recall.events {
        RecalledEvents::Range(range) => finder.find_in_range(range).await?,
        RecalledEvents::Ids { ids, done } => finder.find_by_id(ids, done, &mut recall.not_found).await?,
    };
    let found = finder.found;

    let results = recall_in_each_account(cx, stored, recall, &found).await?;
    for ((account, events), result) in found.iter().zip(results) {
        record_result(stored, recall, account, events, result);
    }

    job.due_at = Some(cx.now());
    if ends_pass {
        job.finish_recall_pass();
    }
    let is_saved = operator_job::save(cx, stored, &job).await?;
    // A cancel knows only the events of the slices that were saved, and no further slice will run.
    if !is_saved && operator_job::is_canceled(cx, &job.id).await? {
        recall::untag_erased(cx, &mut job).await?;
    }
    worker.operator_slices.fetch_add(1, Ordering::Relaxed);
    Ok(is_saved && !ends_pass)
}

/// Recalls the `found` events, the accounts side by side. Returns a result for each account, in order.
async fn recall_in_each_account(
    cx: &Context,
    job: &OperatorJob,
    recall: &Recall,
    found: &[(Account, Vec<FoundEvent>)],
) -> Result<Vec<RecallResult>> {
    let recaller_name = &job.recaller_name();
    let mut running = Vec::new();
    for (account, events) in found {
        let recalling = EventRecaller {
            cx,
            account,
            recaller_name,
            kind: RecallKind::new(recall.erase, recall.expunge),
            dry_run: job.dry_run,
            tag: job.tag(),
        };
        running.push(async move { recalling.run(events).await });
    }
    try_join_all(running).await
}

/// Adds the `result` for one account's `events` to `recall`: to its count, to a dry run's sample, and to the events
/// that the next slice is to take off the tag's list.
fn record_result(
    job: &OperatorJob,
    recall: &mut Recall,
    account: &Account,
    events: &[FoundEvent],
    result: RecallResult,
) {
    recall.matched += result.matched.len() as u64;
    if job.dry_run {
        for event in result.matched {
            recall.sample.add(&account.id, event);
        }
        return;
    }

    let erases_by_tag = recall.erase && job.tag().is_some();
    if !erases_by_tag {
        return;
    }
    for event in events {
        // A tag's entry is written before its event. If the event may yet be stored, the entry stays for the last look.
        let is_recent = event.seq.time() >= job.settled_until();
        let may_yet_be_stored = is_recent && result.not_stored.contains(&event.seq);
        let stays_for_last_look = may_yet_be_stored && !job.is_in_last_look();
        if !stays_for_last_look {
            recall.to_untag.push((account.tenant.clone(), event.seq.clone()));
        }
    }
}
