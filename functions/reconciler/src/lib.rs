//! The reconciler: polls each source's feed on a schedule, to find the events that no webhook brought.

mod fetching;

use std::collections::BTreeMap;
use std::sync::Arc;

use surehook_aws::lambda::Lambda;
use surehook_core::value::ids::SourceName;
use surehook_core::value::invalid::Invalid;
use surehook_service::inbound::inbox::Inbox;
use surehook_service::inbound::poll::{Feeds, PollReport, Poller};
use surehook_store::clock::Deadline;
use surehook_store::error::Result;
use surehook_store::queue::Queue;

use crate::fetching::Fetcher;

pub struct Reconciler {
    pub inbox: Inbox,
    pub dead_letters: Arc<dyn Queue>,
    pub feeds: Box<dyn Feeds>,
}

impl Reconciler {
    /// Builds the reconciler from a Lambda function's environment.
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        Self::new(lambda.inbox()?, lambda.queue("SUREHOOK_DEAD_LETTER_QUEUE_URL")?)
            .map_err(|error| Invalid(error.to_string()))
    }

    /// A reconciler that fetches feeds over HTTP.
    pub fn new(inbox: Inbox, dead_letters: Arc<dyn Queue>) -> Result<Self> {
        Ok(Self { inbox, dead_letters, feeds: Box::new(Fetcher::new()?) })
    }

    /// Polls all sources, and returns a report for each.
    ///
    /// A source's own fault goes into its report. An error is Surehook's fault, and is returned only after every source
    /// has been polled.
    pub async fn poll(&self, deadline: Deadline) -> Result<BTreeMap<SourceName, PollReport>> {
        Poller { inbox: &self.inbox, dead_letters: &*self.dead_letters, feeds: &*self.feeds }.poll(deadline).await
    }
}
