//! What became of an event, even once its rows have left the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::account::policy::Policy;
use crate::delivery::standing::Standing;
use crate::delivery::{Delivery, Status};
use crate::event::Event;
use crate::timing::MAX_WAIT;
use crate::value::ids::{DeliveryId, EventId, Seq, Tenant, Uid};
use crate::value::time::Time;

/// Stored beside an event, it leads to a delivery that the event alone does not reveal: a resend, or a failed first
/// delivery that was trimmed from the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pointer {
    pub tenant: Tenant,
    pub event: EventId,
    pub event_seq: Seq,
    /// The replay request, or the event's seq for a first delivery. One request makes one delivery of an event to a
    /// subscription, however often it is resumed.
    pub request: Seq,
    pub delivery: DeliveryId,
    /// Where a bulk replay found the event: a position in the feed, or "listed" if it was asked for by its id.
    /// An event can be in the feed twice, and only this find of it is counted.
    #[serde(rename = "step")]
    pub found_at: Option<String>,
    /// How the delivery ended. Set once its row has been trimmed, or was delivered after it had been closed.
    pub trimmed: Option<Status>,
    /// Whether the trimmed delivery was canceled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canceled: bool,
    /// Set together with `trimmed`, from format 4 on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Ended>,
    pub stored_until: Time,
}

/// When a delivery ended, and in which epoch of its subscription it was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    pub at: Time,
    pub epoch: u32,
    /// See [`Finished::in_flight_until`](crate::delivery::Finished::in_flight_until).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_flight_until: Option<Time>,
}

impl Delivery {
    pub(crate) fn ended(&self) -> Option<Ended> {
        let finished = self.finished()?;
        Some(Ended { at: finished.at, epoch: self.epoch, in_flight_until: finished.in_flight_until })
    }
}

impl Pointer {
    /// Makes the pointer that is left of `row` once it is trimmed. Returns `None` while the row is waiting.
    pub fn to_trimmed(row: &Delivery) -> Option<Self> {
        Some(Self {
            tenant: row.tenant.clone(),
            event: row.event.clone(),
            event_seq: row.event_seq.clone(),
            request: row.resend_request.clone().unwrap_or_else(|| row.event_seq.clone()),
            delivery: row.id.clone(),
            found_at: None,
            trimmed: Some(row.status()),
            canceled: row.is_canceled(),
            ended: row.ended(),
            stored_until: row.finished()?.retained_until + MAX_WAIT,
        })
    }

    /// Copies from `other` how the delivery ended. A delivery that has arrived stays so, since a trim may bring an
    /// older copy of the row.
    pub fn take_outcome_of(&mut self, other: &Self) {
        if self.trimmed != Some(Status::Delivered) {
            (self.trimmed, self.canceled, self.ended) = (other.trimmed, other.canceled, other.ended);
        }
    }

    /// How the delivery ended, or `None` unless its row has been trimmed.
    pub fn standing(&self) -> Option<Standing> {
        Some(match self.trimmed? {
            Status::Delivered => Standing::Delivered,
            _ if self.canceled => Standing::Canceled,
            _ => Standing::Failed,
        })
    }

    /// Whether the pointer leads to a resend of `event`. False for the pointer of a first delivery, and for the pointer
    /// of an earlier event with the same id.
    pub fn is_resend_of(&self, event: &Event) -> bool {
        self.event_seq == event.seq && self.request != event.seq
    }

    /// A time by which the trimmed row had finished, worked out from `stored_until`. The retention in force then was
    /// that of `event` or that of `policy`, so the shorter of the two gives a safe bound.
    pub(crate) fn finished_by(&self, event: &Event, policy: &Policy) -> Time {
        let event_retention = event.retained_until.since(event.accepted_at());
        self.stored_until - MAX_WAIT - policy.retention().min(event_retention)
    }
}

/// An event, with the pointers that are stored beside it.
pub struct History {
    pub event: Event,
    pub pointers: Vec<Pointer>,
    /// Whether `pointers` has all of the event's pointers, and not only the latest.
    pub has_all_pointers: bool,
}

impl Event {
    /// The ids of the event's deliveries to `subscription`: the first, and the resends that `pointers` lead to. Trimmed
    /// deliveries are included.
    pub fn deliveries(&self, pointers: &[Pointer], subscription: &Uid) -> impl Iterator<Item = DeliveryId> {
        let resends = pointers
            .iter()
            .filter(move |pointer| pointer.is_resend_of(self) && pointer.delivery.subscription_uid == *subscription)
            .map(|pointer| pointer.delivery.clone());
        self.first_delivery(subscription).into_iter().chain(resends)
    }
}

impl History {
    /// The ids of all the event's deliveries to `subscription`, including trimmed ones.
    pub fn deliveries(&self, subscription: &Uid) -> impl Iterator<Item = DeliveryId> {
        self.event.deliveries(&self.pointers, subscription)
    }

    /// Returns a page of the event's deliveries to `subscriptions`, the latest request first, and the cursor of the
    /// next page.
    ///
    /// A cursor has the form of a delivery's id, but its seq is that of the request, and not the row's position.
    pub fn page(
        &self,
        subscriptions: &[&Uid],
        cursor: Option<&DeliveryId>,
        limit: usize,
    ) -> (Vec<DeliveryId>, Option<DeliveryId>) {
        let mut by_cursor: BTreeMap<DeliveryId, DeliveryId> = BTreeMap::new();
        for first in subscriptions.iter().filter_map(|uid| self.event.first_delivery(uid)) {
            by_cursor.insert(first.clone(), first);
        }
        for Pointer { request, delivery, .. } in &self.pointers {
            if subscriptions.contains(&&delivery.subscription_uid) {
                by_cursor.insert(DeliveryId { seq: request.clone(), ..delivery.clone() }, delivery.clone());
            }
        }
        by_cursor.retain(|place, _| cursor.is_none_or(|cursor| place < cursor));

        let has_more = by_cursor.len() > limit;
        let next_cursor = if has_more { by_cursor.keys().rev().take(limit).next_back().cloned() } else { None };
        let page = by_cursor.into_values().rev().take(limit).collect();
        (page, next_cursor)
    }

    pub fn pointer_to(&self, delivery: &DeliveryId) -> Option<&Pointer> {
        self.pointers.iter().find(|pointer| pointer.delivery == *delivery)
    }

    /// The pointer to the delivery that `request` made for `subscription`.
    pub fn pointer(&self, subscription: &Uid, request: &Seq) -> Option<&Pointer> {
        self.pointers
            .iter()
            .find(|pointer| pointer.request == *request && pointer.delivery.subscription_uid == *subscription)
    }
}

/// What became of an event for one subscription.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Fate)]
pub enum EventResult {
    /// Its latest delivery failed.
    Failed,
    /// It was published while the subscription was off, and has not been replayed.
    Missed,
    /// Its latest delivery is still waiting. A replay brings that one's next attempt forward.
    Pending,
    /// All the rest. That takes in the pending ones, unless a replay asks for those by name.
    Delivered,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::closing;
    use crate::samples::*;

    #[test]
    fn pages_hold_each_delivery_once_with_the_first_at_the_end() {
        let (event, subscription) = (event(Seq::first_at(at(0))), subscription());
        let replayed = |second| {
            Delivery::replayed(&event, &subscription, Seq::last_at(at(second)), Seq::first_at(at(second)), at(second))
        };
        let rows = [replayed(3), replayed(2), replayed(1), row()];
        let trimmed =
            |row: &Delivery| Pointer::to_trimmed(&closing::closed(row, "", &policy(json!({})), at(9))).unwrap();
        let history = History { event, pointers: rows.iter().map(trimmed).collect(), has_all_pointers: true };

        let (first, cursor) = history.page(&[&subscription.uid], None, 2);
        let (second, end) = history.page(&[&subscription.uid], cursor.as_ref(), 2);
        assert_eq!(([first, second].concat(), end), (rows.map(|row| row.id).to_vec(), None));
    }
}
