//! Listing an account's events by time, in either direction.

use surehook_core::event::Event;
use surehook_core::event_filter::EventFilter;
use surehook_core::ids::{EventId, Seq};

use crate::paging::{Listed, Round, Turn, Window};
use crate::{Caller, Result};

impl Caller {
    /// Unlike the feed, it has an event as soon as that is accepted, and it has pings.
    pub async fn messages(&self, turn: &Turn<Seq>, window: Window, filter: &EventFilter) -> Result<Listed<Event, Seq>> {
        let (table, tag) = (&self.services.table, filter.tag.as_ref());
        let window = Window { since: window.since.max(self.services.now() - self.policy.retention()), ..window };
        let read = |window: Window, past: Option<Seq>, size| async move {
            let mut entries = table.entries_in(&self.account, tag, past.as_ref(), window.stretch(turn, size)).await?;
            let reached = entries.last().filter(|_| entries.len() == size).map(|entry| entry.position.clone());
            entries.retain(|entry| filter.may_take(&entry.kind, &entry.channels));
            let events = table.events_in(&entries).await?;
            let bytes = events.iter().flatten().map(|event| event.data.len()).sum();
            // A publish that was completed late can be in the feed twice.
            let events = events.into_iter().zip(&entries).filter_map(|(event, entry)| {
                event.filter(|event| self.is_listed(event) && *filter.position_of(event) == entry.position)
            });
            Ok(Round { items: events.collect(), reached, bytes })
        };
        turn.fill_by_time((window, self.services.now()), |event| filter.position_of(event).time(), read).await
    }

    /// Where [`messages`](Self::messages) lists the event with `id`, or did.
    pub async fn position_of(&self, id: &EventId, filter: &EventFilter) -> Result<Option<Seq>> {
        let event = self.services.table.event(&self.account.tenant, id).await?;
        Ok(event.map(|event| filter.position_of(&event).clone()))
    }
}
