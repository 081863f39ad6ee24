//! A slice of a bulk replay: one page of its events. A page that is done twice makes no second row.

use std::sync::atomic::Ordering;

use async_trait::async_trait;
use futures::future::try_join_all;
use surehook_core::accounts::account::Account;
use surehook_core::accounts::policy::Policy;
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::FeedEntry;
use surehook_core::deliveries::history::{EventResult, History};
use surehook_core::deliveries::step::Step;
use surehook_core::jobs::receipt::Sent;
use surehook_core::jobs::replay::{Replay, ReplayStatus, Selection};
use surehook_core::jobs::room::Room;
use surehook_core::jobs::task::Resending;
use surehook_core::jobs::turns::Progress;
use surehook_core::requests::format::Format;
use surehook_core::subscriptions::matching::content_of;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::document::Document;
use surehook_core::values::ids::{EventId, Seq, Uid};
use surehook_core::values::time::Time;
use surehook_store::error::Result;
use surehook_store::payload;
use surehook_store::table::item::Stored;
use surehook_store::table::jobs::JobId;

use crate::deliver::commit::{Committer, RowChange};
use crate::jobs::worker::Worker;
use crate::requested::redeliver::{Latest, Request};
use crate::scheduler::job::Job;

pub(crate) const PAGE: u64 = 100;
/// Bounds the payloads that are in memory.
const EVENTS_AT_ONCE: usize = 50;

/// An event that the replay may send.
struct Candidate {
    event: EventId,
    /// `None` if it was asked for by its id.
    entry: Option<FeedEntry>,
}

impl Candidate {
    /// An event can be in the feed twice. Its pointer says which of the two counts it.
    fn place(&self) -> String {
        self.entry.as_ref().map_or("listed".into(), |entry| entry.position.to_string())
    }

    /// Whether it means this event, and not another that had the same id.
    fn means(&self, seq: &Seq) -> bool {
        self.entry.as_ref().is_none_or(|entry| entry.event_seq == *seq)
    }
}

enum Considered {
    NotFound,
    Skipped,
    LeftPending,
    /// With the change of its row, unless that was due already or this is a dry run.
    Retried(Sent, Option<RowChange>),
    /// The event is in the feed twice, and its other entry counts it.
    CountedElsewhere(Option<RowChange>),
    /// By a dry run.
    Counted,
    /// With the change that adds its row, unless a slice that died has added it and a trim has removed it.
    Queued(Sent, Option<RowChange>),
}

/// What a slice has done.
struct Done {
    queued: u64,
    /// Set if it has to wait: how many of its candidates it has done, and until when.
    waits: Option<(usize, Time)>,
}

/// What a replay is to do about an event.
pub(crate) enum Wanted {
    Nothing,
    ToLeavePending,
    /// Whether it has failed is known only at this time.
    ToWait(Time),
    Retry(Box<Stored<Delivery>>),
    NewRow,
}

/// Where a replay sends to.
pub(crate) struct ReplayTarget {
    pub account: Account,
    pub subscription: Stored<Subscription>,
    pub policy: Policy,
    pub format: Format,
}

#[async_trait]
impl Job for Stored<Replay> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let (table, mut replay) = (&worker.services.table, (**self).clone());
        // Read for each slice, so that a pause or a deletion stops it.
        let account = surehook_store::table::accounts::of_tenant(&table, &replay.account, &replay.tenant).await?;
        let subscription =
            surehook_store::table::subscriptions::get(&table, &replay.tenant, &replay.subscription).await?;
        let mut has_more = false;
        match account.zip(subscription.filter(|subscription| subscription.uid == replay.uid)) {
            _ if crate::jobs::replaying::is_part_of_canceled(&worker, &replay).await? => {
                replay.cancel();
                replay.end();
            }
            None => replay.abandon("the subscription was deleted"),
            Some((_, subscription)) if subscription.epoch != replay.epoch => {
                replay.abandon("the subscription was turned off; turn it on and replay again");
            }
            Some((account, mut subscription)) => {
                if !replay.dry_run {
                    if let Some(holder) =
                        crate::jobs::replaying::holder_besides(&worker, &replay, &subscription).await?
                    {
                        return Ok(Progress::Behind(holder));
                    }
                    let Some(taken) = crate::jobs::replaying::take_turn(&worker, &replay, subscription).await? else {
                        return Ok(Progress::NotNow);
                    };
                    subscription = taken;
                }
                let format = subscription.format_or(worker.services.format(&account)).clone();
                let to = ReplayTarget {
                    subscription,
                    policy: worker.services.policy(&account),
                    format,
                    account: (*account).clone(),
                };
                has_more = crate::jobs::replaying::advance(&worker, &mut replay, &to, PAGE).await?;
                if replay.status != self.status && !replay.dry_run && replay.counts().matched() > 0 {
                    table
                        .modify(&to.subscription, |one| {
                            surehook_core::subscriptions::gap::hasten_look(one, worker.services.now())
                        })
                        .await?;
                }
            }
        }
        let is_still_ours = crate::requested::replay::save(&worker.services, self, &replay).await?;
        Ok(if is_still_ours && has_more { Progress::More } else { Progress::NotNow })
    }

    /// Two replays of one subscription would both find an event unsent, and both send it.
    fn lane(&self) -> Option<Uid> {
        (!self.dry_run).then(|| self.uid.clone())
    }
}

/// Takes a dry run that is not stored through up to `events` more events. It is `Done` once its counts are whole.
pub async fn count_next(worker: &Worker, replay: &mut Replay, to: &ReplayTarget, events: u64) -> Result<()> {
    crate::jobs::replaying::advance(worker, replay, to, events).await.map(drop)
}

async fn is_part_of_canceled(worker: &Worker, replay: &Replay) -> Result<bool> {
    let Some(job) = &replay.part_of else { return Ok(false) };
    Ok(surehook_store::table::operator::get(&worker.services.table, job)
        .await?
        .is_some_and(|job| job.status == ReplayStatus::Canceled))
}

/// Two replays of one subscription would both find an event unsent, and both send it.
async fn holder_besides(worker: &Worker, replay: &Replay, subscription: &Subscription) -> Result<Option<JobId>> {
    let Some(turn) = subscription.replaying.as_ref().filter(|turn| turn.replay != replay.id) else {
        return Ok(None);
    };
    let holder = surehook_store::table::replays::get(&worker.services.table, &replay.tenant, &turn.replay).await?;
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
    Ok(worker.services.table.modify(&read, take).await?.filter(|subscription| replay.holds(subscription)))
}

/// Looks at up to `most` events. True if it can go on at once.
async fn advance(worker: &Worker, replay: &mut Replay, to: &ReplayTarget, most: u64) -> Result<bool> {
    let now = worker.services.now();
    replay.due_at = Some(now);
    if let Some(after) = replay.retries_after.clone().filter(|_| replay.is_at_retries) {
        return crate::jobs::recovering::bring_retries_forward(worker, replay, &after, to).await.map(|()| true);
    }
    replay.room = match (to.policy.max_waiting.filter(|_| replay.needs_room()), replay.room.take()) {
        (None, _) => None,
        (Some(_), Some(room)) if room.left(now).is_some() => Some(room),
        (Some(most), so_far) => {
            Some(crate::jobs::room::count(worker, so_far, &to.subscription, &to.policy, most).await?)
        }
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
    let (candidates, is_last) =
        crate::jobs::replaying::next_candidates(worker, replay, &to.account, size as usize).await?;
    let Done { queued, waits } = crate::jobs::replaying::queue(worker, replay, &candidates, to).await?;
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
            let feed =
                surehook_store::table::feed::list(&worker.services.table, account, *since, *until, after.as_ref());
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
    let committer = Committer::new(&worker.services, std::slice::from_ref(&to.subscription));
    let mut queued = 0;
    let mut waits = None;
    let mut deliveries = Vec::new();
    for (some, done) in candidates.chunks(EVENTS_AT_ONCE).zip((0..).step_by(EVENTS_AT_ONCE)) {
        let decided =
            try_join_all(some.iter().map(|candidate| crate::jobs::replaying::decide(worker, replay, candidate, to)))
                .await?;
        let wait_for = |(_, wanted): &(History, Wanted)| if let Wanted::ToWait(at) = wanted { Some(*at) } else { None };
        if let Some(until) = decided.iter().flatten().filter_map(wait_for).max() {
            waits = Some((done, until));
            break;
        }
        let acting = some
            .iter()
            .zip(decided)
            .map(|(candidate, decided)| crate::jobs::replaying::act(worker, replay, candidate, decided, to));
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
        surehook_store::table::receipts::save(&worker.services.table, &receipt).await?;
    }
    replay.queued += queued;
    Ok(Done { queued, waits })
}

/// `None` if there is no such event.
async fn decide(
    worker: &Worker,
    replay: &Replay,
    candidate: &Candidate,
    to: &ReplayTarget,
) -> Result<Option<(History, Wanted)>> {
    let history =
        surehook_store::table::events::recent(&worker.services.table, &replay.tenant, &candidate.event, &replay.uid)
            .await?;
    let is_meant = |history: &History| {
        let event = &history.event;
        candidate.means(&event.seq) && event.is_retained(&to.policy, worker.services.now()) && !event.is_recalled()
    };
    let Some(history) = history.filter(is_meant) else { return Ok(None) };
    let wanted = crate::jobs::replaying::wanted(worker, replay, &history, to).await?;
    Ok(Some((history, wanted)))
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
            let change = if replay.dry_run { None } else { RowChange::of(&worker.services, &row, retry) };
            return Ok(Considered::Retried(Sent::of_row(&row), change));
        }
        Wanted::NewRow if replay.dry_run => return Ok(Considered::Counted),
        Wanted::NewRow => {}
    }
    let (place, event) = (candidate.place(), &history.event);
    let latest = history.deliveries(&replay.uid).map(|id| id.seq).fold(event.seq.clone(), Seq::max);
    let request = Request { id: &replay.id, step: Some(&place), once: replay.resending.is_some() };
    let (pointer, change) = crate::requested::redeliver::add_delivery(
        &worker.services,
        &latest,
        event,
        &to.subscription,
        &to.policy,
        request,
    )
    .await?;
    Ok(match pointer.step.as_ref() == Some(&place) {
        true => Considered::Queued(Sent::of_pointer(&pointer), change),
        false => Considered::CountedElsewhere(change),
    })
}

async fn is_for_task(worker: &Worker, resending: &Resending, history: &History, to: &ReplayTarget) -> Result<bool> {
    Ok(match resending {
        Resending::Recover => true,
        Resending::Missing => history.deliveries(&to.subscription.uid).next().is_none(),
        Resending::Bulk { events, .. } if !events.takes(&history.event) => false,
        _ if !resending.looks_at_rows() => true,
        _ => resending.takes_rows(
            &crate::reading::standings::rows_of_event(&worker.services, history, &to.subscription, &to.policy).await?,
        ),
    })
}

async fn wanted(worker: &Worker, replay: &Replay, history: &History, to: &ReplayTarget) -> Result<Wanted> {
    let (includes, is_running) = (|result| replay.selection.includes(result), replay.status == ReplayStatus::Running);
    let matches = || {
        let data = payload::data_of(&history.event)?;
        let content = content_of(&data, history.event.content_type.as_ref());
        Result::<_>::Ok(history.event.is_for(&to.subscription, &to.format, &Document::new(&content)))
    };
    let new_row_if = |is_wanted: bool| if is_wanted { Wanted::NewRow } else { Wanted::Nothing };
    if let Selection::Ids { .. } = replay.selection {
        // A row that a dead slice has made is still to be counted.
        if replay.only_undelivered && history.pointer(&replay.uid, &replay.id).is_none() {
            return Ok(
                match crate::requested::redeliver::read(&worker.services, history, &to.subscription, &to.policy).await?
                {
                    Latest::Waiting(_) | Latest::Over(EventResult::Delivered) => Wanted::Nothing,
                    Latest::InFlight(until) if !replay.dry_run => Wanted::ToWait(until),
                    _ => Wanted::NewRow,
                },
            );
        }
        // The operator named the events, and not the subscriptions.
        return Ok(new_row_if(replay.part_of.is_none() || matches()?));
    }
    // A slice that died has begun on it.
    if is_running && replay.needs_room() && history.pointer(&replay.uid, &replay.id).is_some() {
        return Ok(Wanted::NewRow);
    }
    if let Some(resending) = &replay.resending
        && !crate::jobs::replaying::is_for_task(worker, resending, history, to).await?
    {
        return Ok(Wanted::Nothing);
    }
    if replay.recovers {
        return crate::jobs::recovering::wanted_for(worker, replay, history, to).await;
    }
    Ok(match crate::requested::redeliver::read(&worker.services, history, &to.subscription, &to.policy).await? {
        Latest::InFlight(_) if !includes(EventResult::Failed) => Wanted::Nothing,
        Latest::InFlight(_) if replay.dry_run => Wanted::NewRow,
        Latest::InFlight(until) => Wanted::ToWait(until),
        Latest::Waiting(_) if replay.has_done_pending || !is_running => Wanted::Nothing,
        Latest::Waiting(row) if includes(EventResult::Pending) => Wanted::Retry(row),
        Latest::Waiting(_) if includes(EventResult::Delivered) && matches()? => Wanted::NewRow,
        Latest::Waiting(_) => Wanted::ToLeavePending,
        Latest::Canceled => Wanted::Nothing,
        Latest::Over(result) => new_row_if(includes(result) && (result != EventResult::Delivered || matches()?)),
    })
}
