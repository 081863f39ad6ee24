//! How events stand at subscriptions: one subscription's events, and one event's subscriptions.

use futures::future::try_join_all;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::event_filter::EventFilter;
use surehook_core::ids::{DeliveryId, EventId, Seq, Uid};
use surehook_core::policy::Policy;
use surehook_core::replay::History;
use surehook_core::standing::{Standing, deciding};
use surehook_core::subscription::Subscription;
use surehook_store::table::Stored;

use crate::paging::{Listed, Round, Turn, Window};
use crate::{Caller, Result, Services};

/// Of one event's rows, only the latest are read: so many for each subscription, and so many in all.
const ROWS_EACH: usize = 100;
const ROWS: usize = 1000;

/// An event, with the row that says how it stands.
pub struct Sent {
    pub event: Event,
    pub row: Delivery,
}

impl Services {
    /// The rows of an event at one subscription, as the log shows them.
    pub(crate) async fn rows_at(
        &self,
        history: &History,
        subscription: &Subscription,
        policy: &Policy,
    ) -> surehook_store::Result<Vec<Delivery>> {
        let ids: Vec<DeliveryId> = history.deliveries(&subscription.uid).collect();
        let rows = self.table.deliveries(&subscription.tenant, &ids).await?.into_iter();
        Ok(rows.filter_map(|row| row.into_inner().as_logged(subscription, policy, self.now())).collect())
    }
}

impl Caller {
    /// Each event stands at its earliest row, so that sending it again does not move it.
    pub async fn sent_to(
        &self,
        subscription: &Subscription,
        turn: &Turn<Seq>,
        window: Window,
        filter: &EventFilter,
        standing: Option<Standing>,
    ) -> Result<Listed<Sent, Seq>> {
        let read = |window: Window, past: Option<Seq>, size| async move {
            let mut rows = self.services.table.rows_in(subscription, past.as_ref(), window.stretch(turn, size)).await?;
            let reached = rows.last().filter(|_| rows.len() == size).map(|row| row.id.seq.clone());
            rows.retain(|row| filter.may_take(&row.kind, &row.channels));
            let found =
                try_join_all(rows.iter().map(|row| self.with_its_rows(row, subscription)).collect::<Vec<_>>()).await?;
            let bytes = found.iter().flatten().map(|(event, _)| event.data.len()).sum();
            let sent = |(place, found): (&Delivery, Option<(Event, Vec<Delivery>)>)| {
                let (event, rows) = found.filter(|(event, _)| self.is_listed(event) && filter.takes(event))?;
                let is_earliest = rows.iter().map(|row| &row.id).min() == Some(&place.id);
                let row =
                    deciding(&rows).filter(|row| is_earliest && standing.is_none_or(|own| own == row.standing()))?;
                Some(Sent { event, row: row.clone() })
            };
            Ok(Round { items: rows.iter().zip(found).filter_map(sent).collect(), reached, bytes })
        };
        turn.fill_by_time((window, self.services.now()), |sent| sent.row.created_at(), read).await
    }

    /// The event of `row`, with all of its rows at the subscription.
    async fn with_its_rows(
        &self,
        row: &Delivery,
        subscription: &Subscription,
    ) -> Result<Option<(Event, Vec<Delivery>)>> {
        let history = self.services.table.recent_history(&row.tenant, &row.event, &subscription.uid).await?;
        let Some(history) = history.filter(|history| history.event.seq == row.event_seq) else { return Ok(None) };
        let rows = match history.deliveries(&subscription.uid).all(|id| id == row.id) {
            true => Vec::from_iter(row.clone().as_logged(subscription, &self.policy, self.services.now())),
            false => self.services.rows_at(&history, subscription, &self.policy).await?,
        };
        Ok(Some((history.event, rows)))
    }

    /// Where [`sent_to`](Self::sent_to) lists the event with `id`, or did.
    pub async fn position_at(&self, subscription: &Subscription, id: &EventId) -> Result<Option<Seq>> {
        let history = self.services.table.recent_history(&subscription.tenant, id, &subscription.uid).await?;
        let Some(history) = history else { return Ok(None) };
        let in_log =
            self.services.rows_at(&history, subscription, &self.policy).await?.into_iter().map(|row| row.id).min();
        Ok(in_log.or_else(|| history.deliveries(&subscription.uid).min()).map(|id| id.seq))
    }

    /// Each subscription that has rows for `event`, with those, in the order of their ids.
    pub async fn rows_of(&self, event: &Event) -> Result<Vec<(Subscription, Vec<Delivery>)>> {
        let (table, subscriptions, now) = (&self.services.table, self.subscriptions().await?, self.services.now());
        let uids: Vec<&Uid> = subscriptions.iter().map(|one| &one.uid).collect();
        let history = table.partial_history(&event.tenant, &event.id, &uids, None, ROWS_EACH).await?;
        let ids = history.map(|history| history.page(&uids, None, ROWS).0).unwrap_or_default();
        let mut rows = table.deliveries(&event.tenant, &ids).await?;
        let with_rows = |subscription: Stored<Subscription>| {
            let own = rows.extract_if(.., |row| row.id.subscription == subscription.uid);
            let own: Vec<_> =
                own.filter_map(|row| row.into_inner().as_logged(&subscription, &self.policy, now)).collect();
            (!own.is_empty()).then(|| (subscription.into_inner(), own))
        };
        Ok(subscriptions.into_iter().filter_map(with_rows).collect())
    }
}
