//! Recalls some of one account's events, and erases them if asked. Each step is safe to repeat.
//!
//! The event is marked first, and its rows are looked for only then. A row that is made later meets the
//! mark, since a sender reads the event before each attempt.

use std::collections::HashSet;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::ids::{DeliveryId, EventId, Seq, Tag, Uid};
use surehook_store::Result;
use surehook_store::table::Stored;

use crate::{Failure, Services};

/// These two bound what is in memory.
const EVENTS_AT_ONCE: usize = 50;
const ROWS_AT_ONCE: usize = 500;

/// One stored event, among those that have had its id.
pub(crate) struct Named {
    pub id: EventId,
    pub seq: Seq,
    /// Where the feed lists it, if it was found there. It can be listed twice, and counts only once.
    pub position: Option<Seq>,
}

pub(crate) struct Recalling<'a> {
    pub services: &'a Services,
    pub account: &'a Account,
    /// Goes into each event that it changes.
    pub by: &'a str,
    pub erase: bool,
    /// Goes with `erase`, and leaves the events listed.
    pub expunge: bool,
    pub dry_run: bool,
    /// The tag that the events were found by.
    pub tag: Option<&'a Tag>,
}

impl Services {
    /// Recalls and erases every stored event that has had `id`, even past retention.
    pub async fn erase_event(&self, account: &Account, id: &EventId) -> Result<(), Failure> {
        let events = self.events_with_id(account, id).await?;
        if events.is_empty() {
            return Err(Failure::NoEvent(id.clone()));
        }
        let recalling =
            Recalling { services: self, account, by: "", erase: true, expunge: false, dry_run: false, tag: None };
        recalling.run(&events).await?;
        tracing::info!(account = %account.id, event = %id, "erased");
        Ok(())
    }

    /// Erases the events with these ids and seqs, and leaves them listed.
    pub async fn expunge_events(&self, account: &Account, events: Vec<(EventId, Seq)>) -> Result<()> {
        let named = |(id, seq)| Named { id, seq, position: None };
        let recalling =
            Recalling { services: self, account, by: "", erase: true, expunge: true, dry_run: false, tag: None };
        recalling.run(&events.into_iter().map(named).collect::<Vec<_>>()).await.map(drop)
    }

    pub(crate) async fn events_with_id(&self, account: &Account, id: &EventId) -> Result<Vec<Named>> {
        let seqs = self.table.seqs_of_event(&account.tenant, id).await?;
        Ok(seqs.into_iter().map(|seq| Named { id: id.clone(), seq, position: None }).collect())
    }
}

impl Recalling<'_> {
    /// Returns how many of `events` it has changed, in this slice or in one that died.
    pub async fn run(&self, events: &[Named]) -> Result<u64> {
        let mut matched = 0;
        for some in events.chunks(EVENTS_AT_ONCE) {
            let marked = try_join_all(some.iter().map(|named| self.mark(named)).collect::<Vec<_>>()).await?;
            let counts = |(named, event): &(&Named, &Option<Event>)| {
                let is_its_own_place =
                    |event: &Event| named.position.as_ref().is_none_or(|at| at == event.feed_position());
                event.as_ref().is_some_and(|event| event.was_recalled_by(self.by) && is_its_own_place(event))
            };
            matched += some.iter().zip(&marked).filter(counts).count() as u64;
            if self.dry_run {
                continue;
            }
            self.see_to_rows(&marked.into_iter().flatten().collect::<Vec<_>>()).await?;
            // Last, since a slice that is done again finds its events by this.
            if let Some(tag) = self.tag.filter(|_| self.erase) {
                let untag = some.iter().map(|named| self.services.table.untag(&self.account.tenant, tag, &named.seq));
                try_join_all(untag.collect::<Vec<_>>()).await?;
            }
        }
        Ok(matched)
    }

    /// The event as it then stands, or in a dry run would.
    async fn mark(&self, Named { id, seq, .. }: &Named) -> Result<Option<Event>> {
        let (table, tenant) = (&self.services.table, &self.account.tenant);
        let recall =
            |event: &mut Event| if self.expunge { event.expunge(self.by) } else { event.recall(self.by, self.erase) };
        if self.dry_run || self.erase {
            let Some(mut event) = table.event_at(tenant, id, seq).await? else { return Ok(None) };
            if self.dry_run {
                recall(&mut event);
                return Ok(Some(event));
            }
            // First, since nothing leads to these entries once the event has lost its tags.
            for tag in event.tags.iter().filter(|tag| Some(*tag) != self.tag) {
                table.untag(tenant, tag, seq).await?;
            }
        }
        table.change_event(tenant, id, seq, recall).await
    }

    async fn see_to_rows(&self, events: &[Event]) -> Result<()> {
        let (table, policy) = (&self.services.table, &self.services.policy(self.account));
        let pointers = try_join_all(events.iter().map(|event| table.pointers_of(event)).collect::<Vec<_>>()).await?;
        let firsts = events.iter().flat_map(|event| event.targets.keys().filter_map(|uid| event.first_delivery(uid)));
        let ids: HashSet<DeliveryId> =
            pointers.into_iter().flatten().map(|pointer| pointer.delivery).chain(firsts).collect();
        for ids in Vec::from_iter(ids).chunks(ROWS_AT_ONCE) {
            let rows = table.deliveries(&self.account.tenant, ids).await?;
            self.warn_trims(&rows).await?;
            let recall = |row: &mut Delivery| {
                if let Some(event) = events.iter().find(|event| event.seq == row.event_seq) {
                    *row = row.after_recall(event, policy, self.services.now());
                }
            };
            try_join_all(rows.iter().map(|row| table.modify(row, recall)).collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    async fn warn_trims(&self, rows: &[Stored<Delivery>]) -> Result<()> {
        let waiting: HashSet<&Uid> =
            rows.iter().filter(|row| row.waiting().is_some()).map(|row| &row.id.subscription).collect();
        let policy = self.services.policy(self.account);
        if policy.bounds_the_log() && !waiting.is_empty() {
            for subscription in self.services.table.readable_subscriptions(&self.account.tenant).await? {
                if waiting.contains(&subscription.uid) {
                    self.services.expect_steering(&subscription, &policy).await?;
                }
            }
        }
        Ok(())
    }
}
