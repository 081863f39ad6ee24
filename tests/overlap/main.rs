//! The functions of a2d4a27 on a world's table, queues and clock. Start it with `tests/overlap/run`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use old_sender::{Egress, EgressOptions, Sender};
use old_service::Services;
use old_service::settings::{Environment, Settings};
use old_store::clock::{Clock, Deadline};
use old_store::guard::{Guard, SystemResolver};
use old_store::keyring::Keyring;
use old_store::mail::{Email, Mailer};
use old_store::queue::{Message, Queue};
use old_store::secret_source::KeyList;
use old_store::table::Table;
use old_store::wake::Queues;
use old_store::{Error, Result};
use old_sweeper::Sweeper;
use surehook_store as today;
use surehook_tests::simulation::{Release, simulate_named};
use surehook_tests::{ADMIN_KEY, Time, Value, World, minutes, seconds, text};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One of today's, as the release knows it.
struct Adapted<T: ?Sized>(Arc<T>);

impl Clock for Adapted<dyn today::clock::Clock> {
    fn now(&self) -> old_core::time::Time {
        old_core::time::Time::from_millis(self.0.now().millis())
    }
}

#[async_trait]
impl Queue for Adapted<dyn today::queue::Queue> {
    async fn send(&self, messages: &[Message]) -> Result<()> {
        let adapt = |Message { body, group, delay }: Message| {
            let delay = today::queue::QueueDelay::until(Time::MIN + seconds(delay.seconds()), Time::MIN);
            today::queue::Message { body, group, delay }
        };
        let messages: Vec<_> = messages.iter().cloned().map(adapt).collect();
        self.0.send(&messages).await.map_err(Error::during("send to the queue"))
    }
}

/// The release is given no address to send mail from.
struct NoMail;

#[async_trait]
impl Mailer for NoMail {
    async fn send(&self, _: &Email) -> Result<()> {
        Err(Error::new("send mail", "there is no address to send it from"))
    }
}

fn start(world: &World) -> Release {
    let loopback = |name: &str| (name == "SUREHOOK_ALLOW_LOOPBACK").then(|| "true".into());
    let settings = Arc::new(Settings::read(Environment(&loopback)).unwrap());
    let (sender, sweeper) = (&world.local.sender.cx, &world.local.sweeper.cx);
    let services = |function, queues: &today::wake::Queues| Services {
        table: Table::new(world.local.client(function), "surehook".into()),
        queues: Queues {
            first: Arc::new(Adapted(queues.first.clone())),
            later: Arc::new(Adapted(queues.later.clone())),
        },
        clock: Arc::new(Adapted(sender.clock.clone())),
        settings: settings.clone(),
        metrics: Default::default(),
        pinned_ids: None,
    };
    let keys: Value =
        serde_json::from_slice(&std::fs::read(world.setup.options.data.join("keys.json")).unwrap()).unwrap();
    let keyring = Keyring(KeyList::fixed(text(&keys["encryptionKey"])));
    // Every endpoint of a run is at 127.0.0.1, so nothing is looked up.
    let guard = Guard { rules: settings.url_rules, resolver: Arc::new(SystemResolver) };
    let options = EgressOptions { total_timeout: Duration::from_millis(700), ..EgressOptions::default() };

    let egress = Egress::new(guard.clone(), &options).unwrap();
    let old_sender =
        Arc::new(Sender { services: services("sender", &sender.queues), keyring: keyring.clone(), egress });
    let old_sweeper = Arc::new(Sweeper { services: services("sweeper", &sweeper.queues), mailer: Arc::new(NoMail) });
    let (admin_keys, publish_keys) = (KeyList::fixed(ADMIN_KEY), KeyList::fixed(&world.local.publish_key));
    let api = old_api::Api { services: services("api", &sweeper.queues), guard, keyring, admin_keys, publish_keys };
    Release {
        api: api.router(),
        send: Box::new(move |batch| {
            let sender = old_sender.clone();
            Box::pin(async move { _ = sender.handle(batch).await })
        }),
        sweep: Box::new(move || {
            let sweeper = old_sweeper.clone();
            Box::pin(async move { _ = sweeper.sweep(Deadline::after(minutes(1))).await })
        }),
    }
}

fn main() {
    simulate_named(Some(start), "0..100");
}
