//! Where items are stored: the keys that more than one repository needs. `docs/storage.md` lists every kind of item.

use std::fmt::Display;

use sha2::{Digest, Sha256};
use surehook_core::inbound::work::ReceivedId;
use surehook_core::value::ids::{AccountId, DeliveryId, EventId, Seq, SourceName, SubscriptionId, Tenant, Uid};

use crate::db::value::Key;

/// The partition of all accounts. They share one, so that they can be listed. DynamoDB splits it by sort key under
/// load.
pub(crate) const ACCOUNTS: &str = "accounts";

/// Stands in place of a tenant in the partitions that belong to no account. A sweeper of format 1 lists no jobs at all
/// if any job's partition does not end in a tenant.
pub(crate) const NO_TENANT: &str = "000000000000000000000000";

/// The sort key of the latest event with a given id.
pub(crate) const CURRENT_EVENT: &str = "event";

/// The attribute that an account or a subscription has if its items are sharded over several partitions.
pub(crate) const SHARDED: &str = "spread";

pub(crate) const HOUR_PREFIX: &str = "hour#";
pub(crate) const TRAFFIC_PREFIX: &str = "events#";
pub(crate) const JOB_PREFIX: &str = "job#";
pub(crate) const REPLAY_PREFIX: &str = "replay#";
pub(crate) const SUBSCRIPTION_PREFIX: &str = "sub#";

/// Returns the key of a sharded account's copy.
pub(crate) fn account_copy_key(id: &AccountId) -> Key {
    Key { pk: format!("accounts#{id}"), sk: "copy".into() }
}

pub(crate) fn account_key(id: &AccountId) -> Key {
    Key { pk: ACCOUNTS.into(), sk: id.to_string() }
}

/// Returns the partition of a tenant's subscriptions, keys, replays and limits.
pub(crate) fn tenant_partition(tenant: &Tenant) -> String {
    format!("T#{tenant}")
}

/// Returns the partition of a tenant's hours, and of the counts of its traffic.
pub(crate) fn activity_partition(tenant: &Tenant) -> String {
    format!("W#{tenant}")
}

pub(crate) fn account_alias_key(alias: &str) -> Key {
    Key { pk: format!("A#{alias}"), sk: "alias".into() }
}

pub(crate) fn subscription_alias_key(tenant: &Tenant, alias: &str) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("alias#{alias}") }
}

pub(crate) fn event_alias_key(tenant: &Tenant, alias: &str) -> Key {
    Key { pk: event_partition(tenant, alias), sk: "alias".into() }
}

/// Returns the partition of one shard of a subscription's log. Shard 0 also holds the subscription's tally, progress
/// note, OAuth2 token and retry entries.
pub(crate) fn log_partition(tenant: &Tenant, subscription: &Uid, shard: u8) -> String {
    format!("L#{tenant}#{subscription}#{shard}")
}

pub(crate) fn delivery_key(tenant: &Tenant, id: &DeliveryId) -> Key {
    Key { pk: log_partition(tenant, &id.subscription_uid, id.seq.shard()), sk: id.seq.to_string() }
}

/// Returns the sort key past which the log of `subscription` goes on, in a list that merges several logs newest first
/// and has reached the row `last`. The rows of one event share a seq, and are ordered by subscription.
pub(crate) fn sort_key_before(last: &DeliveryId, subscription: &Uid) -> String {
    // The suffix sorts just after the seq, so this subscription's row with that seq is still to come.
    let suffix = if *subscription < last.subscription_uid { "!" } else { "" };
    format!("{}{suffix}", last.seq)
}

/// Returns the partition of an event and its pointers, or of the entry for an event's alias.
pub(crate) fn event_partition(tenant: &Tenant, id: impl Display) -> String {
    format!("E#{tenant}#{id}")
}

pub(crate) fn event_key(tenant: &Tenant, id: &EventId) -> Key {
    Key { pk: event_partition(tenant, id), sk: CURRENT_EVENT.into() }
}

pub(crate) fn feed_partition(tenant: &Tenant, shard: u8) -> String {
    format!("F#{tenant}#{shard}")
}

/// Returns the partition of the operator's own items, such as jobs, keys and branding.
pub(crate) fn operator_partition() -> String {
    format!("operator#{NO_TENANT}")
}

pub(crate) fn job_key(id: &Seq) -> Key {
    Key { pk: operator_partition(), sk: format!("{JOB_PREFIX}{id}") }
}

/// Returns the partition of the counters for a subscription's `rateLimit`. They are written so often that they have a
/// partition of their own.
pub(crate) fn pace_partition(tenant: &Tenant, subscription: &Uid) -> String {
    format!("R#{tenant}#{subscription}")
}

/// Returns the partition of a received event. The event's id is hashed, since another vendor's id can hold any
/// character.
pub(crate) fn received_partition(source: &SourceName, event: &ReceivedId) -> String {
    format!("I#{source}#{}", hex::encode(Sha256::digest(event.as_str())))
}

pub(crate) fn replay_key(tenant: &Tenant, id: &Seq) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{REPLAY_PREFIX}{id}") }
}

pub(crate) fn subscription_key(tenant: &Tenant, id: &SubscriptionId) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{SUBSCRIPTION_PREFIX}{id}") }
}
