//! The functions of a2d4a27 on the simulation's table, queues and clocks. Start it with `tests/overlap/run`.

use std::process::ExitCode;
use std::sync::Arc;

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
use surehook_tests::simulation::{self, Backend, Release, Resources, Simulation};
use surehook_tests::{ADMIN_KEY, Time, minutes, seconds};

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

fn start(Resources { client, table, queues, clock, encryption_key }: Resources) -> Release {
    let loopback = |name: &str| (name == "SUREHOOK_ALLOW_LOOPBACK").then(|| "true".into());
    let settings = Arc::new(Settings::read(Environment(&loopback)).unwrap());
    let services = || Services {
        table: Table::new(client.clone(), table.into()),
        queues: Queues {
            first: Arc::new(Adapted(queues.first.clone())),
            later: Arc::new(Adapted(queues.later.clone())),
        },
        clock: Arc::new(Adapted(clock.clone())),
        settings: settings.clone(),
        metrics: Default::default(),
        pinned_ids: None,
    };
    let keyring = Keyring(KeyList::fixed(encryption_key));
    // Every endpoint of a run is at 127.0.0.1, so nothing is looked up.
    let guard = Guard { rules: settings.url_rules, resolver: Arc::new(SystemResolver) };

    let egress = Egress::new(guard.clone(), &EgressOptions::default()).unwrap();
    let sender = Arc::new(Sender { services: services(), keyring: keyring.clone(), egress });
    let sweeper = Arc::new(Sweeper { services: services(), mailer: Arc::new(NoMail) });
    let (admin_keys, publish_keys) = (KeyList::fixed(ADMIN_KEY), KeyList::fixed(""));
    let api = old_api::Api { services: services(), guard, keyring, admin_keys, publish_keys };
    Release {
        api: api.router(),
        send: Box::new(move |batch| {
            let sender = sender.clone();
            Box::pin(async move { sender.handle(batch).await })
        }),
        sweep: Box::new(move || {
            let sweeper = sweeper.clone();
            Box::pin(async move { _ = sweeper.sweep(Deadline::after(minutes(1))).await })
        }),
    }
}

fn main() -> ExitCode {
    simulation::main(Simulation { backend: Backend::Real, release: Some(start) }, std::env::args().skip(1))
}
