//! The delivery log: each subscription's rows, in the order of their creation.

use futures::future::try_join_all;
use surehook_core::delivery::step::Precondition;
use surehook_core::delivery::tally::LogSpan;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::history::Pointer;
use surehook_core::recall::LogPlace;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, Seq, Tenant};
use surehook_core::value::time::Time;

use crate::db::request::{AttributeUpdate, Condition, Write};
use crate::db::value::{ETAG, Key, new_etag, number};
use crate::error::Result;
use crate::keys::{delivery_key, log_partition, sort_key_before};
use crate::repo::{archives, history, outbox, row_summaries};
use crate::table::Table;
use crate::table::item::{Item, Stored, decode, encode};
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;
use crate::table::write::replacement;

const ROWS_PER_JOB_PAGE: usize = 200;
const ROWS_PER_SPAN_PAGE: usize = 500;

impl Item for Delivery {
    const LATEST_FORMAT: u64 = 3;

    /// A writer of format 1 or 2 would drop the field that leads to the archives.
    fn min_format(&self) -> u64 {
        // Every field is named, so that a new one does not compile until its effect on older readers is decided.
        let Delivery {
            archived,
            tenant: _,
            account: _,
            id: _,
            subscription: _,
            epoch: _,
            event: _,
            event_seq: _,
            kind: _,
            channels: _,
            trigger: _,
            is_single_attempt: _,
            resend_request: _,
            completed_at: _,
            held_ms: _,
            wake_number: _,
            state: _,
            attempts: _,
            earlier_latencies: _,
            canceled: _,
            erased: _,
            outbox: _,
        } = self;
        if archived.is_some() { 3 } else { 1 }
    }

    fn key(&self) -> Key {
        delivery_key(&self.tenant, &self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        if let Some(waiting) = self.waiting() {
            let shard = waiting.held_by.as_ref().map_or(Shard::of(&self.id), |hold| Shard::of_held(hold, &self.id));
            return Some((shard, waiting.sweep_at));
        }
        // A finished row is due to have its outbox flushed, to book a trim that it owes, and last to lose its
        // event's data.
        if let Some(notice) = self.outbox.first() {
            return Some((Shard::of_notice(self.id.seq.as_str()), notice.id.time()));
        }
        let due_at = if self.owes_trim() { self.finished()?.at } else { self.event_data_until()? };
        Some((Shard::of(&self.id), due_at))
    }

    fn expires(&self) -> Option<Time> {
        let kept_until = self.finished()?.stored_until();
        let notice_expires = self.outbox.first().map(outbox::expiry);
        Some(kept_until).max(notice_expires)
    }
}

/// A row to store.
pub struct RowWrite<'a> {
    /// The row as it was read. `None` for a new row, whose key must be free.
    pub old: Option<&'a Stored<Delivery>>,
    pub new: &'a Delivery,
    pub precondition: Precondition,
}

pub async fn get(table: &Table, tenant: &Tenant, id: &DeliveryId) -> Result<Option<Stored<Delivery>>> {
    table.get(&delivery_key(tenant, id)).await
}

/// Returns the rows that exist among `ids`.
pub async fn get_all(table: &Table, tenant: &Tenant, ids: &[DeliveryId]) -> Result<Vec<Stored<Delivery>>> {
    table.get_all(ids.iter().map(|id| delivery_key(tenant, id)).collect()).await
}

/// Returns the rows among `ids` that have no entry in the due index.
pub async fn without_entries(table: &Table, tenant: &Tenant, ids: &[DeliveryId]) -> Result<Vec<Stored<Delivery>>> {
    let items = table.fetch_attributes(ids.iter().map(|id| delivery_key(tenant, id)).collect()).await?;
    items.into_iter().filter(|item| !item.contains_key("due")).map(decode).collect()
}

impl RangeQuery<'_, Delivery> {
    /// Leaves out all but the rows that wait without an entry in the due index.
    pub fn without_entries(self) -> Self {
        self.filtered(Condition::Has("state.pending").and(Condition::Lacks("due")))
    }
}

/// Queries a subscription's rows newest first, from `until` back to `since`, both included.
pub fn log<'t>(
    table: &'t Table,
    subscription: &Subscription,
    since: Time,
    until: Time,
    before: Option<&DeliveryId>,
) -> RangeQuery<'t, Delivery> {
    let before = before.map(|id| sort_key_before(id, &subscription.uid));
    log_between(table, subscription, Seq::first_at(since), Seq::last_at(until)).after(before)
}

fn log_between<'t>(table: &'t Table, subscription: &Subscription, from: Seq, to: Seq) -> RangeQuery<'t, Delivery> {
    let partition = |shard| log_partition(&subscription.tenant, &subscription.uid, shard);
    table.query_shards(partition, (from, to), subscription.sharded).backward()
}

/// Reads the next page of the rows in an account's logs that were created from `since` to `until`. Returns the rows and
/// the place after them, or no place after the last page.
///
/// `subscriptions` must be in the order of their ids. A row that cannot be decoded is skipped, so that it stops no job.
pub async fn next_in_logs(
    table: &Table,
    subscriptions: &[Stored<Subscription>],
    place: &LogPlace,
    (since, until): (Time, Time),
) -> Result<(Vec<Stored<Delivery>>, Option<LogPlace>)> {
    let mut remaining = subscriptions.iter().filter(|subscription| Some(&subscription.id) > place.done.as_ref());
    let Some(subscription) = remaining.next() else { return Ok((Vec::new(), None)) };

    let before = place.row.as_ref().filter(|row| row.subscription_uid == subscription.uid);
    let mut query = log(table, subscription, since, until, before).in_pages_of(ROWS_PER_JOB_PAGE);
    let mut rows = Vec::new();
    while rows.is_empty() && query.has_more() {
        rows = query.readable_page().await?;
    }

    let next = match rows.last() {
        Some(last) if query.has_more() => Some(LogPlace { done: place.done.clone(), row: Some(last.id.clone()) }),
        _ => remaining.next().map(|_| LogPlace { done: Some(subscription.id.clone()), row: None }),
    };
    Ok((rows, next))
}

/// Reads up to a page of the newest rows in `span`. Returns the part of `span` that has been read in full, and the rows
/// in that part.
pub async fn log_page(
    table: &Table,
    subscription: &Subscription,
    span: LogSpan,
) -> Result<(LogSpan, Vec<Stored<Delivery>>)> {
    let query = log_between(table, subscription, span.from.clone(), Seq::last_at(Time::MAX));
    let mut query = query.after(span.before.as_ref()).in_pages_of(ROWS_PER_SPAN_PAGE);
    let rows: Vec<Stored<Delivery>> = query.page().await?;
    let from = match rows.last() {
        Some(oldest) if query.has_more() => oldest.id.seq.clone(),
        _ => span.from,
    };
    Ok((LogSpan { from, ..span }, rows))
}

/// Stores each of `writes` if its precondition holds. Returns each row that this call stored, and `None` where the
/// precondition did not hold.
///
/// Only the rows are written. The other effects of a step belong to `commit` in the service.
pub async fn save(table: &Table, writes: &[RowWrite<'_>]) -> Vec<Result<Option<Stored<Delivery>>>> {
    let new_row = |write: &RowWrite<'_>| match write.old {
        Some(old) => old.next_version(write.new.clone()),
        None => Stored::new(write.new.clone()),
    };
    let rows = Vec::from_iter(writes.iter().map(|write| (write, new_row(write))));

    let write_for = |(write, new): &(&RowWrite<'_>, Stored<Delivery>)| match (write.old, write.precondition) {
        (None, _) => Ok(Write::insert(new.attributes()?)),
        (Some(old), Precondition::Unchanged) => replacement(old, new),
        (Some(old), Precondition::SameWakeNumber) => Ok(Write::Put {
            item: new.attributes()?,
            condition: Condition::equals("wake", number(old.wake_number)),
            // With the old item, several of these puts can share a request.
            replaces: if writes.len() > 1 { Some(old.attributes_as_read()?) } else { None },
        }),
    };

    let written = table.write_each(&rows, &write_for).await;
    rows.into_iter().zip(written).map(|((_, new), written)| Ok(written?.then_some(new))).collect()
}

/// Records the attempt that led to `next` on a row that was closed meanwhile, and does not reopen the row.
/// It does nothing if anything else happened to the row. The attempt is counted even if a trim removes the row.
pub async fn add_attempt_to_closed(table: &Table, next: &Delivery, now: Time) -> Result<()> {
    let was_added = add_attempt(table, next, Condition::Lacks("erased")).await?
        || add_attempt(table, &next.clone().without_answers(), Condition::Has("erased")).await?;
    if was_added || table.reload(next).await?.is_none() {
        row_summaries::keep_for_counting(table, std::slice::from_ref(next), now).await?;
    }

    // A trim may have removed the closed row, or have read it and be about to. A replay must not take the pointer that
    // it leaves for a failure.
    let Some(pointer) = Pointer::to_trimmed(next).filter(|_| next.status() == Status::Delivered) else { return Ok(()) };
    if was_added || table.reload(&pointer).await?.is_some_and(|stored| stored.trimmed.is_some()) {
        history::record_outcome(table, &pointer).await?;
    }
    Ok(())
}

/// Copies the attempts of `next` to the stored row, if that row was closed and `condition` holds. Returns whether it
/// did. Only the attributes that an attempt decides are copied, since the rest of the closed row is newer than `next`.
async fn add_attempt(table: &Table, next: &Delivery, condition: Condition) -> Result<bool> {
    let mut names = vec![ETAG, "attempts", "latencies"];
    if next.finished().is_some() {
        names.extend(["state", "ttl", "due", "sweep"]);
    }
    if !next.outbox.is_empty() {
        names.push(outbox::ATTRIBUTE);
    }

    let item = encode(next, &new_etag())?;
    let updates = names.into_iter().map(|name| AttributeUpdate::copied_from(&item, name)).collect();
    let was_closed = Condition::equals("wake", number(next.wake_number)).and(Condition::Has("state.failed.reason"));
    Ok(table.update(&next.key(), updates, was_closed.and(condition)).await?.is_some())
}

/// Removes finished rows of one log, with their archives. What a count needs to know of a row is left in a summary, and
/// what a replay needs in a pointer beside its event.
pub async fn trim(table: &Table, rows: &[Delivery], now: Time) -> Result<()> {
    row_summaries::keep_for_counting(table, rows, now).await?;
    try_join_all(Vec::from_iter(rows.iter().map(|row| trim_row(table, row)))).await.map(drop)
}

async fn trim_row(table: &Table, row: &Delivery) -> Result<()> {
    // A first delivery that has neither a row nor a pointer was delivered.
    let needs_pointer = row.status() == Status::Failed || row.resend_request.is_some();
    if needs_pointer && let Some(pointer) = Pointer::to_trimmed(row) {
        history::record_outcome(table, &pointer).await?;
    }

    outbox::store(table, row.outbox.clone()).await?;
    archives::delete_all(table, row).await?;
    table.delete(row).await
}
