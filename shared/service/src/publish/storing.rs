//! The three rounds of writes for a group of events. An event that fails one takes no part in the next.

use std::time::Duration;

use futures::future::join_all;
use serde_json::value::RawValue;
use surehook_core::delivery::Delivery;
use surehook_core::event::{Event, FEED_WINDOW, FeedEntry};
use surehook_core::subscription::Subscription;
use surehook_store::table::Stored;
use surehook_store::{Error, Result, fresh, payload};

use super::{Published, Publisher};

pub(super) struct New<'a> {
    /// Among the call's drafts.
    pub index: usize,
    pub event: &'a Event,
    pub data: &'a RawValue,
}

/// An event that is stored, and has no feed entry yet.
struct Unfed {
    index: usize,
    event: Stored<Event>,
    duplicate: bool,
    bytes: usize,
    rows: Vec<Delivery>,
}

#[allow(clippy::large_enum_variant)]
enum Begun {
    Unfed(Unfed),
    Over(Published),
}

impl Unfed {
    fn entry(&self) -> FeedEntry {
        let Self { event, bytes, .. } = self;
        FeedEntry {
            tenant: event.tenant.clone(),
            position: event.feed_position().clone(),
            event: event.id.clone(),
            event_seq: event.seq.clone(),
            kind: event.kind.clone(),
            bytes: *bytes,
            ping: event.ping,
            stored_until: event.stored_until(),
        }
    }
}

impl Publisher<'_> {
    /// A result for each index, in no order.
    pub(super) async fn store(&self, group: &[New<'_>]) -> Vec<(usize, Result<Published>)> {
        let table = &self.services.table;
        let (mut results, mut unfed) = (Vec::new(), Vec::new());

        let inserted = table.insert_missing(&group.iter().map(|new| new.event).collect::<Vec<_>>()).await;
        let begun: Vec<_> = group.iter().zip(inserted).map(|(new, inserted)| self.begin(new, inserted)).collect();
        for (new, begun) in group.iter().zip(join_all(begun).await) {
            match begun {
                Ok(Begun::Unfed(one)) => unfed.push(one),
                Ok(Begun::Over(published)) => results.push((new.index, Ok(published))),
                Err(error) => results.push((new.index, Err(error))),
            }
        }

        let rows: Vec<&Delivery> = unfed.iter().flat_map(|one| &one.rows).collect();
        let mut inserted = table.insert_missing(&rows).await.into_iter();
        unfed.retain(|one| {
            let error = inserted.by_ref().take(one.rows.len()).filter_map(Result::err).last();
            error.map(|error| results.push((one.index, Err(error)))).is_none()
        });

        let entries: Vec<_> = unfed.iter().map(|one| self.has_time(&one.event).then(|| one.entry())).collect();
        let mut inserted = table.insert_all(&entries.iter().flatten().collect::<Vec<_>>()).await.into_iter();
        let finish = |(one, entry): (Unfed, Option<FeedEntry>)| {
            let wrote = entry.and_then(|_| inserted.next()).transpose();
            async move { (one.index, self.finish(one, wrote).await) }
        };
        let finished: Vec<_> = unfed.into_iter().zip(entries).map(finish).collect();
        results.extend(join_all(finished).await);
        results
    }

    async fn begin(&self, new: &New<'_>, inserted: Result<Option<Stored<Event>>>) -> Result<Begun> {
        let event = match inserted? {
            Some(event) => event,
            None => self.contest(new.event).await?,
        };
        let duplicate = event.seq != new.event.seq;
        if duplicate {
            let id = event.id.clone();
            if event.kind != new.event.kind || payload::data_of(&event)?.get() != new.data.get() {
                return Ok(Begun::Over(Published::Conflict(id)));
            }
            // Rows that were trimmed since must not come back.
            if self.services.table.is_fed(&event).await? {
                return Ok(Begun::Over(Published::Accepted { id, duplicate, rows: Vec::new() }));
            }
        }
        let now = self.services.now();
        let row_for = |subscription: &Stored<Subscription>| {
            let epoch = (*event.targets.get(&subscription.uid)?)?;
            Some(Delivery::first(&event, subscription, epoch, now))
        };
        let rows = self.subscriptions.iter().filter_map(row_for).collect();
        Ok(Begun::Unfed(Unfed { index: new.index, event, duplicate, bytes: new.data.get().len(), rows }))
    }

    /// The event under `new`'s id, which was taken: the one that took it, unless that is past retention.
    async fn contest(&self, new: &Event) -> Result<Stored<Event>> {
        let table = &self.services.table;
        for _ in 0..3 {
            let stored = match table.event(&new.tenant, &new.id).await? {
                Some(old) if old.is_retained(&self.policy, self.services.now()) => Some(old),
                Some(old) => table.supersede_event(&old, new).await?,
                None => table.insert(new).await?,
            };
            if let Some(stored) = stored {
                return Ok(stored);
            }
        }
        Err(Error::new("store an event", "other calls kept changing its item"))
    }

    fn age(&self, event: &Event) -> Duration {
        self.services.now().since(event.feed_position().time())
    }

    /// Whether a feed entry that is written now lands before any reader's mark can have passed it.
    fn has_time(&self, event: &Event) -> bool {
        self.age(event) < FEED_WINDOW / 2
    }

    /// `wrote` is whether the feed entry's insert wrote it, or `None` if it was too late to try.
    async fn finish(&self, mut one: Unfed, wrote: Result<Option<bool>>) -> Result<Published> {
        let wrote = match wrote? {
            Some(wrote) if self.age(&one.event) < FEED_WINDOW => wrote,
            late => self.refeed(&mut one).await? || late == Some(true),
        };
        // Of racing calls, the one that writes the feed entry wakes the sender.
        let rows = if wrote { one.rows } else { Vec::new() };
        Ok(Published::Accepted { id: one.event.into_inner().id, duplicate: one.duplicate, rows })
    }

    /// Moves the feed entry to where no reader's mark can have passed yet. True if this call wrote one.
    async fn refeed(&self, one: &mut Unfed) -> Result<bool> {
        let (table, mut wrote) = (&self.services.table, false);
        for tries_left in (0..=3).rev() {
            let moving = |event: &mut Event| {
                if !self.has_time(event) {
                    event.refed = Some(fresh::seq(self.services.now()));
                }
            };
            let moved = table.modify(&one.event, moving).await?;
            one.event = moved.ok_or_else(|| Error::new("publish", "the account is being erased"))?;
            // Giving up comes after the move, or a repeat would take the late entry for a good one.
            if tries_left == 0 {
                break;
            }
            wrote |= table.insert(&one.entry()).await?.is_some();
            if self.age(&one.event) < FEED_WINDOW {
                return Ok(wrote);
            }
        }
        Err(Error::new("publish", "the table is too slow for the feed entry to be in time"))
    }
}
