//! Listing an account's events by time, in either direction.

use surehook_core::deliveries::event::Event;
use surehook_core::deliveries::event_filter::EventFilter;
use surehook_core::values::ids::{EventId, Seq};

use crate::caller::Caller;
use crate::failure::Result;
use crate::reading::budget::event_units;
use crate::reading::paging::{Listed, Page, Turn, Window};

/// Unlike the feed, it has an event as soon as that is accepted, and it has pings.
pub async fn list(
    caller: &Caller,
    turn: &Turn<Seq>,
    window: Window,
    filter: &EventFilter,
) -> Result<Listed<Event, Seq>> {
    let (table, tag) = (&caller.services.table, filter.tag.as_ref());
    let window = Window { since: window.since.max(caller.services.now() - caller.policy.retention()), ..window };
    let budget = &caller.read_budget();
    let withheld = &crate::reading::withholding::withheld(caller).await?;
    let read = |window: Window, past: Option<Seq>, size| async move {
        let mut entries = surehook_store::table::lists::entries(
            &table,
            &caller.account,
            tag,
            past.as_ref(),
            window.stretch(turn, size),
        )
        .await?;
        let mut reached = entries.last().filter(|_| entries.len() == size).map(|entry| entry.position.clone());
        // A tag's entries have no channels.
        let by_entry = EventFilter { channel: filter.channel.clone().filter(|_| tag.is_none()), ..filter.clone() };
        entries.retain(|entry| by_entry.may_take(&entry.kind, &entry.channels));
        let largest = entries.iter().map(|entry| entry.bytes).max().unwrap_or(0);
        let mut events = Vec::new();
        for some in budget.batches(&entries, event_units(largest)) {
            events.extend(surehook_store::table::events::of_entries(&table, some).await?);
        }
        if events.len() < entries.len() {
            reached = Some(entries[events.len() - 1].position.clone());
        }
        // A publish that was completed late can be in the feed twice.
        let events = events.into_iter().zip(&entries).filter_map(|(event, entry)| {
            let event = event.filter(|event| {
                crate::aliases::is_listed(caller, event, withheld) && *filter.position_of(event) == entry.position
            });
            event.filter(|event| filter.takes(event))
        });
        Ok(Page { items: events.collect(), next: reached })
    };
    turn.fill_by_time(budget, (window, caller.services.now()), |event| filter.position_of(event).time(), read).await
}

/// Where [`messages`] lists the event with `id`, or did.
pub async fn position_of(caller: &Caller, id: &EventId, filter: &EventFilter) -> Result<Option<Seq>> {
    let event = surehook_store::table::events::get(&caller.services.table, &caller.account.tenant, id).await?;
    Ok(event.map(|event| filter.position_of(&event).clone()))
}
