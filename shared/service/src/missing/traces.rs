//! Reading what became of every delivery of one event to one subscription.

use surehook_core::delivery::Delivery;
use surehook_core::ids::DeliveryId;
use surehook_core::missing::Trace;
use surehook_core::policy::Policy;
use surehook_core::replay::History;
use surehook_core::subscription::Subscription;
use surehook_store::Result;

use crate::Services;

/// What the caller knows of the first delivery's row, from before it read the event's history.
#[derive(Clone, Copy)]
pub(crate) enum FirstRow<'a> {
    NotRead,
    Read(Option<&'a Delivery>),
}

impl Services {
    /// Of the deliveries that `history` leads to. Past 25 resends, those are the first and the latest.
    pub(crate) async fn trace(
        &self,
        history: &History,
        first_row: FirstRow<'_>,
        subscription: &Subscription,
        policy: &Policy,
    ) -> Result<Vec<Trace>> {
        let (event, now) = (&history.event, self.now());
        let mut traces = Vec::new();
        let mut unread: Vec<DeliveryId> = Vec::new();
        for id in history.deliveries(&subscription.uid) {
            let trimmed = history.pointer_to(&id).and_then(|pointer| Trace::of_trimmed(pointer, event, policy));
            match (trimmed, first_row) {
                (Some(trace), _) => traces.push(trace),
                (None, FirstRow::Read(Some(row))) if row.id == id => {
                    traces.push(Trace::of_row(row, subscription, policy, now));
                }
                // A trim writes the pointer before it removes the row.
                (None, FirstRow::Read(None)) if id.seq == event.seq && history.is_whole => {
                    traces.push(Trace::of_vanished_first(event));
                }
                (None, _) => unread.push(id),
            }
        }
        let rows = self.table.deliveries(&subscription.tenant, &unread).await?;
        traces.extend(rows.iter().map(|row| Trace::of_row(row, subscription, policy, now)));
        for id in unread.iter().filter(|id| rows.iter().all(|row| row.id != **id)) {
            // Read again: the row may have been trimmed since `history` was read.
            let request = history.pointer_to(id).map_or(&event.seq, |pointer| &pointer.request);
            traces.extend(match self.table.pointer(event, &subscription.uid, request).await? {
                None => Some(Trace::of_vanished_first(event)),
                // It has none if its row was never written.
                Some(pointer) => Trace::of_trimmed(&pointer, event, policy),
            });
        }
        Ok(traces)
    }
}
