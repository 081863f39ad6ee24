//! Listing an account's events by time, in either direction.

use surehook_core::event::Event;
use surehook_core::event::filter::EventFilter;
use surehook_core::value::ids::{EventId, Seq};
use surehook_store::repo;

use crate::budget::event_units;
use crate::caller::Caller;
use crate::failure::Result;
use crate::hold;
use crate::paging::{Page, PageRequest, TimeRange, TwoWayPage};

/// Unlike the feed, it has an event as soon as that is accepted, and it has pings.
pub async fn list(
    caller: &Caller,
    request: &PageRequest<Seq>,
    window: TimeRange,
    filter: &EventFilter,
) -> Result<TwoWayPage<Event, Seq>> {
    let (table, tag) = (&caller.cx.table, filter.tag.as_ref());
    let window = TimeRange { since: window.since.max(caller.cx.now() - caller.policy.retention()), ..window };
    let budget = &caller.read_budget();
    let withheld = &hold::withholding::withheld(caller).await?;
    let read = |window: TimeRange, past: Option<Seq>, size| async move {
        let mut entries =
            repo::lists::entries(table, &caller.account, tag, past.as_ref(), window.range(request, size)).await?;
        let mut reached = entries.last().filter(|_| entries.len() == size).map(|entry| entry.position.clone());
        // A tag's entries have no channels.
        let by_entry = EventFilter { channel: filter.channel.clone().filter(|_| tag.is_none()), ..filter.clone() };
        entries.retain(|entry| by_entry.may_take(&entry.kind, &entry.channels));
        let largest = entries.iter().map(|entry| entry.bytes).max().unwrap_or(0);
        let mut events = Vec::new();
        for some in budget.batches(&entries, event_units(largest)) {
            events.extend(repo::events::of_entries(table, some).await?);
        }
        if events.len() < entries.len() {
            reached = Some(entries[events.len() - 1].position.clone());
        }
        // A publish that was completed late can be in the feed twice.
        let events = events.into_iter().zip(&entries).filter_map(|(event, entry)| {
            let event = event.filter(|event| {
                hold::withholding::is_listed(caller, event, withheld) && *filter.position_of(event) == entry.position
            });
            event.filter(|event| filter.takes(event))
        });
        Ok(Page { items: events.collect(), next: reached })
    };
    request.fill_by_time(budget, (window, caller.cx.now()), |event| filter.position_of(event).time(), read).await
}

/// Where [`messages`] lists the event with `id`, or did.
pub async fn position_of(caller: &Caller, id: &EventId, filter: &EventFilter) -> Result<Option<Seq>> {
    let event = repo::events::get(&caller.cx.table, &caller.account.tenant, id).await?;
    Ok(event.map(|event| filter.position_of(&event).clone()))
}
