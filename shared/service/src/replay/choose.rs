//! Decides what a bulk replay does about each event that it comes to.

use surehook_core::account::Account;
use surehook_core::account::policy::Policy;
use surehook_core::delivery::Delivery;
use surehook_core::event::FeedEntry;
use surehook_core::event::history::{EventResult, History};
use surehook_core::job::replay::{Replay, ReplayStatus};
use surehook_core::job::selection::Selection;
use surehook_core::job::task::Resending;
use surehook_core::render::format::Format;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::matching::content_of;
use surehook_core::value::document::Document;
use surehook_core::value::ids::{EventId, Seq};
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::{payload, repo};

use crate::log;
use crate::replay::latest::Latest;
use crate::replay::{latest, recovery};
use crate::scheduler::worker::Worker;

/// An event that the replay may send.
pub(crate) struct Candidate {
    pub event: EventId,
    /// `None` if it was asked for by its id.
    pub entry: Option<FeedEntry>,
}

impl Candidate {
    /// An event can be in the feed twice. Its pointer says which of the two counts it.
    pub(crate) fn place(&self) -> String {
        self.entry.as_ref().map_or("listed".into(), |entry| entry.position.to_string())
    }

    /// Whether it means this event, and not another that had the same id.
    fn means(&self, seq: &Seq) -> bool {
        self.entry.as_ref().is_none_or(|entry| entry.event_seq == *seq)
    }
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

/// `None` if there is no such event.
pub(crate) async fn decide(
    worker: &Worker,
    replay: &Replay,
    candidate: &Candidate,
    to: &ReplayTarget,
) -> Result<Option<(History, Wanted)>> {
    let history = repo::history::recent(&worker.cx.table, &replay.tenant, &candidate.event, &replay.uid).await?;
    let is_meant = |history: &History| {
        let event = &history.event;
        candidate.means(&event.seq) && event.is_retained(&to.policy, worker.cx.now()) && !event.is_recalled()
    };
    let Some(history) = history.filter(is_meant) else { return Ok(None) };
    let wanted = self::wanted(worker, replay, &history, to).await?;
    Ok(Some((history, wanted)))
}

async fn is_for_task(worker: &Worker, resending: &Resending, history: &History, to: &ReplayTarget) -> Result<bool> {
    Ok(match resending {
        Resending::Recover => true,
        Resending::Missing => history.deliveries(&to.subscription.uid).next().is_none(),
        Resending::Bulk { events, .. } if !events.takes(&history.event) => false,
        _ if !resending.looks_at_rows() => true,
        _ => resending
            .takes_rows(&log::standings::rows_of_event(&worker.cx, history, &to.subscription, &to.policy).await?),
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
            return Ok(match latest::read(&worker.cx, history, &to.subscription, &to.policy).await? {
                Latest::Waiting(_) | Latest::Over(EventResult::Delivered) => Wanted::Nothing,
                Latest::InFlight(until) if !replay.dry_run => Wanted::ToWait(until),
                _ => Wanted::NewRow,
            });
        }
        // The operator named the events, and not the subscriptions.
        return Ok(new_row_if(replay.part_of.is_none() || matches()?));
    }
    // A slice that died has begun on it.
    if is_running && replay.needs_room() && history.pointer(&replay.uid, &replay.id).is_some() {
        return Ok(Wanted::NewRow);
    }
    if let Some(resending) = &replay.resending
        && !is_for_task(worker, resending, history, to).await?
    {
        return Ok(Wanted::Nothing);
    }
    if replay.recovers {
        return recovery::wanted_for(worker, replay, history, to).await;
    }
    Ok(match latest::read(&worker.cx, history, &to.subscription, &to.policy).await? {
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
