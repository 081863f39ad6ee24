//! A batch of wake messages: read what they name, plan each, carry the plans out side by side.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::plan::{Occasion, Plan};
use surehook_core::delivery::step::{Keeping, Step};
use surehook_core::event::Event;
use surehook_core::hold::restrictions::Restrictions;
use surehook_core::timing::LONGEST_INVOCATION;
use surehook_core::value::ids::Uid;
use surehook_core::value::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::error::{Error, Result};
use surehook_store::keyring::Keyring;
use surehook_store::repo;
use surehook_store::repo::woken::Woken;
use surehook_store::table::item::Stored;
use surehook_store::wake::Wake;

use crate::context::Context;
use crate::deliver::attempt;
use crate::deliver::attempt::{NextStep, PlannedAttempt};
use crate::deliver::commit::{Prepared, RowChange};
use crate::deliver::record::{Handled, record};
use crate::deliver::target::Target;
use crate::deliver::transport::Transport;
use crate::hold;

/// What a message calls for.
#[allow(clippy::large_enum_variant)]
enum MessageTask {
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

struct PlannedMessage {
    wake: Wake,
    task: Result<MessageTask>,
}

pub struct Sending<'a> {
    pub cx: &'a Context,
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
        let reading = repo::woken::read(&self.cx.table, wakes, self.cx.now());
        let (woken, restrictions) = tokio::try_join!(reading, hold::restrictions::current(self.cx))?;
        for (wake, woken) in wakes.iter().zip(woken) {
            let task = woken.map(|woken| self.plan(wake, woken, &restrictions, deadline, &mut targets));
            messages.push(PlannedMessage { wake: wake.clone(), task });
        }
        self.read_missing_events(&mut messages).await?;

        let handling = messages.into_iter().map(|PlannedMessage { wake, task }| {
            let target = targets.get(&wake.delivery.subscription);
            let run = AssertUnwindSafe(async move { self.carry_out(task?, target).await }).catch_unwind();
            async move {
                let next = run.await.unwrap_or_else(|_| Err(Error::new("handle a message", "it caused a panic")));
                Handled { wake, next }
            }
        });
        Ok(record(self.cx, handling.collect(), deadline).await)
    }

    fn plan(
        &self,
        wake: &Wake,
        woken: Woken,
        restrictions: &Arc<Restrictions>,
        deadline: Deadline,
        targets: &mut HashMap<Uid, Target<'a>>,
    ) -> MessageTask {
        let Some(row) = woken.row.filter(|row| row.wake == wake.wake) else { return MessageTask::Nothing };
        let Some((account, subscription)) = woken.owner else { return MessageTask::Remove(row) };
        let target = targets.entry(subscription.uid.clone());
        let target = target.or_insert_with(|| Target::new(self.cx, account, subscription, deadline));
        let (hops, place) = (wake.hops, target.attempts);
        let hold = hold::restrictions::covering(self.cx, &row, &restrictions.holds);
        let occasion = Occasion { now: self.cx.now(), hops, planned_attempts: place, random: rand::random(), hold };
        let keeping = Keeping { policy: &target.policy, event_until: target.retentions.end_for(row.event_seq.time()) };
        match row.plan(&target.subscription, keeping, &occasion) {
            None => MessageTask::Nothing,
            Some(Plan::NoAttempt(transition)) => MessageTask::Store(RowChange::new(self.cx, row, *transition)),
            Some(Plan::Attempt) => {
                target.attempts += 1;
                MessageTask::Attempt {
                    planned: PlannedAttempt { row, hops, place, restrictions: restrictions.clone() },
                    event: woken.event.map(|event| Ok(Some(event))),
                }
            }
        }
    }

    /// Only a first attempt's event comes with its row.
    async fn read_missing_events(&self, messages: &mut [PlannedMessage]) -> Result<()> {
        let (mut rows, mut gaps): (Vec<&Delivery>, _) = (Vec::new(), Vec::new());
        for message in messages {
            if let Ok(MessageTask::Attempt { planned, event: gap @ None }) = &mut message.task {
                rows.push(&planned.row);
                gaps.push(gap);
            }
        }
        let events = repo::events::of_rows_if_stored(&self.cx.table, &rows).await?;
        gaps.into_iter().zip(events).for_each(|(gap, event)| *gap = Some(event));
        Ok(())
    }

    /// The row's next step, ready to be stored, if it has one.
    async fn carry_out(&self, task: MessageTask, target: Option<&Target<'_>>) -> Result<Option<Prepared>> {
        let target = || target.expect("planned");
        let next = match task {
            MessageTask::Nothing => return Ok(None),
            MessageTask::Remove(row) => return self.cx.table.delete(&*row).await.map(|()| None),
            MessageTask::Store(change) => Some(NextStep { change, tried: None }),
            MessageTask::Attempt { planned, event } => match event.expect("read")? {
                Some(event) => attempt::make(planned, event, target(), self.keyring, self.transport).await?,
                None => {
                    let step = Step::CloseWithoutEvent { policy: &target().policy };
                    let missing = || Error::new("read an event", format!("{} is not in the table", planned.row.event));
                    Some(NextStep::without_attempt(self.cx, &planned.row, step).ok_or_else(missing)?)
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
