//! Publishing: store the event, then its delivery rows, then its feed entry, then wake the sender.
//!
//! Each write is conditional, so a repeat completes what a dead call left and does nothing twice.

mod storing;

use std::collections::{BTreeMap, HashSet};

use futures::future::try_join_all;
use serde_json::value::RawValue;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::ids::{EventId, EventType, Uid};
use surehook_core::policy::Policy;
use surehook_core::subscription::Subscription;
use surehook_store::table::Stored;
use surehook_store::{Result, fresh, payload};

use self::storing::New;
use crate::Services;

/// Events that are stored together. A call that runs out of time has still completed its earlier groups.
const GROUP: usize = 25;

pub enum Audience {
    /// The subscriptions whose `events` and `filter` match.
    Matching,
    /// This subscription alone, outside the feed.
    Ping(Uid),
    /// Every other active subscription, whatever it asks for.
    AllBut(Uid),
}

pub struct Draft<'a> {
    pub id: Option<EventId>,
    pub kind: EventType,
    pub data: &'a RawValue,
    pub audience: Audience,
}

pub enum Published {
    Accepted {
        id: EventId,
        duplicate: bool,
        /// The deliveries that this call set going.
        rows: Vec<Delivery>,
    },
    /// The id belongs to an event with another type or other data.
    Conflict(EventId),
}

impl Draft<'_> {
    fn targets(&self, subscriptions: &[Stored<Subscription>]) -> BTreeMap<Uid, Option<u32>> {
        let is_target = |subscription: &&Stored<Subscription>| match &self.audience {
            Audience::Matching => subscription.wants(&self.kind, self.data),
            Audience::Ping(uid) => subscription.uid == *uid,
            Audience::AllBut(uid) => subscription.uid != *uid && subscription.is_active(),
        };
        subscriptions.iter().filter(is_target).map(|subscription| subscription.as_target()).collect()
    }
}

struct Publisher<'a> {
    services: &'a Services,
    account: &'a Account,
    policy: Policy,
    subscriptions: Vec<Stored<Subscription>>,
}

impl Services {
    /// Publishes `drafts` for one account, with a result for each, in order.
    pub async fn publish(&self, account: &Account, drafts: &[Draft<'_>]) -> Result<Vec<Result<Published>>> {
        let subscriptions = self.table.subscriptions(&account.tenant).await?;
        let publisher = Publisher { services: self, account, policy: self.policy(account), subscriptions };
        let events: Vec<Event> = drafts.iter().map(|draft| publisher.event(draft)).collect::<Result<_>>()?;
        publisher.arm_trims(&events).await?;

        // Of two with one id, the earlier must be the one that counts.
        let mut seen = HashSet::new();
        let news = events.iter().enumerate().map(|(index, event)| New { index, event, data: drafts[index].data });
        let (firsts, repeats): (Vec<_>, Vec<_>) = news.partition(|new| seen.insert(&new.event.id));
        let mut results = BTreeMap::new();
        for group in firsts.chunks(GROUP).chain(repeats.chunks(GROUP)) {
            results.extend(publisher.store(group).await);
        }

        let mut to_wake = Vec::new();
        for result in results.values() {
            if let Ok(Published::Accepted { duplicate, rows, .. }) = result {
                self.metrics.count(if *duplicate { "Duplicates" } else { "Published" }, 1);
                to_wake.extend(rows.iter().map(|row| (row, 0)));
            }
        }
        self.wake_each(&to_wake).await;
        Ok(results.into_values().collect())
    }

    pub async fn publish_one(&self, account: &Account, draft: Draft<'_>) -> Result<Published> {
        self.publish(account, &[draft]).await?.pop().expect("a result for each draft")
    }
}

impl Publisher<'_> {
    fn event(&self, draft: &Draft<'_>) -> Result<Event> {
        let now = self.services.now();
        let seq = fresh::seq(now);
        Ok(Event {
            tenant: self.account.tenant.clone(),
            id: draft.id.clone().unwrap_or_else(|| EventId::generated(&seq)),
            seq,
            kind: draft.kind.clone(),
            data: payload::compress(draft.data)?,
            targets: draft.targets(&self.subscriptions),
            ping: matches!(draft.audience, Audience::Ping(_)),
            refed: None,
            until: now + self.policy.retention(),
        })
    }

    async fn arm_trims(&self, events: &[Event]) -> Result<()> {
        let gets_a_row = |uid: &Uid| events.iter().any(|event| event.first_delivery(uid).is_some());
        let targets = self.subscriptions.iter().filter(|subscription| gets_a_row(&subscription.uid));
        try_join_all(targets.map(|subscription| self.services.arm_trim(subscription, &self.policy))).await.map(drop)
    }
}
