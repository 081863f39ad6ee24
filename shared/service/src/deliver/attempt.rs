//! One attempt: render, authorize, check once more that it may be made, send, and work out the row's next step.

use std::sync::Arc;
use std::time::Duration;

use surehook_core::delivery::attempt::AttemptResult;
use surehook_core::delivery::step::{RowRetention, Step};
use surehook_core::delivery::{Delivery, Status};
use surehook_core::event::Event;
use surehook_core::hold::restrictions::Restrictions;
use surehook_core::render::format::FormatPreset;
use surehook_core::render::render;
use surehook_core::subscription::confidential::Confidential;
use surehook_core::timing::TIME_TO_RECORD;
use surehook_core::value::time::Time;
use surehook_core::value::trace::TraceParent;
use surehook_store::entropy;
use surehook_store::error::{Error, Result};
use surehook_store::keyring::Keyring;
use surehook_store::table::item::Stored;
use surehook_store::{payload, repo};
use tokio::time::Instant;

use crate::context::Context;
use crate::deliver::batch_subscription::BatchSubscription;
use crate::deliver::commit::RowChange;
use crate::deliver::transport::{Authorization, Outgoing, Recipient, Transport};
use crate::subscription::behind;
use crate::{hold, trace};

/// An attempt that a batch means to make.
pub(crate) struct PlannedAttempt {
    pub row: Stored<Delivery>,
    /// How many messages led to the row's message.
    pub hops: u32,
    /// The attempt's index among the batch's attempts for its subscription. A rate limit admits the lowest first.
    pub index: u64,
    /// The holds and recalls that were in force when the row was read.
    pub restrictions: Arc<Restrictions>,
}

/// A row's next step, which is yet to be stored.
pub(crate) struct NextChange {
    pub change: RowChange,
    /// The attempt that led to the step, if one was made.
    pub attempt: Option<AttemptResult>,
}

impl NextChange {
    /// Returns `None` if `step` does not apply to `row`.
    pub(crate) fn without_attempt(cx: &Context, row: &Stored<Delivery>, step: Step<'_>) -> Option<Self> {
        Some(Self { change: RowChange::for_step(cx, row, step)?, attempt: None })
    }
}

/// Makes the planned attempt, unless something forbids it by now. Returns the row's next step, which is yet to be
/// stored, or `None` if another sender has claimed the row.
pub(crate) async fn make(
    mut planned: PlannedAttempt,
    event: Event,
    batch_subscription: &BatchSubscription<'_>,
    keyring: &Keyring,
    transport: &dyn Transport,
) -> Result<Option<NextChange>> {
    let BatchSubscription { cx, subscription, policy, .. } = batch_subscription;
    if event.is_recalled() {
        return Ok(NextChange::without_attempt(cx, &planned.row, Step::Recall { event: &event, policy }));
    }

    let confidential = batch_subscription.confidential.get_or_init(|| keyring.confidential(subscription)).await;
    let Confidential { credentials, access } = confidential.as_ref().map_err(Clone::clone)?;
    let Some(content) = payload::read(&cx.table, &event).await? else {
        return step_without_content(&planned.row, &event, batch_subscription).await;
    };
    let place = trace::place_under(cx, event.trace);
    let rendered = render(&event, content, &batch_subscription.format, &cx.settings.brand);
    let rendered = rendered.with_trace(place.filter(|_| policy.forward_trace));
    // Drop the stored data, which the rendered payload repeats. A batch can hold many large events.
    let event = Event { data: Vec::new(), ..event };

    // Authorizing comes before the checks of the rate limit and the holds, since a token server can take many seconds.
    let networks = &policy.allowed_networks;
    let recipient = Recipient { subscription, access, credentials, networks, timeout: policy.timeout(), cx, keyring };
    let authorizing_since = cx.now();
    let authorization_timer = Instant::now();
    let authorization = transport.authorize(&recipient, authorizing_since).await?;
    let authorization_time = authorization_timer.elapsed();

    let pace = batch_subscription.pace().await?;
    let index = planned.index;
    let rate_limited_until = |now| pace.and_then(|pace| pace.comes_back_at(index, now));
    // A rescued row can have two messages. Claiming the row makes the other message void.
    if planned.row.is_rescued() && rate_limited_until(cx.now()).is_none() {
        let Some(claimed) = batch_subscription.committer.commit_step(&planned.row, Step::Claim).await? else {
            return Ok(None);
        };
        planned.row = claimed;
    }

    // The holds and recalls are checked again, since the calls above can take longer than a new hold may take to apply.
    let restrictions = hold::restrictions::current(cx).await?;
    let now = cx.now();
    let timer = Instant::now();
    let time_needed = recipient.timeout.saturating_sub(authorization_time);
    let instead = step_instead_of_attempt(&planned, &event, batch_subscription, &restrictions, time_needed, now);
    let wait_for_slot = rate_limited_until(now).map(|at| Step::WaitForSlot { at, hops: planned.hops });
    if let Some(step) = instead.or(wait_for_slot) {
        return Ok(NextChange::without_attempt(cx, &planned.row, step));
    }

    let PlannedAttempt { row, hops, .. } = planned;
    let url = subscription.url.clone();
    let signed = rendered.sign(&url, credentials, cx.clock.unmoved().unix_seconds(), now);
    let started = match authorization {
        Authorization::Ready(_) => now,
        Authorization::Failed(_) => authorizing_since,
    };
    let sending = async {
        let outcome = match authorization {
            Authorization::Ready(authorization) => {
                transport
                    .send(&recipient, Outgoing { payload: signed, authorization, spent: authorization_time })
                    .await?
            }
            Authorization::Failed(outcome) => outcome,
        };
        let ended = cx.now();
        let duration = authorization_time + timer.elapsed();
        Result::<_>::Ok(AttemptResult { url, started, ended, duration, outcome })
    };
    let (result, has_retry_entry, ()) = tokio::join!(
        sending,
        store_retry_entry(&row, started, batch_subscription),
        behind::note_if_late(cx, &row, started)
    );
    let result = result?;

    let retention = RowRetention { policy, event_until: event.retained_until };
    let step = Step::RecordAttempt { attempt: &result, has_retry_entry, retention, hops, random: entropy::random() };
    let transition = row.apply(step, result.ended).expect("an attempt always changes its row");
    count_and_log(cx, &row, &transition.row, &result, place);
    let error = result.outcome.error_without_url();
    let ended = trace::Ended { place, parent: event.trace, duration: result.duration, error };
    trace::record_attempt(cx, &transition.row, &result, ended);
    Ok(Some(NextChange { change: RowChange::new(cx, row, transition), attempt: Some(result) }))
}

/// Returns the next step of a row whose `event` turned out to have no data. That is a fault, unless the event has been
/// erased since it was read.
async fn step_without_content(
    row: &Stored<Delivery>,
    event: &Event,
    BatchSubscription { cx, policy, .. }: &BatchSubscription<'_>,
) -> Result<Option<NextChange>> {
    match repo::events::get_at(&cx.table, &event.tenant, &event.id, &event.seq).await? {
        Some(event) if event.is_recalled() => {
            Ok(NextChange::without_attempt(cx, row, Step::Recall { event: &event, policy }))
        }
        _ => Err(Error::new("read an event", format!("{} has no data", event.id))),
    }
}

/// Returns the step to take instead of the attempt, if a hold, a recall or a lack of time forbids starting it `now`.
fn step_instead_of_attempt<'a>(
    PlannedAttempt { row, hops, restrictions: restrictions_at_read, .. }: &PlannedAttempt,
    event: &Event,
    batch_subscription: &'a BatchSubscription<'_>,
    restrictions: &'a Restrictions,
    time_needed: Duration,
    now: Time,
) -> Option<Step<'a>> {
    let hops = *hops;
    if let Some(hold) = hold::restrictions::covering_hold(batch_subscription.cx, row, &restrictions.holds) {
        return Some(Step::Park { hold, policy: &batch_subscription.policy });
    }

    // The recall's job will cancel the row, unless that job is canceled first. A recall that was running when the row
    // was read counts even if it has ended since, because it may have changed the event only after `event` was read.
    let was_being_recalled = restrictions_at_read.is_being_recalled(&row.account, event);
    if was_being_recalled || restrictions.is_being_recalled(&row.account, event) {
        return Some(Step::PutOff { not_before: now, hops, random: entropy::random() });
    }

    // If Lambda stopped the function before the attempt is recorded, the attempt would be made twice.
    if batch_subscription.deadline.left() < time_needed + TIME_TO_RECORD {
        return Some(Step::Reschedule { at: now, hops });
    }
    None
}

/// Stores an entry that lists a retry, or a late first attempt, at its own time. Returns whether it stored one.
/// Only Svix's API reads such entries, so only the format `svix` pays for them.
async fn store_retry_entry(row: &Delivery, at: Time, batch_subscription: &BatchSubscription<'_>) -> bool {
    if batch_subscription.format.preset != FormatPreset::Svix {
        return false;
    }
    let Some(entry) = row.retry_entry(at, &batch_subscription.policy) else { return false };
    let inserted = batch_subscription.cx.table.insert(&entry).await;
    inserted.inspect_err(|error| tracing::warn!(%error, "a retry will be listed where its delivery was made")).is_ok()
}

/// Counts and logs an attempt. The URL is left out, since its path or query may be a credential.
fn count_and_log(cx: &Context, before: &Delivery, next: &Delivery, result: &AttemptResult, place: Option<TraceParent>) {
    let metrics = &cx.metrics;
    metrics.count("Attempts", 1);
    metrics.count("AttemptsUnanswered", result.outcome.status().is_none().into());
    metrics.time("AttemptTime", result.duration);
    metrics.time("AttemptLateness", result.started.since(before.wake_at().unwrap_or(result.started)));

    let outcome = match (next.status(), next.next_attempt_at()) {
        (Status::Delivered, _) => "delivered".to_owned(),
        (Status::Failed, _) => "failed".to_owned(),
        (Status::Pending, Some(at)) => format!("retry in {} s", result.ended.seconds_until(at)),
        (Status::Pending, None) => "no retry in time".to_owned(),
    };
    tracing::info!(
        account = %next.account,
        subscription = %next.subscription,
        event = %next.event,
        delivery = %next.id,
        r#type = %next.kind,
        attempt = next.attempts_made(),
        status = result.outcome.status(),
        ms = result.duration.as_millis() as u64,
        error = result.outcome.error_without_url(),
        outcome,
        trace_id = place.map(TraceParent::trace_id_in_hex),
        "attempt"
    );
}
