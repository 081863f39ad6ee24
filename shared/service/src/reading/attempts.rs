//! Attempts as a list of their own, for one subscription or one event.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::try_join_all;
use surehook_core::attempt::{Attempt, StatusClass};
use surehook_core::attempt_id::{AttemptId, AttemptPlace};
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::event_filter::EventFilter;
use surehook_core::ids::{DeliveryId, Seq};
use surehook_core::standing::Standing;
use surehook_core::subscription::Subscription;
use surehook_store::Error;
use surehook_store::table::Stored;

use crate::paging::{Listed, Round, Turn, Window};
use crate::{Caller, Failure, Result};

pub struct MadeAttempt {
    pub id: AttemptId,
    pub attempt: Attempt,
    pub row: Arc<Delivery>,
    /// Only if it was asked for, and is still listed.
    pub event: Option<Arc<Event>>,
}

pub struct AttemptFilter {
    pub window: Window,
    pub events: EventFilter,
    /// An attempt is either delivered or failed.
    pub standing: Option<Standing>,
    pub status_class: Option<StatusClass>,
}

impl AttemptFilter {
    /// All but the window and the event's tag.
    fn may_take(&self, MadeAttempt { attempt, row, .. }: &MadeAttempt) -> bool {
        self.events.may_take(&row.kind, &row.channels)
            && self.standing.is_none_or(|wanted| wanted == attempt.standing())
            && self.status_class.is_none_or(|class| class == StatusClass::of(attempt))
    }
}

fn attempts_of(mut row: Delivery) -> impl Iterator<Item = MadeAttempt> {
    let (attempts, row) = (std::mem::take(&mut row.attempts), Arc::new(row));
    attempts.into_iter().map(move |attempt| MadeAttempt {
        id: AttemptId::of(&row, &attempt),
        attempt,
        row: row.clone(),
        event: None,
    })
}

impl Caller {
    pub async fn attempts_at(
        &self,
        subscription: &Subscription,
        turn: &Turn<AttemptPlace>,
        filter: &AttemptFilter,
        with_events: bool,
    ) -> Result<Listed<MadeAttempt, AttemptPlace>> {
        let read = |window, past, size| async move {
            let mut round = self.next_attempts(subscription, &Turn { past, limit: size, ..*turn }, window).await?;
            round.items.retain(|made| filter.may_take(made));
            if let Some(tag) = &filter.events.tag {
                let tagged =
                    self.services.table.with_tag(tag, round.items.iter().map(|made| &*made.row).collect()).await?;
                let tagged: Vec<DeliveryId> = tagged.into_iter().map(|row| row.id.clone()).collect();
                round.items.retain(|made| tagged.contains(&made.row.id));
            }
            if with_events {
                round.bytes += self.add_events(&mut round.items).await?;
            }
            Ok(round)
        };
        turn.fill_by_time((filter.window, self.services.now()), |made| made.attempt.at, read).await
    }

    /// Merges two lists, as far as both have been read: the rows, and the entries of retries.
    async fn next_attempts(
        &self,
        subscription: &Subscription,
        turn: &Turn<AttemptPlace>,
        window: Window,
    ) -> Result<Round<MadeAttempt, AttemptPlace>> {
        let (table, stretch, uid) = (&self.services.table, window.stretch(turn, turn.limit), &subscription.uid);
        let past = turn.past.as_ref().map(|place| &place.position);
        let (mut rows, entries) = tokio::try_join!(
            table.rows_in(subscription, past, stretch),
            table.retries_in(subscription, turn.past.as_ref(), stretch)
        )?;
        let number = if turn.descending { u8::MIN } else { u8::MAX };
        let ends = [
            rows.last()
                .filter(|_| rows.len() == turn.limit)
                .map(|row| AttemptPlace { position: row.id.seq.clone(), number }),
            entries.last().filter(|_| entries.len() == turn.limit).map(|entry| entry.place.clone()),
        ];
        let ends = ends.into_iter().flatten();
        let reached = if turn.descending { ends.max() } else { ends.min() };

        // The last page may have ended within a row.
        let begun = past.map(|seq| DeliveryId { seq: seq.clone(), subscription: uid.clone() });
        let mut others: Vec<DeliveryId> = entries.into_iter().map(|entry| entry.delivery).chain(begun).collect();
        others.retain(|id| rows.iter().all(|row| row.id != *id));
        others.sort();
        others.dedup();
        rows.extend(table.deliveries(&subscription.tenant, &others).await?.into_iter().map(Stored::into_inner));

        let (now, beyond) = (self.services.now(), Turn { past: reached.clone(), ..*turn });
        let shown = rows.into_iter().filter_map(|row| row.as_logged(subscription, &self.policy, now));
        let mut made = self.attempts_in(shown.collect()).await?;
        let filed = made.iter().filter(|made| made.row.filed.is_some());
        let bytes = filed.filter_map(|made| made.attempt.body.as_ref()).map(String::len).sum();
        made.retain(|one| {
            let place = one.id.place(uid);
            window.holds(place.position.time()) && (reached.is_none() || !beyond.is_ahead(&place))
        });
        let all = Turn { past: turn.past.clone(), limit: usize::MAX, ..*turn };
        Ok(Round { items: all.page_of(made, |one| one.id.place(uid)).items, reached, bytes })
    }

    async fn attempts_in(&self, rows: Vec<Delivery>) -> Result<Vec<MadeAttempt>> {
        let reading: Vec<_> = rows.into_iter().map(|row| self.services.table.with_all_attempts(row)).collect();
        Ok(try_join_all(reading).await?.into_iter().flat_map(attempts_of).collect())
    }

    /// Returns the size of the data that it read.
    async fn add_events(&self, attempts: &mut [MadeAttempt]) -> Result<usize> {
        let rows: HashMap<&Seq, &Delivery> = attempts.iter().map(|made| (&made.row.event_seq, &*made.row)).collect();
        let events = self.services.table.events_of(&rows.into_values().collect::<Vec<_>>()).await?;
        let events = events.into_iter().flatten().filter(|event| self.is_listed(event));
        let events: HashMap<Seq, Arc<Event>> = events.map(|event| (event.seq.clone(), Arc::new(event))).collect();
        attempts.iter_mut().for_each(|made| made.event = events.get(&made.row.event_seq).cloned());
        Ok(events.values().map(|event| event.data.len()).sum())
    }

    /// In no order.
    pub async fn attempts_for(&self, event: &Event, filter: &AttemptFilter) -> Result<Vec<MadeAttempt>> {
        let rows = self.rows_of(event).await?.into_iter().flat_map(|(_, rows)| rows);
        let is_wanted = |made: &MadeAttempt| {
            filter.window.holds(made.attempt.at) && filter.events.takes(event) && filter.may_take(made)
        };
        Ok(self.attempts_in(rows.collect()).await?.into_iter().filter(is_wanted).collect())
    }

    pub async fn attempt(&self, event: &Event, id: &AttemptId) -> Result<MadeAttempt> {
        let (subscriptions, now) = (self.subscriptions().await?, self.services.now());
        let ids: Vec<DeliveryId> = subscriptions.iter().map(|one| id.delivery(&one.uid)).collect();
        let shown = |row: Stored<Delivery>| {
            let subscription = subscriptions.iter().find(|one| one.uid == row.id.subscription)?;
            row.into_inner().as_logged(subscription, &self.policy, now).filter(|row| row.event_seq == event.seq)
        };
        let rows = self.services.table.deliveries(&event.tenant, &ids).await?.into_iter().filter_map(shown);
        self.attempts_in(rows.collect()).await?.into_iter().find(|made| made.id == *id).ok_or(Failure::NoAttempt)
    }

    /// Removes the body that the endpoint answered with.
    pub async fn expunge_answer(&self, made: &MadeAttempt) -> Result<()> {
        let table = &self.services.table;
        if made.attempt.expunged {
            return Ok(());
        }
        for _ in 0..20 {
            let old = table.reload(&*made.row).await?.ok_or(Failure::NoAttempt)?;
            let new =
                old.with_answer_expunged(made.attempt.number, self.services.now()).ok_or(Failure::AttemptUnderWay)?;
            if table.replace(&old, &new).await?.is_some() {
                self.services.wake(std::slice::from_ref(&new), 0).await;
                return Ok(table.expunge_filed_answer(&new, made.attempt.number).await?);
            }
        }
        Err(Error::new("expunge an answer", "other calls kept changing its delivery").into())
    }
}
