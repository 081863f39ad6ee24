//! Puts the wake messages back on queues that have lost them all, as the local ones have after a restart.

use async_recursion::async_recursion as boxed;
use surehook_core::delivery::Delivery;
use surehook_core::timing::{LONGEST_RESCUE, MAX_QUEUE_DELAY};
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::due_index::DueItem;
use surehook_store::table::item::Stored;
use surehook_store::table::query::RangeQuery;
use surehook_store::table::shard::Shard;

use crate::context::Context;

/// Sends again each message that should be on its way, except those that the next sweep sends anyway.
#[boxed]
pub async fn all(cx: &Context) -> Result<()> {
    repo::horizons::delete_all(&cx.table).await?;
    let now = cx.now();
    for shard in Shard::delivery_shards() {
        let mut due = repo::due_index::list(&cx.table, shard, now + MAX_QUEUE_DELAY + LONGEST_RESCUE);
        while let Some(page) = due.page().await? {
            let rows = page.into_iter().filter_map(|chore| match chore {
                Ok(DueItem::Delivery(row)) if !row.is_due_for_sweep(now) => Some(row),
                _ => None,
            });
            wake(cx, rows.collect()).await;
        }
    }

    let mut due = repo::due_index::list(&cx.table, Shard::Hours, Time::MAX);
    while let Some(page) = due.page().await? {
        for mut query in page.into_iter().flatten().flat_map(|item| rows_without_entries(cx, item, now)) {
            while query.has_more() {
                wake(cx, query.page_of_results().await?.into_iter().flatten().collect()).await;
            }
        }
    }
    Ok(())
}

/// Returns queries for the waiting rows that `item` stands for in the due index, unless `item` is due.
fn rows_without_entries(cx: &Context, item: DueItem, now: Time) -> Vec<RangeQuery<'_, Delivery>> {
    match item {
        DueItem::Marker(marker) if now < marker.due_at() => repo::markers::rows(&cx.table, &marker),
        DueItem::Hour(item) => {
            let hour = item.record();
            let logs = hour.logs.keys().filter(|_| !hour.is_counted() && hour.due_at > Some(now));
            logs.map(|log| repo::row_summaries::rows(&cx.table, &hour, log).without_entries()).collect()
        }
        _ => Vec::new(),
    }
}

async fn wake(cx: &Context, rows: Vec<Stored<Delivery>>) {
    let hops = 0;
    cx.queues.wake(&Vec::from_iter(rows.iter().map(|row| (&**row, hops))), cx.now()).await;
}
