//! Subscriptions. Creating and deleting one are transactions, which keep the account's count exact.

use aws_sdk_dynamodb::types::{AttributeValue, TransactWriteItem, Update};
use surehook_core::account::Account;
use surehook_core::ids::{AccountId, SubscriptionId, Tenant, Uid};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::accounts::{account_key, tenant_partition};
use super::item::{Key, id_in, new_stamp, number, text};
use super::{Erasure, Item, Shard, Stored, Table};
use crate::Result;

pub(super) const PREFIX: &str = "sub#";

#[derive(Debug, PartialEq, Eq)]
pub enum Creation {
    Created,
    IdInUse,
    AccountFull,
}

pub(super) fn subscription_key(tenant: &Tenant, id: &SubscriptionId) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{PREFIX}{id}") }
}

impl Item for Subscription {
    fn key(&self) -> Key {
        subscription_key(&self.tenant, &self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Chores, self.chore_at()?))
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
        self.walk_prefix(tenant_partition(tenant), PREFIX).take(usize::MAX).await
    }

    pub async fn create_subscription(&self, subscription: &Subscription, most: u32) -> Result<Creation> {
        let count = self.count_step(&subscription.account, &subscription.tenant, 1, most);
        Ok(match self.transact(vec![self.insert_step(subscription)?, count]).await? {
            None => Creation::Created,
            Some(0) => Creation::IdInUse,
            Some(_) => Creation::AccountFull,
        })
    }

    /// Deletes the subscription at once, and leaves its log to the sweeper.
    pub async fn delete_subscription(&self, subscription: &Subscription, now: Time) -> Result<()> {
        let Subscription { account, tenant, uid, .. } = subscription;
        self.delete_counted(account, tenant, &subscription.key(), uid, now).await
    }

    /// The same, even for a subscription that cannot be read. False if there is none.
    pub async fn delete_subscription_named(&self, account: &Account, id: &SubscriptionId, now: Time) -> Result<bool> {
        let key = subscription_key(&account.tenant, id);
        let Some(item) = self.get_attributes(&key).await? else { return Ok(false) };
        self.delete_counted(&account.id, &account.tenant, &key, &id_in(&item, "uid")?, now).await.map(|()| true)
    }

    async fn delete_counted(
        &self,
        account: &AccountId,
        tenant: &Tenant,
        key: &Key,
        uid: &Uid,
        now: Time,
    ) -> Result<()> {
        let steps = vec![
            self.delete_step(key, "uid", text(uid)),
            self.count_step(account, tenant, -1, u32::MAX),
            self.insert_step(&Erasure::new(tenant, Some(uid), now))?,
        ];
        self.transact(steps).await.map(drop)
    }

    fn count_step(&self, account: &AccountId, tenant: &Tenant, change: i32, below: u32) -> TransactWriteItem {
        let update = Update::builder()
            .update_expression("SET stamp = :stamp ADD subscriptionCount :change")
            .condition_expression("tenant = :tenant AND subscriptionCount < :below")
            .expression_attribute_values(":stamp", text(new_stamp()))
            .expression_attribute_values(":change", AttributeValue::N(change.to_string()))
            .expression_attribute_values(":tenant", text(tenant))
            .expression_attribute_values(":below", number(below));
        self.update_step(&account_key(account), update)
    }
}
