//! Removes an event's data from items that are stored for longer than it may be.

use std::time::Duration;

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::time::hours;
use surehook_store::Result;
use surehook_store::table::Stored;

use super::run::Sweep;

/// While a delivery waits for an event's data, the sweeper looks again this often.
const LOOK_AGAIN: Duration = hours(12);

impl Sweep<'_> {
    /// `events` have a short retention of their own, and `rows` outlive their events. Either may not be due yet.
    pub(super) async fn expire_data(&self, events: Vec<Event>, rows: Vec<Stored<Delivery>>) {
        let (table, now) = (&self.services.table, self.services.now());
        let events = events.iter().filter(|event| event.data_until.is_some_and(|until| until <= now));
        self.each(events.map(|event| self.expire_event(event)).collect()).await;
        let rows = rows.iter().filter(|row| row.event_data_until().is_some_and(|until| until <= now));
        self.each(rows.map(|row| table.redact(row, Delivery::without_event_data)).collect()).await;
    }

    /// The answers go first, since nothing comes back to an event that has lost its data.
    async fn expire_event(&self, event: &Event) -> Result<()> {
        let table = &self.services.table;
        let ids = table.delivery_ids_of(std::slice::from_ref(event)).await?;
        let mut rows = table.deliveries(&event.tenant, &ids).await?;
        let is_needed = rows.iter().any(|row| row.waiting().is_some());
        rows.retain(|row| !is_needed && row.may_hold_event_data());
        let redact = |row: Delivery| row.without_answers().with_event_stored_until(event.stored_until());
        try_join_all(rows.iter().map(|row| table.redact(row, redact)).collect::<Vec<_>>()).await?;
        let expire = |event: &mut Event| match is_needed {
            true => event.data_until = event.data_until.map(|_| self.services.now() + LOOK_AGAIN),
            false => event.remove_data(),
        };
        table.change_event(&event.tenant, &event.id, &event.seq, expire).await.map(drop)
    }
}
