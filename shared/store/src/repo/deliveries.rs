//! The delivery log: one partition for each subscription, in the order of creation.

use surehook_core::delivery::step::Precondition;
use surehook_core::delivery::tally::LogSpan;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::history::Pointer;
use surehook_core::recall::LogPlace;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, Seq, Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::request::{AttributeUpdate, Condition, Write};
use crate::db::value::{ETAG, Key, new_etag, number};
use crate::error::Result;
use crate::keys::{delivery_key, log_partition};
use crate::repo::{archives, outbox};
use crate::table::Table;
use crate::table::item::{Item, Stored, encode};
use crate::table::query::RangeQuery;
use crate::table::shard::Shard;
use crate::table::write::replacement;

const ROWS_A_PAGE: usize = 200;

/// Where `subscription`'s part of a merged list goes on after `last`, newest first.
/// An event's rows share a position, and are ordered by subscription.
pub(crate) fn sort_key_before(last: &DeliveryId, subscription: &Uid) -> String {
    format!("{}{}", last.seq, if *subscription < last.subscription { "!" } else { "" })
}

impl Item for Delivery {
    const VERSION: u64 = 3;

    /// A writer of format 1 or 2 would drop the field that leads to the archives.
    fn version(&self) -> u64 {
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
            once: _,
            request: _,
            held_ms: _,
            wake: _,
            state: _,
            attempts: _,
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
        let Some(waiting) = self.waiting() else {
            let notice = self.outbox.first().map(|notice| (Shard::of_notice(self.id.seq.as_str()), notice.id.time()));
            return notice.or_else(|| Some((Shard::of(&self.id), self.event_data_until()?)));
        };
        let shard = waiting.held_by.as_ref().map_or(Shard::of(&self.id), |hold| Shard::of_held(hold, &self.id));
        Some((shard, waiting.sweep_at))
    }

    fn expires(&self) -> Option<Time> {
        Some(self.finished()?.until).max(self.outbox.first().map(outbox::expiry))
    }
}

/// A row to store.
pub struct RowWrite<'a> {
    /// `None` for a new row, whose key must be free.
    pub old: Option<&'a Stored<Delivery>>,
    pub new: &'a Delivery,
    pub precondition: Precondition,
}

pub async fn get(table: &Table, tenant: &Tenant, id: &DeliveryId) -> Result<Option<Stored<Delivery>>> {
    table.get(&delivery_key(tenant, id)).await
}

/// Those of `ids` that have a row.
pub async fn get_all(table: &Table, tenant: &Tenant, ids: &[DeliveryId]) -> Result<Vec<Stored<Delivery>>> {
    table.get_all(ids.iter().map(|id| delivery_key(tenant, id)).collect()).await
}

/// Newest first, from `until` back to `since`, both included.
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

fn log_between<'t>(table: &'t Table, of: &Subscription, from: Seq, to: Seq) -> RangeQuery<'t, Delivery> {
    table.query_shards(|shard| log_partition(&of.tenant, &of.uid, shard), (from, to), of.sharded).backward()
}

/// The next page of an account's logs, of rows that were made from `since` to `until`. With it comes the place
/// after it, or `None` if it is the last. `subscriptions` are in the order of their ids.
/// A row that cannot be read is passed over, so that it stops no job.
pub async fn next_in_logs(
    table: &Table,
    subscriptions: &[Stored<Subscription>],
    place: &LogPlace,
    (since, until): (Time, Time),
) -> Result<(Vec<Stored<Delivery>>, Option<LogPlace>)> {
    let mut left = subscriptions.iter().filter(|one| Some(&one.id) > place.done.as_ref());
    let Some(subscription) = left.next() else { return Ok((Vec::new(), None)) };
    let before = place.row.as_ref().filter(|row| row.subscription == subscription.uid);
    let mut query = log(table, subscription, since, until, before).in_pages_of(ROWS_A_PAGE);
    let mut rows = Vec::new();
    while rows.is_empty() && query.has_more() {
        rows = query.readable_page().await?;
    }
    let next = match rows.last().filter(|_| query.has_more()) {
        Some(last) => Some(LogPlace { done: place.done.clone(), row: Some(last.id.clone()) }),
        None => left.next().map(|_| LogPlace { done: Some(subscription.id.clone()), row: None }),
    };
    Ok((rows, next))
}

/// The newest rows of `span`, up to a page of them, with the part of it that they are all the rows of.
pub async fn log_page(
    table: &Table,
    subscription: &Subscription,
    span: LogSpan,
) -> Result<(LogSpan, Vec<Stored<Delivery>>)> {
    let query = log_between(table, subscription, span.from.clone(), Seq::last_at(Time::MAX));
    let mut query = query.after(span.before.as_ref()).in_pages_of(500);
    let rows: Vec<Stored<Delivery>> = query.page().await?;
    let from = rows.last().filter(|_| query.has_more()).map_or(span.from, |row| row.id.seq.clone());
    Ok((LogSpan { from, ..span }, rows))
}

/// Stores each of `writes` if its precondition holds. Returns the rows that this call stored.
///
/// It does nothing else that a step needs. Use cases go through `commit` in the service, which does the rest.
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
            condition: Condition::equals("wake", number(old.wake)),
            replaces: (writes.len() > 1).then(|| old.attributes_as_read()).transpose()?,
        }),
    };
    let written = table.write_each(&rows, &write_for).await;
    rows.into_iter().zip(written).map(|((_, new), written)| Ok(written?.then_some(new))).collect()
}

/// Records the attempt that led to `next` on a row that was closed meanwhile, and does not reopen the row.
/// It does nothing if anything else happened to the row.
pub async fn add_attempt_to_closed(table: &Table, next: &Delivery) -> Result<()> {
    if !add_attempt(table, next, Condition::Lacks("erased")).await?
        && !add_attempt(table, &next.clone().without_answers(), Condition::Has("erased")).await?
        && next.status() == Status::Delivered
        && let Some(pointer) = Pointer::to_trimmed(next)
        && let Some(known) = table.reload(&pointer).await?
    {
        // The closed row has been trimmed already. A replay must not take it for a failure.
        table.modify(&known, |known| known.trimmed = known.trimmed.and(pointer.trimmed)).await?;
    }
    Ok(())
}

/// Copies only what an attempt decides, since the rest of the closed row is newer than `next`.
async fn add_attempt(table: &Table, next: &Delivery, condition: Condition) -> Result<bool> {
    let mut names = vec![ETAG, "attempts"];
    if next.finished().is_some() {
        names.extend(["state", "ttl", "due", "sweep"]);
    }
    if !next.outbox.is_empty() {
        names.push("untold");
    }
    let item = encode(next, &new_etag())?;
    let updates = names.into_iter().map(|name| AttributeUpdate::copied_from(&item, name)).collect();
    let was_closed = Condition::equals("wake", number(next.wake)).and(Condition::Has("state.failed.reason"));
    Ok(table.update(&next.key(), updates, was_closed.and(condition)).await?.is_some())
}

/// Removes a finished row, leaving what a replay needs to know beside its event.
pub async fn trim(table: &Table, row: &Delivery) -> Result<()> {
    // A first delivery that has neither a row nor a pointer was delivered.
    if let Some(pointer) = Pointer::to_trimmed(row).filter(|_| row.status() == Status::Failed || row.request.is_some())
    {
        let mark = |known: &mut Pointer| {
            (known.trimmed, known.canceled, known.ended) = (pointer.trimmed, pointer.canceled, pointer.ended);
        };
        match table.reload(&pointer).await? {
            Some(known) => drop(table.modify(&known, mark).await?),
            None => table.put(&pointer).await?,
        }
    }
    outbox::store(table, row.outbox.clone()).await?;
    archives::delete_all(table, row).await?;
    table.delete(row).await
}
