//! One attempt: sign, send, and work out the row's next step.

use std::time::Instant;

use async_trait::async_trait;
use surehook_core::attempt::{Outcome, Tried};
use surehook_core::delivery::{Delivery, State};
use surehook_core::event::Event;
use surehook_store::clock::{Clock, SystemClock};
use surehook_store::keyring::Keyring;
use surehook_store::table::Stored;
use surehook_store::{Result, payload};

use super::target::Target;
use crate::Services;

/// The way to customers' endpoints.
#[async_trait]
pub trait Endpoints: Send + Sync {
    /// Of two headers with one name, the later counts.
    async fn post(&self, url: &str, headers: Vec<(String, String)>, body: String) -> Outcome;
}

pub struct Sending<'a> {
    pub services: &'a Services,
    pub keyring: &'a Keyring,
    pub endpoints: &'a dyn Endpoints,
}

pub(super) struct PlannedAttempt {
    pub row: Stored<Delivery>,
    /// Those of its message.
    pub hops: u32,
    /// Among the batch's attempts at its subscription.
    pub place: u64,
}

impl Sending<'_> {
    /// Returns the row's next step, for the caller to store.
    pub(super) async fn attempt(
        &self,
        planned: PlannedAttempt,
        event: Event,
        target: &Target<'_>,
    ) -> Result<Stored<Delivery>> {
        let (PlannedAttempt { row, hops, place }, Services { settings, metrics, .. }) = (planned, self.services);
        let credentials = target.credentials.get_or_init(|| self.keyring.credentials(&target.subscription)).await;
        let credentials = credentials.as_ref().map_err(Clone::clone)?;
        let body = event.body(&payload::data_of(&event)?);
        drop(event);
        let pace = target.pace().await?;

        let (started, timer) = (self.services.now(), Instant::now());
        if let Some(later) = pace.and_then(|pace| pace.put_off_until(place, started)) {
            return Ok(row.changed_to(row.rescheduled(later, hops, started)));
        }
        // A receiver checks the timestamp against its own clock, so it is never the moved one.
        let signed =
            credentials.sign(&settings.brand, &row.event, body.as_bytes(), SystemClock.now().unix_seconds(), started);
        let url = target.subscription.url.clone();
        let outcome = self.endpoints.post(&url, credentials.headers.pairs().chain(signed).collect(), body).await;
        let tried = Tried { url, started, ended: self.services.now(), duration: timer.elapsed(), outcome };

        metrics.count("Attempts", 1);
        metrics.count("AttemptsUnanswered", tried.outcome.status().is_none().into());
        metrics.time("AttemptTime", tried.duration);
        metrics.time("AttemptLateness", started.since(row.wake_at().unwrap_or(started)));
        let next = row.after_attempt(&tried, &target.policy, hops, rand::random());
        log(&next, &tried);
        // Health first: if the row went first, a crash could leave a failure clock running for good.
        target.update_health(&row, &tried).await?;
        Ok(row.changed_to(next))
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
