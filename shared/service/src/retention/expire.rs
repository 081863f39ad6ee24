//! Removes an event's data from items that are stored for longer than it may be.

use std::time::Duration;

use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::event::Event;
use surehook_core::value::time::hours;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::deliver::commit::Committer;
use crate::scheduler::sweep::Sweep;

/// While a delivery waits for an event's data, the sweeper looks again this often.
const LOOK_AGAIN: Duration = hours(12);

/// `events` have a short retention of their own, and `rows` outlive their events. Either may not be due yet.
pub(crate) async fn expire_data(sweep: &Sweep<'_>, events: Vec<Event>, rows: Vec<Stored<Delivery>>) {
    let now = sweep.cx.now();
    let events = events.iter().filter(|event| event.data_until.is_some_and(|until| until <= now));
    sweep.each(events.map(|event| expire_event(sweep, event)).collect()).await;
    let committer = Committer::new(sweep.cx, &[]);
    let rows = rows.into_iter().filter(|row| row.event_data_until().is_some_and(|until| until <= now));
    sweep.each(rows.map(|row| committer.commit_until_won(vec![row], &|_| Some(Step::RemoveEventData))).collect()).await;
}

/// The answers go first, since nothing comes back to an event that has lost its data.
async fn expire_event(sweep: &Sweep<'_>, event: &Event) -> Result<()> {
    let table = &sweep.cx.table;
    let ids = repo::history::delivery_ids_of(table, std::slice::from_ref(event)).await?;
    let mut rows = repo::deliveries::get_all(table, &event.tenant, &ids).await?;
    let is_needed = rows.iter().any(|row| row.waiting().is_some());
    rows.retain(|row| !is_needed && row.may_hold_event_data());
    let step = Step::RemoveAnswers { event_stored_until: event.stored_until() };
    Committer::new(sweep.cx, &[]).commit_until_won(rows, &|_| Some(step)).await?;

    let expire = |event: &mut Event| match is_needed {
        true => event.data_until = event.data_until.map(|_| sweep.cx.now() + LOOK_AGAIN),
        false => event.remove_data(),
    };
    repo::events::modify(table, &event.tenant, &event.id, &event.seq, expire).await.map(drop)
}
