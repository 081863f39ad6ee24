//! Deliveries on request: a redelivery, a replay of one event, and a bulk replay.

mod choose;
pub mod count;
pub mod for_all;
mod job;
pub mod latest;
pub mod picked;
mod pointer;
mod recovery;
pub mod results;
mod room;
pub mod single;
pub mod task;

use futures::future::try_join_all;
use surehook_core::delivery::standing::Standing;
use surehook_core::event::history::EventResult;
use surehook_core::job::replay::{Replay, ReplayStatus};
use surehook_core::job::selection::{NewReplay, Selection};
use surehook_core::job::task::Resending;
use surehook_core::operator::notice::OperatorNotice;
use surehook_core::subscription::Subscription;
use surehook_core::timing::TURNED_ON_WITHIN;
use surehook_core::value::ids::{EventId, Seq, SubscriptionId};
use surehook_store::repo;
use surehook_store::repo::limits::Slot;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;

use crate::auth::limit::{Action, Meter};
use crate::budget::HISTORY_UNITS;
use crate::caller::Caller;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::paging::Page;
use crate::replay::latest::Latest;
use crate::subscription::require_active;
use crate::{notify, subscription, upgrade};

/// Whether a replay of a range of time can send an event that has arrived.
fn can_repeat(replay: &Replay) -> bool {
    match &replay.resending {
        // It takes only events without a delivery.
        Some(Resending::Missing) => false,
        Some(Resending::Bulk { standing: Some(Standing::Failed), .. }) => false,
        _ => replay.selection.includes(EventResult::Delivered),
    }
}

/// Stores a bulk replay, which the sweeper then runs as a job.
pub async fn start(caller: &Caller, id: &SubscriptionId, new: NewReplay) -> Result<Replay> {
    start_with(caller, id, new, None).await
}

pub(crate) async fn start_with(
    caller: &Caller,
    id: &SubscriptionId,
    new: NewReplay,
    resending: Option<Resending>,
) -> Result<Replay> {
    let subscription = ready_subscription(caller, id).await;
    let (seq, dry_run) = (caller.cx.new_ids().seq, new.dry_run.unwrap_or(false));
    // A fault in the request is named before one of the subscription.
    // It ends now: the id of a repeat is the first try's, which may have died before publishers were told.
    let (selection, subscription) = (new.selection(caller.cx.now())?, subscription?);
    store(caller, Replay { dry_run, resending, ..Replay::new(seq, &subscription, selection) }).await
}

/// Returns the subscription once publishers know that it is on, so that it misses no event after this moment.
pub(crate) async fn ready_subscription(caller: &Caller, id: &SubscriptionId) -> Result<Stored<Subscription>> {
    let subscription = require_active(caller.subscription(id).await?)?;
    // The call that turned it on may have died before it told them, and they would go on skipping it.
    let now = caller.cx.now();
    if subscription.last_off_at.is_some() && now < subscription.updated_at + TURNED_ON_WITHIN {
        subscription::announce(caller).await?;
    }
    Ok(subscription)
}

pub(crate) async fn store(caller: &Caller, mut replay: Replay) -> Result<Replay> {
    upgrade::require_readable_replay(&caller.cx, &replay).await?;
    let slot = caller.spend(Action::Replay).await?;
    if let Some(meter) = &caller.meter
        && !replay.dry_run
    {
        limit_repeats(caller, meter, &mut replay, slot).await?;
    }
    caller.cx.table.insert(&replay).await?;
    Ok(replay)
}

/// Counts a replay that sends again what has arrived. The operator pays for each delivery, and nothing else
/// bounds those. `hourly` is the slot that the replay has used.
async fn limit_repeats(caller: &Caller, meter: &Meter, replay: &mut Replay, hourly: Option<Slot>) -> Result<()> {
    match &replay.selection {
        Selection::Range { .. } if can_repeat(replay) => {
            let spent = meter.spend_repeat_replay(&caller.cx).await;
            if matches!(spent, Err(Failure::RateLimited { .. })) {
                caller.refund(hourly).await?;
            }
            spent
        }
        Selection::Range { .. } => Ok(()),
        Selection::Ids { .. } if replay.only_undelivered => Ok(()),
        // A refusal keeps its hourly slot here, which bounds the reads of looking.
        Selection::Ids { ids, .. } if may_have_arrived(caller, &replay.subscription, ids).await? => {
            meter.spend_repeat_replay(&caller.cx).await
        }
        Selection::Ids { .. } => {
            // They may arrive before its turn comes, such as by a replay that is ahead of it.
            replay.only_undelivered = true;
            Ok(())
        }
    }
}

/// Whether any of `events` has arrived or is on its way, or they are too many to look at in one request.
async fn may_have_arrived(caller: &Caller, subscription: &SubscriptionId, events: &[EventId]) -> Result<bool> {
    let subscription = caller.subscription(subscription).await?;
    let budget = caller.read_budget();
    let mut looked_at = 0;
    for some in budget.batches(events, HISTORY_UNITS) {
        let looks: Vec<_> = some.iter().map(|event| has_arrived(caller, &subscription, event)).collect();
        if try_join_all(looks).await?.contains(&true) {
            return Ok(true);
        }
        looked_at += some.len();
    }
    Ok(looked_at < events.len())
}

async fn has_arrived(caller: &Caller, subscription: &Subscription, event: &EventId) -> Result<bool> {
    let history = repo::history::recent(&caller.cx.table, &subscription.tenant, event, &subscription.uid).await?;
    let Some(history) = history else { return Ok(false) };
    let latest = latest::read(&caller.cx, &history, subscription, &caller.policy).await?;
    Ok(matches!(latest, Latest::Waiting(_) | Latest::Over(EventResult::Delivered)))
}

pub async fn get(caller: &Caller, id: &Seq) -> Result<Replay> {
    get_stored(caller, id).await.map(Stored::into_inner)
}

/// A page of the account's bulk replays, newest first, and the cursor of the next.
pub async fn list(caller: &Caller, cursor: Option<&Seq>, limit: usize) -> Result<Page<Replay, Seq>> {
    let mut query = repo::replays::list(&caller.cx.table, &caller.account.tenant, cursor).in_pages_of(limit + 1);
    let page = caller.read_budget().take(&mut query, limit).await?;
    let next = page.last().filter(|_| query.has_more()).map(|last| last.id.clone());
    let items = page.into_iter().map(Stored::into_inner).filter(|replay| replay.part_of.is_none()).collect();
    Ok(Page { items, next })
}

/// What it has queued stays so. Canceling it twice is no error.
pub async fn cancel(caller: &Caller, id: &Seq) -> Result<Replay> {
    let mut tries = Tries::to("cancel a replay");
    loop {
        let old = get_stored(caller, id).await?;
        let mut replay = (*old).clone();
        replay.cancel();
        if replay.status != ReplayStatus::Canceled {
            return Err(Failure::JobOver);
        }
        if replay == *old || save(&caller.cx, &old, &replay).await? {
            return Ok(replay);
        }
        tries.lost().await?;
    }
}

async fn get_stored(caller: &Caller, id: &Seq) -> Result<Stored<Replay>> {
    let stored = repo::replays::get(&caller.cx.table, &caller.account.tenant, id).await?;
    stored.filter(|replay| replay.part_of.is_none()).ok_or(Failure::NoReplay)
}

/// False if another call changed it first. The write that ends a replay also tells the operator.
pub(crate) async fn save(cx: &Context, old: &Stored<Replay>, new: &Replay) -> surehook_store::error::Result<bool> {
    let has_ended = old.status != new.status && new.part_of.is_none();
    let notice = notify::outbox::new_notice(cx, Some(&new.account), |id| OperatorNotice::of_replay(id, new))
        .filter(|_| has_ended);
    Ok(repo::outbox::replace_and_notify(&cx.table, old, new, notice).await?.is_some())
}
