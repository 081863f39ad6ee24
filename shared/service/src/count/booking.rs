//! Books an account's hour, so that the sweeper will count what is added to its feed and its logs.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use surehook_core::counts::account_hour::Booking;
use surehook_core::counts::hour::Hour;
use surehook_core::delivery::Delivery;
use surehook_core::value::ids::{AccountId, Tenant};
use surehook_core::value::time::hours;
use surehook_store::error::Result;
use surehook_store::repo;

use crate::cache::Cache;
use crate::context::Context;
use crate::count;

/// An instance that writes for more accounts than this in an hour reads some of their hours again.
const MAX_REMEMBERED_ACCOUNTS: usize = 5000;

/// What this instance knows to be booked in each tenant's latest hour.
struct BookedHours(Cache<Tenant, Booking>);

impl Default for BookedHours {
    fn default() -> Self {
        Self(Cache::new(MAX_REMEMBERED_ACCOUNTS, hours(1)))
    }
}

/// Makes sure that `booking` is stored. Returns false, and stores nothing, while counting is not on.
pub(crate) async fn book(cx: &Context, tenant: &Tenant, account: &AccountId, booking: &Booking) -> Result<bool> {
    if !count::is_on(cx).await? {
        return Ok(false);
    }
    let now = cx.now();
    let known = &cx.caches.of::<BookedHours>().0;
    if known.get(tenant, now).is_some_and(|booked| booked.covers(booking, now)) {
        return Ok(true);
    }

    let booked = repo::account_hours::book(&cx.table, tenant, account, booking, now).await?;
    if !booked.is_late(now) {
        known.insert(tenant.clone(), booked, now);
    }
    Ok(true)
}

/// Books the hours of new `rows`.
pub(crate) async fn book_rows(cx: &Context, rows: Vec<&Delivery>) -> Result<()> {
    let mut bookings = BTreeMap::new();
    for row in rows {
        let hour = Hour::of(row.created_at());
        let booking = bookings.entry((&row.tenant, &row.account, hour)).or_insert_with(|| Booking::of(hour));
        booking.logs.insert(row.id.subscription_uid.clone(), row.subscription.clone());
        booking.is_sharded |= row.id.seq.is_sharded();
    }
    let booking = bookings.iter().map(|((tenant, account, _), booking)| book(cx, tenant, account, booking));
    try_join_all(Vec::from_iter(booking)).await.map(drop)
}
