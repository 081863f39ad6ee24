//! One attempt: render, authorize, check once more that it may be made, send, and work out the row's next step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use surehook_core::delivery::attempt::AttemptResult;
use surehook_core::delivery::step::{Keeping, Step};
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::Event;
use surehook_core::hold::restrictions::Restrictions;
use surehook_core::render::format::FormatPreset;
use surehook_core::render::render;
use surehook_core::subscription::confidential::Confidential;
use surehook_core::timing::TIME_TO_RECORD;
use surehook_core::value::time::Time;
use surehook_store::clock::{Clock, SystemClock};
use surehook_store::error::Result;
use surehook_store::keyring::Keyring;
use surehook_store::payload;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::deliver::commit::RowChange;
use crate::deliver::target::Target;
use crate::deliver::transport::{Authorization, Outgoing, Recipient, Transport};
use crate::hold;

pub(crate) struct PlannedAttempt {
    pub row: Stored<Delivery>,
    /// How many messages led to the row's message.
    pub hops: u32,
    /// Its index among the batch's attempts at its subscription.
    pub place: u64,
    /// The holds and recalls that were in force when the row was read.
    pub restrictions: Arc<Restrictions>,
}

/// A row's next step, which is yet to be stored.
pub(crate) struct NextStep {
    pub change: RowChange,
    /// The attempt that led to it, if one did.
    pub tried: Option<AttemptResult>,
}

impl NextStep {
    pub(crate) fn without_attempt(cx: &Context, row: &Stored<Delivery>, step: Step<'_>) -> Option<Self> {
        Some(Self { change: RowChange::of(cx, row, step)?, tried: None })
    }
}

/// Returns the row's next step, or `None` if another sender has the row.
pub(crate) async fn make(
    mut planned: PlannedAttempt,
    event: Event,
    target: &Target<'_>,
    keyring: &Keyring,
    transport: &dyn Transport,
) -> Result<Option<NextStep>> {
    let Target { cx, subscription, policy, .. } = target;
    if event.is_recalled() {
        return Ok(NextStep::without_attempt(cx, &planned.row, Step::Recall { event: &event, policy }));
    }
    let confidential = target.confidential.get_or_init(|| keyring.confidential(subscription)).await;
    let Confidential { credentials, access } = confidential.as_ref().map_err(Clone::clone)?;
    let rendered = render(&event, &payload::data_of(&event)?, &target.format, &cx.settings.brand);
    // A batch can hold many large events, so each is kept only once.
    let event = Event { data: Vec::new(), ..event };

    // Authorizing comes before the rate limit and the holds are asked, since a token server can take many seconds.
    let to = Recipient { subscription, access, credentials, timeout: policy.timeout(), cx, keyring };
    let asked_at = cx.now();
    let authorizing = Instant::now();
    let authorization = transport.authorize(&to, asked_at).await?;
    let spent = authorizing.elapsed();

    let pace = target.pace().await?;
    let place = planned.place;
    let slot_after = |now| pace.and_then(|pace| pace.put_off_until(place, now));
    if planned.row.is_rescued() && slot_after(cx.now()).is_none() {
        let Some(claimed) = target.committer.commit_step(&planned.row, Step::Claim).await? else { return Ok(None) };
        planned.row = claimed;
    }

    // The holds are asked again, since the calls after the plan can take longer than a hold may take to apply.
    let restrictions = hold::restrictions::current(cx).await?;
    let now = cx.now();
    let timer = Instant::now();
    let time_needed = to.timeout.saturating_sub(spent);
    let instead = step_instead(&planned, &event, target, &restrictions, time_needed, now);
    let wait_for_slot = slot_after(now).map(|at| Step::WaitForSlot { at, hops: planned.hops });
    if let Some(step) = instead.or(wait_for_slot) {
        return Ok(NextStep::without_attempt(cx, &planned.row, step));
    }

    let PlannedAttempt { row, hops, .. } = planned;
    let url = subscription.url.clone();
    // A receiver checks the timestamp against its own clock, so it is never the moved one.
    let signed = rendered.sign(&url, credentials, SystemClock.now().unix_seconds(), now);
    let started = if matches!(authorization, Authorization::Ready(_)) { now } else { asked_at };
    let sending = async {
        let outcome = match authorization {
            Authorization::Ready(authorization) => {
                transport.send(&to, Outgoing { payload: signed, authorization, spent }).await?
            }
            Authorization::Failed(outcome) => outcome,
        };
        Result::<_>::Ok(AttemptResult { url, started, ended: cx.now(), duration: spent + timer.elapsed(), outcome })
    };
    let (tried, has_entry) = tokio::join!(sending, list_retry(&row, started, target));
    let tried = tried?;

    let keeping = Keeping { policy, event_until: event.until };
    let step = Step::RecordAttempt { attempt: &tried, has_entry, keeping, hops, random: rand::random() };
    let transition = row.apply(step, tried.ended).expect("an attempt always changes its row");
    report(cx, &row, &transition.row, &tried);
    Ok(Some(NextStep { change: RowChange::new(cx, row, transition), tried: Some(tried) }))
}

/// The step to take if the attempt must not start `now` after all.
fn step_instead<'a>(
    PlannedAttempt { row, hops, restrictions: earlier, .. }: &PlannedAttempt,
    event: &Event,
    target: &'a Target<'_>,
    restrictions: &'a Restrictions,
    time_needed: Duration,
    now: Time,
) -> Option<Step<'a>> {
    let hops = *hops;
    if let Some(hold) = hold::restrictions::covering(target.cx, row, &restrictions.holds) {
        return Some(Step::Park { hold, policy: &target.policy });
    }
    // The recall's job will cancel the row, unless that job is canceled first. The earlier restrictions count too:
    // a job that has ended since then has marked the event only after this copy of it was read.
    if earlier.is_being_recalled(&row.account, event) || restrictions.is_being_recalled(&row.account, event) {
        return Some(Step::PutOff { until: now, hops, random: rand::random() });
    }
    // If Lambda stopped the function before the attempt is recorded, the attempt would be made twice.
    (target.deadline.left() < time_needed + TIME_TO_RECORD).then_some(Step::Reschedule { at: now, hops })
}

/// Adds a retry to its subscription's list of attempts by time. True if the attempt got an entry there.
/// Only Svix's API reads that list, so only the format `svix` pays for it.
async fn list_retry(row: &Delivery, at: Time, target: &Target<'_>) -> bool {
    if target.format.preset != FormatPreset::Svix {
        return false;
    }
    let Some(entry) = row.retry_entry(at, &target.policy) else { return false };
    let inserted = target.cx.table.insert(&entry).await;
    inserted.inspect_err(|error| tracing::warn!(%error, "a retry will be listed where its delivery was made")).is_ok()
}

/// Counts and logs an attempt. The URL is left out, since its path or query may be a credential.
fn report(cx: &Context, before: &Delivery, next: &Delivery, tried: &AttemptResult) {
    let metrics = &cx.metrics;
    metrics.count("Attempts", 1);
    metrics.count("AttemptsUnanswered", tried.outcome.status().is_none().into());
    metrics.time("AttemptTime", tried.duration);
    metrics.time("AttemptLateness", tried.started.since(before.wake_at().unwrap_or(tried.started)));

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
