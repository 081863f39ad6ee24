//! Recalling events, so that nothing sends or shows them again, and erasing their data.

pub(crate) mod apply;
mod find;
pub(crate) mod job;

use surehook_core::account::Account;
use surehook_core::event::Event;
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::recall::NewRecall;
use surehook_core::recall::rule::RecallRule;
use surehook_core::value::ids::{EventId, Seq};
use surehook_store::repo;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::operator_job;
use crate::recall::apply::{FoundBy, FoundEvent, Recalling};

pub async fn start_recall(cx: &Context, new: NewRecall) -> Result<OperatorJob> {
    operator_job::start(cx, new.job(cx.new_ids().seq)?).await
}

/// `None` unless `job` is a recall.
pub(crate) fn rule_of(cx: &Context, job: &OperatorJob) -> Option<RecallRule> {
    RecallRule::of(job, cx.settings.notice_account.as_ref())
}

/// Takes the events that the last slice of an erasure counted off the list of its tag.
pub(crate) async fn untag_erased(cx: &Context, job: &mut OperatorJob) -> surehook_store::error::Result<()> {
    if let (Some(tag), OperatorWork::Recall(recall)) = (job.tag().cloned(), &mut job.work) {
        let digest = tag.digest();
        let untag =
            recall.to_untag.iter().map(|(tenant, seq)| repo::tags::remove_erased(&cx.table, tenant, &digest, seq));
        futures::future::try_join_all(untag.collect::<Vec<_>>()).await?;
        recall.to_untag.clear();
    }
    Ok(())
}

/// Recalls and erases every stored event that has had `id`, even past retention.
pub async fn erase_event(cx: &Context, account: &Account, id: &EventId) -> Result<(), Failure> {
    let events = events_with_id(cx, account, id).await?;
    if events.is_empty() {
        return Err(Failure::NoEvent(id.clone()));
    }
    Recalling::at_once(cx, account, true, false).run(&events).await?;
    tracing::info!(account = %account.id, event = %id, "erased");
    Ok(())
}

/// Erases the events with these ids and seqs, and leaves them listed.
pub async fn expunge_events(cx: &Context, account: &Account, events: Vec<(EventId, Seq)>) -> Result<()> {
    let named = |(id, seq)| FoundEvent { id, seq, found: FoundBy::ByIdOrTag };
    Recalling::at_once(cx, account, true, true).run(&events.into_iter().map(named).collect::<Vec<_>>()).await?;
    Ok(())
}

/// Does to `event` what the recalls since its publish would have, had anything led them to it. True if any meant it.
pub(crate) async fn catch_up_with_recalls(
    cx: &Context,
    account: &Account,
    event: &Event,
) -> surehook_store::error::Result<bool> {
    let mut rules = repo::recalls::since(&cx.table, event.accepted_at()).await?;
    rules.retain(|rule| rule.means(&account.id, event));
    for RecallRule { erase, expunge, .. } in rules.iter().cloned() {
        let recalling = Recalling::at_once(cx, account, erase, expunge);
        recalling
            .run(&[FoundEvent { id: event.id.clone(), seq: event.seq.clone(), found: FoundBy::ByIdOrTag }])
            .await?;
    }
    Ok(!rules.is_empty())
}

pub(crate) async fn events_with_id(
    cx: &Context,
    account: &Account,
    id: &EventId,
) -> surehook_store::error::Result<Vec<FoundEvent>> {
    let seqs = repo::events::seqs_of(&cx.table, &account.tenant, id).await?;
    Ok(seqs.into_iter().map(|seq| FoundEvent { id: id.clone(), seq, found: FoundBy::ByIdOrTag }).collect())
}
