//! Turns the events that a slice of a bulk replay has read, its *candidates*, into rows, counts and a receipt.

use futures::future::try_join_all;
use surehook_core::delivery::step::Step;
use surehook_core::event::history::History;
use surehook_core::job::receipt::ReceiptEntry;
use surehook_core::job::replay::Replay;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::deliver::commit::{Committer, RowChange};
use crate::replay::choose::{Candidate, ReplayAction, ReplayScope};
use crate::replay::pointer::DeliveryRequest;
use crate::replay::{choose, pointer};
use crate::scheduler::worker::Worker;

/// Bounds the payloads that are in memory.
const EVENTS_AT_ONCE: usize = 50;

/// What a slice has done about one candidate. A `RowChange` in it is yet to be committed.
enum CandidateResult {
    /// The event is not stored, is past its retention, or was recalled.
    NotFound,
    /// The replay does not take the event.
    Skipped,
    /// A delivery of the event is waiting, and is left as it is.
    LeftPending,
    /// A waiting delivery is brought forward. There is no change if its row cannot be made sooner, or in a dry run.
    Retried(ReceiptEntry, Option<RowChange>),
    /// The event gets a new row. There is no change if a slice that died has added the row, and a trim has removed it.
    Queued(ReceiptEntry, Option<RowChange>),
    /// The event gets a new row, but is not counted here. It is in the feed twice, and its other entry counts it.
    QueuedUnderOtherEntry(Option<RowChange>),
    /// The event would get a new row, but this is a dry run.
    WouldBeQueued,
}

/// What a slice has done about all of its candidates.
pub(crate) struct SliceResult {
    /// How many new rows it has queued.
    pub queued: u64,
    /// Set if the slice stopped before its last candidate.
    pub pause: Option<Pause>,
}

/// A stop to wait for other work that is under way, and that may still deliver one of the events.
pub(crate) struct Pause {
    /// How many candidates the slice had handled when it stopped.
    pub handled: usize,
    pub until: Time,
}

/// Decides about each of `candidates`, writes the rows and the receipt, and adds to the counts of `replay`.
///
/// It works in chunks, and stops before a chunk that has an event whose attempt is still under way.
pub(crate) async fn handle(
    worker: &Worker,
    replay: &mut Replay,
    candidates: &[Candidate],
    scope: &ReplayScope,
) -> Result<SliceResult> {
    let committer = Committer::new(&worker.cx, std::slice::from_ref(&scope.subscription));
    let mut slice = SliceResult { queued: 0, pause: None };
    let mut receipt_entries = Vec::new();
    let mut handled = 0;
    for chunk in candidates.chunks(EVENTS_AT_ONCE) {
        let decisions =
            try_join_all(chunk.iter().map(|candidate| choose::decide(worker, replay, candidate, scope))).await?;
        if let Some(until) = longest_wait(&decisions) {
            slice.pause = Some(Pause { handled, until });
            break;
        }

        let adds_rows =
            !replay.dry_run && decisions.iter().flatten().any(|(_, action)| matches!(action, ReplayAction::AddRow));
        let preparing = chunk
            .iter()
            .zip(decisions)
            .map(|(candidate, decision)| change_for(worker, replay, candidate, decision, scope));
        let results = try_join_all(preparing.collect::<Vec<_>>()).await?;
        if adds_rows && !still_has_lock(worker, scope).await? {
            slice.pause = Some(Pause { handled, until: worker.cx.now() });
            break;
        }

        let mut changes = Vec::new();
        for (candidate, result) in chunk.iter().zip(results) {
            changes.extend(count_result(replay, &mut slice, &mut receipt_entries, candidate, result));
        }
        committer.commit(changes).await.into_iter().try_for_each(|committed| committed.map(drop))?;
        handled += chunk.len();
    }

    if let Some(receipt) = replay.next_receipt(receipt_entries) {
        repo::receipts::save(&worker.cx.table, &receipt).await?;
    }
    replay.queued += slice.queued;
    Ok(slice)
}

/// Whether the subscription's lock still names the replay. An overlapping sweep may have finished the replay, and begun
/// another. That one sees every pointer that was written before a `true` from here, and waits for its row.
async fn still_has_lock(worker: &Worker, scope: &ReplayScope) -> Result<bool> {
    let stored = worker.cx.table.reload(&*scope.subscription).await?;
    Ok(stored.is_some_and(|subscription| subscription.replay_lock == scope.subscription.replay_lock))
}

/// Returns the latest time that any of `decisions` must wait for, or `None` if none must wait.
fn longest_wait(decisions: &[Option<(History, ReplayAction)>]) -> Option<Time> {
    let waits_until = |(_, action): &(History, ReplayAction)| match action {
        ReplayAction::WaitUntil(until) => Some(*until),
        _ => None,
    };
    decisions.iter().flatten().filter_map(waits_until).max()
}

/// Works out the change of a row that `decision` calls for. For a new row, this also writes the pointer.
async fn change_for(
    worker: &Worker,
    replay: &Replay,
    candidate: &Candidate,
    decision: Option<(History, ReplayAction)>,
    scope: &ReplayScope,
) -> Result<CandidateResult> {
    let Some((history, action)) = decision else { return Ok(CandidateResult::NotFound) };
    let is_found_again = candidate.is_found_again(&history.event, &replay.selection);
    match action {
        ReplayAction::Skip | ReplayAction::WaitUntil(_) => Ok(CandidateResult::Skipped),
        // Its pointer sees to it that a new row is counted once.
        ReplayAction::AddRow if !replay.dry_run => build_new_row(worker, replay, candidate, &history, scope).await,
        _ if is_found_again => Ok(CandidateResult::Skipped),
        ReplayAction::LeavePending => Ok(CandidateResult::LeftPending),
        ReplayAction::Retry(row) => {
            let retry = Step::RetryNow { policy: &scope.policy };
            let change = if replay.dry_run { None } else { RowChange::for_step(&worker.cx, &row, retry) };
            Ok(CandidateResult::Retried(ReceiptEntry::of_row(&row), change))
        }
        ReplayAction::AddRow => Ok(CandidateResult::WouldBeQueued),
    }
}

/// Writes the pointer for a new delivery of the candidate's event, and returns the change that adds the row.
async fn build_new_row(
    worker: &Worker,
    replay: &Replay,
    candidate: &Candidate,
    history: &History,
    scope: &ReplayScope,
) -> Result<CandidateResult> {
    let event = &history.event;
    let found_at = candidate.found_at();
    // A replay that Svix's API started gives each delivery one attempt.
    let single_attempt = replay.svix_task.is_some();
    let request = DeliveryRequest { id: &replay.id, found_at: Some(&found_at), single_attempt };
    let (pointer, change) = pointer::write_pointer_and_build_row(
        &worker.cx,
        event,
        &history.pointers,
        &scope.subscription,
        &scope.policy,
        request,
    )
    .await?;

    let is_pointer_of_this_candidate = pointer.found_at.as_ref() == Some(&found_at);
    if is_pointer_of_this_candidate {
        Ok(CandidateResult::Queued(ReceiptEntry::of_pointer(&pointer), change))
    } else {
        Ok(CandidateResult::QueuedUnderOtherEntry(change))
    }
}

/// Adds `result` to the counts and to the receipt's entries. Returns the result's change of a row, if it has one.
fn count_result(
    replay: &mut Replay,
    slice: &mut SliceResult,
    receipt_entries: &mut Vec<ReceiptEntry>,
    candidate: &Candidate,
    result: CandidateResult,
) -> Option<RowChange> {
    match result {
        CandidateResult::NotFound => {
            let was_asked_for_by_id = candidate.entry.is_none();
            if was_asked_for_by_id {
                replay.not_found.push(candidate.event.clone());
            }
            None
        }
        CandidateResult::Skipped => None,
        CandidateResult::LeftPending => {
            replay.left_pending += 1;
            None
        }
        CandidateResult::Retried(entry, change) => {
            replay.retried += 1;
            receipt_entries.push(entry);
            change
        }
        CandidateResult::Queued(entry, change) => {
            slice.queued += 1;
            receipt_entries.push(entry);
            change
        }
        CandidateResult::QueuedUnderOtherEntry(change) => change,
        CandidateResult::WouldBeQueued => {
            replay.queued += 1;
            None
        }
    }
}
