//! What an account's own keys and links may not read yet: events under a hold, and those that a running recall means.
//! The operator's keys read everything.

use std::sync::Arc;

use surehook_core::event::Event;
use surehook_core::hold::restrictions::{Restrictions, Withholding};
use surehook_core::value::ids::{AccountId, DeliveryId};
use surehook_store::repo;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::hold::restrictions;

/// How many rows a page of the feed reads, to tell which of its events still wait to go out.
const ROWS_A_PAGE: usize = 100;

/// The restrictions as they apply to one caller.
pub(crate) struct Withheld {
    account: AccountId,
    restrictions: Arc<Restrictions>,
}

impl Withheld {
    fn of(&self, event: &Event) -> Withholding {
        self.restrictions.withholding(&self.account, event)
    }

    pub(crate) fn contains(&self, event: &Event) -> bool {
        self.of(event) == Withholding::Yes
    }
}

/// Where a page of the feed must end, as an index into its events.
#[derive(Clone, Copy)]
pub(crate) enum Stop {
    /// That event may not be read yet, so no later one may either.
    Held(usize),
    /// The page has read enough rows, and the next goes on from that event.
    PageIsFull(usize),
}

pub(crate) async fn withheld(caller: &Caller) -> Result<Withheld> {
    let restrictions = if caller.meter.is_some() { restrictions::current(&caller.cx).await? } else { Arc::default() };
    Ok(Withheld { account: caller.account.id.clone(), restrictions })
}

/// Gives `event` back if its data may be shown to this caller.
pub async fn unless_withheld(caller: &Caller, event: Event) -> Result<Event> {
    if withheld(caller).await?.contains(&event) { Err(Failure::Withheld(event.id)) } else { Ok(event) }
}

/// A follower of the feed gets events without asking for them. So it is also kept from an earlier event whose
/// delivery a hold is keeping back.
pub(crate) async fn first_stop_in(caller: &Caller, events: &[Event]) -> Result<Option<Stop>> {
    let withheld = self::withheld(caller).await?;
    let (mut stop, mut rows): (_, Vec<DeliveryId>) = (None, Vec::new());
    for (index, event) in events.iter().enumerate() {
        match withheld.of(event) {
            Withholding::No => {}
            Withholding::Yes => stop = Some(Stop::Held(index)),
            Withholding::IfADeliveryWaits if rows.len() >= ROWS_A_PAGE => stop = Some(Stop::PageIsFull(index)),
            Withholding::IfADeliveryWaits => rows.extend(event.first_deliveries().take(ROWS_A_PAGE)),
        }
        if stop.is_some() {
            break;
        }
    }
    let rows = repo::deliveries::get_all(&caller.cx.table, &caller.account.tenant, &rows).await?;
    let waits = |event: &Event| rows.iter().any(|row| row.event_seq == event.seq && row.waiting().is_some());
    Ok(events.iter().position(waits).map(Stop::Held).or(stop))
}

pub(crate) fn is_listed(caller: &Caller, event: &Event, withheld: &Withheld) -> bool {
    let is_kept = event.is_retained(&caller.policy, caller.cx.now());
    is_kept && (!event.is_recalled() || event.is_expunged()) && !withheld.contains(event)
}
