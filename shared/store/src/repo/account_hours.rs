//! An account's hours, each of which names the logs that got rows and holds their counts.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use surehook_core::counts::KEPT_FOR;
use surehook_core::counts::account_hour::{AccountHour, Booking, FeedCount, LogCount};
use surehook_core::counts::hour::Hour;
use surehook_core::value::ids::{AccountId, Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::request::Condition;
use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{HOUR_PREFIX, activity_partition};
use crate::retry::Tries;
use crate::table::item::Item;
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;
use crate::table::{Table, packed};

/// An [`AccountHour`] as it is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HourItem {
    tenant: Tenant,
    account: AccountId,
    hour: Hour,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    due_at: Option<Time>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_sharded: bool,
    feed: FeedCount,
    #[serde(rename = "byLog", with = "packed")]
    logs: BTreeMap<Uid, LogCount>,
}

impl HourItem {
    pub fn record(&self) -> AccountHour {
        let Self { tenant, account, hour, due_at, is_sharded, feed, logs } = self.clone();
        AccountHour { tenant, account, hour, due_at, is_sharded, feed, logs }
    }

    pub(crate) fn of(AccountHour { tenant, account, hour, due_at, is_sharded, feed, logs }: AccountHour) -> Self {
        Self { tenant, account, hour, due_at, is_sharded, feed, logs }
    }
}

fn hour_key(tenant: &Tenant, hour: Hour) -> Key {
    Key { pk: activity_partition(tenant), sk: format!("{HOUR_PREFIX}{hour}") }
}

impl Item for HourItem {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        hour_key(&self.tenant, self.hour)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Hours, self.due_at?))
    }

    fn expires(&self) -> Option<Time> {
        Some(self.hour.first_of_day().start() + KEPT_FOR + KEPT_FOR / 100)
    }
}

/// Stores `booking`, unless the hour has it already. Returns all that the hour has then booked.
///
/// The hour is read first, since nearly always another instance has stored it, and a read costs a fifth of a write.
pub async fn book(
    table: &Table,
    tenant: &Tenant,
    account: &AccountId,
    booking: &Booking,
    now: Time,
) -> Result<Booking> {
    let mut tries = Tries::to("book an hour");
    loop {
        let stored = table.get::<HourItem>(&hour_key(tenant, booking.hour)).await?;
        let old = stored.as_ref().map(|stored| stored.record());
        let mut new = old.clone().unwrap_or_else(|| AccountHour::new(tenant, account, booking.hour));
        new.book(booking, now);

        let booked = new.booked();
        let is_stored = match stored {
            _ if old.as_ref() == Some(&new) => true,
            Some(stored) => table.replace(&stored, &HourItem::of(new)).await?.is_some(),
            None => table.insert(&HourItem::of(new)).await?.is_some(),
        };
        if is_stored {
            return Ok(booked);
        }
        tries.lost().await?;
    }
}

/// Returns those of `hours` that `tenant` has booked.
pub(crate) async fn get_all(table: &Table, tenant: &Tenant, hours: Vec<Hour>) -> Result<Vec<AccountHour>> {
    let items = table.get_all::<HourItem>(hours.into_iter().map(|hour| hour_key(tenant, hour)).collect()).await?;
    Ok(items.iter().map(|item| item.record()).collect())
}

/// Queries those of `hours` that `tenant` has booked, oldest first.
pub fn list<'t>(table: &'t Table, tenant: &Tenant, hours: &Range<Hour>) -> RangeQuery<'t, HourItem> {
    let last = Hour(hours.end.0.saturating_sub(1));
    table.query(activity_partition(tenant), hour_key(tenant, hours.start).sk, hour_key(tenant, last).sk)
}

/// Queries the hours of `tenant` after `after` that are still to be counted, or to be counted again.
pub fn open<'t>(table: &'t Table, tenant: &Tenant, after: Option<Hour>) -> RangeQuery<'t, HourItem> {
    let query = table.query_prefix(activity_partition(tenant), HOUR_PREFIX).filtered(Condition::Has("due"));
    query.after(after.map(|hour| hour_key(tenant, hour).sk))
}
