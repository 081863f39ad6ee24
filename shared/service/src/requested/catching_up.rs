//! Catching a subscription up: counting what a bulk replay would send, and sending what an outage has left owing.

use surehook_core::delivery::Delivery;
use surehook_core::ids::SubscriptionId;
use surehook_core::outage::Outage;
use surehook_core::policy::MAX_WAIT;
use surehook_core::replay::{NewReplay, Replay, ReplayStatus};
use surehook_core::subscription::Subscription;
use surehook_core::time::{Time, seconds};
use surehook_store::clock::Deadline;
use surehook_store::table::Stored;

use crate::jobs::{Destination, Worker};
use crate::log::{MAX_EXAMINED, ROWS_AT_ONCE};
use crate::paging::{HISTORY_UNITS, ReadBudget};
use crate::{Caller, Failure, Result};

/// The most events that a page counts.
const MAX_COUNTED: u64 = 1000;
/// A small event costs two units to count, with its row.
const COUNT_UNITS: u64 = 2 * MAX_COUNTED;

/// What is to be sent again.
pub enum CatchUp {
    /// What the subscription's outage has left owing.
    Owed,
    Asked(NewReplay),
}

pub struct Owing {
    pub outage: Outage,
    /// The one that is sending it, or else a dry run that has counted it.
    pub replay: Replay,
}

impl Caller {
    pub fn outage_of(&self, subscription: &Subscription) -> Option<Outage> {
        subscription.open_outage(&self.policy, self.services.now())
    }

    /// For all that one page counts.
    pub fn count_budget(&self) -> ReadBudget {
        ReadBudget::new(&self.services.table, COUNT_UNITS)
    }

    /// `None` if it is on and is owed nothing. Finding that out settles its outage, so that it is not counted again.
    pub async fn owing(&self, subscription: &Stored<Subscription>, budget: &ReadBudget) -> Result<Option<Owing>> {
        let (Some(outage), now) = (self.outage_of(subscription), self.services.now()) else { return Ok(None) };
        if let Some(id) = &outage.replay
            && let Some(replay) = self.services.table.replay(&subscription.tenant, id).await?
            && replay.status == ReplayStatus::Running
        {
            return Ok(Some(Owing { outage, replay: replay.into_inner() }));
        }
        let replay = self.count_catch_up(subscription, CatchUp::Owed, budget).await?;
        if replay.status != ReplayStatus::Done || replay.queued > 0 || !subscription.is_active() {
            return Ok(Some(Owing { outage, replay }));
        }
        if outage.is_over(now) {
            let settle = |one: &mut Subscription| {
                one.outage
                    .iter_mut()
                    .filter(|stored| Some(&**stored) == subscription.outage.as_ref())
                    .for_each(Outage::settle);
            };
            self.services.table.modify(subscription, settle).await?;
        }
        Ok(None)
    }

    /// A dry run that has been made at once, and is not stored. If it is still `Running`, there is more to count.
    pub async fn count_catch_up(
        &self,
        subscription: &Stored<Subscription>,
        what: CatchUp,
        budget: &ReadBudget,
    ) -> Result<Replay> {
        let mut replay = Replay { dry_run: true, ..self.replay_of(subscription, what, budget).await? };
        let format = self.format_for(subscription.format.as_ref()).clone();
        let to = Destination {
            account: (*self.account).clone(),
            subscription: subscription.clone(),
            policy: self.policy.clone(),
            format,
        };
        let deadline = Deadline::after(seconds(4));
        let worker = Worker::new(&self.services, deadline);
        let mut left = MAX_COUNTED;
        while replay.status == ReplayStatus::Running && left > 0 && !budget.is_spent() && !deadline.has_passed() {
            let events = budget.room_for(HISTORY_UNITS).min(left);
            worker.count_next(&mut replay, &to, events).await?;
            left -= events;
        }
        Ok(replay)
    }

    pub async fn start_catch_up(&self, id: &SubscriptionId, what: CatchUp, dry_run: bool) -> Result<Replay> {
        // An earlier try at this call may have started it, and it may have settled the outage since.
        if let Some(started) = self.services.table.replay(&self.account.tenant, &self.services.new_ids().seq).await? {
            return Ok(started.into_inner());
        }
        let subscription = self.ready_for_replay(id).await?;
        let replay = Replay { dry_run, ..self.replay_of(&subscription, what, &self.read_budget()).await? };
        // First, or this could undo what a quick job has noted.
        if replay.owed.is_some() && !dry_run {
            let note =
                |one: &mut Subscription| one.outage.iter_mut().for_each(|outage| outage.begin_resend(&replay.id));
            self.services.table.modify(&subscription, note).await?;
        }
        self.queue_replay(replay).await
    }

    /// Forgets the outage that ended at `until`, but not a later one.
    pub async fn dismiss_outage(&self, id: &SubscriptionId, until: Time) -> Result<()> {
        let dismiss =
            |subscription: &mut Subscription| drop(subscription.outage.take_if(|outage| outage.until == until));
        self.services.table.modify(&self.subscription(id).await?, dismiss).await?;
        Ok(())
    }

    async fn replay_of(&self, subscription: &Subscription, what: CatchUp, budget: &ReadBudget) -> Result<Replay> {
        let (id, now) = (self.services.new_ids().seq, self.services.now());
        let outage = match what {
            CatchUp::Asked(new) => return Ok(Replay::new(id, subscription, new.selection(now)?)),
            CatchUp::Owed => self.outage_of(subscription).ok_or(Failure::NothingOwed)?,
        };
        // A row that was held can have waited for as long as its event is retained.
        let since = (outage.since - MAX_WAIT).min(now - self.policy.retention());
        let walk = self.services.table.log(subscription, since, outage.until, None);
        let mut walk = walk.in_pages_of(ROWS_AT_ONCE);
        let read = budget.take(&mut walk, MAX_EXAMINED).await?;
        let are_all = !walk.has_more() && !self.policy.bounds_the_log();
        let shown = |row: Stored<Delivery>| row.into_inner().as_logged(subscription, &self.policy, now);
        let owed = outage.owed(&read.into_iter().filter_map(shown).collect::<Vec<_>>(), are_all, &self.policy, now);
        let first_part = owed.first_part();
        Ok(Replay { owed: Some(owed), ..Replay::new(id, subscription, first_part) })
    }
}
