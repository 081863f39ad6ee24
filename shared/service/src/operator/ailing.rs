//! Who is failing, and who has been turned off.

use surehook_core::account::Account;
use surehook_core::health::Health;
use surehook_core::subscription::Subscription;
use surehook_core::time::seconds;
use surehook_store::clock::Deadline;
use surehook_store::table::{Ailing, AilingCursor};

use crate::{Result, Services};

pub struct AilingPage {
    pub found: Vec<(Account, Subscription)>,
    pub next: Option<AilingCursor>,
    /// False while those that an earlier version stored are still being added.
    pub is_complete: bool,
}

impl Services {
    pub async fn ailing(&self, health: Health, cursor: Option<&AilingCursor>, limit: usize) -> Result<AilingPage> {
        let is_complete = self.help_upgrade(Deadline::after(seconds(5))).await?;
        let Ailing { mut found, next } = self.table.ailing(health, cursor, limit).await?;
        found.retain(|(account, subscription)| {
            let has_lapsed = subscription.failure_clock(&self.policy(account), self.now()).is_none();
            subscription.health() == Some(health) && !(health == Health::Failing && has_lapsed)
        });
        Ok(AilingPage { found, next, is_complete })
    }

    /// Whoever asks just after an upgrade should not have to wait for the sweeper. True once it is done.
    async fn help_upgrade(&self, deadline: Deadline) -> Result<bool> {
        while let Some(upgrade) = self.table.upgrade(self.now()).await? {
            if deadline.has_passed() {
                return Ok(false);
            }
            self.table.upgrade_slice(&upgrade).await?;
        }
        Ok(true)
    }
}
