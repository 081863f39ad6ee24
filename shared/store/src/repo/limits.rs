//! Rate limits. They are kept in the table so that they hold across Lambda instances.

use std::time::Duration;

use serde_dynamo::AttributeValue;
use surehook_core::value::ids::{Seq, Tenant, Uid};
use surehook_core::value::time::{Time, hours, minutes};

use crate::db::request::{AttributeUpdate, Condition};
use crate::db::value::{Attributes, ETAG, Key, new_etag, number, number_in, text, text_set};
use crate::error::Result;
use crate::keys::tenant_partition;
use crate::repo::counters::{add_or_open, with_version_and_ttl};
use crate::retry::Tries;
use crate::table::Table;

/// How many hex digits at the start of a seq hold its time. The rest is random.
const SEQ_TIME_DIGITS: usize = 12;

/// Where a limit stands after a request.
#[derive(Debug, Clone, Copy)]
pub struct LimitStatus {
    pub allowed: bool,
    pub limit: u32,
    pub remaining: u32,
    /// When a further use is next allowed.
    pub reset_at: Time,
}

/// One use of a limit, which can be given back.
pub struct QuotaUse {
    key: Key,
    use_id: String,
}

/// Returns the time and the id of each use in a window, oldest first. An id is `MILLIS-RANDOM` and belongs to one call,
/// so adding a use twice is harmless.
fn uses_in(item: &Attributes) -> Vec<(Time, String)> {
    let Some(AttributeValue::Ss(ids)) = item.get("uses") else { return Vec::new() };
    let with_time = |id: &String| Some((Time::from_millis(id.split('-').next()?.parse().ok()?), id.clone()));
    let mut uses: Vec<_> = ids.iter().filter_map(with_time).collect();
    uses.sort();
    uses
}

/// Counts one use in the sliding window `name`, unless that has `limit` uses. A use counts for the time `window`.
/// One `call` is one use, however often it asks.
pub async fn take_slot(
    table: &Table,
    tenant: &Tenant,
    name: &str,
    limit: u32,
    window: Duration,
    call: &Seq,
    now: Time,
) -> Result<(LimitStatus, QuotaUse)> {
    let key = Key { pk: tenant_partition(tenant), sk: format!("limit#{name}") };
    let use_id = format!("{}-{}", call.time().millis(), &call.as_str()[SEQ_TIME_DIGITS..]);
    let take = with_version_and_ttl([AttributeUpdate::Add("uses", text_set([&use_id]))], now + 2 * window);
    let has_room = Condition::Lacks("uses").or(Condition::SizeBelow("uses", limit));
    let may_take = has_room.or(Condition::Contains("uses", text(&use_id)));

    let mut tries = Tries::to("count a request");
    loop {
        let (allowed, item) = match table.update(&key, take.clone(), may_take.clone()).await? {
            Some(item) => (true, item),
            None => (false, table.get_attributes(&key).await?.unwrap_or_default()),
        };
        let (expired, live): (Vec<_>, Vec<_>) = uses_in(&item).into_iter().partition(|(at, _)| *at + window <= now);
        if allowed || live.len() >= limit as usize {
            // More uses than `limit` can be live, if the limit was lowered.
            let next_free = live.get(live.len().saturating_sub(limit as usize)).map_or(now, |(at, _)| *at + window);
            let remaining = limit.saturating_sub(live.len() as u32);
            return Ok((LimitStatus { allowed, limit, remaining, reset_at: next_free }, QuotaUse { key, use_id }));
        }

        // Only uses that have expired were in the way.
        remove_uses(table, &key, expired.into_iter().map(|(_, id)| id).collect()).await?;
        tries.lost().await?;
    }
}

pub async fn give_back(table: &Table, quota_use: QuotaUse) -> Result<()> {
    remove_uses(table, &quota_use.key, vec![quota_use.use_id]).await
}

async fn remove_uses(table: &Table, key: &Key, ids: Vec<String>) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    table.update(key, vec![AttributeUpdate::Subtract("uses", text_set(ids))], Condition::EXISTS).await.map(drop)
}

/// Counts a request of the API key `key_id` in that key's minute, which starts at its first request.
pub async fn count_request(table: &Table, tenant: &Tenant, key_id: &Uid, limit: u32, now: Time) -> Result<LimitStatus> {
    let key = Key { pk: tenant_partition(tenant), sk: format!("limit#requests#{key_id}") };
    let etag = text(new_etag());
    let ends = now + minutes(1);
    let set_etag = AttributeUpdate::set(ETAG, etag.clone());
    let is_open = Condition::above("windowEnd", number(now.millis()));

    let add = vec![set_etag.clone(), AttributeUpdate::Add("used", number(1u32))];
    let may_add = is_open.clone().and(Condition::equals(ETAG, etag).negated());
    let set_end = AttributeUpdate::set("windowEnd", number(ends.millis()));
    let open = with_version_and_ttl([set_etag, AttributeUpdate::set("used", number(1u32)), set_end], ends + hours(1));

    // If the SDK repeated an update that had succeeded, its etag makes every update fail. The count is then read.
    let item = match add_or_open(table, &key, (add, may_add), (open, is_open.negated())).await? {
        Some(item) => item,
        None => table.get_attributes(&key).await?.unwrap_or_default(),
    };
    let used = number_in(&item, "used").unwrap_or(1) as u32;
    let reset_at = number_in(&item, "windowEnd").map_or(ends, Time::from_millis);
    Ok(LimitStatus { allowed: used <= limit, limit, remaining: limit.saturating_sub(used), reset_at })
}
