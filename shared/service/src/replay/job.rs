//! A slice of a bulk replay: one page of its events. A page that is done twice makes no second row.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::step::Step;
use surehook_core::event::FeedEntry;
use surehook_core::event::history::{EventResult, History};
use surehook_core::job::lanes::Progress;
use surehook_core::job::receipt::ReceiptEntry;
use surehook_core::job::replay::{Replay, ReplayStatus};
use surehook_core::job::room::Room;
use surehook_core::job::selection::Selection;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::{EventId, Seq, Uid};
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::JobId;
use surehook_store::table::item::Stored;

use crate::deliver::commit::{Committer, RowChange};
use crate::replay;
use crate::replay::choose::{Candidate, ReplayTarget, Wanted};
use crate::replay::pointer::DeliveryRequest;
use crate::replay::{choose, pointer, recovery, room};
use crate::scheduler::job::Job;
use crate::scheduler::worker::Worker;

pub(crate) const PAGE: u64 = 100;
/// Bounds the payloads that are in memory.
const EVENTS_AT_ONCE: usize = 50;

enum Considered {
    NotFound,
    Skipped,
    LeftPending,
    /// With the change of its row, unless that was due already or this is a dry run.
    Retried(ReceiptEntry, Option<RowChange>),
    /// The event is in the feed twice, and its other entry counts it.
    CountedElsewhere(Option<RowChange>),
    /// By a dry run.
    Counted,
    /// With the change that adds its row, unless a slice that died has added it and a trim has removed it.
    Queued(ReceiptEntry, Option<RowChange>),
}

/// What a slice has done.
struct Done {
    queued: u64,
    /// Set if it has to wait: how many of its candidates it has done, and until when.
    waits: Option<(usize, Time)>,
}

#[async_trait]
impl Job for Stored<Replay> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let (table, mut replay) = (&worker.cx.table, (**self).clone());
        // Read for each slice, so that a pause or a deletion stops it.
        let account = repo::accounts::of_tenant(table, &replay.account, &replay.tenant).await?;
        let subscription = repo::subscriptions::get(table, &replay.tenant, &replay.subscription).await?;
        let mut has_more = false;
        match account.zip(subscription.filter(|subscription| subscription.uid == replay.uid)) {
            _ if is_part_of_canceled(worker, &replay).await? => {
                replay.cancel();
                replay.end();
            }
            None => replay.abandon("the subscription was deleted"),
            Some((_, subscription)) if subscription.epoch != replay.epoch => {
                replay.abandon("the subscription was turned off; turn it on and replay again");
            }
            Some((account, mut subscription)) => {
                if !replay.dry_run {
                    if let Some(holder) = holder_besides(worker, &replay, &subscription).await? {
                        return Ok(Progress::Behind(holder));
                    }
                    let Some(taken) = take_turn(worker, &replay, subscription).await? else {
                        return Ok(Progress::NotNow);
                    };
                    subscription = taken;
                }
                let format = subscription.format_or(worker.cx.format(&account)).clone();
                let to = ReplayTarget {
                    subscription,
                    policy: worker.cx.policy(&account),
                    format,
                    account: (*account).clone(),
                };
                has_more = advance(worker, &mut replay, &to, PAGE).await?;
                if replay.status != self.status && !replay.dry_run && replay.counts().matched() > 0 {
                    table.modify(&to.subscription, |one| gap::hasten_look(one, worker.cx.now())).await?;
                }
            }
        }
        let is_still_ours = replay::save(&worker.cx, self, &replay).await?;
        Ok(if is_still_ours && has_more { Progress::More } else { Progress::NotNow })
    }

    /// Two replays of one subscription would both find an event unsent, and both send it.
    fn lane(&self) -> Option<Uid> {
        (!self.dry_run).then(|| self.uid.clone())
    }
}

/// Takes a dry run that is not stored through up to `events` more events. It is `Done` once its counts are whole.
pub(crate) async fn count_next(worker: &Worker, replay: &mut Replay, to: &ReplayTarget, events: u64) -> Result<()> {
    advance(worker, replay, to, events).await.map(drop)
}

async fn is_part_of_canceled(worker: &Worker, replay: &Replay) -> Result<bool> {
    let Some(job) = &replay.part_of else { return Ok(false) };
    Ok(repo::operator_jobs::get(&worker.cx.table, job).await?.is_some_and(|job| job.status == ReplayStatus::Canceled))
}

/// Two replays of one subscription would both find an event unsent, and both send it.
async fn holder_besides(worker: &Worker, replay: &Replay, subscription: &Subscription) -> Result<Option<JobId>> {
    let Some(turn) = subscription.replaying.as_ref().filter(|turn| turn.replay != replay.id) else {
        return Ok(None);
    };
    let holder = repo::replays::get(&worker.cx.table, &replay.tenant, &turn.replay).await?;
    Ok(holder.filter(|holder| holder.holds(subscription)).map(|holder| JobId::of(&*holder)))
}

/// `None` if a replay in another sweep took it first.
async fn take_turn(
    worker: &Worker,
    replay: &Replay,
    read: Stored<Subscription>,
) -> Result<Option<Stored<Subscription>>> {
    let take = |subscription: &mut Subscription| {
        if subscription.replaying == read.replaying {
            subscription.replaying = Some(replay.turn());
        }
    };
    Ok(worker.cx.table.modify(&read, take).await?.filter(|subscription| replay.holds(subscription)))
}

/// Looks at up to `most` events. True if it can go on at once.
async fn advance(worker: &Worker, replay: &mut Replay, to: &ReplayTarget, most: u64) -> Result<bool> {
    let now = worker.cx.now();
    replay.due_at = Some(now);
    if let Some(after) = replay.retries_after.clone().filter(|_| replay.is_at_retries) {
        return recovery::bring_retries_forward(worker, replay, &after, to).await.map(|()| true);
    }
    replay.room = match (to.policy.max_waiting.filter(|_| replay.needs_room()), replay.room.take()) {
        (None, _) => None,
        (Some(_), Some(room)) if room.left(now).is_some() => Some(room),
        (Some(most), so_far) => Some(room::count(worker, so_far, &to.subscription, &to.policy, most).await?),
    };
    let size = match replay.room {
        None => most,
        Some(Room::Counting { .. }) => return Ok(true),
        Some(Room::Left { count: 0, .. }) => {
            let can_go_on = replay.pending_first();
            if !can_go_on {
                replay.wait_for_room(now);
            }
            return Ok(can_go_on);
        }
        Some(Room::Left { count, .. }) => count.min(most),
    };
    let start = replay.selection.clone();
    let (candidates, is_last) = next_candidates(worker, replay, &to.account, size as usize).await?;
    let Done { queued, waits } = queue(worker, replay, &candidates, to).await?;
    if let Some((done, until)) = waits {
        let last = candidates[..done].last().and_then(|last| last.entry.as_ref());
        replay.selection = start;
        replay.selection.pass(done, last.map(|entry| &entry.position));
        (replay.due_at, replay.room) = (Some(until), None);
        return Ok(false);
    }
    worker.replayed.fetch_add(1, Ordering::Relaxed);
    if is_last {
        replay.finish();
        return Ok(replay.status == ReplayStatus::Running);
    }
    Ok(replay.room.as_mut().is_none_or(|room| room.take(queued)) || replay.selection.includes(EventResult::Pending))
}

/// Moves `replay`'s place past the events that it returns, and says whether they are the last.
async fn next_candidates(
    worker: &Worker,
    replay: &mut Replay,
    account: &Account,
    size: usize,
) -> Result<(Vec<Candidate>, bool)> {
    match &mut replay.selection {
        Selection::Ids { ids, done } => {
            let by_id = |id: &EventId| Candidate { event: id.clone(), entry: None };
            let candidates: Vec<Candidate> = ids.iter().skip(*done).take(size).map(by_id).collect();
            *done += candidates.len();
            Ok((candidates, *done == ids.len()))
        }
        Selection::Range { since, until, kind, after, .. } => {
            let feed = repo::feed::list(&worker.cx.table, account, *since, *until, after.as_ref());
            let mut entries = feed.in_pages_of(size + 1).take(size + 1).await?;
            let is_last = entries.len() <= size;
            entries.truncate(size);
            *after = entries.last().map(|entry| entry.position.clone()).or(after.take());
            entries.retain(|entry| entry.is_listed_under(kind.as_ref()));
            let in_feed =
                |entry: Stored<FeedEntry>| Candidate { event: entry.event.clone(), entry: Some(entry.into_inner()) };
            Ok((entries.into_iter().map(in_feed).collect(), is_last))
        }
    }
}

async fn queue(worker: &Worker, replay: &mut Replay, candidates: &[Candidate], to: &ReplayTarget) -> Result<Done> {
    let committer = Committer::new(&worker.cx, std::slice::from_ref(&to.subscription));
    let mut queued = 0;
    let mut waits = None;
    let mut deliveries = Vec::new();
    for (some, done) in candidates.chunks(EVENTS_AT_ONCE).zip((0..).step_by(EVENTS_AT_ONCE)) {
        let decided = try_join_all(some.iter().map(|candidate| choose::decide(worker, replay, candidate, to))).await?;
        let wait_for = |(_, wanted): &(History, Wanted)| if let Wanted::ToWait(at) = wanted { Some(*at) } else { None };
        if let Some(until) = decided.iter().flatten().filter_map(wait_for).max() {
            waits = Some((done, until));
            break;
        }
        let acting = some.iter().zip(decided).map(|(candidate, decided)| act(worker, replay, candidate, decided, to));
        let considered = try_join_all(acting.collect::<Vec<_>>()).await?;
        let mut changes = Vec::new();
        for (candidate, considered) in some.iter().zip(considered) {
            match considered {
                Considered::NotFound if candidate.entry.is_none() => replay.not_found.push(candidate.event.clone()),
                Considered::NotFound | Considered::Skipped => {}
                Considered::LeftPending => replay.left_pending += 1,
                Considered::Retried(sent, change) => {
                    replay.retried += 1;
                    deliveries.push(sent);
                    changes.extend(change);
                }
                Considered::CountedElsewhere(change) => changes.extend(change),
                Considered::Counted => replay.queued += 1,
                Considered::Queued(sent, change) => {
                    queued += 1;
                    deliveries.push(sent);
                    changes.extend(change);
                }
            }
        }
        committer.commit(changes).await.into_iter().try_for_each(|committed| committed.map(drop))?;
    }
    if let Some(receipt) = replay.next_receipt(deliveries) {
        repo::receipts::save(&worker.cx.table, &receipt).await?;
    }
    replay.queued += queued;
    Ok(Done { queued, waits })
}

async fn act(
    worker: &Worker,
    replay: &Replay,
    candidate: &Candidate,
    decided: Option<(History, Wanted)>,
    to: &ReplayTarget,
) -> Result<Considered> {
    let Some((history, wanted)) = decided else { return Ok(Considered::NotFound) };
    match wanted {
        Wanted::Nothing | Wanted::ToWait(_) => return Ok(Considered::Skipped),
        Wanted::ToLeavePending => return Ok(Considered::LeftPending),
        Wanted::Retry(row) => {
            let retry = Step::RetryNow { policy: &to.policy };
            let change = if replay.dry_run { None } else { RowChange::of(&worker.cx, &row, retry) };
            return Ok(Considered::Retried(ReceiptEntry::of_row(&row), change));
        }
        Wanted::NewRow if replay.dry_run => return Ok(Considered::Counted),
        Wanted::NewRow => {}
    }
    let (place, event) = (candidate.place(), &history.event);
    let latest = history.deliveries(&replay.uid).map(|id| id.seq).fold(event.seq.clone(), Seq::max);
    let request = DeliveryRequest { id: &replay.id, step: Some(&place), once: replay.resending.is_some() };
    let (pointer, change) =
        pointer::add_delivery(&worker.cx, &latest, event, &to.subscription, &to.policy, request).await?;
    Ok(match pointer.step.as_ref() == Some(&place) {
        true => Considered::Queued(ReceiptEntry::of_pointer(&pointer), change),
        false => Considered::CountedElsewhere(change),
    })
}
