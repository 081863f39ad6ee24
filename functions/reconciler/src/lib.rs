//! The reconciler: polls each source when its schedule fires, and reaches the sources' feeds for that.

mod fetching;

use std::collections::BTreeMap;
use std::sync::Arc;

use surehook_aws::lambda::Lambda;
use surehook_core::value::ids::SourceName;
use surehook_core::value::invalid::Invalid;
use surehook_service::inbound::inbox::Inbox;
use surehook_service::inbound::poll::{PollReport, Polling};
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::queue::Queue;

use crate::fetching::Fetcher;

pub struct Reconciler {
    inbox: Inbox,
    dead_letters: Arc<dyn Queue>,
    fetcher: Fetcher,
}

impl Reconciler {
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        Self::new(lambda.inbox()?, lambda.queue("SUREHOOK_DEAD_LETTER_QUEUE_URL")?)
            .map_err(|error| Invalid(error.to_string()))
    }

    pub fn new(inbox: Inbox, dead_letters: Arc<dyn Queue>) -> Result<Self> {
        Ok(Self { inbox, dead_letters, fetcher: Fetcher::new()? })
    }

    /// An error is a fault of ours. It comes only after every source has had its turn.
    pub async fn poll(&self, deadline: Deadline) -> Result<BTreeMap<SourceName, PollReport>> {
        Polling { inbox: &self.inbox, dead_letters: &*self.dead_letters, feeds: &self.fetcher }.poll(deadline).await
    }
}
