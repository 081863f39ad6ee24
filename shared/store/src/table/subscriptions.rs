//! Subscriptions. Creating and deleting one are transactions, which keep the account's count exact.

use aws_sdk_dynamodb::types::{AttributeValue, TransactWriteItem, Update};
use surehook_core::ids::{SubscriptionId, Tenant};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::accounts::{account_key, tenant_partition};
use super::item::{Key, new_stamp, number, text};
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
        Ok(match self.transact(vec![self.insert_step(subscription)?, self.count_step(subscription, 1, most)]).await? {
            None => Creation::Created,
            Some(0) => Creation::IdInUse,
            Some(_) => Creation::AccountFull,
        })
    }

    /// Deletes the subscription at once, and leaves its log to the sweeper.
    pub async fn delete_subscription(&self, subscription: &Subscription, now: Time) -> Result<()> {
        let erasure = Erasure::new(&subscription.tenant, Some(&subscription.uid), now);
        let delete = self.delete_step(subscription, "uid", text(&subscription.uid));
        self.transact(vec![delete, self.count_step(subscription, -1, u32::MAX), self.insert_step(&erasure)?])
            .await
            .map(drop)
    }

    fn count_step(&self, subscription: &Subscription, change: i32, below: u32) -> TransactWriteItem {
        let update = Update::builder()
            .update_expression("SET stamp = :stamp ADD subscriptionCount :change")
            .condition_expression("tenant = :tenant AND subscriptionCount < :below")
            .expression_attribute_values(":stamp", text(new_stamp()))
            .expression_attribute_values(":change", AttributeValue::N(change.to_string()))
            .expression_attribute_values(":tenant", text(&subscription.tenant))
            .expression_attribute_values(":below", number(below));
        self.update_step(&account_key(&subscription.account), update)
    }
}
