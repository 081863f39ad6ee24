//! The delivery log: one partition for each subscription, in the order of creation.

use surehook_core::delivery::{Delivery, Status};
use surehook_core::ids::{DeliveryId, Seq, Tenant, Uid};
use surehook_core::recall::LogPlace;
use surehook_core::replay::Pointer;
use surehook_core::subscription::Subscription;
use surehook_core::tally::Span;
use surehook_core::time::Time;

use super::item::{Key, encode, new_stamp, number};
use super::{Item, Shard, Stored, Table, Walk, untold};
use crate::Result;

const ROWS_A_PAGE: usize = 200;

/// Shard 0 also holds what else belongs to the log.
pub(super) fn log_partition(tenant: &Tenant, subscription: &Uid, shard: u8) -> String {
    format!("L#{tenant}#{subscription}#{shard}")
}

pub(super) fn delivery_key(tenant: &Tenant, id: &DeliveryId) -> Key {
    Key { pk: log_partition(tenant, &id.subscription, id.seq.shard()), sk: id.seq.to_string() }
}

/// Where `subscription`'s part of a merged list goes on after `last`, newest first.
/// An event's rows share a position, and are ordered by subscription.
pub(super) fn sort_key_before(last: &DeliveryId, subscription: &Uid) -> String {
    format!("{}{}", last.seq, if *subscription < last.subscription { "!" } else { "" })
}

impl Item for Delivery {
    const VERSION: u64 = 3;

    /// An earlier writer would drop what leads to its sheaves.
    fn version(&self) -> u64 {
        if self.filed.is_some() { 3 } else { 1 }
    }

    fn key(&self) -> Key {
        delivery_key(&self.tenant, &self.id)
    }

    fn due(&self) -> Option<(Shard, Time)> {
        let Some(waiting) = self.waiting() else {
            let notice = self.untold.first().map(|notice| (Shard::of_notice(self.id.seq.as_str()), notice.id.time()));
            return notice.or_else(|| Some((Shard::of(&self.id), self.event_data_until()?)));
        };
        let shard = waiting.held_by.as_ref().map_or(Shard::of(&self.id), |hold| Shard::of_held(hold, &self.id));
        Some((shard, waiting.sweep_at))
    }

    fn expires(&self) -> Option<Time> {
        Some(self.finished()?.until).max(self.untold.first().map(untold::expiry))
    }
}

impl Table {
    pub async fn delivery(&self, tenant: &Tenant, id: &DeliveryId) -> Result<Option<Stored<Delivery>>> {
        self.get(&delivery_key(tenant, id)).await
    }

    /// Those of `ids` that have a row.
    pub async fn deliveries(&self, tenant: &Tenant, ids: &[DeliveryId]) -> Result<Vec<Stored<Delivery>>> {
        self.get_all(ids.iter().map(|id| delivery_key(tenant, id)).collect()).await
    }

    /// Newest first, from `until` back to `since`, both included.
    pub fn log(
        &self,
        subscription: &Subscription,
        since: Time,
        until: Time,
        before: Option<&DeliveryId>,
    ) -> Walk<'_, Delivery> {
        let before = before.map(|id| sort_key_before(id, &subscription.uid));
        self.log_between(subscription, Seq::first_at(since), Seq::last_at(until)).after(before)
    }

    fn log_between(&self, of: &Subscription, from: Seq, to: Seq) -> Walk<'_, Delivery> {
        self.walk_shards(|shard| log_partition(&of.tenant, &of.uid, shard), (from, to), of.spread).backward()
    }

    /// The next page of an account's logs, of rows that were made from `since` to `until`. With it comes the place
    /// after it, or `None` if it is the last. `subscriptions` are in the order of their ids.
    /// A row that cannot be read is passed over, so that it stops no job.
    pub async fn next_in_logs(
        &self,
        subscriptions: &[Stored<Subscription>],
        place: &LogPlace,
        (since, until): (Time, Time),
    ) -> Result<(Vec<Stored<Delivery>>, Option<LogPlace>)> {
        let mut left = subscriptions.iter().filter(|one| Some(&one.id) > place.done.as_ref());
        let Some(subscription) = left.next() else { return Ok((Vec::new(), None)) };
        let before = place.row.as_ref().filter(|row| row.subscription == subscription.uid);
        let mut walk = self.log(subscription, since, until, before).in_pages_of(ROWS_A_PAGE);
        let mut rows = Vec::new();
        while rows.is_empty() && walk.has_more() {
            rows = walk.readable_page().await?;
        }
        let next = match rows.last().filter(|_| walk.has_more()) {
            Some(last) => Some(LogPlace { done: place.done.clone(), row: Some(last.id.clone()) }),
            None => left.next().map(|_| LogPlace { done: Some(subscription.id.clone()), row: None }),
        };
        Ok((rows, next))
    }

    /// The newest rows of `span`, up to a page of them, with the part of it that they are all the rows of.
    pub async fn log_page(&self, subscription: &Subscription, span: Span) -> Result<(Span, Vec<Stored<Delivery>>)> {
        let walk = self.log_between(subscription, span.from.clone(), Seq::last_at(Time::MAX));
        let mut walk = walk.after(span.before.as_ref()).in_pages_of(500);
        let rows: Vec<Stored<Delivery>> = walk.page().await?;
        let from = rows.last().filter(|_| walk.has_more()).map_or(span.from, |row| row.id.seq.clone());
        Ok((Span { from, ..span }, rows))
    }

    /// Records the attempt that led to `next` on a row that was closed meanwhile, and does not reopen it.
    /// It does nothing if anything else happened to the row.
    pub async fn add_attempt_to_closed(&self, next: &Delivery) -> Result<()> {
        if !self.add_attempt(next, "attribute_not_exists(erased)").await?
            && !self.add_attempt(&next.clone().without_answers(), "attribute_exists(erased)").await?
            && let Some(pointer) = Pointer::to_trimmed(next).filter(|_| next.status() == Status::Delivered)
            && let Some(known) = self.reload(&pointer).await?
        {
            // The closed row has been trimmed already. A replay must not take it for a failure.
            self.modify(&known, |known| known.trimmed = known.trimmed.and(pointer.trimmed)).await?;
        }
        Ok(())
    }

    async fn add_attempt(&self, next: &Delivery, condition: &str) -> Result<bool> {
        let mut item = encode(next, &new_stamp())?;
        let mut names = vec!["stamp", "attempts"];
        names.extend(next.finished().map(|_| ["state", "ttl"]).into_iter().flatten());
        names.extend((!next.untold.is_empty()).then_some("untold"));
        names.extend(next.finished().and(next.due()).map(|_| ["due", "sweep"]).into_iter().flatten());
        let assignments: Vec<String> = names.iter().map(|name| format!("#{name} = :{name}")).collect();
        let removal = if next.due().is_none() { " REMOVE due, sweep" } else { "" };
        let expression = format!("SET {}{removal}", assignments.join(", "));
        let mut update = (self.update(&next.key()).update_expression(expression))
            .condition_expression(format!("wake = :wake AND attribute_exists(#state.#failed.reason) AND {condition}"))
            .expression_attribute_names("#state", "state")
            .expression_attribute_names("#failed", "failed")
            .expression_attribute_values(":wake", number(next.wake));
        for name in names {
            update = (update.expression_attribute_names(format!("#{name}"), name))
                .expression_attribute_values(format!(":{name}"), item.remove(name).expect("was encoded"));
        }
        Ok(self.updated(update).await?.is_some())
    }

    /// Applies `change`, which may remove the answers of `row`. That then reaches its sheaves too.
    pub async fn redact(&self, row: &Stored<Delivery>, change: impl Fn(Delivery) -> Delivery) -> Result<()> {
        if row.filed.is_some() && change((**row).clone()).erased {
            self.remove_filed_redirects(row).await?;
        }
        self.modify(row, |row| *row = change(row.clone())).await.map(drop)
    }

    /// Removes a finished row, leaving what a replay needs to know beside its event.
    pub async fn trim(&self, row: &Delivery) -> Result<()> {
        // A first delivery that has neither a row nor a pointer was delivered.
        if let Some(pointer) =
            Pointer::to_trimmed(row).filter(|_| row.status() == Status::Failed || row.request.is_some())
        {
            let mark = |known: &mut Pointer| {
                (known.trimmed, known.canceled, known.ended) = (pointer.trimmed, pointer.canceled, pointer.ended);
            };
            match self.reload(&pointer).await? {
                Some(known) => drop(self.modify(&known, mark).await?),
                None => self.put(&pointer).await?,
            }
        }
        self.set_aside(row.untold.clone()).await?;
        self.delete_sheaves(row).await?;
        self.delete(row).await
    }
}
