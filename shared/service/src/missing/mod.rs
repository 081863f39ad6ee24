//! Missing events: counting, listing, recovering and dismissing them.

pub mod dismissing;
pub mod listing;
pub mod traces;
pub mod walk;

use futures::future::try_join_all;
use surehook_core::accounts::account::Account;
use surehook_core::jobs::replay::Replay;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::ids::SubscriptionId;
use surehook_store::table::item::Stored;

use crate::caller::Caller;
use crate::failure::Result;
use crate::missing::walk::{Goal, Missing, Walker};
use crate::services::Services;

/// The read units of one subscription's count. A small missing event takes a little over one.
pub const COUNT_UNITS: u64 = 5000;
/// The least that a subscription gets when a page counts for many.
const SMALLEST_SHARE: u64 = 100;

impl Services {
    /// Counts for up to `units`. What it finds to have arrived is left out of later counts.
    pub async fn count_missing(
        &self,
        account: &Account,
        subscription: &Stored<Subscription>,
        units: u64,
    ) -> Result<Missing> {
        let policy = self.policy(account);
        let Some(mut walker) = Walker::new(self, account, subscription, &policy, units) else {
            return Ok(Missing::NONE);
        };
        walker.run(Goal::All).await?;
        if walker.has_news() && self.trusts_gaps().await? {
            let narrow = |one: &mut Subscription| {
                one.open_unknown_gap(self.now());
                walker.narrow(one);
                if walker.can_narrow_further() {
                    one.hasten_gap_look(self.now());
                }
            };
            let narrowed = self.table.modify(subscription, narrow).await;
            _ = narrowed.inspect_err(|error| tracing::warn!(%error, "the next count will read as much again"));
        }
        Ok(walker.missing())
    }

    /// Each of `all` gets an equal part of `units`. One that is well reads nothing.
    pub async fn count_missing_at_each(
        &self,
        all: &[(&Account, &Stored<Subscription>)],
        units: u64,
    ) -> Result<Vec<Missing>> {
        let with_gap = all.iter().filter(|(_, one)| one.gap_extent(self.now()).is_some()).count();
        let share = (units / with_gap.max(1) as u64).max(SMALLEST_SHARE);
        let counting = all.iter().map(|(account, one)| self.count_missing(account, one, share));
        try_join_all(counting.collect::<Vec<_>>()).await
    }

    /// Whether every running function widens gaps.
    pub(crate) async fn trusts_gaps(&self) -> surehook_store::error::Result<bool> {
        self.all_know_format(4).await
    }
}

impl Caller {
    pub async fn missing(&self, subscription: &Stored<Subscription>) -> Result<Missing> {
        self.services.count_missing(&self.account, subscription, COUNT_UNITS).await
    }

    /// Starts a job that resends every missing event, and brings every waiting retry forward.
    pub async fn recover(&self, id: &SubscriptionId) -> Result<Replay> {
        let subscription = self.ready_for_replay(id).await?;
        self.services.require_current_format("recover").await?;
        let (id, now) = (self.services.new_ids().seq, self.services.now());
        self.queue_replay(Replay::recovery(id, &subscription, now)).await
    }
}
