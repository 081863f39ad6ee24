//! Deliveries on request: a redelivery, a replay of one event, and a bulk replay.

use futures::future::try_join_all;
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::Event;
use surehook_core::deliveries::history::{EventResult, Pointer};
use surehook_core::deliveries::standing::Standing;
use surehook_core::jobs::replay::{NewReplay, Replay, ReplayStatus, Selection};
use surehook_core::jobs::task::Resending;
use surehook_core::operator::operator_notice::OperatorNotice;
use surehook_core::subscriptions::matching::content_of;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::timing::TURNED_ON_WITHIN;
use surehook_core::values::document::Document;
use surehook_core::values::ids::{EventId, Seq, SubscriptionId};
use surehook_store::payload;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;
use surehook_store::table::limits::Slot;

use crate::access::limits::{Action, Meter};
use crate::caller::Caller;
use crate::deliver::commit::Committer;
use crate::failure::{Failure, Result};
use crate::reading::budget::HISTORY_UNITS;
use crate::reading::paging::Page;
use crate::requested::redeliver::{Latest, Request};
use crate::services::Services;

pub(crate) fn require_active(subscription: Stored<Subscription>) -> Result<Stored<Subscription>> {
    if subscription.is_active() { Ok(subscription) } else { Err(Failure::SubscriptionOff(subscription.id.clone())) }
}

/// Whether a replay of a range of time can send an event that has arrived.
fn can_repeat(replay: &Replay) -> bool {
    match &replay.resending {
        // It takes only events without a delivery.
        Some(Resending::Missing) => false,
        Some(Resending::Bulk { standing: Some(Standing::Failed), .. }) => false,
        _ => replay.selection.includes(EventResult::Delivered),
    }
}

/// Sends the event of `row` to its subscription again, and returns the new row.
pub async fn redeliver(caller: &Caller, subscription: Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
    let event = crate::reading::log::event_of(caller, row).await?;
    Ok(crate::requested::replay::send_again(caller, &event, &[require_active(subscription)?], false)
        .await?
        .pop()
        .expect("a row for each"))
}

/// One further attempt at `event`, whatever the subscription asks for.
pub async fn resend(caller: &Caller, subscription: Stored<Subscription>, event: &Event) -> Result<()> {
    if event.is_recalled() {
        return Err(Failure::Recalled(event.id.clone()));
    }
    crate::requested::replay::send_again(caller, event, &[require_active(subscription)?], true).await.map(drop)
}

/// Sends an event to one subscription, or else to each active one that it matches.
pub async fn to_matching(caller: &Caller, id: &EventId, to: Option<&SubscriptionId>) -> Result<Vec<Delivery>> {
    let event = caller.event(id).await?;
    let subscriptions = match to {
        Some(id) => vec![require_active(caller.subscription(id).await?)?],
        None => {
            let (mut all, data) = (caller.subscriptions().await?, payload::data_of(&event)?);
            let content = content_of(&data, event.content_type.as_ref());
            let data = Document::new(&content);
            all.retain(|subscription| {
                subscription.is_active()
                    && event.is_for(subscription, caller.format_for(subscription.format.as_ref()), &data)
            });
            all
        }
    };
    crate::requested::replay::send_again(caller, &event, &subscriptions, false).await
}

/// Stores a bulk replay, which the sweeper then runs as a job.
pub async fn start(caller: &Caller, id: &SubscriptionId, new: NewReplay) -> Result<Replay> {
    crate::requested::replay::start_with(caller, id, new, None).await
}

pub(crate) async fn start_with(
    caller: &Caller,
    id: &SubscriptionId,
    new: NewReplay,
    resending: Option<Resending>,
) -> Result<Replay> {
    let subscription = crate::requested::replay::ready_subscription(caller, id).await;
    let (seq, dry_run) = (caller.services.new_ids().seq, new.dry_run.unwrap_or(false));
    // A fault in the request is named before one of the subscription.
    // It ends now: the id of a repeat is the first try's, which may have died before publishers were told.
    let (selection, subscription) = (new.selection(caller.services.now())?, subscription?);
    crate::requested::replay::store(caller, Replay { dry_run, resending, ..Replay::new(seq, &subscription, selection) })
        .await
}

/// Returns the subscription once publishers know that it is on, so that it misses no event after this moment.
pub(crate) async fn ready_subscription(caller: &Caller, id: &SubscriptionId) -> Result<Stored<Subscription>> {
    let subscription = require_active(caller.subscription(id).await?)?;
    // The call that turned it on may have died before it told them, and they would go on skipping it.
    let now = caller.services.now();
    if subscription.last_off_at.is_some() && now < subscription.updated_at + TURNED_ON_WITHIN {
        crate::subscriptions::announce(caller).await?;
    }
    Ok(subscription)
}

pub(crate) async fn store(caller: &Caller, mut replay: Replay) -> Result<Replay> {
    crate::types::strictness::require_readable_replay(&caller.services, &replay).await?;
    let slot = caller.spend(Action::Replay).await?;
    if let Some(meter) = &caller.meter
        && !replay.dry_run
    {
        crate::requested::replay::limit_repeats(caller, meter, &mut replay, slot).await?;
    }
    caller.services.table.insert(&replay).await?;
    Ok(replay)
}

/// Counts a replay that sends again what has arrived. The operator pays for each delivery, and nothing else
/// bounds those. `hourly` is the slot that the replay has used.
async fn limit_repeats(caller: &Caller, meter: &Meter, replay: &mut Replay, hourly: Option<Slot>) -> Result<()> {
    match &replay.selection {
        Selection::Range { .. } if can_repeat(replay) => {
            let spent = meter.spend_repeat_replay(&caller.services).await;
            if matches!(spent, Err(Failure::RateLimited { .. })) {
                caller.refund(hourly).await?;
            }
            spent
        }
        Selection::Range { .. } => Ok(()),
        Selection::Ids { .. } if replay.only_undelivered => Ok(()),
        // A refusal keeps its hourly slot here, which bounds the reads of looking.
        Selection::Ids { ids, .. }
            if crate::requested::replay::may_have_arrived(caller, &replay.subscription, ids).await? =>
        {
            meter.spend_repeat_replay(&caller.services).await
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
        let looks: Vec<_> =
            some.iter().map(|event| crate::requested::replay::has_arrived(caller, &subscription, event)).collect();
        if try_join_all(looks).await?.contains(&true) {
            return Ok(true);
        }
        looked_at += some.len();
    }
    Ok(looked_at < events.len())
}

async fn has_arrived(caller: &Caller, subscription: &Subscription, event: &EventId) -> Result<bool> {
    let history =
        surehook_store::table::events::recent(&caller.services.table, &subscription.tenant, event, &subscription.uid)
            .await?;
    let Some(history) = history else { return Ok(false) };
    let latest = crate::requested::redeliver::read(&caller.services, &history, subscription, &caller.policy).await?;
    Ok(matches!(latest, Latest::Waiting(_) | Latest::Over(EventResult::Delivered)))
}

pub async fn get(caller: &Caller, id: &Seq) -> Result<Replay> {
    crate::requested::replay::get_stored(caller, id).await.map(Stored::into_inner)
}

/// A page of the account's bulk replays, newest first, and the cursor of the next.
pub async fn list(caller: &Caller, cursor: Option<&Seq>, limit: usize) -> Result<Page<Replay, Seq>> {
    let mut walk = surehook_store::table::replays::list(&caller.services.table, &caller.account.tenant, cursor)
        .in_pages_of(limit + 1);
    let page = caller.read_budget().take(&mut walk, limit).await?;
    let next = page.last().filter(|_| walk.has_more()).map(|last| last.id.clone());
    let items = page.into_iter().map(Stored::into_inner).filter(|replay| replay.part_of.is_none()).collect();
    Ok(Page { items, next })
}

/// What it has queued stays so. Canceling it twice is no error.
pub async fn cancel(caller: &Caller, id: &Seq) -> Result<Replay> {
    let mut tries = Tries::to("cancel a replay");
    loop {
        let old = crate::requested::replay::get_stored(caller, id).await?;
        let mut replay = (*old).clone();
        replay.cancel();
        if replay.status != ReplayStatus::Canceled {
            return Err(Failure::JobOver);
        }
        if replay == *old || crate::requested::replay::save(&caller.services, &old, &replay).await? {
            return Ok(replay);
        }
        tries.lost().await?;
    }
}

async fn get_stored(caller: &Caller, id: &Seq) -> Result<Stored<Replay>> {
    let stored = surehook_store::table::replays::get(&caller.services.table, &caller.account.tenant, id).await?;
    stored.filter(|replay| replay.part_of.is_none()).ok_or(Failure::NoReplay)
}

pub(crate) async fn send_again(
    caller: &Caller,
    event: &Event,
    subscriptions: &[Stored<Subscription>],
    once: bool,
) -> Result<Vec<Delivery>> {
    caller.spend(Action::Replay).await?;
    let (services, request) = (&caller.services, &caller.services.new_ids().seq);
    let redeliver = |subscription| {
        let request = Request { id: request, step: None, once };
        crate::requested::redeliver::add_delivery(&services, &event.seq, event, subscription, &caller.policy, request)
    };
    let made = try_join_all(subscriptions.iter().map(|one| redeliver(one)).collect::<Vec<_>>()).await?;
    let (pointers, changes): (Vec<Pointer>, Vec<_>) = made.into_iter().unzip();
    let committed = Committer::new(services, subscriptions).commit(changes.into_iter().flatten().collect()).await;
    committed.into_iter().try_for_each(|committed| committed.map(drop))?;

    // An earlier try may have written a row. It is shown as that try would have shown it.
    let as_made = |(pointer, subscription): (Pointer, &Stored<Subscription>)| {
        let seq = pointer.delivery.seq;
        Delivery::again(event, subscription, seq.clone(), pointer.request, seq.time())
    };
    Ok(pointers.into_iter().zip(subscriptions).map(as_made).collect())
}

/// False if another call changed it first. The write that ends a replay also tells the operator.
pub(crate) async fn save(cx: &Services, old: &Stored<Replay>, new: &Replay) -> surehook_store::error::Result<bool> {
    let has_ended = old.status != new.status && new.part_of.is_none();
    let notice = crate::operator::notices::new_notice(cx, Some(&new.account), |id| OperatorNotice::of_replay(id, new))
        .filter(|_| has_ended);
    Ok(surehook_store::table::untold::replace_and_notify(&cx.table, old, new, notice).await?.is_some())
}
