//! Catching a subscription up: counting what a bulk replay would send, and sending what an outage has left owing.

use surehook_core::delivery::Delivery;
use surehook_core::ids::SubscriptionId;
use surehook_core::outage::Outage;
use surehook_core::policy::MAX_WAIT;
use surehook_core::replay::{NewReplay, Replay};
use surehook_core::subscription::Subscription;
use surehook_core::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::table::Stored;

use crate::jobs::{Destination, Worker};
use crate::log::MAX_EXAMINED;
use crate::replay::require_active;
use crate::{Caller, Failure, Result};

/// Of 100 events each.
const COUNTED_SLICES: usize = 10;

/// What is to be sent again.
pub enum CatchUp {
    /// What the subscription's outage has left owing.
    Owed,
    Asked(NewReplay),
}

impl Caller {
    pub fn outage_of(&self, subscription: &Subscription) -> Option<Outage> {
        subscription.open_outage(&self.policy, self.services.now())
    }

    /// A dry run that has been made at once, and is not stored. If it is still `Running`, there is more to count.
    pub async fn count_catch_up(&self, subscription: &Stored<Subscription>, what: CatchUp) -> Result<Replay> {
        let mut replay = Replay { dry_run: true, ..self.replay_of(subscription, what).await? };
        let format = self.format_for(subscription.format.as_ref()).clone();
        let to = Destination { subscription: subscription.clone(), policy: self.policy.clone(), format };
        Worker::new(&self.services, Deadline::after(seconds(5))).count(&mut replay, &to, COUNTED_SLICES).await?;
        Ok(replay)
    }

    pub async fn start_catch_up(&self, id: &SubscriptionId, what: CatchUp, dry_run: bool) -> Result<Replay> {
        // An earlier try at this call may have started it, and it may have settled the outage since.
        if let Some(started) = self.services.table.replay(&self.account.tenant, &self.services.new_ids().seq).await? {
            return Ok(started.into_inner());
        }
        let subscription = require_active(self.subscription(id).await?)?;
        let replay = self.queue_replay(Replay { dry_run, ..self.replay_of(&subscription, what).await? }).await?;
        if replay.owed.is_some() && !dry_run {
            let note = |one: &mut Subscription| {
                one.outage.iter_mut().for_each(|outage| outage.replay = Some(replay.id.clone()))
            };
            self.services.table.modify(&subscription, note).await?;
        }
        Ok(replay)
    }

    /// Forgets the outage that `seen` is, but not a later one.
    pub async fn dismiss_outage(&self, id: &SubscriptionId, seen: impl Fn(&Outage) -> bool) -> Result<()> {
        let dismiss = |subscription: &mut Subscription| drop(subscription.outage.take_if(|outage| seen(outage)));
        self.services.table.modify(&self.subscription(id).await?, dismiss).await?;
        Ok(())
    }

    async fn replay_of(&self, subscription: &Subscription, what: CatchUp) -> Result<Replay> {
        let (id, now) = (self.services.new_ids().seq, self.services.now());
        let outage = match what {
            CatchUp::Asked(new) => return Ok(Replay::new(id.clone(), subscription, new.selection(id.time())?)),
            CatchUp::Owed => self.outage_of(subscription).ok_or(Failure::NothingOwed)?,
        };
        // A log that is trimmed cannot tell what was waiting.
        let mut rows = None;
        if !self.policy.bounds_the_log() {
            let walk = self.services.table.log(subscription, outage.since - MAX_WAIT, outage.until, None);
            let read = walk.in_pages_of(MAX_EXAMINED / 4).take(MAX_EXAMINED).await?;
            let shown = |row: Stored<Delivery>| row.into_inner().as_logged(subscription, &self.policy, now);
            rows = (read.len() < MAX_EXAMINED).then(|| read.into_iter().filter_map(shown).collect::<Vec<_>>());
        }
        let owed = outage.owed(rows.as_deref(), &self.policy, now);
        Ok(Replay { owed: Some(owed), ..Replay::new(id, subscription, owed.first_part()) })
    }
}
