//! The hand-off that the receiver and the reconciler share: claim the event's id, send the event to the queue, log it,
//! and settle the claim as done.
//!
//! Recording the id as seen before sending would lose the event to a crash between the two, since the sender's retry
//! would be answered "seen". A claim that expires lets the retry take over.

use std::time::Duration;

use surehook_core::inbound::feed_page::items::{ItemVersion, VersionComparison};
use surehook_core::inbound::log::{InboundRecord, LoggedBody, StoredBody};
use surehook_core::inbound::work::{Arrival, Via, WorkMessage};
use surehook_core::value::time::{Time, days, seconds};
use surehook_store::error::{Error, Result};
use surehook_store::queue::{Message, Queue, QueueDelay};
use surehook_store::repo::bodies::PART_BYTES;
use surehook_store::repo::claims::Claim;
use surehook_store::{fresh, payload, repo};

use crate::inbound::bodies;
use crate::inbound::inbox::Inbox;

/// How long a claim holds: longer than a hand-off's three calls and its write to the log can take.
const CLAIM_DURATION: Duration = seconds(30);
const LOG_TIMEOUT: Duration = seconds(4);
/// How long an id is remembered after its event was handed off.
const DEDUPE_WINDOW: Duration = days(35);
/// The pauses of a copy that waits for another copy's claim. Their sum is well under Slack's limit of three seconds.
const CLAIM_RETRY_WAITS_MS: [u64; 6] = [20, 50, 100, 200, 400, 800];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HandOffOutcome {
    New,
    Duplicate,
    /// Another copy is being handed off, and may yet fail.
    InFlight,
}

/// An event on its way to a queue.
pub(crate) struct IncomingEvent<'a> {
    pub arrival: Arrival,
    pub body: &'a [u8],
    /// False if the event's id was made up, so that no copy can have the same id.
    pub is_deduped: bool,
    /// How long the event stays in the log. With zero, it is not logged.
    pub retention: Duration,
    /// Why the event is a dead letter. `None` for an ordinary event.
    pub error: Option<&'a str>,
    /// The item's version, if the event is an item that can be updated.
    pub version: Option<ItemVersion>,
}

/// Puts an event on `queue` unless its id has been seen.
pub(crate) async fn enqueue(inbox: &Inbox, event: &IncomingEvent<'_>, queue: &dyn Queue) -> Result<HandOffOutcome> {
    let IncomingEvent { arrival, body, retention, error, .. } = event;
    let mut message = WorkMessage::new(arrival);
    message.error = *error;

    let (text, kept) = match message.with_inline_body(body) {
        Some(text) => (text, None),
        None => {
            // The body is stored before the claim is taken, since that write could outlast the claim.
            // So duplicates are looked for here too, or each would cost a large write.
            if is_handed_off(inbox, arrival).await? {
                return Ok(HandOffOutcome::Duplicate);
            }
            let kept = bodies::store(inbox, &payload::compress_bytes(body)?, *retention).await?;
            (bodies::message_with_link(inbox, &message, &kept)?, Some(kept))
        }
    };

    let send_and_log = async {
        send(arrival, text, queue).await?;
        log_or_warn(inbox, event, kept).await;
        Ok(())
    };
    if event.is_deduped {
        send_once(inbox, event, send_and_log).await
    } else {
        send_and_log.await.map(|()| HandOffOutcome::New)
    }
}

/// Sends the message `body` to `queue`, in the message group of the event's source.
pub(crate) async fn send(arrival: &Arrival, body: String, queue: &dyn Queue) -> Result<()> {
    queue.send(&[Message { body, group: Some(arrival.source.to_string()), delay: QueueDelay::default() }]).await
}

/// Compares `version` with the version that was handed off under the claim `first`. If that claim has no version and
/// nothing shows an update, stores `version` in the claim.
pub(crate) async fn compare_and_store_version(
    inbox: &Inbox,
    first: Claim,
    version: &ItemVersion,
) -> Result<VersionComparison> {
    let handed_off_at = first.holds_until - DEDUPE_WINDOW;
    let comparison = version.compare(first.version.as_ref(), handed_off_at);
    if comparison == VersionComparison::Unversioned {
        repo::claims::settle_claim(&inbox.table, &Claim { version: Some(version.clone()), ..first }).await?;
    }
    Ok(comparison)
}

/// Runs `send` under a claim on the event's id, unless a copy of the event has been sent or is being sent.
async fn send_once(
    inbox: &Inbox,
    event: &IncomingEvent<'_>,
    send: impl Future<Output = Result<()>>,
) -> Result<HandOffOutcome> {
    let arrival = &event.arrival;
    let Arrival { source, event_id, .. } = arrival;
    let claim = |done, holds_for: Duration| Claim {
        source: source.clone(),
        event: event_id.clone(),
        done,
        holds_until: inbox.clock.now() + holds_for,
        version: event.version.clone(),
    };

    let mut waits = CLAIM_RETRY_WAITS_MS.iter();
    let held_claim = loop {
        if let Some(held_claim) =
            repo::claims::claim(&inbox.table, &claim(false, CLAIM_DURATION), inbox.clock.now()).await?
        {
            break held_claim;
        }
        if is_handed_off(inbox, arrival).await? {
            return Ok(HandOffOutcome::Duplicate);
        }
        let Some(wait) = waits.next() else { return Ok(HandOffOutcome::InFlight) };
        tokio::time::sleep(Duration::from_millis(*wait)).await;
    };

    if let Err(error) = send.await {
        // Give the claim up, so that the retry need not wait. If this write fails, the claim still expires.
        _ = inbox.table.replace(&held_claim, &claim(false, Duration::ZERO)).await;
        return Err(error);
    }

    // The event is on the queue, so no error is returned from here on: the sender's retry would make a duplicate.
    let mut settled = claim(true, DEDUPE_WINDOW);
    // Remember a polled item for ever, since it can be updated years later. If that update went out under the item's
    // plain id again, the consumer would skip it as a copy.
    if arrival.via == Via::Poll && matches!(event.version, Some(ItemVersion::UpdatedAt(_))) {
        settled.holds_until = Time::MAX;
    }
    if let Err(error) = repo::claims::settle_claim(&inbox.table, &settled).await {
        tracing::warn!(%source, event = %event_id, %error, "a later copy will not be seen as one");
    }
    Ok(HandOffOutcome::New)
}

async fn is_handed_off(inbox: &Inbox, Arrival { source, event_id, .. }: &Arrival) -> Result<bool> {
    let claims = repo::claims::handed_off(&inbox.table, source, &[event_id], inbox.clock.now()).await?;
    Ok(claims.iter().all(Option::is_some))
}

/// Writes a queued event to the inbound log. A failure is reported but does not fail the hand-off, since some vendors
/// never retry.
async fn log_or_warn(inbox: &Inbox, event: &IncomingEvent<'_>, kept: Option<StoredBody>) {
    let logged = tokio::time::timeout(LOG_TIMEOUT, write_log(inbox, event, kept)).await;
    if let Err(error) = logged.map_err(Error::during("write the inbound log")).flatten() {
        let Arrival { source, event_id, .. } = &event.arrival;
        tracing::error!(%source, event = %event_id, %error, "an event was handed on, but is not in the log");
        inbox.metrics.count("Faults", 1);
    }
}

/// Stores the event's record in the inbound log. `kept` is the body, if that is already stored apart.
async fn write_log(
    inbox: &Inbox,
    IncomingEvent { arrival, body, retention, .. }: &IncomingEvent<'_>,
    kept: Option<StoredBody>,
) -> Result<()> {
    if retention.is_zero() {
        return Ok(());
    }
    let body = match kept {
        Some(kept) => LoggedBody::Kept(kept),
        None => match payload::compress_bytes(body)? {
            bytes if bytes.len() <= PART_BYTES => LoggedBody::Compressed(bytes),
            bytes => LoggedBody::Kept(bodies::store(inbox, &bytes, *retention).await?),
        },
    };
    let record = InboundRecord { arrival: arrival.clone(), body, until: arrival.received_at + *retention };
    repo::inbound_log::store(&inbox.table, &record, fresh::seq(arrival.received_at)).await
}
