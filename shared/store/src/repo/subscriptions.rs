//! Subscriptions. Creating and deleting one are transactions, which keep the account's count exact.

use std::collections::BTreeSet;

use serde_dynamo::AttributeValue;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::job::erasure::Erasure;
use surehook_core::operator::notice::OperatorNotice;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{AccountId, SubscriptionId, Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::request::{AttributeUpdate, Condition, Transacted, Write};
use crate::db::value::{Attributes, ETAG, Key, id_in, number, text};
use crate::error::Result;
use crate::keys::{SUBSCRIPTION_PREFIX, account_key, subscription_alias_key, subscription_key, tenant_partition};
use crate::repo::account_copies::new_subscriptions_etag;
use crate::repo::aliases::{Aliased, deletion_with_alias};
use crate::repo::import_records;
use crate::repo::outbox::{DetachedNotices, outbox_in};
use crate::retry::Tries;
use crate::table::Table;
use crate::table::details::{details_key, place_details, with_details};
use crate::table::item::{Item, Stored, decode, decode_or_log};
use crate::table::shard::Shard;
use crate::table::write::{insertion, overwrite};

/// What came of creating a subscription.
#[derive(Debug, PartialEq, Eq)]
pub enum CreateOutcome {
    Created,
    IdInUse,
    AccountFull,
    AliasInUse,
}

impl Item for Subscription {
    const LATEST_FORMAT: u64 = 4;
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

    /// A reader of format 1 would send the envelope, let `access` follow a URL to another host, leave an alias's
    /// entry behind, or send the events of every channel. A reader of format 2 would miss most of a sharded log.
    fn min_format(&self) -> u64 {
        // Every field is named, so that a new one does not compile until its effect on older readers is decided.
        let Subscription {
            alias,
            metadata,
            channels,
            format,
            access,
            sharded,
            tenant: _,
            account: _,
            id: _,
            uid: _,
            url: _,
            description: _,
            events: _,
            filter: _,
            rate_limit: _,
            header_names: _,
            credentials: _,
            created_at: _,
            updated_at: _,
            epoch: _,
            disabled_by: _,
            last_off_at: _,
            failing: _,
            last_failure_at: _,
            rest_until: _,
            check_at: _,
            notices: _,
            warnings: _,
            trim: _,
            waiting_from: _,
            recounts: _,
            replay_lock: _,
            recount_waiting_until: _,
            outbox: _,
            gap: _,
            dismissals: _,
        } = self;
        if sharded.is_some() {
            return 3;
        }
        let is_plain = alias.is_none() && metadata.is_empty() && channels.is_empty();
        if is_plain && format.is_none() && access.is_none() { 1 } else { 2 }
    }

    fn key(&self) -> Key {
        subscription_key(&self.tenant, &self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        match self.health() {
            Some(health) => Some((Shard::Unhealthy(health), self.chore_at().unwrap_or(Time::MAX))),
            None => Some((Shard::Chores, self.chore_at()?)),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        self.uid == other.uid
    }
}

pub async fn get(table: &Table, tenant: &Tenant, id: &SubscriptionId) -> Result<Option<Stored<Subscription>>> {
    table.get(&subscription_key(tenant, id)).await
}

/// Returns all of a tenant's subscriptions, in the order of their ids.
pub async fn list(table: &Table, tenant: &Tenant) -> Result<Vec<Stored<Subscription>>> {
    list_raw(table, tenant).await?.into_iter().map(decode).collect()
}

/// Returns the tenant's subscriptions that can be decoded, in the order of their ids.
pub async fn list_readable(table: &Table, tenant: &Tenant) -> Result<Vec<Stored<Subscription>>> {
    Ok(list_raw(table, tenant).await?.into_iter().filter_map(decode_or_log).collect())
}

/// Returns the subscriptions with the ids that `rows` name, each once. A subscription that cannot be decoded is left
/// out.
pub async fn of_rows(table: &Table, rows: &[&Delivery]) -> Result<Vec<Stored<Subscription>>> {
    let keys = BTreeSet::from_iter(rows.iter().map(|row| subscription_key(&row.tenant, &row.subscription)));
    let fetched = table.fetch(keys.iter().cloned().collect()).await?;
    Ok(keys.iter().filter_map(|key| fetched.readable(key)).collect())
}

async fn list_raw(table: &Table, tenant: &Tenant) -> Result<Vec<Attributes>> {
    let mut query = table.query_prefix::<()>(tenant_partition(tenant), SUBSCRIPTION_PREFIX);
    let mut items = Vec::new();
    while query.has_more() {
        items.extend(query.raw_page().await?);
    }
    with_details(table, items).await
}

/// Stores a new subscription with its alias's entry, unless the account has `limit` subscriptions already.
pub async fn create(table: &Table, subscription: &Subscription, limit: u32) -> Result<CreateOutcome> {
    let mut stored = Stored::new(subscription.clone());
    let details = place_details(table, None, &mut stored).await?;
    let count = count_change(&subscription.account, &subscription.tenant, 1, limit);
    let mut writes = vec![Write::insert(stored.attributes()?), count];
    writes.extend(subscription.alias_entry().map(|entry| insertion(&entry)).transpose()?);
    writes.extend(details);

    Ok(match table.transact(writes).await? {
        Transacted::Done => CreateOutcome::Created,
        Transacted::RefusedAt(0) => CreateOutcome::IdInUse,
        Transacted::RefusedAt(1) => CreateOutcome::AccountFull,
        Transacted::RefusedAt(_) => CreateOutcome::AliasInUse,
    })
}

/// Deletes the subscription at once, even if it cannot be decoded, and starts the erasure of its log. Returns false if
/// there is no such subscription.
///
/// If there is a `notice`, the same transaction stores it, together with the notices in the subscription's outbox.
pub async fn delete(
    table: &Table,
    account: &Account,
    id: &SubscriptionId,
    notice: Option<OperatorNotice>,
    now: Time,
) -> Result<bool> {
    let tenant = &account.tenant;
    let key = subscription_key(tenant, id);
    let mut first_uid: Option<Uid> = None;
    let mut tries = Tries::to("delete a subscription");
    loop {
        let found = with_details(table, Vec::from_iter(table.get_attributes(&key).await?)).await?.pop();
        let Some(item) = found else { return Ok(first_uid.is_some()) };
        let uid: Uid = id_in(&item, "uid")?;
        // Another call has deleted the subscription, and this is a new subscription with the same id.
        if *first_uid.get_or_insert(uid.clone()) != uid {
            return Ok(true);
        }

        // Any write meanwhile may have added a notice to the subscription's outbox.
        let must_be_unchanged = if notice.is_some() { ETAG } else { "uid" };
        let mut writes = deletion_with_alias(&item, must_be_unchanged, |alias| subscription_alias_key(tenant, alias));
        writes.push(count_change(&account.id, tenant, -1, u32::MAX));
        writes.push(insertion(&Erasure::new(tenant, Some(&uid), now))?);
        writes.push(Write::delete(details_key(&item)));
        writes.extend(import_records::implied_by(tenant, &item).map(|record| overwrite(&record)).transpose()?);
        if let Some(notice) = notice.clone() {
            writes.push(insertion(&DetachedNotices::new(outbox_in(&item).into_iter().chain([notice]).collect()))?);
        }

        if table.transact(writes).await? != Transacted::RefusedAt(0) {
            return Ok(true);
        }
        tries.lost().await?;
    }
}

/// Returns the write that adds `change` to the account's count of subscriptions, if the count is below `limit`.
fn count_change(account: &AccountId, tenant: &Tenant, change: i32, limit: u32) -> Write {
    let mut updates = new_subscriptions_etag();
    updates.push(AttributeUpdate::Add("subscriptionCount", AttributeValue::N(change.to_string())));
    let condition = Condition::equals("tenant", text(tenant)).and(Condition::below("subscriptionCount", number(limit)));
    Write::Update { key: account_key(account), updates, condition }
}
