//! A batch of wake messages: read what they name, plan each, carry the plans out side by side.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use surehook_core::delivery::{Delivery, LONGEST_INVOCATION};
use surehook_core::event::Event;
use surehook_core::ids::Uid;
use surehook_core::plan::{Occasion, Plan};
use surehook_core::restrictions::Restrictions;
use surehook_core::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::table::{Stored, Woken};
use surehook_store::wake::Wake;
use surehook_store::{Error, Result};

use super::attempt::{NextStep, PlannedAttempt, Sending};
use super::recording::Handled;
use super::target::Target;

/// What a message calls for.
#[allow(clippy::large_enum_variant)]
enum Task {
    /// Its row has moved on, or is gone.
    Nothing,
    /// The row outlived its subscription.
    Remove(Stored<Delivery>),
    /// The row is closed, put off or parked, without an attempt.
    Store(Stored<Delivery>),
    Attempt {
        planned: PlannedAttempt,
        /// `None` until it has been read. It may then turn out to be gone.
        event: Option<Result<Option<Event>>>,
    },
}

struct Message {
    wake: Wake,
    task: Result<Task>,
}

impl<'a> Sending<'a> {
    /// Returns the messages that should come again, because of a fault of ours. An endpoint's failure
    /// is a result, and no fault. `wakes` must differ from one another.
    pub async fn handle(&self, wakes: &[Wake]) -> Vec<(Wake, Error)> {
        self.try_handle(wakes)
            .await
            .unwrap_or_else(|error| wakes.iter().map(|wake| (wake.clone(), error.clone())).collect())
    }

    async fn try_handle(&self, wakes: &[Wake]) -> Result<Vec<(Wake, Error)>> {
        let (mut messages, mut targets) = (Vec::new(), HashMap::new());
        let deadline = Deadline::after(LONGEST_INVOCATION - seconds(1));
        let reading = self.services.table.woken_at(wakes, self.services.now());
        let (woken, restrictions) = tokio::try_join!(reading, self.services.restrictions())?;
        for (wake, woken) in wakes.iter().zip(woken) {
            let task = woken.map(|woken| self.plan(wake, woken, &restrictions, deadline, &mut targets));
            messages.push(Message { wake: wake.clone(), task });
        }
        self.read_missing_events(&mut messages).await?;

        let handling = messages.into_iter().map(|Message { wake, task }| {
            let target = targets.get(&wake.delivery.subscription);
            let run = AssertUnwindSafe(async move { self.carry_out(task?, target).await }).catch_unwind();
            async move {
                let next = run.await.unwrap_or_else(|_| Err(Error::new("handle a message", "it caused a panic")));
                Handled { wake, next }
            }
        });
        Ok(self.record(handling.collect(), deadline).await)
    }

    fn plan(
        &self,
        wake: &Wake,
        woken: Woken,
        restrictions: &Arc<Restrictions>,
        deadline: Deadline,
        targets: &mut HashMap<Uid, Target<'a>>,
    ) -> Task {
        let Some(row) = woken.row.filter(|row| row.wake == wake.wake) else { return Task::Nothing };
        let Some((account, subscription)) = woken.owner else { return Task::Remove(row) };
        let target = targets.entry(subscription.uid.clone());
        let target = target.or_insert_with(|| Target::new(self.services, account.into_inner(), subscription, deadline));
        let (hops, place) = (wake.hops, target.attempts);
        let (now, hold) = (self.services.now(), self.services.hold_on(&row, &restrictions.holds).cloned());
        let occasion = Occasion { now, hops, planned_attempts: place, random: rand::random(), hold };
        match row.plan(&target.subscription, &target.policy, &occasion) {
            None => Task::Nothing,
            Some(Plan::NoAttempt(next)) => {
                let event_until = target.retentions.end_for(row.event_seq.time());
                Task::Store(row.changed_to(next.stored_as_long_as_event(event_until)))
            }
            Some(Plan::Attempt) => {
                target.attempts += 1;
                Task::Attempt {
                    planned: PlannedAttempt { row, hops, place, restrictions: restrictions.clone() },
                    event: woken.event.map(|event| Ok(Some(event))),
                }
            }
        }
    }

    /// Only a first attempt's event comes with its row.
    async fn read_missing_events(&self, messages: &mut [Message]) -> Result<()> {
        let (mut rows, mut gaps): (Vec<&Delivery>, _) = (Vec::new(), Vec::new());
        for message in messages {
            if let Ok(Task::Attempt { planned, event: gap @ None }) = &mut message.task {
                rows.push(&planned.row);
                gaps.push(gap);
            }
        }
        let events = self.services.table.stored_events_of(&rows).await?;
        gaps.into_iter().zip(events).for_each(|(gap, event)| *gap = Some(event));
        Ok(())
    }

    /// The row's next step, if it has one.
    async fn carry_out(&self, task: Task, target: Option<&Target<'_>>) -> Result<Option<NextStep>> {
        let target = || target.expect("planned");
        let next = match task {
            Task::Nothing => return Ok(None),
            Task::Remove(row) => return self.services.table.delete(&*row).await.map(|()| None),
            Task::Store(row) => Some(NextStep { row, tried: None, unfiled: None }),
            Task::Attempt { planned, event } => match event.expect("read")? {
                Some(event) => self.attempt(planned, event, target()).await?,
                None => {
                    let row = planned.row;
                    let missing = || Error::new("read an event", format!("{} is not in the table", row.event));
                    let closed = row.closed_without_event(&target().policy, self.services.now()).ok_or_else(missing)?;
                    NextStep::without_attempt(&row, closed.without_event_data())
                }
            },
        };
        let Some(mut next) = next else { return Ok(None) };
        // The subscription first: if the row went first, a crash could leave a failure clock running for good.
        let (is_taken_in, filed) = tokio::join!(target().take_in(&next), target().filed(&next));
        if let Some(filed) = filed.map(|filed| next.row.changed_to(filed)) {
            next.unfiled = Some(std::mem::replace(&mut next.row, filed).into_inner());
        }
        if !is_taken_in && next.row.is_behind() {
            if next.tried.is_none() {
                return Err(Error::new("note a delivery that is behind", "its subscription could not be written"));
            }
            next.row = next.row.changed_to(next.row.left_to_note(self.services.now()));
        }
        Ok(Some(next))
    }
}
