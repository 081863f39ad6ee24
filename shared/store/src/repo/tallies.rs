//! A log's tally, which counts its rows for trimming. The tally is kept in the log's own partition.

use serde::{Deserialize, Serialize};
use surehook_core::account::policy::Policy;
use surehook_core::delivery::tally::Tally;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::log_partition;
use crate::table::gate::{last_running_format, running_format};
use crate::table::item::Item;
use crate::table::{Table, packed};

/// A tally as it is stored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TallyItem {
    tenant: Tenant,
    subscription: Uid,
    #[serde(with = "packed")]
    tally: Tally,
    /// Whether functions of format 1 were still running when the tally was made. They add late rows without asking for
    /// a new count, so such a tally is dropped once they are gone.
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

/// Returns the subscription's tally, or an empty tally if none is stored.
pub async fn get(table: &Table, subscription: &Subscription, policy: &Policy, now: Time) -> Result<Tally> {
    let mut item = table.get::<TallyItem>(&tally_key(&subscription.tenant, &subscription.uid)).await?;
    if item.as_ref().is_some_and(|item| item.in_overlap) && running_format(table, now).await? > 1 {
        item = None;
    }

    Ok(Tally::resume(subscription, policy, item.map(|item| item.into_inner().tally), now))
}

/// Stores `tally` without a condition, since an older tally is as safe to use as a newer one.
pub async fn save(table: &Table, tally: &Tally) -> Result<()> {
    let item = TallyItem {
        tenant: tally.tenant.clone(),
        subscription: tally.subscription.clone(),
        tally: tally.clone(),
        in_overlap: last_running_format(table) == 1,
        stored_until: tally.stored_until(),
    };
    table.put(&item).await
}
