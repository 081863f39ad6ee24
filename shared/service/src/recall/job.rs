//! A slice of a recall: it has the next hundred events or so found, in one account or in many, and recalls them.

use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::recall::RecalledEvents;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;

use crate::recall::apply::{FoundEvent, Recalling};
use crate::recall::find::Finder;
use crate::scheduler::worker::Worker;
use crate::{operator_job, recall};

/// True if it can go on at once.
pub(crate) async fn run_slice(worker: &Worker, stored: &Stored<OperatorJob>) -> Result<bool> {
    let (cx, mut job) = (&worker.cx, (**stored).clone());
    recall::untag_erased(cx, &mut job).await?;
    let (Some(rule), OperatorWork::Recall(recall)) = (recall::rule_of(cx, stored), &mut job.work) else {
        unreachable!("the job is a recall");
    };
    let mut finder = Finder::new(cx, stored, rule, &mut job.accounts);
    let is_last = match &mut recall.events {
        RecalledEvents::Range(range) => finder.find_in_range(range).await?,
        RecalledEvents::Ids { ids, done } => finder.find_by_id(ids, done, &mut recall.not_found).await?,
    };
    let found = finder.found;

    let (by, tag) = (&stored.signature(), stored.tag());
    let (erase, expunge, dry_run) = (recall.erase, recall.expunge, stored.dry_run);
    let mut running = Vec::new();
    for (account, events) in &found {
        running.push(async move { Recalling { cx, account, by, erase, expunge, dry_run, tag }.run(events).await });
    }
    for ((account, events), recalled) in found.iter().zip(try_join_all(running).await?) {
        recall.matched += recalled.matched.len() as u64;
        if dry_run {
            recalled.matched.into_iter().for_each(|event| recall.sample.add(&account.id, event));
        }
        // A tag's entry is written before its event. The last look finds it again, if that is still to come.
        let may_yet_come = |event: &FoundEvent| {
            !stored.is_in_last_look()
                && event.seq.time() >= stored.settled_until()
                && recalled.missing.contains(&event.seq)
        };
        if erase && !dry_run && tag.is_some() {
            let done = events.iter().filter(|event| !may_yet_come(event));
            recall.to_untag.extend(done.map(|event| (account.tenant.clone(), event.seq.clone())));
        }
    }

    job.due_at = Some(cx.now());
    if is_last {
        job.end_recall();
    }
    let is_saved = operator_job::save(cx, stored, &job).await?;
    worker.operator_slices.fetch_add(1, Ordering::Relaxed);
    Ok(is_saved && !is_last)
}
