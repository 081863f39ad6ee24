//! Where items are stored: the keys that more than one repository needs. `docs/storage.md` lists every kind of item.

use std::fmt::Display;

use sha2::{Digest, Sha256};
use surehook_core::inbound::work::ReceivedId;
use surehook_core::value::ids::{AccountId, DeliveryId, EventId, Seq, SourceName, SubscriptionId, Tenant, Uid};

use crate::db::value::Key;

pub(crate) fn copy_key(id: &AccountId) -> Key {
    Key { pk: format!("accounts#{id}"), sk: "copy".into() }
}

/// One partition key, so that accounts can be listed. DynamoDB splits it by sort key under load.
pub(crate) const ACCOUNTS: &str = "accounts";

pub(crate) fn account_key(id: &AccountId) -> Key {
    Key { pk: ACCOUNTS.into(), sk: id.to_string() }
}

/// Holds a tenant's subscriptions, keys, replays and limits.
pub(crate) fn tenant_partition(tenant: &Tenant) -> String {
    format!("T#{tenant}")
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

/// Shard 0 also holds what else belongs to the log.
pub(crate) fn log_partition(tenant: &Tenant, subscription: &Uid, shard: u8) -> String {
    format!("L#{tenant}#{subscription}#{shard}")
}

pub(crate) fn delivery_key(tenant: &Tenant, id: &DeliveryId) -> Key {
    Key { pk: log_partition(tenant, &id.subscription, id.seq.shard()), sk: id.seq.to_string() }
}

pub(crate) const CURRENT: &str = "event";

pub(crate) fn event_partition(tenant: &Tenant, id: impl Display) -> String {
    format!("E#{tenant}#{id}")
}

pub(crate) fn event_key(tenant: &Tenant, id: &EventId) -> Key {
    Key { pk: event_partition(tenant, id), sk: CURRENT.into() }
}

pub(crate) fn feed_partition(tenant: &Tenant, shard: u8) -> String {
    format!("F#{tenant}#{shard}")
}

/// A sweeper of format 1 lists no job at all if the partition of one does not end in a tenant.
pub(crate) const NO_TENANT: &str = "000000000000000000000000";

pub(crate) const JOB_PREFIX: &str = "job#";

pub(crate) fn operator_partition() -> String {
    format!("operator#{NO_TENANT}")
}

pub(crate) fn job_key(id: &Seq) -> Key {
    Key { pk: operator_partition(), sk: format!("{JOB_PREFIX}{id}") }
}

/// A partition of its own, since it is hot.
pub(crate) fn pace_partition(tenant: &Tenant, subscription: &Uid) -> String {
    format!("R#{tenant}#{subscription}")
}

/// Hashed, since another vendor's id can hold any character.
pub(crate) fn received_partition(source: &SourceName, event: &ReceivedId) -> String {
    format!("I#{source}#{}", hex::encode(Sha256::digest(event.as_str())))
}

pub(crate) fn replay_key(tenant: &Tenant, id: &Seq) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{REPLAY_PREFIX}{id}") }
}

pub(crate) fn subscription_key(tenant: &Tenant, id: &SubscriptionId) -> Key {
    Key { pk: tenant_partition(tenant), sk: format!("{REPLAY_PREFIX}{id}") }
}

pub(crate) const REPLAY_PREFIX: &str = "replay#";
