//! Making a new delivery of a stored event, and finding out what became of the earlier ones.

use std::time::Duration;

use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::Event;
use surehook_core::ids::{DeliveryId, Seq};
use surehook_core::policy::Policy;
use surehook_core::replay::{EventResult, History, Pointer};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_store::table::Stored;
use surehook_store::{Error, Result, fresh};

use crate::Services;

/// How an event's latest delivery to one subscription stands.
pub enum Latest {
    Waiting(Box<Stored<Delivery>>),
    Canceled,
    /// It was closed, but an attempt that began before may deliver it until this time.
    InFlight(Time),
    Over(EventResult),
}

/// What asks for a new delivery.
pub(crate) struct Request<'a> {
    pub id: &'a Seq,
    /// See [`Pointer::step`].
    pub step: Option<&'a str>,
    /// Whether the delivery gets one attempt, and no retry.
    pub once: bool,
}

impl Services {
    pub(crate) async fn latest(
        &self,
        history: &History,
        subscription: &Subscription,
        policy: &Policy,
    ) -> Result<Latest> {
        let over = |status| Latest::Over(EventResult::of(status, history.event.was_missed_by(&subscription.uid)));
        let mut ids: Vec<DeliveryId> = history.deliveries(&subscription.uid).collect();
        ids.sort();
        for id in ids.iter().rev() {
            if let Some(row) = self.table.delivery(&subscription.tenant, id).await? {
                let closed = row.closed_if_unsendable(subscription, policy, self.now());
                let shown = closed.as_ref().unwrap_or(&row);
                let Some(finished) = shown.finished() else { return Ok(Latest::Waiting(Box::new(row))) };
                return Ok(match finished.in_flight_until {
                    _ if row.is_canceled() => Latest::Canceled,
                    Some(until) if self.now() < until => Latest::InFlight(until),
                    _ => over(Some(shown.status())),
                });
            }
            // Read again: the row may have been trimmed since `history` was read.
            let request = history.pointer_to(id).map_or(&history.event.seq, |pointer| &pointer.request);
            match self.table.pointer(&history.event, &id.subscription, request).await? {
                None => return Ok(over(Some(Status::Delivered))),
                Some(Pointer { trimmed: Some(Status::Failed), canceled: true, .. }) => return Ok(Latest::Canceled),
                Some(Pointer { trimmed: Some(status), ended, .. }) => {
                    let in_flight_until = ended.and_then(|ended| ended.in_flight_until);
                    let is_open = |until: &Time| status == Status::Failed && self.now() < *until;
                    return Ok(in_flight_until.filter(is_open).map_or(over(Some(status)), Latest::InFlight));
                }
                // Its row was never written.
                Some(_) => {}
            }
        }
        Ok(over(None))
    }

    /// Makes the one delivery of `event` to `subscription` that `request` asks for.
    /// Returns its pointer and, if this call wrote the row, the row, for the caller to wake.
    pub async fn redeliver(
        &self,
        event: &Event,
        subscription: &Subscription,
        request: &Seq,
        step: Option<&str>,
    ) -> Result<(Pointer, Option<Delivery>)> {
        self.redeliver_after(&event.seq, event, subscription, Request { id: request, step, once: false }).await
    }

    /// The row goes after `latest` in the log even if that was placed by a faster clock, since an
    /// event's last row says what became of it.
    pub(crate) async fn redeliver_after(
        &self,
        latest: &Seq,
        event: &Event,
        subscription: &Subscription,
        Request { id: request, step, once }: Request<'_>,
    ) -> Result<(Pointer, Option<Delivery>)> {
        let now = self.now();
        let seq = Some(fresh::seq(now)).filter(|seq| seq > latest);
        let seq = seq.unwrap_or_else(|| fresh::seq(latest.time() + Duration::from_millis(1)));
        let mut pointer = Pointer {
            tenant: event.tenant.clone(),
            event: event.id.clone(),
            event_seq: event.seq.clone(),
            request: request.clone(),
            delivery: DeliveryId { seq, subscription: subscription.uid.clone() },
            step: step.map(str::to_owned),
            trimmed: None,
            canceled: false,
            ended: None,
            stored_until: event.stored_until(),
        };
        if self.table.insert(&pointer).await?.is_none() {
            let stored = async || {
                let stored = self.table.pointer(event, &subscription.uid, request).await?;
                stored.ok_or_else(|| Error::new("redeliver", "the event is being erased"))
            };
            let earlier = stored().await?;
            if self.table.delivery(&event.tenant, &earlier.delivery).await?.is_some() {
                return Ok((earlier, None));
            }
            // A trim marks the pointer before it removes the row, so only a later read tells why there is none.
            pointer = stored().await?;
        }
        let row = Delivery {
            once,
            ..Delivery::again(event, subscription, pointer.delivery.seq.clone(), request.clone(), now)
        };
        let written = if pointer.trimmed.is_none() { self.table.insert(&row).await? } else { None };
        Ok((pointer, written.map(|_| row)))
    }
}
