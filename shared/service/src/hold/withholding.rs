//! Keeps an account's own keys and links from reading an event that is under a hold, or that a running recall covers.
//! Such an event is *withheld*. The operator's keys can read every event.

use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use surehook_core::event::Event;
use surehook_core::hold::restrictions::{Restrictions, Withholding};
use surehook_core::value::ids::{AccountId, DeliveryId};
use surehook_store::repo;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::hold::restrictions;

/// About the most rows that are read for one page of the feed, to learn which of its events still wait to go out.
const ROWS_PER_PAGE: usize = 100;

/// The events that are withheld from one caller.
pub(crate) struct Withheld {
    account: AccountId,
    restrictions: Arc<Restrictions>,
}

impl Withheld {
    pub(crate) fn contains(&self, event: &Event) -> bool {
        self.withholding_of(event) == Withholding::Yes
    }

    fn withholding_of(&self, event: &Event) -> Withholding {
        self.restrictions.withholding(&self.account, event)
    }
}

/// Where a page of the feed must end, as the index of the first event that the page leaves out.
#[derive(Clone, Copy)]
pub(crate) enum FeedStop {
    /// The event at this index may not be read yet, so no later event may be read either.
    Held(usize),
    /// Enough rows have been read for one page. The next page starts with the event at this index.
    PageIsFull(usize),
}

/// Returns the events that are withheld from `caller`, which are none if the caller is the operator.
pub(crate) async fn withheld(caller: &Caller) -> Result<Withheld> {
    // Only an account's own keys and links are metered.
    let is_operator = caller.limiter.is_none();
    let restrictions = if is_operator { Arc::default() } else { restrictions::current(&caller.cx).await? };
    Ok(Withheld { account: caller.account.id.clone(), restrictions })
}

/// Returns `event` if its data may be shown to `caller`, and fails otherwise.
#[boxed]
pub async fn unless_withheld(caller: &Caller, event: Event) -> Result<Event> {
    if withheld(caller).await?.contains(&event) {
        return Err(Failure::Withheld(event.id));
    }
    Ok(event)
}

/// Returns where a page of the feed with these `events` must end for `caller`, or `None` if it may show them all.
///
/// A follower of the feed gets events without asking for each. So the page also ends at an event from before a hold, if
/// the hold is keeping one of the event's deliveries back.
pub(crate) async fn first_stop_in(caller: &Caller, events: &[Event]) -> Result<Option<FeedStop>> {
    let withheld = self::withheld(caller).await?;
    let mut stop = None;
    let mut rows_to_check: Vec<DeliveryId> = Vec::new();
    for (index, event) in events.iter().enumerate() {
        match withheld.withholding_of(event) {
            Withholding::No => {}
            Withholding::Yes => stop = Some(FeedStop::Held(index)),
            Withholding::IfADeliveryWaits if rows_to_check.len() >= ROWS_PER_PAGE => {
                stop = Some(FeedStop::PageIsFull(index));
            }
            Withholding::IfADeliveryWaits => rows_to_check.extend(event.first_deliveries().take(ROWS_PER_PAGE)),
        }
        if stop.is_some() {
            break;
        }
    }

    let rows = repo::deliveries::get_all(&caller.cx.table, &caller.account.tenant, &rows_to_check).await?;
    let has_waiting_row = |event: &Event| rows.iter().any(|row| row.event_seq == event.seq && row.waiting().is_some());
    Ok(events.iter().position(has_waiting_row).map(FeedStop::Held).or(stop))
}

/// Whether a list that `caller` reads may show `event`. Of the recalled events, only the expunged stay listed.
pub(crate) fn is_listed(caller: &Caller, event: &Event, withheld: &Withheld) -> bool {
    let is_retained = event.is_retained(&caller.policy, caller.cx.now());
    let is_hidden_by_recall = event.is_recalled() && !event.is_expunged();
    is_retained && !is_hidden_by_recall && !withheld.contains(event)
}
