//! The entries that lead from an alias to an id, and keep an alias from being used twice.
//!
//! The entry of an account or a subscription is written and deleted in one transaction with its owner. The entry of an
//! event is written before the event, and expires with it.

use serde::{Deserialize, Serialize};
use surehook_core::account::Account;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Alias, EventId, Tenant};
use surehook_core::value::time::Time;

use crate::db::request::{AttributePath, Condition, Transacted, Write};
use crate::db::value::{Attributes, Key, id_in, map_in, text, text_in};
use crate::error::Result;
use crate::keys::{account_alias_key, event_alias_key, subscription_alias_key};
use crate::table::Table;
use crate::table::details::place_details;
use crate::table::item::{Item, Stored};
use crate::table::write::{insertion, replacement};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum AliasOwner {
    Account,
    Subscription,
    Event { claimed_at: Time, stored_until: Time },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AliasEntry {
    #[serde(rename = "of")]
    owner: AliasOwner,
    pub(crate) tenant: Tenant,
    /// The alias.
    name: String,
    /// The id of the account, subscription or event that has the alias.
    pub id: String,
}

impl AliasEntry {
    pub fn of_event(tenant: &Tenant, alias: &Alias, id: &EventId, claimed_at: Time, stored_until: Time) -> Self {
        Self {
            owner: AliasOwner::Event { claimed_at, stored_until },
            tenant: tenant.clone(),
            name: alias.to_string(),
            id: id.to_string(),
        }
    }

    /// Returns when an event claimed the alias, or `None` if the alias is not an event's.
    pub fn claimed_at(&self) -> Option<Time> {
        if let AliasOwner::Event { claimed_at, .. } = self.owner { Some(claimed_at) } else { None }
    }
}

/// Returns the key of the alias's entry, if `item` is an event with an alias. The rest of the item is not decoded.
pub(crate) fn event_alias_key_in(item: &Attributes) -> Option<Key> {
    let name = text_in(map_in(item, "alias")?, "name")?;
    Some(event_alias_key(&id_in(item, "tenant").ok()?, name))
}

impl Item for AliasEntry {
    fn key(&self) -> Key {
        match self.owner {
            AliasOwner::Account => account_alias_key(&self.name),
            AliasOwner::Subscription => subscription_alias_key(&self.tenant, &self.name),
            AliasOwner::Event { .. } => event_alias_key(&self.tenant, &self.name),
        }
    }

    fn expires(&self) -> Option<Time> {
        if let AliasOwner::Event { stored_until, .. } = self.owner { Some(stored_until) } else { None }
    }
}

/// A record whose alias can change.
pub trait Aliased: Item {
    fn alias_entry(&self) -> Option<AliasEntry>;
}

impl Aliased for Account {
    fn alias_entry(&self) -> Option<AliasEntry> {
        let name = self.alias.as_ref()?.to_string();
        Some(AliasEntry { owner: AliasOwner::Account, tenant: self.tenant.clone(), name, id: self.id.to_string() })
    }
}

impl Aliased for Subscription {
    fn alias_entry(&self) -> Option<AliasEntry> {
        let name = self.alias.as_ref()?.to_string();
        Some(AliasEntry { owner: AliasOwner::Subscription, tenant: self.tenant.clone(), name, id: self.id.to_string() })
    }
}

/// What came of writing a record together with its alias's entry.
pub enum AliasedWrite<T> {
    Done(Stored<T>),
    /// The record's key is taken, or the record has been written or deleted since it was read.
    Lost,
    AliasInUse,
}

pub async fn of_account(table: &Table, alias: &str) -> Result<Option<Stored<AliasEntry>>> {
    table.get(&account_alias_key(alias)).await
}

pub async fn of_subscription(table: &Table, tenant: &Tenant, alias: &str) -> Result<Option<Stored<AliasEntry>>> {
    table.get(&subscription_alias_key(tenant, alias)).await
}

pub async fn of_event(table: &Table, tenant: &Tenant, alias: &str) -> Result<Option<Stored<AliasEntry>>> {
    table.get(&event_alias_key(tenant, alias)).await
}

/// Inserts `new`, or replaces `old` with it. If the alias changes, the same transaction stores the new alias's entry
/// and deletes the old alias's.
pub async fn write<T: Aliased>(table: &Table, old: Option<&Stored<T>>, new: &T) -> Result<AliasedWrite<T>> {
    let old_entry = old.and_then(|old| old.alias_entry());
    let new_entry = new.alias_entry();
    if old_entry.as_ref().map(Item::key) == new_entry.as_ref().map(Item::key) {
        let stored = match old {
            Some(old) => table.replace(old, new).await?,
            None => table.insert(new).await?,
        };
        return Ok(stored.map_or(AliasedWrite::Lost, AliasedWrite::Done));
    }

    let mut stored = old.map_or_else(|| Stored::new(new.clone()), |old| old.next_version(new.clone()));
    let details = place_details(table, old, &mut stored).await?;
    let mut writes = vec![match old {
        Some(old) => replacement(old, &stored)?,
        None => Write::insert(stored.attributes()?),
    }];
    writes.extend(new_entry.map(|entry| insertion(&entry)).transpose()?);
    writes.extend(old_entry.map(|entry| Write::delete(entry.key())));
    writes.extend(details);

    Ok(match table.transact(writes).await? {
        Transacted::Done => AliasedWrite::Done(stored),
        Transacted::RefusedAt(0) => AliasedWrite::Lost,
        Transacted::RefusedAt(_) => AliasedWrite::AliasInUse,
    })
}

/// Returns the writes that delete `item` and its alias's entry. The first write is refused if the item's alias or its
/// `attribute` has changed.
pub(crate) fn deletion_with_alias(
    item: &Attributes,
    attribute: AttributePath,
    entry_key: impl Fn(&str) -> Key,
) -> Vec<Write> {
    let alias = text_in(item, "alias");
    let has_same_alias = alias.map_or(Condition::Lacks("alias"), |alias| Condition::equals("alias", text(alias)));
    let is_unchanged = Condition::equals(attribute, item.get(attribute).cloned().unwrap_or(text("")));
    let delete = Write::Delete { key: Key::of(item), condition: is_unchanged.and(has_same_alias) };
    [delete].into_iter().chain(alias.map(|alias| Write::delete(entry_key(alias)))).collect()
}
