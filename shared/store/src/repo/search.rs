//! Looks up an id, an alias or a tag in many accounts at once.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::job::replay::Replay;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Alias, DeliveryId, Seq, Tag, Tenant};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{delivery_key, event_alias_key, event_key, replay_key, subscription_alias_key, subscription_key};
use crate::repo::aliases::AliasEntry;
use crate::repo::tags;
use crate::table::Table;
use crate::table::item::Stored;

fn records<T>(stored: Vec<Stored<T>>) -> Vec<T> {
    stored.into_iter().map(Stored::into_inner).collect()
}

/// Returns the events that have `name` as their id or their alias. They may be past retention.
pub async fn events(table: &Table, tenants: &[&Tenant], name: &Alias) -> Result<Vec<Event>> {
    let ids = ids_named(table, tenants, name, event_alias_key).await?;
    let keys = ids.iter().filter_map(|(tenant, id)| Some(event_key(tenant, &id.parse().ok()?)));
    let mut events: Vec<Event> = records(table.get_all(keys.collect()).await?);
    events.retain(|event| event.id.as_str() == name.as_str() || event.has_alias(name.as_str()));
    Ok(events)
}

/// Returns the subscriptions that have `name` as their id or their alias.
pub async fn subscriptions(table: &Table, tenants: &[&Tenant], name: &Alias) -> Result<Vec<Subscription>> {
    let ids = ids_named(table, tenants, name, subscription_alias_key).await?;
    let keys = ids.iter().filter_map(|(tenant, id)| Some(subscription_key(tenant, &id.parse().ok()?)));
    Ok(records(table.get_all(keys.collect()).await?))
}

/// Returns the ids that `name` may stand for in each of `tenants`: the id that it is an alias of, and `name` itself.
async fn ids_named(
    table: &Table,
    tenants: &[&Tenant],
    name: &Alias,
    alias_key: fn(&Tenant, &str) -> Key,
) -> Result<Vec<(Tenant, String)>> {
    let keys = tenants.iter().map(|tenant| alias_key(tenant, name.as_str()));
    let aliases: Vec<AliasEntry> = records(table.get_all(keys.collect()).await?);
    let as_id = tenants.iter().map(|tenant| ((*tenant).clone(), name.to_string()));
    Ok(aliases.into_iter().map(|entry| (entry.tenant, entry.id)).chain(as_id).collect())
}

pub async fn deliveries(table: &Table, ids: &[(&Tenant, DeliveryId)]) -> Result<Vec<Delivery>> {
    Ok(records(table.get_all(ids.iter().map(|(tenant, id)| delivery_key(tenant, id)).collect()).await?))
}

pub async fn replays(table: &Table, tenants: &[&Tenant], id: &Seq) -> Result<Vec<Replay>> {
    Ok(records(table.get_all(tenants.iter().map(|tenant| replay_key(tenant, id)).collect()).await?))
}

/// Returns the tenants among `tenants` that have a stored event with `tag`.
pub async fn tenants_with_tag<'t>(table: &Table, tenants: &[&'t Tenant], tag: &Tag) -> Result<Vec<&'t Tenant>> {
    let if_tagged = |tenant: &'t Tenant| async move {
        let mut query = tags::list(table, tenant, tag, Time::MIN, Time::MAX, None).in_pages_of(1);
        Result::<_>::Ok(query.next().await?.map(|_| tenant))
    };
    Ok(try_join_all(tenants.iter().copied().map(if_tagged).collect::<Vec<_>>()).await?.into_iter().flatten().collect())
}
