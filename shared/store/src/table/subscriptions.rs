//! Subscriptions. Creating and deleting one are transactions, which keep the account's count exact.

mod row_records;

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::{AttributeValue, TransactWriteItem, Update};
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::ids::{AccountId, SubscriptionId, Tenant, Uid};
use surehook_core::operator_notice::OperatorNotice;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::accounts::{account_key, tenant_partition};
use super::aliases::{Aliased, subscription_alias_key};
use super::details::details_key;
use super::item::decode;
use super::item::{Attributes, Key, encode, id_in, new_stamp, number, text};
use super::reads::decode_or_log;
use super::untold::untold_in;
use super::{Erasure, Item, SetAside, Shard, Stored, TRIES, Table, back_off};
use crate::{Error, Result};

pub(super) const PREFIX: &str = "sub#";

#[derive(Debug, PartialEq, Eq)]
pub enum Creation {
    Created,
    IdInUse,
    AccountFull,
    AliasInUse,
}

pub(super) fn subscription_key(tenant: &Tenant, id: &SubscriptionId) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{PREFIX}{id}") }
}

impl Item for Subscription {
    const VERSION: u64 = 4;
    const DETAILS: &[&str] = &[
        "url",
        "description",
        "events",
        "filter",
        "channels",
        "metadata",
        "format",
        "headerNames",
        "credentials",
        "access",
    ];

    /// A reader of format 1 would send the envelope, let `access` follow a URL to another host, leave an
    /// alias's entry behind, or send the events of every channel. One of format 2 would miss most of a spread log.
    fn version(&self) -> u64 {
        if self.spread.is_some() {
            return 3;
        }
        let is_plain = self.alias.is_none() && self.metadata.is_empty() && self.channels.is_empty();
        if is_plain && self.format.is_none() && self.access.is_none() { 1 } else { 2 }
    }

    fn key(&self) -> Key {
        subscription_key(&self.tenant, &self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        match self.health() {
            Some(health) => Some((Shard::Ailing(health), self.chore_at().unwrap_or(Time::MAX))),
            None => Some((Shard::Chores, self.chore_at()?)),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        self.uid == other.uid
    }
}

impl Table {
    pub async fn subscription(&self, tenant: &Tenant, id: &SubscriptionId) -> Result<Option<Stored<Subscription>>> {
        self.get(&subscription_key(tenant, id)).await
    }

    /// All of a tenant's, in the order of their ids.
    pub async fn subscriptions(&self, tenant: &Tenant) -> Result<Vec<Stored<Subscription>>> {
        self.whole_subscriptions(tenant).await?.into_iter().map(decode).collect()
    }

    /// All of a tenant's that can be read, in the order of their ids.
    pub async fn readable_subscriptions(&self, tenant: &Tenant) -> Result<Vec<Stored<Subscription>>> {
        Ok(self.whole_subscriptions(tenant).await?.into_iter().filter_map(decode_or_log).collect())
    }

    /// Those that have the ids which `rows` name, each once. One that cannot be read is left out.
    pub async fn subscriptions_of(&self, rows: &[Delivery]) -> Result<Vec<Stored<Subscription>>> {
        let keys = BTreeSet::from_iter(rows.iter().map(|row| subscription_key(&row.tenant, &row.subscription)));
        let fetched = self.fetch(keys.clone()).await?;
        Ok(keys.iter().filter_map(|key| fetched.readable(key)).collect())
    }

    async fn whole_subscriptions(&self, tenant: &Tenant) -> Result<Vec<Attributes>> {
        let (mut walk, mut all) = (self.walk_prefix::<()>(tenant_partition(tenant), PREFIX), Vec::new());
        while walk.has_more() {
            all.extend(walk.raw_page().await?);
        }
        self.with_details(all).await
    }

    pub async fn create_subscription(&self, subscription: &Subscription, most: u32) -> Result<Creation> {
        let count = self.count_step(&subscription.account, &subscription.tenant, 1, most);
        let mut stored = Stored::new(subscription.clone());
        let details = self.place_details(None, &mut stored).await?;
        let mut steps = vec![self.stored_insert_step(&stored)?, count];
        steps.extend(subscription.alias_entry().map(|entry| self.insert_step(&entry)).transpose()?);
        steps.extend(details);
        Ok(match self.transact(steps).await? {
            None => Creation::Created,
            Some(0) => Creation::IdInUse,
            Some(1) => Creation::AccountFull,
            Some(_) => Creation::AliasInUse,
        })
    }

    /// Deletes the subscription at once, and leaves its log to the sweeper.
    pub async fn delete_subscription(&self, subscription: &Subscription, now: Time) -> Result<()> {
        let Subscription { account, tenant, uid, .. } = subscription;
        self.transact(self.deletion_steps(&encode(subscription, "")?, "uid", account, tenant, uid, now)?)
            .await
            .map(drop)
    }

    /// The same, even for a subscription that cannot be read. False if there is none.
    /// With a `notice`, that and the subscription's untold ones are set aside in the same write.
    pub async fn delete_subscription_named(
        &self,
        account: &Account,
        id: &SubscriptionId,
        notice: Option<OperatorNotice>,
        now: Time,
    ) -> Result<bool> {
        let (key, mut first_found) = (subscription_key(&account.tenant, id), None);
        for tried in 0..TRIES {
            let found = self.with_details(Vec::from_iter(self.get_attributes(&key).await?)).await?.pop();
            let Some(item) = found else { return Ok(first_found.is_some()) };
            let uid: Uid = id_in(&item, "uid")?;
            if *first_found.get_or_insert(uid.clone()) != uid {
                return Ok(true);
            }
            // Any write meanwhile may have added a notice.
            let unchanged = if notice.is_some() { "stamp" } else { "uid" };
            let mut steps = self.deletion_steps(&item, unchanged, &account.id, &account.tenant, &uid, now)?;
            if let Some(notice) = notice.clone() {
                steps.push(self.insert_step(&SetAside::new(untold_in(&item).into_iter().chain([notice]).collect()))?);
            }
            if self.transact(steps).await? != Some(0) {
                return Ok(true);
            }
            back_off(tried).await;
        }
        Err(Error::new("delete a subscription", "other calls kept changing it"))
    }

    fn deletion_steps(
        &self,
        item: &Attributes,
        unchanged: &str,
        account: &AccountId,
        tenant: &Tenant,
        uid: &Uid,
        now: Time,
    ) -> Result<Vec<TransactWriteItem>> {
        let erasure = self.insert_step(&Erasure::new(tenant, Some(uid), now))?;
        let delete = self.delete_steps(item, unchanged, |alias| subscription_alias_key(tenant, alias));
        let rest = vec![self.count_step(account, tenant, -1, u32::MAX), erasure, self.remove_step(&details_key(item))];
        let record = row_records::implied_by(tenant, item).map(|record| self.put_step(&record)).transpose()?;
        Ok([delete, rest, Vec::from_iter(record)].concat())
    }

    fn count_step(&self, account: &AccountId, tenant: &Tenant, change: i32, below: u32) -> TransactWriteItem {
        let update = Update::builder()
            .update_expression("SET stamp = :stamp, subscriptionsStamp = :stamp ADD subscriptionCount :change")
            .condition_expression("tenant = :tenant AND subscriptionCount < :below")
            .expression_attribute_values(":stamp", text(new_stamp()))
            .expression_attribute_values(":change", AttributeValue::N(change.to_string()))
            .expression_attribute_values(":tenant", text(tenant))
            .expression_attribute_values(":below", number(below));
        self.update_step(&account_key(account), update)
    }
}
