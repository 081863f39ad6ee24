//! Runs one seed.

use std::cell::RefCell;
use std::fmt::Write as _;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};

use rand::{RngExt, SeedableRng};
use surehook_store::entropy::SeededEntropy;
use tokio::sync::Notify;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::simulation::cloud::Cloud;
use crate::simulation::mix::{Backend, Mix, Random};
use crate::simulation::report::journal::Journal;
use crate::simulation::report::timeline::Timeline;
use crate::simulation::stack::release::StartRelease;
use crate::simulation::story::Story;

/// What seeds are run on.
#[derive(Clone, Copy)]
pub struct Simulation {
    pub backend: Backend,
    /// With this, each run begins as an upgrade from a release, whose own functions take part. It needs
    /// [`Backend::Real`].
    pub release: Option<StartRelease>,
}

pub struct Outcome {
    pub seed: u64,
    /// Covers every call and every answer, with its time and its caller.
    pub hash: u64,
    pub calls: u64,
    /// The check that failed, or the panic.
    pub failure: Option<String>,
    pub(super) timeline: Option<Timeline>,
}

impl Outcome {
    /// The part of the timeline that bears on the failure. `None` if the run has passed, or kept no timeline.
    pub fn explanation(&self) -> Option<String> {
        Some(self.timeline.as_ref()?.leading_to(self.failure.as_ref()?))
    }

    pub fn whole_timeline(&self) -> Option<String> {
        self.timeline.as_ref().map(Timeline::whole)
    }
}

/// The first panic of the run on this thread, even one that a function has caught.
#[derive(Default)]
struct FirstPanic {
    message: Option<String>,
    has_happened: Arc<Notify>,
}

thread_local! {
    static FIRST_PANIC: RefCell<Option<FirstPanic>> = const { RefCell::new(None) };
}

/// Has this thread's panics noted and not printed, until they are taken. Returns the signal of the first.
fn note_panics() -> Arc<Notify> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            FIRST_PANIC.with_borrow_mut(|first| {
                let Some(first) = first else { return usual(panic) };
                let place = panic.location().map(ToString::to_string).unwrap_or_default();
                first.message.get_or_insert(format!("{} ({place})", panic.payload_as_str().unwrap_or_default()));
                first.has_happened.notify_one();
            });
        }));
    });
    FIRST_PANIC.with_borrow_mut(|first| first.insert(FirstPanic::default()).has_happened.clone())
}

/// Puts the functions' own warnings and errors into the timeline.
struct Logs(Arc<Cloud>);

impl<S: Subscriber> Layer<S> for Logs {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = String::from("logs");
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| _ = write!(line, " {field}={value:?}"));
        self.0.state().note(|_| line);
    }
}

impl Simulation {
    pub const IN_MEMORY: Self = Self { backend: Backend::Memory, release: None };

    /// A run that fails has a timeline.
    pub fn run(self, seed: u64) -> Outcome {
        if self.backend == Backend::Real {
            return self.run_with_timeline(seed);
        }
        let outcome = self.run_into(seed, Journal::default());
        if outcome.failure.is_none() {
            return outcome;
        }
        let again = self.run_with_timeline(seed);
        assert_eq!(
            (again.hash, again.failure.is_some()),
            (outcome.hash, true),
            "seed {seed} did not repeat: {:?}",
            outcome.failure
        );
        again
    }

    pub fn run_with_timeline(self, seed: u64) -> Outcome {
        self.run_into(seed, Journal::with_timeline())
    }

    fn run_into(self, seed: u64, journal: Journal) -> Outcome {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        if self.backend == Backend::Real {
            builder.enable_io();
        }
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        let entered = runtime.enter();

        let mut random = Random::seed_from_u64(seed);
        let mut mix = Mix::draw(&mut random);
        mix.features.upgrade |= self.release.is_some();
        let keeps_timeline = journal.keeps_timeline();
        let cloud = Cloud::new(mix, self.backend, Random::seed_from_u64(random.random()), journal);
        let logs = Logs(cloud.clone()).with_filter(Targets::new().with_target("surehook", Level::WARN));
        let logging =
            keeps_timeline.then(|| tracing::subscriber::set_default(tracing_subscriber::registry().with(logs)));

        let has_panicked = note_panics();
        let entropy = SeededEntropy::new(random.random());
        let story = async { Story::begin(cloud.clone(), random, self.release).await.tell().await.judge().await };
        let run = async {
            tokio::select! {
                biased;
                () = has_panicked.notified() => {}
                () = Box::pin(story) => {}
            }
        };
        _ = catch_unwind(AssertUnwindSafe(|| runtime.block_on(entropy.scope(run))));
        let failure = FIRST_PANIC.take().and_then(|first| first.message);
        drop((logging, entered));

        let mut state = cloud.state();
        let names = state.ledger.names();
        let timeline = state.journal.timeline.take().map(|timeline| Timeline { names, ..timeline });
        let outcome = Outcome { seed, hash: state.journal.hash(), calls: state.journal.calls, failure, timeline };
        drop(state);
        outcome
    }
}
