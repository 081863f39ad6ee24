//! Surehook's six functions, deployed on the simulated cloud.

mod functions;
pub(super) mod release;
mod triggers;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use surehook_service::context::Context;
use surehook_service::inbound::poll::Feeds;
use surehook_service::settings::generated::Settings;
use surehook_store::db::value::Attributes;

use crate::simulation::cloud::Cloud;
use crate::simulation::cloud::queue::{QueueName, Queued};
use crate::simulation::cloud::table::{TableName, as_read};
use crate::simulation::fields::Fields;
use crate::simulation::report::timeline::HEADING;
use crate::simulation::stack::functions::{API_URL, Functions, RECEIVER_URL};
use crate::simulation::stack::triggers::client_of;
use crate::{ACCOUNT, ADMIN_KEY, Client, Time};

/// It derefs to a client of the API with the admin key, which acts for [`ACCOUNT`].
pub(super) struct Stack {
    pub cloud: Arc<Cloud>,
    pub functions: Arc<Functions>,
    pub api: Client,
    /// With the admin key too.
    pub receiver: Client,
}

impl Deref for Stack {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.api
    }
}

impl Stack {
    /// `sources` are the receiving side's, and `feeds` answers their polls.
    pub(super) async fn deploy<F: Feeds + Clone + 'static>(cloud: Arc<Cloud>, sources: &Value, feeds: F) -> Self {
        let functions = Functions::new(&cloud, sources, feeds).await;
        let api = client_of(&cloud, API_URL, functions.api.clone()).with_key(ADMIN_KEY).for_account(ACCOUNT);
        let receiver = client_of(&cloud, RECEIVER_URL, functions.receiver.clone()).with_key(ADMIN_KEY);
        functions.start_triggers();
        Self { cloud, functions, api, receiver }
    }

    pub(super) fn now(&self) -> Time {
        self.cloud.now()
    }

    /// A context for the story's own calls of the store, with the true time.
    pub(super) fn cx(&self) -> Context {
        self.functions.config.cx()
    }

    /// Says in the timeline what the story does next.
    pub(super) fn heading(&self, text: &str) {
        self.cloud.state().note(|_| format!("{HEADING}{text}"));
    }

    /// Lets `time` pass, and then waits until no function is running.
    pub(super) async fn advance(&self, time: Duration) {
        tokio::time::sleep(time).await;
        self.cloud.settle().await;
    }

    /// Changes the settings. Each function starts anew, and the invocations that are under way are killed.
    pub(super) fn redeploy(&self, change: impl FnOnce(&mut Settings)) {
        self.heading("the stack is deployed again");
        self.functions.config.change_settings(change);
        self.functions.retire_instances();
        self.cloud.outage.notify_waiters();
    }

    /// The sender stops being triggered, or starts again.
    pub(super) fn pause_sender(&self, is_paused: bool) {
        QueueName::OF_WAKES.into_iter().for_each(|name| self.cloud.state().queue(name).pause(is_paused));
    }

    /// Takes all wake messages off their queues.
    pub(super) fn purge_queues(&self) -> Vec<Queued> {
        let mut state = self.cloud.state();
        state.note(|_| "fault: all wake messages are taken off their queues".into());
        QueueName::OF_WAKES.into_iter().flat_map(|name| state.queue(name).purge()).collect()
    }

    /// The items of the sending side's table that have `attribute`.
    pub(super) fn items_with(&self, attribute: &str) -> Vec<Arc<Attributes>> {
        let items = self.cloud.state().table(TableName::Sending).items();
        items.into_iter().map(as_read).filter(|item| item.has(attribute)).collect()
    }
}
