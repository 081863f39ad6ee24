//! Holds, and the deliveries that are parked under one.

use std::time::Duration;

use surehook_core::delivery::Delivery;
use surehook_core::hold::{Hold, ParkedPlace, Pass};
use surehook_core::operator::notice::OperatorNotice;
use surehook_core::value::ids::{HoldId, Tenant};
use surehook_core::value::time::{Time, days};

use crate::db::value::{Attributes, Key, number, number_in, text};
use crate::error::Result;
use crate::keys::NO_TENANT;
use crate::repo::jobs::JobItem;
use crate::repo::{due_index, outbox, subscriptions};
use crate::table::Table;
use crate::table::item::{Item, Stored};
use crate::table::shard::{DELIVERY_SHARDS, Shard};

/// Begins the sort key of a hold whose job is not over.
const PREFIX: &str = "hold#";
/// Begins the sort key of a hold whose job is over. Senders do not read past holds, but health checks do.
const PAST_PREFIX: &str = "past#";
/// How long a hold is kept after it was lifted.
const PAST_KEPT: Duration = days(365);

fn holds_partition() -> String {
    format!("holds#{NO_TENANT}")
}

impl Item for Hold {
    fn key(&self) -> Key {
        let prefix = if self.due_at.is_some() { PREFIX } else { PAST_PREFIX };
        Key { pk: holds_partition(), sk: format!("{prefix}{}", self.id) }
    }

    fn due(&self) -> Option<(Shard, Time)> {
        Some((Shard::Jobs, self.due_at?))
    }

    fn expires(&self) -> Option<Time> {
        if self.due_at.is_some() {
            return None;
        }
        Some(self.lifted_at? + PAST_KEPT)
    }
}

/// Writes an entry of the due index as a cursor that can be stored. Spaces separate the parts, since no key holds a
/// space.
fn cursor_of(entry: &Attributes) -> String {
    let Key { pk, sk } = Key::of(entry);
    format!("{} {pk} {sk}", number_in(entry, "sweep").unwrap_or(0))
}

/// Reverses [`cursor_of`].
fn entry_at(shard: Shard, cursor: &str) -> Option<Attributes> {
    let [sweep, pk, sk] = cursor.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let mut entry = Key { pk: pk.to_owned(), sk: sk.to_owned() }.attributes();
    entry.extend([("due".into(), text(shard)), ("sweep".into(), number(sweep.parse::<u64>().ok()?))]);
    Some(entry)
}

impl JobItem for Hold {
    const KEY_PREFIX: &str = PREFIX;
}

/// Returns the hold `id`, unless its job is over.
pub async fn get(table: &Table, id: &HoldId) -> Result<Option<Stored<Hold>>> {
    table.get(&Key { pk: holds_partition(), sk: format!("{PREFIX}{id}") }).await
}

/// Returns the holds that are on, in the order of their ids.
pub async fn active(table: &Table) -> Result<Vec<Hold>> {
    Ok(unfinished(table).await?.into_iter().filter(Hold::is_on).collect())
}

/// Returns the holds whose jobs are not over: those that are on, and those that were lifted in the last hour or so.
pub async fn unfinished(table: &Table) -> Result<Vec<Hold>> {
    let holds = table.query_prefix::<Hold>(holds_partition(), PREFIX).take(usize::MAX).await?;
    Ok(holds.into_iter().map(Stored::into_inner).collect())
}

/// Returns the holds that are on, and those that were lifted in the last year.
pub async fn including_past(table: &Table) -> Result<Vec<Hold>> {
    let holds = table.query_partition::<Hold>(holds_partition()).take(usize::MAX).await?;
    Ok(holds.into_iter().map(Stored::into_inner).collect())
}

/// Stores `new` in place of `old`, and `reminder` in the same write. Returns false if another call changed the hold
/// first.
///
/// A hold whose job is over moves to the past holds instead, without a condition and without `reminder`.
pub async fn save(table: &Table, old: &Stored<Hold>, new: &Hold, reminder: Option<OperatorNotice>) -> Result<bool> {
    if new.due_at.is_some() {
        return Ok(outbox::replace_and_notify(table, old, new, reminder).await?.is_some());
    }
    table.put(new).await?;
    table.delete(&**old).await?;
    Ok(true)
}

/// Returns a pass that starts at the beginning of each of a hold's shards.
pub fn new_pass(began: Time) -> Pass {
    let places = (0..DELIVERY_SHARDS).map(|shard| ParkedPlace { shard, after: None }).collect();
    Pass { began, cursors: places, has_left_rows_parked: false, released: 0 }
}

/// Counts the rows that are parked under `hold`, up to about `limit`. Also returns whether the count is complete.
pub async fn count_parked(table: &Table, hold: &HoldId, limit: usize) -> Result<(usize, bool)> {
    let per_shard = limit.div_ceil(DELIVERY_SHARDS.into());
    let read = |shard| {
        due_index::entries(table, Shard::Held { hold: hold.number(), shard }, Time::MIN..=Time::MAX, None, per_shard)
    };
    let pages = futures::future::try_join_all((0..DELIVERY_SHARDS).map(read)).await?;
    Ok((pages.iter().map(|(entries, _)| entries.len()).sum(), pages.iter().all(|(_, next)| next.is_none())))
}

/// Returns up to `limit` rows that are waiting and not parked, of `tenant` or else of all tenants, and whether there
/// are no more. A row is left out if its subscription has closed it by being turned off.
pub async fn waiting_rows(table: &Table, tenant: Option<&Tenant>, limit: usize) -> Result<(Vec<Delivery>, bool)> {
    let read = |shard| due_index::entries(table, shard, Time::MIN..=Time::MAX, None, due_index::ENTRIES_PER_PAGE);
    let pages = futures::future::try_join_all(Shard::delivery_shards().map(read).collect::<Vec<_>>()).await?;
    let log_prefix = tenant.map_or("L#".into(), |tenant| format!("L#{tenant}#"));
    let mut keys: Vec<Key> = pages.iter().flat_map(|(entries, _)| entries).map(Key::of).collect();
    keys.retain(|key| key.pk.starts_with(&log_prefix));
    let is_complete = keys.len() <= limit && pages.iter().all(|(_, next)| next.is_none());
    keys.truncate(limit);

    let fetched = table.fetch(keys.clone()).await?;
    let rows = keys.iter().filter_map(|key| fetched.readable::<Delivery>(key)).map(Stored::into_inner);
    let mut rows: Vec<Delivery> = rows.filter(|row| row.waiting().is_some() && row.held_by().is_none()).collect();
    let owners = subscriptions::of_rows(table, &Vec::from_iter(&rows)).await?;
    rows.retain(|row| owners.iter().any(|owner| owner.uid == row.id.subscription_uid && owner.epoch == row.epoch));
    Ok((rows, is_complete))
}

/// Returns up to `limit` of the rows at `place` that are parked under `hold`, and become too old by `until`. Also
/// returns the next place, unless these rows are the last.
pub async fn parked(
    table: &Table,
    hold: &HoldId,
    place: &ParkedPlace,
    until: Time,
    limit: usize,
) -> Result<(Vec<Stored<Delivery>>, Option<ParkedPlace>)> {
    let shard = Shard::Held { hold: hold.number(), shard: place.shard };
    let start = place.after.as_ref().and_then(|cursor| entry_at(shard, cursor));
    let (entries, next) = due_index::entries(table, shard, Time::MIN..=until, start, limit).await?;

    let keys: Vec<Key> = entries.iter().map(Key::of).collect();
    let fetched = table.fetch(keys.clone()).await?;
    let rows = keys.iter().filter_map(|key| fetched.readable::<Delivery>(key));
    let next = next.map(|entry| ParkedPlace { shard: place.shard, after: Some(cursor_of(&entry)) });
    Ok((rows.filter(|row| row.held_by() == Some(hold)).collect(), next))
}
