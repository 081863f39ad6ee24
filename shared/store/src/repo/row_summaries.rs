//! Reads an hour of a log for counting, and keeps the summaries of rows that are removed before they are counted.
//!
//! The summaries lie in shard 0 of their log, outside the range of rows. An item holds rows of one minute.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use surehook_core::account::sharding::ShardedPeriod;
use surehook_core::counts::account_hour::AccountHour;
use surehook_core::counts::hour::Hour;
use surehook_core::counts::summary::RowSummary;
use surehook_core::delivery::Delivery;
use surehook_core::planted::is_bug_planted;
use surehook_core::timing::COUNTED_WITHIN;
use surehook_core::value::ids::{Seq, Tenant, Uid};
use surehook_core::value::time::{Time, minutes};

use crate::db::value::{Key, id_in, new_etag};
use crate::error::Result;
use crate::keys::log_partition;
use crate::repo::account_hours;
use crate::table::item::{Item, Stored, decode_or_log};
use crate::table::query::RangeQuery;
use crate::table::{Table, packed};

const PREFIX: &str = "gone#";
const ROWS_PER_PAGE: usize = 1000;
const ITEMS_PER_PAGE: usize = 100;

/// The summaries of some removed rows that were made in one minute.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemovedRows {
    pk: String,
    sk: String,
    #[serde(with = "packed")]
    summaries: Vec<RowSummary>,
    stored_until: Time,
}

impl Item for RemovedRows {
    const LATEST_FORMAT: u64 = 4;

    fn key(&self) -> Key {
        Key { pk: self.pk.clone(), sk: self.sk.clone() }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

/// Returns how the sort keys begin of the items for the minute that `time` is in.
fn minute_prefix(time: Time) -> String {
    format!("{PREFIX}{:010}#", time.unix_seconds() / minutes(1).as_secs())
}

/// Keeps the summaries of those of `rows` that a count still needs. Call before `rows`, which are of one log, are removed.
pub async fn keep_for_counting(table: &Table, rows: &[Delivery], now: Time) -> Result<()> {
    let Some(Delivery { tenant, id, .. }) = rows.first() else { return Ok(()) };
    if is_bug_planted("a removed row leaves no summary") {
        return Ok(());
    }
    let log = &id.subscription_uid;
    let hours = BTreeSet::from_iter(rows.iter().map(|row| Hour::of(row.created_at())));
    let hours = account_hours::get_all(table, tenant, Vec::from_iter(hours)).await?;

    let mut by_minute = BTreeMap::<String, Vec<RowSummary>>::new();
    for row in rows {
        let summary = RowSummary::of_removed(row, now);
        if hours.iter().any(|hour| hour.hour == Hour::of(row.created_at()) && hour.needs(log, &summary)) {
            by_minute.entry(minute_prefix(row.created_at())).or_default().push(summary);
        }
    }

    let item = |(prefix, summaries): (String, Vec<RowSummary>)| RemovedRows {
        pk: log_partition(tenant, log, 0),
        sk: format!("{prefix}{}", new_etag()),
        summaries,
        stored_until: now + COUNTED_WITHIN,
    };
    let items = Vec::from_iter(by_minute.into_iter().map(item));
    try_join_all(Vec::from_iter(items.iter().map(|item| table.put(item)))).await.map(drop)
}

/// A stretch of one log, as a count needs it.
pub struct LogStretch {
    pub rows: Vec<Stored<Delivery>>,
    /// The summaries that removed rows have left. A row may also be in `rows`, and may have left several.
    pub removed: Vec<RowSummary>,
    /// How many rows could not be decoded.
    pub unreadable: u64,
    /// Where the stretch ends, or `None` at the end of the hour.
    pub reached: Option<Seq>,
}

/// The period in which the items of `hour` may be sharded.
pub(crate) fn sharded_period(hour: &AccountHour) -> Option<ShardedPeriod> {
    hour.is_sharded.then(|| ShardedPeriod { since: hour.hour.start(), until: hour.hour.end() })
}

/// Queries the rows that `log` got in `hour`, oldest first.
pub fn rows<'t>(table: &'t Table, hour: &AccountHour, log: &Uid) -> RangeQuery<'t, Delivery> {
    let range = (Seq::first_at(hour.hour.start()), Seq::last_at(hour.hour.last_moment()));
    let sharded = sharded_period(hour).filter(|_| !is_bug_planted("an hour is counted in shard 0 alone"));
    table.query_shards(|shard| log_partition(&hour.tenant, log, shard), range, sharded).in_pages_of(ROWS_PER_PAGE)
}

/// Reads the next stretch after `after` of what `log` got in `hour`.
///
/// The rows are read first. A row that is removed meanwhile has left its summary by then.
pub async fn next_stretch(table: &Table, hour: &AccountHour, log: &Uid, after: Option<&Seq>) -> Result<LogStretch> {
    let mut query = rows(table, hour, log).after(after);
    let mut items = query.raw_page().await?;
    let last_row = items.last().filter(|_| query.has_more()).map(|item| id_in::<Seq>(item, "sk")).transpose()?;

    let since = after.map_or(hour.hour.start(), Seq::time);
    let until = last_row.as_ref().map_or(hour.hour.last_moment(), Seq::time);
    let (mut removed, last_removed) = removed_between(table, &hour.tenant, log, since, until).await?;

    let reached = last_row.into_iter().chain(last_removed).min();
    let is_within = |seq: &Seq| Some(seq) > after && reached.as_ref().is_none_or(|reached| seq <= reached);
    removed.retain(|summary| is_within(&summary.seq));
    items.retain(|item| id_in(item, "sk").is_ok_and(|seq| is_within(&seq)));

    let found = items.len();
    let rows = Vec::from_iter(items.into_iter().filter_map(decode_or_log));
    Ok(LogStretch { unreadable: (found - rows.len()) as u64, rows, removed, reached })
}

/// Reads the summaries of the minutes from that of `since` to that of `until`. If those are many, it stops after a whole
/// minute, and returns that minute's last seq too.
async fn removed_between(
    table: &Table,
    tenant: &Tenant,
    log: &Uid,
    since: Time,
    until: Time,
) -> Result<(Vec<RowSummary>, Option<Seq>)> {
    let end = format!("{}~", minute_prefix(until));
    let query = table.query::<RemovedRows>(log_partition(tenant, log, 0), minute_prefix(since), end);
    let mut query = query.in_pages_of(ITEMS_PER_PAGE);

    let minute_of = |time: Time| time.unix_seconds() / minutes(1).as_secs();
    let mut summaries: Vec<RowSummary> = Vec::new();
    while let Some(item) = query.next().await? {
        let item = item.into_inner();
        let minutes_read = summaries.last().zip(item.summaries.first());
        if let Some((last, next)) =
            minutes_read.map(|(last, next)| (minute_of(last.seq.time()), minute_of(next.seq.time())))
            && summaries.len() >= ROWS_PER_PAGE
            && minute_of(since) < last
            && last < next
        {
            let next_minute = Time::MIN + minutes(next);
            return Ok((summaries, Some(Seq::last_at(Time::from_millis(next_minute.millis() - 1)))));
        }
        summaries.extend(item.summaries);
    }
    Ok((summaries, None))
}
