//! How each function starts. The time-outs are those of the templates.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use aws_sdk_dynamodb::config::Builder;
use axum::Router;
use secrecy::SecretString;
use serde_json::Value;
use surehook_api_base::state::Api;
use surehook_core::timing::LONGEST_INVOCATION;
use surehook_ingest::{Forwarding, Ingest};
use surehook_reconciler::Reconciler;
use surehook_sender::Sender;
use surehook_sender::egress::{Egress, EgressOptions};
use surehook_service::context::Context;
use surehook_service::deliver::transport::Transport;
use surehook_service::forward::receiver::Receiver;
use surehook_service::inbound::inbox::Inbox;
use surehook_service::inbound::poll::Feeds;
use surehook_service::settings::environment::Environment;
use surehook_service::settings::generated::Settings;
use surehook_store::db::Db;
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use surehook_store::queue::Queue;
use surehook_store::secret_source::KeyList;
use surehook_store::table::Table;
use surehook_store::wake::Queues;
use surehook_sweeper::Sweeper;

use crate::simulation::cloud::lambda::{Function, InstanceClock};
use crate::simulation::cloud::network::Network;
use crate::simulation::cloud::queue::{QueueName, Ses, Sqs};
use crate::simulation::cloud::table::TableName;
use crate::simulation::cloud::{Cloud, database};
use crate::simulation::mix::Backend;
use crate::simulation::stack::release::ReleaseFunctions;
use crate::simulation::stack::triggers::{ToReceiver, url_of};
use crate::{ADMIN_KEY, Dns, seconds};

pub(super) const API_URL: &str = "https://api.test";
pub(super) const RECEIVER_URL: &str = "https://receiver.test";
pub(super) const ENCRYPTION_KEY: &str = "test-encryption-key";

/// All that a function's environment names.
pub(crate) struct Config {
    pub(super) cloud: Arc<Cloud>,
    settings: Mutex<Arc<Settings>>,
    pub db: Arc<dyn Db>,
    pub(super) sdk: Option<Builder>,
    receiving_db: Arc<dyn Db>,
    sources: SecretString,
}

impl Config {
    pub(super) fn change_settings(&self, change: impl FnOnce(&mut Settings)) {
        change(Arc::make_mut(&mut self.settings.lock().unwrap()));
    }

    /// A context with nothing in its caches.
    pub(super) fn cx(&self) -> Context {
        Context {
            table: Table::new(self.db.clone()),
            queues: Queues { first: self.queue(QueueName::First), later: self.queue(QueueName::Later) },
            clock: Arc::new(InstanceClock(self.cloud.clone())),
            settings: self.settings.lock().unwrap().clone(),
            metrics: Default::default(),
            spans: Default::default(),
            caches: Default::default(),
            pinned_ids: None,
            requester: None,
        }
    }

    fn queue(&self, name: QueueName) -> Arc<dyn Queue> {
        Arc::new(Sqs(self.cloud.clone(), name))
    }

    /// Every endpoint of a run is at 127.0.0.1, and no name resolves.
    fn guard(&self) -> Guard {
        Guard { rules: self.settings.lock().unwrap().url_rules(), resolver: Arc::new(Dns::default()) }
    }

    fn inbox(&self) -> Inbox {
        let table = Table::new(self.receiving_db.clone());
        let Context { clock, metrics, .. } = self.cx();
        Inbox {
            admin_keys: KeyList::fixed(ADMIN_KEY),
            forwards: Some(self.queue(QueueName::Forward)),
            public_url: RECEIVER_URL.parse().ok(),
            ..Inbox::new(table, self.queue(QueueName::Work), Arc::new(self.sources.clone()), clock, metrics)
        }
    }

    fn api(&self, receiver: Receiver) -> Router {
        let api = Api {
            cx: self.cx(),
            guard: self.guard(),
            keyring: keyring(),
            admin_keys: KeyList::fixed(ADMIN_KEY),
            publish_keys: KeyList::fixed(""),
            receiver: Some(receiver),
        };
        surehook_api::router::router(api, Router::new())
    }

    fn sender(&self) -> Sender {
        let transport: Box<dyn Transport> = match self.cloud.backend {
            Backend::Memory => Box::new(Network(self.cloud.clone())),
            Backend::Real => Box::new(Egress::new(self.guard(), &EgressOptions::default()).unwrap()),
        };
        Sender { cx: self.cx(), keyring: keyring(), transport }
    }

    fn function<H: Send + Sync + 'static>(
        self: &Arc<Self>,
        name: &'static str,
        timeout_seconds: u64,
        start: impl Fn(&Self) -> H + Send + Sync + 'static,
    ) -> Arc<Function<H>> {
        let config = self.clone();
        Function::new(&self.cloud, name, seconds(timeout_seconds), move || start(&config))
    }
}

fn keyring() -> Keyring {
    Keyring(KeyList::fixed(ENCRYPTION_KEY))
}

fn settings() -> Settings {
    let variable = |name: &str| match name {
        "SUREHOOK_ALLOW_LOOPBACK" => Some("true".into()),
        "SUREHOOK_MAIL_FROM" => Some("hooks@operator.test".into()),
        "SUREHOOK_OPERATOR_EMAIL" => Some("oncall@operator.test".into()),
        "SUREHOOK_PUBLIC_URL" => Some(API_URL.into()),
        _ => None,
    };
    Settings::read(Environment(&variable)).unwrap()
}

pub(crate) struct Functions {
    pub config: Arc<Config>,
    pub(super) api: Arc<Function<Router>>,
    pub(super) ingest: Arc<Function<Ingest>>,
    pub(super) sender: Arc<Function<Sender>>,
    pub(super) sweeper: Arc<Function<Sweeper>>,
    pub(super) receiver: Arc<Function<Router>>,
    pub(super) reconciler: Arc<Function<Reconciler>>,
    /// While these run, each batch of messages and each sweep goes to either version.
    pub(super) release: Mutex<Option<ReleaseFunctions>>,
    /// Whether sweeps with nothing due, and all polls, are left out. Then weeks pass in no time.
    pub skips_idle_runs: AtomicBool,
}

impl Functions {
    pub(super) async fn new<F: Feeds + Clone + 'static>(cloud: &Arc<Cloud>, sources: &Value, feeds: F) -> Arc<Self> {
        let sending = database::open(cloud, TableName::Sending).await;
        let config = Arc::new(Config {
            cloud: cloud.clone(),
            settings: Mutex::new(Arc::new(settings())),
            db: sending.db,
            sdk: sending.sdk,
            receiving_db: database::open(cloud, TableName::Receiving).await.db,
            sources: sources.to_string().into(),
        });
        let receiver = config.function("receiver", 25, |config| surehook_receiver::standalone_router(config.inbox()));
        let transport = Arc::new(ToReceiver(url_of(cloud, receiver.clone())));
        let for_api = Receiver { transport: transport.clone(), keys: KeyList::fixed(ADMIN_KEY) };
        let for_ingest = Receiver { transport, keys: KeyList::fixed("") };
        Arc::new(Self {
            api: config.function("api", 20, move |config| config.api(for_api.clone())),
            ingest: config.function("ingest", 30, move |config| Ingest {
                cx: config.cx(),
                dead_letters: config.queue(QueueName::IngestDeadLetters),
                forwarding: Some(Forwarding {
                    queue_arn: format!("{:?}", QueueName::Forward),
                    receiver: for_ingest.clone(),
                }),
            }),
            sender: config.function("sender", LONGEST_INVOCATION.as_secs(), Config::sender),
            sweeper: config.function("sweeper", 60, |config| Sweeper {
                cx: config.cx(),
                mailer: Arc::new(Ses(config.cloud.clone())),
            }),
            receiver,
            reconciler: config.function("reconciler", 240, move |config| Reconciler {
                inbox: config.inbox(),
                dead_letters: config.queue(QueueName::PollDeadLetters),
                feeds: Box::new(feeds.clone()),
            }),
            release: Mutex::default(),
            skips_idle_runs: AtomicBool::new(false),
            config,
        })
    }

    pub(super) fn retire_instances(&self) {
        self.api.retire_instances();
        self.ingest.retire_instances();
        self.sender.retire_instances();
        self.sweeper.retire_instances();
        self.receiver.retire_instances();
        self.reconciler.retire_instances();
        *self.release.lock().unwrap() = None;
    }
}
