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

impl Caller {
    /// Sends the event of `row` to its subscription again, and returns the new row.
    pub async fn redeliver(&self, subscription: Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
        let event = self.event_of(row).await?;
        Ok(self.send_again(&event, &[require_active(subscription)?], false).await?.pop().expect("a row for each"))
    }

    /// One further attempt at `event`, whatever the subscription asks for.
    pub async fn resend(&self, subscription: Stored<Subscription>, event: &Event) -> Result<()> {
        if event.is_recalled() {
            return Err(Failure::Recalled(event.id.clone()));
        }
        self.send_again(event, &[require_active(subscription)?], true).await.map(drop)
    }

    /// Sends an event to one subscription, or else to each active one that it matches.
    pub async fn replay_event(&self, id: &EventId, to: Option<&SubscriptionId>) -> Result<Vec<Delivery>> {
        let event = self.event(id).await?;
        let subscriptions = match to {
            Some(id) => vec![require_active(self.subscription(id).await?)?],
            None => {
                let (mut all, data) = (self.subscriptions().await?, payload::data_of(&event)?);
                let content = content_of(&data, event.content_type.as_ref());
                let data = Document::new(&content);
                all.retain(|subscription| {
                    subscription.is_active()
                        && event.is_for(subscription, self.format_for(subscription.format.as_ref()), &data)
                });
                all
            }
        };
        self.send_again(&event, &subscriptions, false).await
    }

    /// Stores a bulk replay, which the sweeper then runs as a job.
    pub async fn start_replay(&self, id: &SubscriptionId, new: NewReplay) -> Result<Replay> {
        self.store_replay(id, new, None).await
    }

    pub(crate) async fn store_replay(
        &self,
        id: &SubscriptionId,
        new: NewReplay,
        resending: Option<Resending>,
    ) -> Result<Replay> {
        let subscription = self.ready_for_replay(id).await;
        let (seq, dry_run) = (self.services.new_ids().seq, new.dry_run.unwrap_or(false));
        // A fault in the request is named before one of the subscription.
        // It ends now: the id of a repeat is the first try's, which may have died before publishers were told.
        let (selection, subscription) = (new.selection(self.services.now())?, subscription?);
        self.queue_replay(Replay { dry_run, resending, ..Replay::new(seq, &subscription, selection) }).await
    }

    /// Returns the subscription once publishers know that it is on, so that it misses no event after this moment.
    pub(crate) async fn ready_for_replay(&self, id: &SubscriptionId) -> Result<Stored<Subscription>> {
        let subscription = require_active(self.subscription(id).await?)?;
        // The call that turned it on may have died before it told them, and they would go on skipping it.
        let now = self.services.now();
        if subscription.last_off_at.is_some() && now < subscription.updated_at + TURNED_ON_WITHIN {
            self.announce().await?;
        }
        Ok(subscription)
    }

    pub(crate) async fn queue_replay(&self, mut replay: Replay) -> Result<Replay> {
        self.services.require_readable_replay(&replay).await?;
        let slot = self.spend(Action::Replay).await?;
        if let Some(meter) = &self.meter
            && !replay.dry_run
        {
            self.limit_repeats(meter, &mut replay, slot).await?;
        }
        self.services.table.insert(&replay).await?;
        Ok(replay)
    }

    /// Counts a replay that sends again what has arrived. The operator pays for each delivery, and nothing else
    /// bounds those. `hourly` is the slot that the replay has used.
    async fn limit_repeats(&self, meter: &Meter, replay: &mut Replay, hourly: Option<Slot>) -> Result<()> {
        match &replay.selection {
            Selection::Range { .. } if can_repeat(replay) => {
                let spent = meter.spend_repeat_replay(&self.services).await;
                if matches!(spent, Err(Failure::RateLimited { .. })) {
                    self.refund(hourly).await?;
                }
                spent
            }
            Selection::Range { .. } => Ok(()),
            Selection::Ids { .. } if replay.only_undelivered => Ok(()),
            // A refusal keeps its hourly slot here, which bounds the reads of looking.
            Selection::Ids { ids, .. } if self.may_have_arrived(&replay.subscription, ids).await? => {
                meter.spend_repeat_replay(&self.services).await
            }
            Selection::Ids { .. } => {
                // They may arrive before its turn comes, such as by a replay that is ahead of it.
                replay.only_undelivered = true;
                Ok(())
            }
        }
    }

    /// Whether any of `events` has arrived or is on its way, or they are too many to look at in one request.
    async fn may_have_arrived(&self, subscription: &SubscriptionId, events: &[EventId]) -> Result<bool> {
        let subscription = self.subscription(subscription).await?;
        let budget = self.read_budget();
        let mut looked_at = 0;
        for some in budget.batches(events, HISTORY_UNITS) {
            let looks: Vec<_> = some.iter().map(|event| self.has_arrived(&subscription, event)).collect();
            if try_join_all(looks).await?.contains(&true) {
                return Ok(true);
            }
            looked_at += some.len();
        }
        Ok(looked_at < events.len())
    }

    async fn has_arrived(&self, subscription: &Subscription, event: &EventId) -> Result<bool> {
        let history = self.services.table.recent_history(&subscription.tenant, event, &subscription.uid).await?;
        let Some(history) = history else { return Ok(false) };
        let latest = self.services.latest(&history, subscription, &self.policy).await?;
        Ok(matches!(latest, Latest::Waiting(_) | Latest::Over(EventResult::Delivered)))
    }

    pub async fn replay(&self, id: &Seq) -> Result<Replay> {
        self.stored_replay(id).await.map(Stored::into_inner)
    }

    /// A page of the account's bulk replays, newest first, and the cursor of the next.
    pub async fn replays(&self, cursor: Option<&Seq>, limit: usize) -> Result<Page<Replay, Seq>> {
        let mut walk = self.services.table.replays(&self.account.tenant, cursor).in_pages_of(limit + 1);
        let page = self.read_budget().take(&mut walk, limit).await?;
        let next = page.last().filter(|_| walk.has_more()).map(|last| last.id.clone());
        let items = page.into_iter().map(Stored::into_inner).filter(|replay| replay.part_of.is_none()).collect();
        Ok(Page { items, next })
    }

    /// What it has queued stays so. Canceling it twice is no error.
    pub async fn cancel_replay(&self, id: &Seq) -> Result<Replay> {
        let mut tries = Tries::to("cancel a replay");
        loop {
            let old = self.stored_replay(id).await?;
            let mut replay = (*old).clone();
            replay.cancel();
            if replay.status != ReplayStatus::Canceled {
                return Err(Failure::JobOver);
            }
            if replay == *old || self.services.save_replay(&old, &replay).await? {
                return Ok(replay);
            }
            tries.lost().await?;
        }
    }

    async fn stored_replay(&self, id: &Seq) -> Result<Stored<Replay>> {
        let stored = self.services.table.replay(&self.account.tenant, id).await?;
        stored.filter(|replay| replay.part_of.is_none()).ok_or(Failure::NoReplay)
    }

    pub(crate) async fn send_again(
        &self,
        event: &Event,
        subscriptions: &[Stored<Subscription>],
        once: bool,
    ) -> Result<Vec<Delivery>> {
        self.spend(Action::Replay).await?;
        let (services, request) = (&self.services, &self.services.new_ids().seq);
        let redeliver = |subscription| {
            let request = Request { id: request, step: None, once };
            services.redeliver_after(&event.seq, event, subscription, &self.policy, request)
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
}

impl Services {
    /// False if another call changed it first. The write that ends a replay also tells the operator.
    pub(crate) async fn save_replay(&self, old: &Stored<Replay>, new: &Replay) -> surehook_store::error::Result<bool> {
        let has_ended = old.status != new.status && new.part_of.is_none();
        let notice = self.notice(Some(&new.account), |id| OperatorNotice::of_replay(id, new)).filter(|_| has_ended);
        Ok(self.table.replace_and_tell(old, new, notice).await?.is_some())
    }
}
