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

/// Stored beside an event: one of its deliveries that cannot be told from the event alone.
/// That is a replay, or a failed first delivery that was trimmed from the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pointer {
    pub tenant: Tenant,
    pub event: EventId,
    pub event_seq: Seq,
    /// One request makes one delivery of an event to a subscription, however often it is resumed.
    pub request: Seq,
    pub delivery: DeliveryId,
    /// The step of a bulk replay that wrote it, which alone counts it.
    pub step: Option<String>,
    /// How the delivery ended, once its row is gone.
    pub trimmed: Option<Status>,
    /// Whether that was by a cancel.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub canceled: bool,
    /// Set with `trimmed`, from format 4 on.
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
    /// What is left of `row` once it is trimmed. `None` while it is waiting.
    pub fn to_trimmed(row: &Delivery) -> Option<Self> {
        Some(Self {
            tenant: row.tenant.clone(),
            event: row.event.clone(),
            event_seq: row.event_seq.clone(),
            request: row.request.clone().unwrap_or_else(|| row.event_seq.clone()),
            delivery: row.id.clone(),
            step: None,
            trimmed: Some(row.status()),
            canceled: row.is_canceled(),
            ended: row.ended(),
            stored_until: row.finished()?.until + MAX_WAIT,
        })
    }

    /// `None` unless its row has been trimmed.
    pub fn standing(&self) -> Option<Standing> {
        Some(match self.trimmed? {
            Status::Delivered => Standing::Delivered,
            _ if self.canceled => Standing::Canceled,
            _ => Standing::Failed,
        })
    }

    /// False for the pointer of a first delivery, and for one of an earlier event with the same id.
    pub fn is_resend_of(&self, event: &Event) -> bool {
        self.event_seq == event.seq && self.request != event.seq
    }

    /// No earlier than when its trimmed row finished. The retention then was that of `event`, or that of `policy`.
    pub(crate) fn finished_by(&self, event: &Event, policy: &Policy) -> Time {
        self.stored_until - MAX_WAIT - policy.retention().min(event.until.since(event.accepted_at()))
    }
}

/// An event, with the pointers to those of its deliveries that it does not imply.
pub struct History {
    pub event: Event,
    pub pointers: Vec<Pointer>,
    /// False if those are only the latest.
    pub is_whole: bool,
}

impl Event {
    /// Its first delivery to `subscription`, and those that `pointers` lead to. Trimmed ones are among them.
    pub fn deliveries(&self, pointers: &[Pointer], subscription: &Uid) -> impl Iterator<Item = DeliveryId> {
        let resends = pointers.iter().filter(|pointer| pointer.is_resend_of(self));
        let resends = resends.map(|pointer| pointer.delivery.clone());
        self.first_delivery(subscription).into_iter().chain(resends.filter(move |id| id.subscription == *subscription))
    }
}

impl History {
    /// Every delivery that it has had to `subscription`, trimmed ones too.
    pub fn deliveries(&self, subscription: &Uid) -> impl Iterator<Item = DeliveryId> {
        self.event.deliveries(&self.pointers, subscription)
    }

    /// A page of its deliveries to `subscriptions`, the latest request first, and the cursor of the next page.
    /// A cursor holds a request where a delivery's id holds its position.
    pub fn page(
        &self,
        subscriptions: &[&Uid],
        cursor: Option<&DeliveryId>,
        limit: usize,
    ) -> (Vec<DeliveryId>, Option<DeliveryId>) {
        let firsts = subscriptions.iter().filter_map(|uid| self.event.first_delivery(uid)).map(|id| (id.clone(), id));
        let pointers = self.pointers.iter().filter(|pointer| subscriptions.contains(&&pointer.delivery.subscription));
        let pointed = pointers.map(|Pointer { request, delivery, .. }| {
            (DeliveryId { seq: request.clone(), ..delivery.clone() }, delivery.clone())
        });
        let mut by_cursor: BTreeMap<DeliveryId, DeliveryId> = firsts.chain(pointed).collect();
        by_cursor.retain(|place, _| cursor.is_none_or(|cursor| place < cursor));
        let next = by_cursor.keys().rev().take(limit).next_back().filter(|_| by_cursor.len() > limit).cloned();
        (by_cursor.into_values().rev().take(limit).collect(), next)
    }

    pub fn pointer_to(&self, delivery: &DeliveryId) -> Option<&Pointer> {
        self.pointers.iter().find(|pointer| pointer.delivery == *delivery)
    }

    pub fn pointer(&self, subscription: &Uid, request: &Seq) -> Option<&Pointer> {
        self.pointers
            .iter()
            .find(|pointer| pointer.request == *request && pointer.delivery.subscription == *subscription)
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
            Delivery::again(&event, &subscription, Seq::last_at(at(second)), Seq::first_at(at(second)), at(second))
        };
        let rows = [replayed(3), replayed(2), replayed(1), row()];
        let trimmed =
            |row: &Delivery| Pointer::to_trimmed(&closing::closed(row, "", &policy(json!({})), at(9))).unwrap();
        let history = History { event, pointers: rows.iter().map(trimmed).collect(), is_whole: true };

        let (first, cursor) = history.page(&[&subscription.uid], None, 2);
        let (second, end) = history.page(&[&subscription.uid], cursor.as_ref(), 2);
        assert_eq!(([first, second].concat(), end), (rows.map(|row| row.id).to_vec(), None));
    }
}
