//! A batch of wake messages: read what they name, plan each, carry the plans out side by side.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::Event;
use surehook_core::deliveries::plan::{Occasion, Plan};
use surehook_core::deliveries::step::{Keeping, Step};
use surehook_core::operator::restrictions::Restrictions;
use surehook_core::timing::LONGEST_INVOCATION;
use surehook_core::values::ids::Uid;
use surehook_core::values::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::error::{Error, Result};
use surehook_store::keyring::Keyring;
use surehook_store::table::item::Stored;
use surehook_store::table::woken::Woken;
use surehook_store::wake::Wake;

use crate::deliver::commit::{Prepared, RowChange};
use crate::deliver::transport::Transport;
use crate::send::attempt;
use crate::send::attempt::{NextStep, PlannedAttempt};
use crate::send::recording::{Handled, record};
use crate::send::target::Target;
use crate::services::Services;

/// What a message calls for.
#[allow(clippy::large_enum_variant)]
enum Task {
    /// Its row has moved on, or is gone.
    Nothing,
    /// The row outlived its subscription.
    Remove(Stored<Delivery>),
    /// The row is closed, put off or parked, without an attempt.
    Store(RowChange),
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

pub struct Sending<'a> {
    pub services: &'a Services,
    pub keyring: &'a Keyring,
    pub transport: &'a dyn Transport,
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
        let reading = surehook_store::table::woken::read(&self.services.table, wakes, self.services.now());
        let (woken, restrictions) = tokio::try_join!(reading, crate::hold::restrictions::current(&self.services))?;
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
        Ok(record(self.services, handling.collect(), deadline).await)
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
        let target = target.or_insert_with(|| Target::new(self.services, account, subscription, deadline));
        let (hops, place) = (wake.hops, target.attempts);
        let hold = crate::hold::restrictions::covering(&self.services, &row, &restrictions.holds);
        let occasion =
            Occasion { now: self.services.now(), hops, planned_attempts: place, random: rand::random(), hold };
        let keeping = Keeping { policy: &target.policy, event_until: target.retentions.end_for(row.event_seq.time()) };
        match row.plan(&target.subscription, keeping, &occasion) {
            None => Task::Nothing,
            Some(Plan::NoAttempt(transition)) => Task::Store(RowChange::new(self.services, row, *transition)),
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
        let events = surehook_store::table::events::of_rows_if_stored(&self.services.table, &rows).await?;
        gaps.into_iter().zip(events).for_each(|(gap, event)| *gap = Some(event));
        Ok(())
    }

    /// The row's next step, ready to be stored, if it has one.
    async fn carry_out(&self, task: Task, target: Option<&Target<'_>>) -> Result<Option<Prepared>> {
        let target = || target.expect("planned");
        let next = match task {
            Task::Nothing => return Ok(None),
            Task::Remove(row) => return self.services.table.delete(&*row).await.map(|()| None),
            Task::Store(change) => Some(NextStep { change, tried: None }),
            Task::Attempt { planned, event } => match event.expect("read")? {
                Some(event) => attempt::make(planned, event, target(), self.keyring, self.transport).await?,
                None => {
                    let step = Step::CloseWithoutEvent { policy: &target().policy };
                    let missing = || Error::new("read an event", format!("{} is not in the table", planned.row.event));
                    Some(NextStep::without_attempt(self.services, &planned.row, step).ok_or_else(missing)?)
                }
            },
        };
        let Some(NextStep { change, tried }) = next else { return Ok(None) };
        // Health goes first: if the row went first, a crash could leave a failure clock running for good.
        if let Some(tried) = &tried {
            target().update_health(change.row(), tried).await;
        }
        target().committer.prepare(vec![change]).await.pop().transpose()
    }
}
