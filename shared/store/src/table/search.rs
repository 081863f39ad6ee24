//! What a word names in each of many accounts.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::ids::{Alias, DeliveryId, Seq, SubscriptionId, Tag, Tenant};
use surehook_core::replay::Replay;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::aliases::{event_alias_key, subscription_alias_key};
use super::deliveries::delivery_key;
use super::events::event_key;
use super::replays::replay_key;
use super::subscriptions::subscription_key;
use super::{AliasEntry, Stored, Table};
use crate::Result;

fn items<T>(stored: Vec<Stored<T>>) -> Vec<T> {
    stored.into_iter().map(Stored::into_inner).collect()
}

impl Table {
    /// By their id or their alias. They may be past retention.
    pub async fn events_named(&self, tenants: &[&Tenant], name: &Alias) -> Result<Vec<Event>> {
        let keys = tenants.iter().map(|tenant| event_alias_key(tenant, name.as_str()));
        let aliases: Vec<Stored<AliasEntry>> = self.get_all(keys.collect()).await?;
        let ids = aliases.iter().map(|entry| (&entry.tenant, entry.id.as_str()));
        let ids = ids.chain(tenants.iter().map(|tenant| (*tenant, name.as_str())));
        let keys = ids.filter_map(|(tenant, id)| Some(event_key(tenant, &id.parse().ok()?)));
        let mut events: Vec<Event> = items(self.get_all(keys.collect()).await?);
        events.retain(|event| event.id.as_str() == name.as_str() || event.has_alias(name.as_str()));
        Ok(events)
    }

    /// By their id or their alias.
    pub async fn subscriptions_named(&self, tenants: &[&Tenant], name: &Alias) -> Result<Vec<Subscription>> {
        let keys = tenants.iter().map(|tenant| subscription_alias_key(tenant, name.as_str()));
        let aliases: Vec<Stored<AliasEntry>> = self.get_all(keys.collect()).await?;
        let ids = aliases.iter().map(|entry| (&entry.tenant, entry.id.as_str()));
        let ids = ids.chain(tenants.iter().map(|tenant| (*tenant, name.as_str())));
        let keys = ids.filter_map(|(tenant, id)| Some(subscription_key(tenant, &id.parse::<SubscriptionId>().ok()?)));
        Ok(items(self.get_all(keys.collect()).await?))
    }

    pub async fn deliveries_named(&self, ids: &[(&Tenant, DeliveryId)]) -> Result<Vec<Delivery>> {
        Ok(items(self.get_all(ids.iter().map(|(tenant, id)| delivery_key(tenant, id)).collect()).await?))
    }

    pub async fn replays_named(&self, tenants: &[&Tenant], id: &Seq) -> Result<Vec<Replay>> {
        Ok(items(self.get_all(tenants.iter().map(|tenant| replay_key(tenant, id)).collect()).await?))
    }

    /// Those of `tenants` that have a stored event with `tag`.
    pub async fn having_tag<'t>(&self, tenants: &[&'t Tenant], tag: &Tag) -> Result<Vec<&'t Tenant>> {
        let look = |tenant: &'t Tenant| async move {
            let mut walk = self.tagged(tenant, tag, Time::MIN, Time::MAX, None).in_pages_of(1);
            Result::<_>::Ok(walk.next().await?.map(|_| tenant))
        };
        Ok(try_join_all(tenants.iter().copied().map(look).collect::<Vec<_>>()).await?.into_iter().flatten().collect())
    }
}
