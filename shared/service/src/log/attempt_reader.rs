//! Reads the attempts of many rows for one page of a list, a few rows at a time.
//!
//! A row can have 51 attempts, and they need not be next to each other in a list. So a list first reads *leads*, which
//! are cheap and say which row comes next. It follows the leads in order, until the page is full or its budget is
//! spent.

use std::collections::{BTreeMap, BTreeSet};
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
use crate::log::attempts::{AttemptFilter, ListedAttempt};
use crate::paging::{ListPage, PageRequest};
use crate::{hold, log};

/// The most that a row costs to read with all of its attempts.
const ATTEMPTS_UNITS: u64 = ROW_UNITS + 50;

/// Says that the row `delivery` may have attempts at or just before `end`, which is a place in the list.
pub(crate) struct Lead<K> {
    pub end: K,
    pub delivery: DeliveryId,
}

/// The leads that one round has read, from one or more sources.
pub(crate) struct Leads<K> {
    pub leads: Vec<Lead<K>>,
    /// The last place that was read of each source that may have more. Past the earliest of these, leads may be
    /// lacking.
    pub source_ends: Vec<K>,
    /// Rows that came with the leads, and need not be read again.
    pub known_rows: Vec<Delivery>,
    /// Attempts of the list that have been read already, and have no lead.
    pub known_attempts: Vec<ListedAttempt>,
}

/// Reads the attempts at `subscriptions` that pass `filter`.
pub(crate) struct AttemptReader<'a> {
    pub caller: &'a Caller,
    pub subscriptions: &'a [Stored<Subscription>],
    pub filter: &'a AttemptFilter,
    /// Whether each attempt comes with its event.
    pub with_events: bool,
}

/// Splits a row into its attempts. They share the row, whose own list of attempts is left empty.
pub(crate) fn attempts_of(mut row: Delivery) -> impl Iterator<Item = ListedAttempt> {
    let attempts = std::mem::take(&mut row.attempts);
    let row = Arc::new(row);
    attempts.into_iter().map(move |attempt| ListedAttempt {
        id: AttemptId::of(&row, &attempt),
        attempt,
        row: row.clone(),
        event: None,
    })
}

impl AttemptReader<'_> {
    /// Follows the leads in the request's direction, and returns their attempts as one round of the page.
    ///
    /// `place_of` gives an attempt's place in the list, or `None` for an attempt outside the list's window.
    pub(crate) async fn follow<K: Ord + Clone>(
        &self,
        Leads { leads, source_ends, mut known_rows, known_attempts }: Leads<K>,
        request: &PageRequest<K>,
        budget: &ReadBudget,
        place_of: impl Fn(&ListedAttempt) -> Option<K>,
    ) -> Result<ListPage<ListedAttempt, K>> {
        // The round can go only as far as every source has been read.
        let mut reached = request.sorted_ahead(source_ends, K::clone).into_iter().next();
        let mut leads = request.sorted_ahead(leads, |lead| lead.end.clone());
        leads.retain(|lead| request.is_at_or_before(&lead.end, reached.as_ref()));
        let is_listed_up_to = |attempt: &ListedAttempt, end: Option<&K>| {
            place_of(attempt).is_some_and(|place| request.is_ahead(&place) && request.is_at_or_before(&place, end))
        };

        let units_per_lead = if self.with_events { ATTEMPTS_UNITS + EVENT_UNITS } else { ATTEMPTS_UNITS };
        let mut attempts = known_attempts;
        let mut seen_rows = BTreeSet::new();
        let mut followed = 0;
        for batch in budget.batches(&leads, units_per_lead) {
            let ids: Vec<DeliveryId> =
                batch.iter().map(|lead| lead.delivery.clone()).filter(|id| seen_rows.insert(id.clone())).collect();
            let known: Vec<Delivery> = known_rows.extract_if(.., |row| ids.contains(&row.id)).collect();
            attempts.extend(self.read(ids, known).await?);
            followed += batch.len();

            let end = &leads[followed - 1].end;
            let listed = attempts.iter().filter(|attempt| is_listed_up_to(attempt, Some(end))).count();
            if listed > request.limit {
                break;
            }
        }
        if followed < leads.len() {
            reached = Some(leads[followed - 1].end.clone());
        }

        attempts.retain(|attempt| is_listed_up_to(attempt, reached.as_ref()));
        let items = request.sorted_ahead(attempts, |attempt| place_of(attempt).expect("is in the window"));
        Ok(ListPage { items, next: reached })
    }

    /// Returns the attempts of the rows `ids` that pass the filter. The filter's window is not applied.
    ///
    /// `known` are those of the rows that have been read already.
    pub(crate) async fn read(&self, mut ids: Vec<DeliveryId>, known: Vec<Delivery>) -> Result<Vec<ListedAttempt>> {
        let Self { caller, filter, .. } = self;
        let table = &caller.cx.table;
        ids.retain(|id| known.iter().all(|row| row.id != *id));
        let fetched = repo::deliveries::get_all(table, &caller.account.tenant, &ids).await?;
        let rows = fetched.into_iter().map(Stored::into_inner).chain(known);

        let mut rows = log::shown_among(caller, rows, self.subscriptions);
        rows.retain(|row| filter.events.may_match(&row.kind, &row.channels));
        if let Some(tag) = &filter.events.tag {
            // An expunged event has lost its tags, but can still be in the lists of those tags.
            rows.retain(|row| !row.erased);
            rows = repo::tags::rows_with_tag(table, tag, rows.iter().collect()).await?.into_iter().cloned().collect();
        }

        let reads: Vec<_> = rows.into_iter().map(|row| repo::archives::with_all_attempts(table, row)).collect();
        let mut attempts: Vec<ListedAttempt> = try_join_all(reads).await?.into_iter().flat_map(attempts_of).collect();
        attempts.retain(|listed| filter.matches_outcome(&listed.attempt));
        if self.with_events {
            self.add_events(&mut attempts).await?;
        }
        Ok(attempts)
    }

    /// Gives each attempt its event, if that event is still listed. Each event is read once.
    async fn add_events(&self, attempts: &mut [ListedAttempt]) -> Result<()> {
        let row_by_event: BTreeMap<&Seq, &Delivery> =
            attempts.iter().map(|attempt| (&attempt.row.event_seq, &*attempt.row)).collect();
        let rows: Vec<&Delivery> = row_by_event.into_values().collect();
        let events = repo::events::of_rows(&self.caller.cx.table, &rows).await?;

        let withheld = hold::withholding::withheld(self.caller).await?;
        let listed_events: BTreeMap<Seq, Arc<Event>> = events
            .into_iter()
            .flatten()
            .filter(|event| hold::withholding::is_listed(self.caller, event, &withheld))
            .map(|event| (event.seq.clone(), Arc::new(event)))
            .collect();
        for attempt in attempts {
            attempt.event = listed_events.get(&attempt.row.event_seq).cloned();
        }
        Ok(())
    }
}
