//! Deliveries on request: a ping, a redelivery, a replay of one event, and a bulk replay.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde_json::json;
use surehook_core::delivery::Delivery;
use surehook_core::document::Document;
use surehook_core::event::Event;
use surehook_core::ids::{DeliveryId, EventId, EventType, Seq, SubscriptionId};
use surehook_core::replay::{NewReplay, Replay};
use surehook_core::subscription::Subscription;
use surehook_store::table::Stored;
use surehook_store::{fresh, payload};

use crate::limits::Action;
use crate::publish::{Audience, Draft, Published};
use crate::{Caller, Failure, Result};

fn require_active(subscription: Stored<Subscription>) -> Result<Stored<Subscription>> {
    if subscription.is_active() { Ok(subscription) } else { Err(Failure::SubscriptionOff(subscription.id.clone())) }
}

impl Caller {
    pub async fn ping(&self, id: &SubscriptionId) -> Result<Delivery> {
        let subscription = require_active(self.subscription(id).await?)?;
        self.spend(Action::Ping).await?;
        let data = serde_json::value::to_raw_value(&json!({"webhookId": id})).expect("a string");
        let audience = Audience::Ping(subscription.uid.clone());
        let draft = Draft { id: None, kind: EventType::ping(), data: &data, audience };
        match self.services.publish_one(&self.account, draft).await? {
            Published::Accepted { mut rows, .. } if !rows.is_empty() => Ok(rows.remove(0)),
            _ => Err(Failure::SubscriptionOff(id.clone())),
        }
    }

    /// Sends the event of `row` to its subscription again, and returns the new row.
    pub async fn redeliver(&self, subscription: Stored<Subscription>, row: &Delivery) -> Result<Delivery> {
        let subscription = require_active(subscription)?;
        let made = self.send_again(&self.event_of(row).await?, &[subscription]).await?.pop();
        Ok(made.expect("a new request makes a new row"))
    }

    /// Sends an event to one subscription, or else to each active one that it matches.
    pub async fn replay_event(&self, id: &EventId, to: Option<&SubscriptionId>) -> Result<Vec<Delivery>> {
        let event = self.event(id).await?;
        let subscriptions = match to {
            Some(id) => vec![require_active(self.subscription(id).await?)?],
            None => {
                let (mut all, data) = (self.subscriptions().await?, payload::data_of(&event)?);
                let data = Document::new(&data);
                all.retain(|subscription| subscription.is_active() && event.is_for(subscription, &data));
                all
            }
        };
        self.send_again(&event, &subscriptions).await
    }

    /// Stores a bulk replay, which the sweeper then runs as a job.
    pub async fn start_replay(&self, id: &SubscriptionId, new: NewReplay) -> Result<Replay> {
        let now = self.services.now();
        let selection = new.selection(now)?;
        let subscription = require_active(self.subscription(id).await?)?;
        self.spend(Action::Replay).await?;
        let replay = Replay::new(fresh::seq(now), &subscription, selection);
        self.services.table.insert(&replay).await?;
        Ok(replay)
    }

    /// The bulk replays that would send the events of `deliveries` again: one for each subscription.
    pub async fn replays_for(&self, deliveries: &[DeliveryId]) -> Result<BTreeMap<SubscriptionId, NewReplay>> {
        let mut replays: BTreeMap<SubscriptionId, NewReplay> = BTreeMap::new();
        for id in deliveries {
            let (subscription, row) = self.delivery(id).await?;
            let replay = replays.entry(require_active(subscription)?.id.clone()).or_default();
            replay.event_ids.get_or_insert_default().push(row.event);
        }
        Ok(replays)
    }

    pub async fn replay(&self, id: &Seq) -> Result<Replay> {
        self.services.table.replay(&self.account.tenant, id).await?.map(Stored::into_inner).ok_or(Failure::NoReplay)
    }

    async fn send_again(&self, event: &Event, subscriptions: &[Stored<Subscription>]) -> Result<Vec<Delivery>> {
        self.spend(Action::Replay).await?;
        let (services, request) = (&self.services, &fresh::seq(self.services.now()));
        let one = |subscription| async move {
            services.arm_trim(subscription, &self.policy).await?;
            services.redeliver(event, subscription, request, None).await
        };
        let made = try_join_all(subscriptions.iter().map(one).collect::<Vec<_>>()).await?;
        let rows: Vec<_> = made.into_iter().filter_map(|(_, row)| row).collect();
        services.wake(&rows, 0).await;
        Ok(rows)
    }
}
