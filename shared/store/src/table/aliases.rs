//! The entries that lead from an alias to an id, and keep an alias from being used twice.
//!
//! An account's or a subscription's entry is written and deleted in one transaction with its owner.
//! An event's is written before the event, and expires with it.

use aws_sdk_dynamodb::types::{Delete, TransactWriteItem};
use serde::{Deserialize, Serialize};
use surehook_core::account::Account;
use surehook_core::ids::{Alias, EventId, Tenant};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::accounts::tenant_partition;
use super::events::event_partition;
use super::item::{Attributes, Key, id_in, new_stamp, text};
use super::{Item, Stored, Table};
use crate::Result;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Of {
    Account,
    Subscription,
    Event { claimed_at: Time, stored_until: Time },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AliasEntry {
    of: Of,
    pub(super) tenant: Tenant,
    name: String,
    pub id: String,
}

impl AliasEntry {
    pub fn of_event(tenant: &Tenant, alias: &Alias, id: &EventId, claimed_at: Time, stored_until: Time) -> Self {
        Self {
            of: Of::Event { claimed_at, stored_until },
            tenant: tenant.clone(),
            name: alias.to_string(),
            id: id.to_string(),
        }
    }

    /// Only an event's says.
    pub fn claimed_at(&self) -> Option<Time> {
        if let Of::Event { claimed_at, .. } = self.of { Some(claimed_at) } else { None }
    }
}

pub(super) fn account_alias_key(alias: &str) -> Key {
    Key { pk: format!("A#{alias}"), sk: "alias".into() }
}

pub(super) fn subscription_alias_key(tenant: &Tenant, alias: &str) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("alias#{alias}") }
}

pub(super) fn event_alias_key(tenant: &Tenant, alias: &str) -> Key {
    Key { pk: event_partition(tenant, alias), sk: "alias".into() }
}

/// The entry of `item`, if it is an event with an alias, without reading the rest of it.
pub(super) fn event_alias_key_in(item: &Attributes) -> Option<Key> {
    let name = item.get("alias")?.as_m().ok()?.get("name")?.as_s().ok()?;
    Some(event_alias_key(&id_in(item, "tenant").ok()?, name))
}

impl Item for AliasEntry {
    fn key(&self) -> Key {
        match self.of {
            Of::Account => account_alias_key(&self.name),
            Of::Subscription => subscription_alias_key(&self.tenant, &self.name),
            Of::Event { .. } => event_alias_key(&self.tenant, &self.name),
        }
    }

    fn expires(&self) -> Option<Time> {
        if let Of::Event { stored_until, .. } = self.of { Some(stored_until) } else { None }
    }
}

/// A record whose alias can change.
pub trait Aliased: Item {
    fn alias_entry(&self) -> Option<AliasEntry>;
}

impl Aliased for Account {
    fn alias_entry(&self) -> Option<AliasEntry> {
        let name = self.alias.as_ref()?.to_string();
        Some(AliasEntry { of: Of::Account, tenant: self.tenant.clone(), name, id: self.id.to_string() })
    }
}

impl Aliased for Subscription {
    fn alias_entry(&self) -> Option<AliasEntry> {
        let name = self.alias.as_ref()?.to_string();
        Some(AliasEntry { of: Of::Subscription, tenant: self.tenant.clone(), name, id: self.id.to_string() })
    }
}

pub enum Written<T> {
    Done(Stored<T>),
    /// Its key is taken, or it has been written or deleted since it was read.
    Lost,
    AliasInUse,
}

impl Table {
    pub async fn account_alias(&self, alias: &str) -> Result<Option<Stored<AliasEntry>>> {
        self.get(&account_alias_key(alias)).await
    }

    pub async fn subscription_alias(&self, tenant: &Tenant, alias: &str) -> Result<Option<Stored<AliasEntry>>> {
        self.get(&subscription_alias_key(tenant, alias)).await
    }

    pub async fn event_alias(&self, tenant: &Tenant, alias: &str) -> Result<Option<Stored<AliasEntry>>> {
        self.get(&event_alias_key(tenant, alias)).await
    }

    /// [`insert`](Self::insert), or [`replace`](Self::replace) if there is an `old` one, and its alias's entry with it.
    pub async fn write_aliased<T: Aliased>(&self, old: Option<&Stored<T>>, new: &T) -> Result<Written<T>> {
        let (before, after) = (old.and_then(|old| old.alias_entry()), new.alias_entry());
        if before.as_ref().map(Item::key) == after.as_ref().map(Item::key) {
            let stored = match old {
                Some(old) => self.replace(old, new).await?,
                None => self.insert(new).await?,
            };
            return Ok(stored.map_or(Written::Lost, Written::Done));
        }
        let mut stored = old.map_or_else(
            || Stored::new(new.clone()),
            |old| Stored { stamp: new_stamp(), ..old.changed_to(new.clone()) },
        );
        let details = self.place_details(old, &mut stored).await?;
        let mut steps = vec![match old {
            Some(old) => self.replace_step(old, &stored)?,
            None => self.stored_insert_step(&stored)?,
        }];
        steps.extend(after.map(|entry| self.insert_step(&entry)).transpose()?);
        steps.extend(before.map(|entry| self.remove_step(&entry.key())));
        steps.extend(details);
        Ok(match self.transact(steps).await? {
            None => Written::Done(stored),
            Some(0) => Written::Lost,
            Some(_) => Written::AliasInUse,
        })
    }

    /// Deletes `item` with its alias's entry. The first step fails if its alias or `attribute` has changed.
    pub(super) fn delete_steps(
        &self,
        item: &Attributes,
        attribute: &str,
        entry_key: impl Fn(&str) -> Key,
    ) -> Vec<TransactWriteItem> {
        let alias = item.get("alias").and_then(|alias| alias.as_s().ok());
        let same_alias = if alias.is_some() { "#alias = :alias" } else { "attribute_not_exists(#alias)" };
        let value = item.get(attribute).cloned().unwrap_or(text(""));
        let values =
            [(":value".to_owned(), value)].into_iter().chain(alias.map(|alias| (":alias".into(), text(alias))));
        let delete = (Delete::builder().table_name(&self.name).set_key(Some(Key::of(item).attributes())))
            .condition_expression(format!("#attribute = :value AND {same_alias}"))
            .expression_attribute_names("#attribute", attribute)
            .expression_attribute_names("#alias", "alias")
            .set_expression_attribute_values(Some(values.collect()));
        let delete = TransactWriteItem::builder().delete(delete.build().expect("has a table and a key")).build();
        [delete].into_iter().chain(alias.map(|alias| self.remove_step(&entry_key(alias)))).collect()
    }
}
