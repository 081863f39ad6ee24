//! One attempt: sign, send, and tell the subscription's health.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use surehook_aws::clock::{Clock, SystemClock};
use surehook_aws::table::Stored;
use surehook_aws::{Result, Services, payload};
use surehook_core::attempt::{Outcome, Tried};
use surehook_core::delivery::{Delivery, State};
use surehook_core::event::Event;
use surehook_core::policy::Policy;
use surehook_core::signing::Credentials;
use surehook_core::subscription::Subscription;
use surehook_core::time::{Time, hours};
use tokio::sync::OnceCell;

use crate::Sender;
use crate::pacing::Pace;

/// An endpoint that has been silent for longer says nothing about our own network.
const NEWLY_FAILING: Duration = hours(1);

pub(crate) struct Job {
    pub row: Delivery,
    pub hops: u32,
    /// Among the batch's attempts at its subscription.
    pub place: u64,
}

/// A subscription as one batch knows it. Its messages share this so as not to race one another.
pub(crate) struct Target {
    pub policy: Policy,
    /// As read at the start of the batch.
    pub subscription: Subscription,
    /// How many the batch means to make.
    pub attempts: u64,
    pub pace: OnceCell<Result<Pace>>,
    credentials: OnceCell<Result<Credentials>>,
    latest: tokio::sync::Mutex<Stored<Subscription>>,
    delivered_at: Mutex<Time>,
}

impl Target {
    pub fn new(stored: Stored<Subscription>, policy: Policy) -> Self {
        Self {
            policy,
            attempts: 0,
            pace: OnceCell::new(),
            credentials: OnceCell::new(),
            subscription: (*stored).clone(),
            latest: stored.into(),
            delivered_at: Mutex::new(Time::MIN),
        }
    }

    pub async fn change(&self, services: &Services, change: impl FnMut(&mut Subscription)) -> Result<()> {
        let mut latest = self.latest.lock().await;
        if let Some(changed) = services.table.modify(&latest, change).await? {
            *latest = changed;
        }
        Ok(())
    }
}

impl Sender {
    /// Returns the row's next step, for the caller to store.
    pub(crate) async fn attempt(
        &self,
        Job { row, hops, place }: Job,
        event: Event,
        target: &Target,
    ) -> Result<Delivery> {
        let Services { settings, metrics, .. } = &self.services;
        let credentials = target.credentials.get_or_init(|| self.keyring.credentials(&target.subscription)).await;
        let credentials = credentials.as_ref().map_err(Clone::clone)?;
        let body = event.body(&payload::data_of(&event)?);
        drop(event);
        let pace = self.pace(target).await?;

        let (started, timer) = (self.services.now(), Instant::now());
        if let Some(later) = pace.and_then(|pace| pace.put_off_until(place, started)) {
            return Ok(row.rescheduled(later, hops, started));
        }
        // A receiver checks the timestamp against its own clock, so it is never the moved one.
        let signed =
            credentials.sign(&settings.brand, &row.event, body.as_bytes(), SystemClock.now().unix_seconds(), started);
        let url = target.subscription.url.clone();
        let outcome = self.egress.post(&url, credentials.headers.pairs().chain(signed).collect(), body.into()).await;
        let tried = Tried { url, started, ended: self.services.now(), duration: timer.elapsed(), outcome };

        metrics.count("Attempts", 1);
        metrics.count("AttemptsUnanswered", tried.outcome.status().is_none().into());
        metrics.time("AttemptTime", tried.duration);
        metrics.time("AttemptLateness", started.since(row.wake_at().unwrap_or(started)));
        let next = row.after_attempt(&tried, &target.policy, hops, rand::random());
        log(&next, &tried);
        // Health first: if the row went first, a crash could leave a failure clock running for good.
        self.update_health(&row, &tried, target).await?;
        Ok(next)
    }

    async fn update_health(&self, row: &Delivery, tried: &Tried, target: &Target) -> Result<()> {
        let delivered_here = {
            let mut delivered_at = target.delivered_at.lock().expect("never poisoned");
            if tried.outcome.is_delivered() {
                *delivered_at = tried.ended;
            }
            *delivered_at >= tried.started
        };
        let rests = matches!(tried.outcome, Outcome::TimedOut(_))
            && !delivered_here
            && !self.services.table.delivered_since(&target.subscription, tried.started).await?;
        let mut is_newly_failing = false;
        let change = |subscription: &mut Subscription| {
            let before = subscription.failing.clone();
            subscription.observe(row, tried, &target.policy);
            // The clock is written once a minute, so this counts subscriptions and not attempts.
            let written = subscription.failing.as_ref().filter(|_| subscription.failing != before);
            is_newly_failing = written.is_some_and(|failing| tried.ended < failing.since + NEWLY_FAILING);
            if rests && subscription.url == tried.url {
                subscription.rest(tried.ended);
            }
        };
        target.change(&self.services, change).await?;
        self.services
            .metrics
            .add("Silence", if tried.outcome.status().is_some() { -1 } else { is_newly_failing.into() });
        Ok(())
    }
}

/// The URL is left out, since its path or query may be a credential.
fn log(next: &Delivery, tried: &Tried) {
    let outcome = match &next.state {
        State::Delivered(_) => "delivered".to_owned(),
        State::Failed(_) => "failed".to_owned(),
        State::Pending(waiting) => format!("retry in {} s", tried.ended.seconds_until(waiting.next_at)),
    };
    tracing::info!(
        account = %next.account,
        subscription = %next.subscription,
        event = %next.event,
        delivery = %next.id,
        r#type = %next.kind,
        attempt = next.attempts_made(),
        status = tried.outcome.status(),
        ms = tried.duration.as_millis() as u64,
        error = tried.outcome.error(),
        outcome,
        "attempt"
    );
}
