//! Every function in one process: the same handlers on an embedded DynamoDB, in-process queues and
//! a clock that can be moved. None of this is compiled into a Lambda function.

mod clock;
pub mod database;
mod folder;
pub mod options;
mod outbox;
mod queue;
mod receiving;
mod routes;
mod scheduler;
pub mod tap;
mod trigger;
mod work_queue;

use std::sync::Arc;

use anyhow::Context as _;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use surehook_api_base::state::Api;
use surehook_core::upgrade_gate::FORMAT;
use surehook_reconciler::Reconciler;
use surehook_sender::Sender;
use surehook_sender::egress::Egress;
use surehook_service::context::Context;
use surehook_service::upgrade;
use surehook_store::clock::Clock;
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use surehook_store::metrics::Metrics;
use surehook_store::secret_source::KeyList;
use surehook_store::table::gate;
use surehook_store::wake::Queues;
use surehook_sweeper::Sweeper;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::clock::MovableClock;
use crate::database::TABLE;
use crate::folder::Folder;
use crate::options::Options;
use crate::outbox::Outbox;
use crate::queue::{Kind, LocalQueue};
use crate::receiving::Receiving;
use crate::scheduler::Scheduler;
use crate::tap::Tap;

/// A running Surehook. Dropping it stops all work where it stands, as a crash would.
#[non_exhaustive]
pub struct Local {
    pub url: String,
    pub admin_key: String,
    pub publish_key: String,
    /// For first attempts, and for all others.
    pub queues: [Arc<LocalQueue>; 2],
    pub sender: Arc<Sender>,
    pub sweeper: Arc<Sweeper>,
    pub reconciler: Arc<Reconciler>,
    database: database::Database,
    tasks: JoinSet<()>,
    _lock: std::fs::File,
}

impl Local {
    pub async fn start(mut options: Options) -> anyhow::Result<Self> {
        let listen = options.listen;
        let listener = TcpListener::bind(listen).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {listen}; pick another address with --listen"))?;
        let url = format!("http://{}", listener.local_addr()?);
        options.settings.public_url.get_or_insert(url.parse()?);
        let settings = options.settings.clone();

        let (folder, lock) = Folder::open(&options.data)?;
        let clock = Arc::new(MovableClock::new(options.frozen_at, folder.clock_offset()?));
        let tap = Arc::new(Tap::new(options.interference.clone()));
        let (keys, database) = folder.keys_and_table(tap.clone(), options.call_timeout).await?;
        let admin_key = options.admin_key.get_or_insert(keys.admin_key).clone();
        database.db(TABLE, "setup").create_table(true).await?;
        let table = database.table(TABLE, "setup");
        if !options.overlaps && gate::running_format(&table, clock.now()).await? < FORMAT {
            // Earlier versions left erased data in the file.
            database.scrubber.owe();
            gate::raise(&table, clock.now()).await?;
        }
        let receiving = Receiving::open(&options, &folder, &database, clock.clone()).await?;
        let reconciler = receiving.reconciler.clone();

        let queues = [Kind::First, Kind::Later].map(|kind| Arc::new(LocalQueue::new(kind, clock.clone())));
        let guard = Guard { rules: settings.url_rules(), resolver: options.resolver };
        let (settings, keyring) = (Arc::new(settings), Keyring(KeyList::fixed(&keys.encryption_key)));
        let cx = |function| Context {
            table: database.table(TABLE, function),
            queues: Queues {
                first: tap.queue(queues[0].clone(), function),
                later: tap.queue(queues[1].clone(), function),
            },
            clock: clock.clone(),
            settings: settings.clone(),
            metrics: Metrics::default(),
            caches: Default::default(),
            pinned_ids: None,
        };
        let egress = Egress::new(guard.clone(), &options.egress)?;
        let sender = Arc::new(Sender { cx: cx("sender"), keyring: keyring.clone(), egress });
        let mailer = Arc::new(Outbox { folder: folder.path("outbox"), clock: clock.clone(), tap: tap.clone() });
        let sweeper = Arc::new(Sweeper { cx: cx("sweeper"), mailer });
        let (admin_keys, publish_keys) = (KeyList::fixed(&admin_key), KeyList::fixed(&keys.publish_key));
        let api = Api { cx: cx("api"), guard, keyring, admin_keys, publish_keys };

        // Before there is an account, so that a new folder needs no job. If it fails, a sweep does it.
        _ = upgrade::migration::unfinished_upgrade(&sweeper.cx).await;
        _ = upgrade::migration::start_review(&sweeper.cx).await;
        let scheduler = Arc::new(Scheduler::new(
            cx("setup"),
            sweeper.clone(),
            receiving,
            queues.clone(),
            clock,
            database.clone(),
            folder,
        ));
        scheduler.refill_queues().await?;
        let mut tasks = JoinSet::new();
        for queue in &queues {
            tasks.spawn(trigger::run(queue.clone(), sender.clone(), tap.clone()));
        }
        if let Some(forwarder) = &scheduler.receiving.forwarder {
            tasks.spawn(forwarder.clone().run());
        }
        if options.frozen_at.is_none() {
            tasks.spawn(scheduler.clone().tick_polls());
            tasks.spawn(scheduler.clone().tick());
        }
        let app = routes::app(api, scheduler);
        tasks.spawn(async move { axum::serve(listener, app).await.expect("serving never ends") });
        Ok(Self {
            url,
            admin_key,
            publish_key: keys.publish_key,
            queues,
            sender,
            sweeper,
            reconciler,
            database,
            tasks,
            _lock: lock,
        })
    }

    /// The way to its database, for a `function` that is not one of its own.
    pub fn client(&self, function: &'static str) -> aws_sdk_dynamodb::Client {
        aws_sdk_dynamodb::Client::from_conf(
            self.database.client_config(function).retry_config(RetryConfig::disabled()).build(),
        )
    }

    /// Like dropping it, but returns only when its tasks have ended and no erased data is left in its files.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.database.scrub().await;
    }
}
