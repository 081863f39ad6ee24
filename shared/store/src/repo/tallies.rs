//! The counts of a log, which are kept in the log's own partition.

use serde::{Deserialize, Serialize};
use surehook_core::account::policy::Policy;
use surehook_core::delivery::tally::Tally;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::{Error, Result};
use crate::keys::log_partition;
use crate::table::Table;
use crate::table::gate::{last_running_format, running_format};
use crate::table::item::Item;

/// Compressed, since it is written whole at each trim and billed by the kilobyte.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TallyItem {
    tenant: Tenant,
    subscription: Uid,
    #[serde(with = "serde_bytes")]
    tally: Vec<u8>,
    /// Format 1's functions add late rows without asking for a new count. So a tally from their time is dropped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    in_overlap: bool,
    stored_until: Time,
}

fn tally_key(tenant: &Tenant, subscription: &Uid) -> Key {
    Key { pk: log_partition(tenant, subscription, 0), sk: "tally".into() }
}

impl Item for TallyItem {
    fn key(&self) -> Key {
        tally_key(&self.tenant, &self.subscription)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

/// An empty one if none is stored.
pub async fn get(table: &Table, subscription: &Subscription, policy: &Policy, now: Time) -> Result<Tally> {
    let mut packed = table.get::<TallyItem>(&tally_key(&subscription.tenant, &subscription.uid)).await?;
    if packed.as_ref().is_some_and(|packed| packed.in_overlap) && running_format(table, now).await? > 1 {
        packed = None;
    }
    let unpack = |bytes: &[u8]| std::io::Result::Ok(serde_json::from_slice(&zstd::decode_all(bytes)?)?);
    let stored = packed.map(|packed| unpack(&packed.tally)).transpose().map_err(Error::during("read a tally"))?;
    Ok(Tally::of(subscription, policy, stored, now))
}

/// Without a condition: an older tally is as safe as a newer one.
pub async fn save(table: &Table, tally: &Tally) -> Result<()> {
    let json = serde_json::to_vec(tally).map_err(Error::during("write a tally"))?;
    let bytes = zstd::bulk::compress(&json, 0).map_err(Error::during("write a tally"))?;
    let (tenant, subscription) = (tally.tenant.clone(), tally.subscription.clone());
    let in_overlap = last_running_format(table) == 1;
    table.put(&TallyItem { tenant, subscription, tally: bytes, in_overlap, stored_until: tally.stored_until() }).await
}
