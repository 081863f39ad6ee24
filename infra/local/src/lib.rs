//! Every function in one process: the same handlers on an embedded DynamoDB, in-process queues and a clock that can be
//! moved. None of this is compiled into a Lambda function.
//!
//! [`Local::start`] wires the parts together. `routes` serves the API and the receiver, `trigger` hands queue messages
//! to the sender, `forward_trigger` hands forwarded events to the ingest function, and `scheduler` runs the sweeper
//! and the reconciler. Every call that would go to AWS passes the [`tap`], which counts it and lets tests inject faults.

mod clock;
pub mod database;
mod folder;
mod forward_trigger;
pub mod options;
mod outbox;
mod queue;
mod receiving;
mod routes;
mod scheduler;
pub mod tap;
mod trigger;
mod work_queue;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Context as _;
use surehook_api_base::state::Api;
use surehook_core::upgrade_gate::FORMAT;
use surehook_http::otlp::Exporter;
use surehook_http::receiver::LocalReceiver;
use surehook_ingest::{Forwarding, Ingest};
use surehook_reconciler::Reconciler;
use surehook_sender::Sender;
use surehook_sender::egress::Egress;
use surehook_service::context::Context;
use surehook_service::forward::receiver::Receiver;
use surehook_service::upgrade;
use surehook_store::clock::Clock;
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use surehook_store::metrics::Metrics;
use surehook_store::secret_source::KeyList;
use surehook_store::spans::Spans;
use surehook_store::table::gate;
use surehook_store::wake::Queues;
use surehook_sweeper::Sweeper;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::clock::MovableClock;
use crate::database::TABLE;
use crate::folder::DataFolder;
use crate::forward_trigger::{FORWARD_QUEUE_ARN, IngestHandler};
use crate::options::Options;
use crate::outbox::FileMailer;
use crate::queue::{LocalQueue, QueueKind};
use crate::receiving::Receiving;
use crate::scheduler::Scheduler;
use crate::tap::Tap;
use crate::work_queue::Consumer;

/// A running Surehook. Dropping it stops all work where it stands, as a crash would.
#[non_exhaustive]
pub struct Local {
    pub url: String,
    pub admin_key: String,
    pub publish_key: String,
    /// The queue for first attempts, and the queue for all later ones.
    pub queues: [Arc<LocalQueue>; 2],
    pub sender: Arc<Sender>,
    pub sweeper: Arc<Sweeper>,
    pub reconciler: Arc<Reconciler>,
    /// The receiver, as the API and the ingest function reach it.
    pub receiver: Receiver,
    database: database::Database,
    tasks: JoinSet<()>,
    /// Keeps the data folder locked.
    _lock: std::fs::File,
}

impl Local {
    /// Opens the data folder, and starts the server, the senders and the scheduled functions.
    pub async fn start(mut options: Options) -> anyhow::Result<Self> {
        let listen = options.listen;
        let listener = TcpListener::bind(listen).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {listen}; pick another address with --listen"))?;
        let url = format!("http://{}", listener.local_addr()?);
        options.settings.public_url.get_or_insert(url.parse()?);
        let settings = options.settings.clone();

        let (folder, lock) = DataFolder::open(&options.data)?;
        let clock = Arc::new(MovableClock::new(options.frozen_at, folder.clock_offset()?));
        let tap = Arc::new(Tap::new(options.interference.clone()));
        let (keys, database) = folder.open_database(tap.clone(), options.call_timeout).await?;
        let admin_key = options.admin_key.get_or_insert(keys.admin_key).clone();

        database.db(TABLE, "setup").create_table(true).await?;
        let table = database.table(TABLE, "setup");
        if !options.allows_earlier_format && gate::running_format(&table, clock.now()).await? < FORMAT {
            // Earlier versions left erased data in the file.
            database.scrubber.request_scrub();
            gate::raise(&table, clock.now()).await?;
        }
        let mut receiving = Receiving::open(&options, &folder, &database, clock.clone()).await?;
        let reconciler = receiving.reconciler.clone();

        let queues = [QueueKind::First, QueueKind::Later].map(|kind| Arc::new(LocalQueue::new(kind, clock.clone())));
        let guard = Guard { rules: settings.url_rules(), resolver: options.resolver };
        let settings = Arc::new(settings);
        let keyring = Keyring(KeyList::fixed(&keys.encryption_key));
        let spans = Spans::default();
        let cx = |function| Context {
            table: database.table(TABLE, function),
            queues: Queues {
                first: tap.queue(queues[0].clone(), function),
                later: tap.queue(queues[1].clone(), function),
            },
            clock: clock.clone(),
            settings: settings.clone(),
            metrics: Metrics::default(),
            spans: spans.clone(),
            caches: Default::default(),
            pinned_ids: None,
            requester: None,
        };
        let transport = Box::new(Egress::new(guard.clone(), &options.egress)?);
        let sender = Arc::new(Sender { cx: cx("sender"), keyring: keyring.clone(), transport });
        let mailer = Arc::new(FileMailer { folder: folder.path("outbox"), clock: clock.clone(), tap: tap.clone() });
        let sweeper = Arc::new(Sweeper { cx: cx("sweeper"), mailer });
        let receiver = Receiver {
            transport: Arc::new(LocalReceiver(surehook_receiver::standalone_router(receiving.receiver.clone()))),
            keys: KeyList::fixed(&admin_key),
        };
        let ingest = Ingest {
            cx: cx("ingest"),
            dead_letters: tap.queue(receiving.dead_letters.clone(), "ingest"),
            forwarding: Some(Forwarding { queue_arn: FORWARD_QUEUE_ARN.into(), receiver: receiver.clone() }),
        };
        let forward_trigger = Consumer::new(receiving.forwards.clone(), IngestHandler { ingest, tap: tap.clone() });
        receiving.consumers.push(forward_trigger);
        let api = Api {
            cx: cx("api"),
            guard,
            keyring,
            admin_keys: KeyList::fixed(&admin_key),
            publish_keys: KeyList::fixed(&keys.publish_key),
            receiver: Some(receiver.clone()),
        };

        // The upgrade and the review start before any account exists, so that a new folder needs no job for them. If
        // these calls fail, a sweep makes them again.
        _ = upgrade::migration::unfinished_upgrade(&sweeper.cx).await;
        _ = upgrade::migration::start_review(&sweeper.cx).await;

        let scheduler = Arc::new(Scheduler::new(
            cx("setup"),
            sweeper.clone(),
            receiving,
            queues.clone(),
            clock.clone(),
            database.clone(),
            folder,
        ));
        // The queues are in memory, and SQS would have kept their messages over a restart.
        surehook_service::deliver::requeue::all(&cx("setup")).await?;

        let mut tasks = JoinSet::new();
        for queue in &queues {
            tasks.spawn(trigger::run(queue.clone(), sender.clone(), tap.clone()));
        }
        for consumer in &scheduler.receiving.consumers {
            tasks.spawn(consumer.clone().run());
        }
        if let Some(exporter) = Exporter::of(&sender.cx) {
            tasks.spawn(export_spans(exporter));
        }
        if options.frozen_at.is_none() {
            tasks.spawn(scheduler.clone().run_polls());
            tasks.spawn(scheduler.clone().run_sweeps());
        }
        let app = routes::app(api, scheduler).into_make_service_with_connect_info::<SocketAddr>();
        tasks.spawn(async move { axum::serve(listener, app).await.expect("serving never ends") });

        Ok(Self {
            url,
            admin_key,
            publish_key: keys.publish_key,
            queues,
            sender,
            sweeper,
            reconciler,
            receiver,
            database,
            tasks,
            _lock: lock,
        })
    }

    /// Stops all work, as dropping does, but returns only when the tasks have ended and no erased data is left in the
    /// files.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
        self.database.scrub().await;
    }
}

/// Sends the functions' spans to the collector, several times a second. Never returns.
async fn export_spans(exporter: Exporter) {
    loop {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        exporter.export().await;
    }
}
