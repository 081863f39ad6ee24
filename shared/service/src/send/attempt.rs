//! One attempt: sign, send, and work out the row's next step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use surehook_core::access::Access;
use surehook_core::attempt::{Outcome, Tried};
use surehook_core::confidential::Confidential;
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::Event;
use surehook_core::format::{Preset, Subject};
use surehook_core::operator_notice::OperatorNotice;
use surehook_core::restrictions::Restrictions;
use surehook_core::signing::Credentials;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_store::clock::{Clock, SystemClock};
use surehook_store::keyring::Keyring;
use surehook_store::table::Stored;
use surehook_store::{Result, payload};

use super::target::Target;
use crate::Services;

/// No attempt starts unless this much of the invocation would be left after its time-out.
pub(super) const TIME_TO_RECORD: Duration = Duration::from_secs(5);

/// Whom an attempt goes to, and what lets it in. What comes of `access` may serve no other subscription.
pub struct Destination<'a> {
    pub subscription: &'a Subscription,
    pub access: &'a Access,
    /// What the log must not show, should the endpoint's answer repeat it.
    pub credentials: &'a Credentials,
    pub timeout: Duration,
    /// For the OAuth2 token that senders share.
    pub services: &'a Services,
    pub keyring: &'a Keyring,
}

/// The request of one attempt.
pub struct Post {
    /// Of two with one name, the later counts.
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub authorization: Option<String>,
    /// How much of the time-out went into getting that.
    pub spent: Duration,
}

pub enum Authorization {
    /// The header's value, if one is needed.
    Ready(Option<String>),
    /// The token server gave no token, which is the attempt's outcome.
    Failed(Outcome),
}

/// The way to customers' endpoints. An error is a fault of ours, and no attempt was made.
#[async_trait]
pub trait Endpoints: Send + Sync {
    /// `now` tells whether a token has expired.
    async fn authorize(&self, to: &Destination<'_>, now: Time) -> Result<Authorization>;

    async fn post(&self, to: &Destination<'_>, post: Post) -> Result<Outcome>;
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
    /// Those that were in force when its row was read.
    pub restrictions: Arc<Restrictions>,
}

/// A row that has taken a step, which is yet to be stored.
pub(super) struct NextStep {
    pub row: Stored<Delivery>,
    /// The attempt that led to it, if one did.
    pub tried: Option<Tried>,
    /// The row as it was before its attempts were filed, if this step has filed them.
    pub unfiled: Option<Delivery>,
}

impl NextStep {
    pub fn without_attempt(row: &Stored<Delivery>, next: Delivery) -> Option<Self> {
        Some(Self { row: row.changed_to(next), tried: None, unfiled: None })
    }
}

impl Sending<'_> {
    /// Returns the row's next step, for the caller to store, or `None` if another sender has the row.
    pub(super) async fn attempt(
        &self,
        planned: PlannedAttempt,
        mut event: Event,
        target: &Target<'_>,
    ) -> Result<Option<NextStep>> {
        let PlannedAttempt { mut row, hops, place, restrictions: earlier } = planned;
        let Services { settings, metrics, .. } = self.services;
        if event.is_recalled() {
            return Ok(NextStep::without_attempt(&row, row.after_recall(&event, &target.policy, self.services.now())));
        }
        let confidential = target.confidential.get_or_init(|| self.keyring.confidential(&target.subscription)).await;
        let Confidential { credentials, access } = confidential.as_ref().map_err(Clone::clone)?;
        let (body, event_until) = (target.format.body(&event, &payload::data_of(&event)?), event.until);
        let test_header = event.test.then(|| settings.brand.test_header());
        event.data = Vec::new();
        // Before the rate limit and the holds are asked, since a token server can take many seconds.
        let to = Destination {
            subscription: &target.subscription,
            access,
            credentials,
            timeout: target.policy.timeout(),
            services: self.services,
            keyring: self.keyring,
        };
        let (asked_at, asking) = (self.services.now(), Instant::now());
        let authorization = self.endpoints.authorize(&to, asked_at).await?;
        let spent = asking.elapsed();
        let pace = target.pace().await?;

        let put_off_until = |now| pace.and_then(|pace| pace.put_off_until(place, now));
        if let Some(claimed) = row.claimed(self.services.now()).filter(|_| put_off_until(self.services.now()).is_none())
        {
            row = row.changed_to(claimed);
            if !self.services.table.save_step(&row).await? {
                return Ok(None);
            }
        }

        // Again, since the calls after the plan can take longer than a hold may.
        let restrictions = self.services.restrictions().await?;
        let (started, timer) = (self.services.now(), Instant::now());
        if let Some(hold) = self.services.hold_on(&row, &restrictions.holds) {
            return Ok(NextStep::without_attempt(&row, row.held(hold, &target.policy, started)));
        }
        // The recall's job will cancel the row, unless that job is canceled first.
        // A job that has ended since the plan has marked the event only after this copy was read.
        if [&earlier, &restrictions].iter().any(|known| known.is_being_recalled(&row.account, &event)) {
            return Ok(NextStep::without_attempt(&row, row.put_off(started, hops, started, rand::random())));
        }
        // If Lambda stopped the function before the attempt is recorded, it would be made twice.
        if target.deadline.left() < to.timeout.saturating_sub(spent) + TIME_TO_RECORD {
            return Ok(NextStep::without_attempt(&row, row.rescheduled(started, hops, started)));
        }
        if let Some(later) = put_off_until(started) {
            return Ok(NextStep::without_attempt(&row, row.given_slot(later, hops, started)));
        }
        // A receiver checks the timestamp against its own clock, so it is never the moved one.
        let (url, unix_seconds) = (target.subscription.url.clone(), SystemClock.now().unix_seconds());
        let subject = Subject { id: &row.event, kind: &row.kind, url: &url, body: &body, unix_seconds };
        let mut headers = target.format.headers(&subject, credentials, &settings.brand, started);
        headers.extend(test_header);
        let started = if matches!(authorization, Authorization::Ready(_)) { started } else { asked_at };
        let trying = async {
            let outcome = match authorization {
                Authorization::Ready(authorization) => {
                    self.endpoints.post(&to, Post { headers, body: body.text, authorization, spent }).await?
                }
                Authorization::Failed(outcome) => outcome,
            };
            Result::<_>::Ok(Tried {
                url,
                started,
                ended: self.services.now(),
                duration: spent + timer.elapsed(),
                outcome,
            })
        };
        let (tried, has_entry) = tokio::join!(trying, self.list_retry(&row, started, target));
        let tried = tried?;

        metrics.count("Attempts", 1);
        metrics.count("AttemptsUnanswered", tried.outcome.status().is_none().into());
        metrics.time("AttemptTime", tried.duration);
        metrics.time("AttemptLateness", started.since(row.wake_at().unwrap_or(started)));
        let mut next =
            row.after_attempt(&tried, &target.policy, hops, rand::random()).stored_as_long_as_event(event_until);
        next.attempts.last_mut().expect("has just been made").has_entry = has_entry;
        if next.status() == Status::Failed {
            next.untold.extend(self.services.notice(Some(&next.account), |id| OperatorNotice::of_failure(id, &next)));
        }
        log(&next, &tried);
        Ok(Some(NextStep { row: row.changed_to(next), tried: Some(tried), unfiled: None }))
    }

    /// True if the attempt got an entry. Only Svix's API reads those, so only its format pays for them.
    async fn list_retry(&self, row: &Delivery, at: Time, target: &Target<'_>) -> bool {
        let is_wanted = target.format.preset == Preset::Svix;
        let Some(entry) = is_wanted.then(|| row.retry_entry(at, &target.policy)).flatten() else { return false };
        let inserted = self.services.table.insert(&entry).await;
        inserted
            .inspect_err(|error| tracing::warn!(%error, "a retry will be listed where its delivery was made"))
            .is_ok()
    }
}

/// The URL is left out, since its path or query may be a credential.
fn log(next: &Delivery, tried: &Tried) {
    let outcome = match (next.status(), next.next_attempt_at()) {
        (Status::Delivered, _) => "delivered".to_owned(),
        (Status::Failed, _) => "failed".to_owned(),
        (Status::Pending, Some(at)) => format!("retry in {} s", tried.ended.seconds_until(at)),
        (Status::Pending, None) => "no retry in time".to_owned(),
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
        error = tried.outcome.error_without_url(),
        outcome,
        "attempt"
    );
}
