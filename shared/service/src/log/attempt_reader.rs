//! Reads the attempts of many rows for one page of a list, a few rows at a time.
//!
//! A row can have 51 attempts, and they need not stand together in a list. So a list first reads *leads*, which are
//! cheap and say which row comes next. It follows them in order until the page is full or its budget is spent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::attempt_id::AttemptId;
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{DeliveryId, Seq};
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::budget::{EVENT_UNITS, ROW_UNITS, ReadBudget};
use crate::caller::Caller;
use crate::failure::Result;
use crate::log::attempts::{AttemptFilter, MadeAttempt};
use crate::paging::{Page, PageRequest};
use crate::{hold, log};

/// The most that a row costs to read with all of its attempts.
const ATTEMPTS_UNITS: u64 = ROW_UNITS + 50;

/// Says that a row may have attempts at or just before `end`, which is a place in the list.
pub(crate) struct Lead<K> {
    pub end: K,
    pub delivery: DeliveryId,
}

/// One read of leads.
pub(crate) struct Leads<K> {
    pub all: Vec<Lead<K>>,
    /// The last place of each source of leads that has more.
    pub ends: Vec<K>,
    /// The rows that came with the leads.
    pub rows: Vec<Delivery>,
    /// Attempts of the list that have been read already, and have no lead.
    pub others: Vec<MadeAttempt>,
}

pub(crate) struct AttemptReader<'a> {
    pub caller: &'a Caller,
    pub subscriptions: &'a [Stored<Subscription>],
    pub filter: &'a AttemptFilter,
    pub with_events: bool,
}

pub(crate) fn attempts_of(mut row: Delivery) -> impl Iterator<Item = MadeAttempt> {
    let attempts = std::mem::take(&mut row.attempts);
    let row = Arc::new(row);
    attempts.into_iter().map(move |attempt| MadeAttempt {
        id: AttemptId::of(&row, &attempt),
        attempt,
        row: row.clone(),
        event: None,
    })
}

impl AttemptReader<'_> {
    /// `place_of` gives `None` for an attempt outside the list's window.
    pub(crate) async fn follow<K: Ord + Clone>(
        &self,
        Leads { all, ends, mut rows, others }: Leads<K>,
        request: &PageRequest<K>,
        budget: &ReadBudget,
        place_of: impl Fn(&MadeAttempt) -> Option<K>,
    ) -> Result<Page<MadeAttempt, K>> {
        let mut reached = request.ahead_in(ends, K::clone).into_iter().next();
        let mut leads = request.ahead_in(all, |lead| lead.end.clone());
        leads.retain(|lead| request.comes_by(&lead.end, reached.as_ref()));
        let is_listed_by = |made: &MadeAttempt, end: Option<&K>| {
            place_of(made).is_some_and(|place| request.is_ahead(&place) && request.comes_by(&place, end))
        };

        let mut made = others;
        let mut seen = HashSet::new();
        let mut followed = 0;
        for some in budget.batches(&leads, ATTEMPTS_UNITS + if self.with_events { EVENT_UNITS } else { 0 }) {
            let ids: Vec<DeliveryId> =
                some.iter().map(|lead| lead.delivery.clone()).filter(|id| seen.insert(id.clone())).collect();
            let known: Vec<Delivery> = rows.extract_if(.., |row| ids.contains(&row.id)).collect();
            made.extend(self.read(ids, known).await?);
            followed += some.len();
            let end = &leads[followed - 1].end;
            if made.iter().filter(|one| is_listed_by(one, Some(end))).count() > request.limit {
                break;
            }
        }
        if followed < leads.len() {
            reached = Some(leads[followed - 1].end.clone());
        }
        made.retain(|one| is_listed_by(one, reached.as_ref()));
        Ok(Page { items: request.ahead_in(made, |one| place_of(one).expect("is in the window")), next: reached })
    }

    /// The attempts of the rows `ids` that pass the filter, whatever its window. `known` are those rows that were read.
    pub(crate) async fn read(&self, mut ids: Vec<DeliveryId>, known: Vec<Delivery>) -> Result<Vec<MadeAttempt>> {
        let Self { caller, filter, .. } = self;
        let table = &caller.cx.table;
        ids.retain(|id| known.iter().all(|row| row.id != *id));
        let read = repo::deliveries::get_all(table, &caller.account.tenant, &ids).await?;
        let mut rows =
            log::shown_among(caller, read.into_iter().map(Stored::into_inner).chain(known), self.subscriptions);
        rows.retain(|row| filter.events.may_take(&row.kind, &row.channels));
        if let Some(tag) = &filter.events.tag {
            // An expunged event has lost its tags, but can still be in their lists.
            rows.retain(|row| !row.erased);
            rows = repo::tags::rows_with_tag(table, tag, rows.iter().collect()).await?.into_iter().cloned().collect();
        }
        let reading: Vec<_> = rows.into_iter().map(|row| repo::archives::with_all_attempts(table, row)).collect();
        let mut made: Vec<MadeAttempt> = try_join_all(reading).await?.into_iter().flat_map(attempts_of).collect();
        made.retain(|one| filter.takes_outcome(&one.attempt));
        if self.with_events {
            self.add_events(&mut made).await?;
        }
        Ok(made)
    }

    async fn add_events(&self, attempts: &mut [MadeAttempt]) -> Result<()> {
        let rows: HashMap<&Seq, &Delivery> = attempts.iter().map(|made| (&made.row.event_seq, &*made.row)).collect();
        let events = repo::events::of_rows(&self.caller.cx.table, &rows.into_values().collect::<Vec<_>>()).await?;
        let withheld = hold::withholding::withheld(self.caller).await?;
        let events =
            events.into_iter().flatten().filter(|event| hold::withholding::is_listed(self.caller, event, &withheld));
        let events: HashMap<Seq, Arc<Event>> = events.map(|event| (event.seq.clone(), Arc::new(event))).collect();
        attempts.iter_mut().for_each(|made| made.event = events.get(&made.row.event_seq).cloned());
        Ok(())
    }
}
