//! The sender: woken by queue messages, it makes each due attempt and records the step it leads to.
//!
//! There is no lease. A doubled message may cause a doubled attempt, but only one of the two can
//! record it and send the next message.

mod attempt;
mod egress;
mod failure;
mod pacing;
mod pins;
mod recording;

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures::FutureExt;
use surehook_aws::keyring::Keyring;
use surehook_aws::lambda::Lambda;
use surehook_aws::table::Woken;
use surehook_aws::wake::Wake;
use surehook_aws::{Error, Result, Services};
use surehook_core::Invalid;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::ids::Uid;

use crate::attempt::{Job, Target};
pub use crate::egress::{Egress, EgressOptions};
use crate::recording::Step;

/// To one subscription from one invocation, however large its batch. The rest go back to the queue.
const MAX_CONNECTIONS: u64 = 10;

pub struct Sender {
    pub services: Services,
    pub keyring: Keyring,
    pub egress: Egress,
}

/// What a message calls for.
#[allow(clippy::large_enum_variant)]
enum Plan {
    /// It is void: its row has moved on or is gone.
    Nothing,
    /// The row outlived its subscription.
    Remove(Delivery),
    /// Close it or put it off, without an attempt.
    Step(Delivery),
    /// With its event, once that has been read.
    Attempt(Job, Option<Result<Event>>),
}

impl Sender {
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        let egress =
            Egress::new(lambda.guard()?, &EgressOptions::default()).map_err(|error| Invalid(error.to_string()))?;
        Ok(Self { services: lambda.services()?, keyring: lambda.keyring()?, egress })
    }

    /// Only our own faults are reported as failures. An endpoint's failure is a result.
    pub async fn handle(&self, event: SqsEvent) -> SqsBatchResponse {
        let mut seen = HashSet::new();
        let (mut ids, mut wakes) = (Vec::new(), Vec::new());
        for message in event.records {
            match message.body.as_deref().and_then(Wake::parse) {
                Some(wake) if seen.insert((wake.delivery.clone(), wake.wake)) => {
                    ids.push(message.message_id.unwrap_or_default());
                    wakes.push(wake);
                }
                Some(_) => {}
                // Dropping it loses nothing, since no delivery depends on a message.
                None => tracing::warn!(message_id = message.message_id, "dropped a message that is not Surehook's"),
            }
        }
        let results = self.work(&wakes).await.unwrap_or_else(|error| vec![Err(error); wakes.len()]);
        let mut response = SqsBatchResponse::default();
        for ((id, wake), result) in ids.into_iter().zip(&wakes).zip(results) {
            if let Err(error) = result {
                tracing::error!(account = %wake.account, delivery = %wake.delivery, %error, "a message will come again");
                response.add_failure(id);
            }
        }
        self.services.metrics.count("Faults", response.batch_item_failures.len() as u64);
        response
    }

    async fn work(&self, wakes: &[Wake]) -> Result<Vec<Result<()>>> {
        let woken = self.services.table.woken(wakes).await?;
        let mut targets = HashMap::new();
        let mut plans: Vec<Result<Plan>> =
            wakes.iter().zip(woken).map(|(wake, woken)| Ok(self.plan(wake, woken?, &mut targets))).collect();
        self.read_missing_events(&mut plans).await?;

        let steps = plans.into_iter().zip(wakes).enumerate().map(|(index, (plan, wake))| {
            let target = targets.get(&wake.delivery.subscription);
            let run = AssertUnwindSafe(async move { self.carry_out(plan?, target).await }).catch_unwind();
            async move {
                let next = run.await.unwrap_or_else(|_| Err(Error::new("handle a message", "it caused a panic")));
                Step { index, hops: wake.hops, next }
            }
        });
        Ok(self.record(steps.collect()).await)
    }

    fn plan(&self, wake: &Wake, woken: Woken, targets: &mut HashMap<Uid, Target>) -> Plan {
        let Some(row) = woken.row.filter(|row| row.wake == wake.wake).map(|row| row.into_inner()) else {
            return Plan::Nothing;
        };
        let Some(next_at) = row.waiting().map(|waiting| waiting.next_at) else { return Plan::Nothing };
        let Some((account, subscription)) = woken.owner else { return Plan::Remove(row) };
        let now = self.services.now();
        let target = targets.entry(subscription.uid.clone());
        let target = target.or_insert_with(|| Target::new(subscription, self.services.policy(&account)));
        if let Some(closed) = row.overtaken(&target.subscription, &target.policy, now) {
            Plan::Step(closed)
        } else if let Some(until) = target.subscription.resting_until(now).filter(|_| next_at <= now) {
            Plan::Step(row.put_off(until, wake.hops, now, rand::random()))
        } else if now < next_at || target.attempts == MAX_CONNECTIONS {
            Plan::Step(row.rescheduled(next_at, wake.hops, now))
        } else {
            target.attempts += 1;
            Plan::Attempt(Job { row, hops: wake.hops, place: target.attempts - 1 }, woken.event.map(Ok))
        }
    }

    async fn read_missing_events(&self, plans: &mut [Result<Plan>]) -> Result<()> {
        let (mut rows, mut places) = (Vec::new(), Vec::new());
        for plan in plans {
            if let Ok(Plan::Attempt(job, place @ None)) = plan {
                rows.push(&job.row);
                places.push(place);
            }
        }
        let events = self.services.table.events_of(&rows).await?;
        places.into_iter().zip(events).for_each(|(place, event)| *place = Some(event));
        Ok(())
    }

    /// The row's next step, if it has one.
    async fn carry_out(&self, plan: Plan, target: Option<&Target>) -> Result<Option<Delivery>> {
        let target = || target.expect("planned");
        let next = match plan {
            Plan::Nothing => return Ok(None),
            Plan::Remove(row) => return self.services.table.delete(&row).await.map(|()| None),
            Plan::Step(next) => next,
            Plan::Attempt(job, event) => self.attempt(job, event.expect("read")?, target()).await?,
        };
        if next.finished().is_some() {
            let Self { services, .. } = self;
            target().change(services, |subscription| subscription.arm_trim(&target().policy, services.now())).await?;
        }
        Ok(Some(next))
    }
}
