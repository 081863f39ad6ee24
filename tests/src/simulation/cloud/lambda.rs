//! Lambda: a function has several instances, each with its own memory, randomness and clock. An invocation can be
//! killed wherever it awaits, and its instance goes with it.

use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use rand::RngExt;
use surehook_store::clock::Clock;
use surehook_store::entropy::SeededEntropy;
use tokio::task::JoinHandle;

use crate::Time;
use crate::simulation::cloud::Cloud;

/// One call of a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Invocation {
    pub function: &'static str,
    /// Counts through all functions. It is 0 for the story's own doings.
    pub number: u64,
    /// The number of the invocation that started the instance.
    pub instance: u64,
    /// How far the instance's clock is ahead, in milliseconds.
    pub skew: i64,
}

impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&if self.number == 0 { String::new() } else { format!("{} #{}", self.function, self.number) })
    }
}

tokio::task_local! {
    static CURRENT: Invocation;
}

/// The invocation whose code is running.
pub(crate) fn current() -> Invocation {
    CURRENT.try_with(|current| *current).unwrap_or(Invocation { function: "story", number: 0, instance: 0, skew: 0 })
}

/// The clock of whichever instance asks.
pub(crate) struct InstanceClock(pub Arc<Cloud>);

impl Clock for InstanceClock {
    fn now(&self) -> Time {
        Time::from_millis(self.0.now().millis().saturating_add_signed(current().skew))
    }
}

/// How an invocation ended.
pub(crate) struct Ended<T> {
    pub invocation: Invocation,
    /// `None` if the invocation was killed.
    pub answer: Option<T>,
    pub took: Duration,
}

struct Instance<H> {
    handler: Arc<H>,
    entropy: SeededEntropy,
    number: u64,
    skew: i64,
}

/// A function whose instances each have a handler of the type `H`.
pub(crate) struct Function<H> {
    cloud: Arc<Cloud>,
    name: &'static str,
    timeout: Duration,
    start: Box<dyn Fn() -> H + Send + Sync>,
    /// An empty place is filled by a cold start. Invocations can share an instance, as they do in `surehook dev`.
    instances: Mutex<Vec<Option<Arc<Instance<H>>>>>,
}

impl<H: Send + Sync + 'static> Function<H> {
    pub(crate) fn new(
        cloud: &Arc<Cloud>,
        name: &'static str,
        timeout: Duration,
        start: impl Fn() -> H + Send + Sync + 'static,
    ) -> Arc<Self> {
        let instances = Mutex::new(vec![None; cloud.mix.instances]);
        Arc::new(Self { cloud: cloud.clone(), name, timeout, start: Box::new(start), instances })
    }

    pub(crate) fn retire_instances(&self) {
        self.instances.lock().unwrap().fill(None);
    }

    /// Runs `work` on any instance. `what` says what it is for, in the timeline.
    pub(crate) fn invoke<T, F>(
        self: &Arc<Self>,
        what: impl FnOnce() -> String,
        work: impl FnOnce(Arc<H>) -> F,
    ) -> JoinHandle<Ended<T>>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let (invocation, instance) = self.assign();
        CURRENT.sync_scope(invocation, || {
            let Invocation { instance, skew, .. } = invocation;
            self.cloud
                .state()
                .note(|_| format!("begins on instance {instance}, whose clock is {skew:+} ms: {}", what()));
        });

        let work = Box::pin(instance.entropy.scope(work(instance.handler.clone())));
        let function = self.clone();
        tokio::spawn(CURRENT.scope(invocation, async move {
            let began = tokio::time::Instant::now();
            let answer = function.run_until_killed(work).await;
            if let Err(why) = answer {
                function.cloud.state().note(|_| format!("fault: {why}"));
                for place in function.instances.lock().unwrap().iter_mut() {
                    place.take_if(|other| Arc::ptr_eq(other, &instance));
                }
            }
            function.cloud.state().running -= 1;
            Ended { invocation, answer: answer.ok(), took: began.elapsed() }
        }))
    }

    /// Counts a new invocation, and picks or starts its instance.
    fn assign(&self) -> (Invocation, Arc<Instance<H>>) {
        let mut instances = self.instances.lock().unwrap();
        let mut state = self.cloud.state();
        state.invocations += 1;
        state.running += 1;
        let number = state.invocations;
        let place = state.random.random_range(0..instances.len());
        let skew = self.cloud.mix.skew(&mut state.random);
        let entropy = SeededEntropy::new(state.random.random());
        drop(state);

        let cold_start = || Arc::new(Instance { handler: Arc::new((self.start)()), entropy, number, skew });
        let instance = instances[place].get_or_insert_with(cold_start).clone();
        (Invocation { function: self.name, number, instance: instance.number, skew: instance.skew }, instance)
    }

    /// The error says what killed the invocation.
    async fn run_until_killed<T>(&self, work: impl Future<Output = T>) -> Result<T, &'static str> {
        let death =
            poll_fn(|_| if self.cloud.state().strikes(|rates| rates.death) { Poll::Ready(()) } else { Poll::Pending });
        let time_out = async {
            tokio::time::sleep(self.timeout).await;
            if self.cloud.stall.has_frozen(current()) {
                std::future::pending::<()>().await;
            }
        };
        // The task is woken only when something that `work` awaits is ready. So `death` is asked at each such await.
        tokio::select! {
            biased;
            () = death => Err("the function is killed"),
            () = self.cloud.outage.notified() => Err("an outage kills the function"),
            answer = work => Ok(answer),
            () = time_out => Err("the function runs out of time"),
        }
    }
}
