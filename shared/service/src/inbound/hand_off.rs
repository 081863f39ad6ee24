//! The hand-off that the receiver and the reconciler share: claim the id, send, log it, mark it done.
//!
//! Recording the id as seen before sending would lose the event to a crash between the two, since
//! the sender's retry would be answered "seen". A claim that expires lets the retry take over.

use std::time::Duration;

use surehook_core::inbound::feed_page::items::{Compared, ItemVersion};
use surehook_core::inbound::log::{InboundRecord, KeptBody, LoggedBody};
use surehook_core::inbound::work::{Arrival, Via, WorkMessage};
use surehook_core::value::time::{Time, days, seconds};
use surehook_store::error::{Error, Result};
use surehook_store::queue::{Message, Queue, QueueDelay};
use surehook_store::repo::bodies::PART_BYTES;
use surehook_store::repo::claims::Claim;
use surehook_store::{fresh, payload, repo};

use crate::inbound::bodies;
use crate::inbound::inbox::Inbox;

/// Longer than a hand-off's three calls and its log can take.
const CLAIM: Duration = seconds(30);
const LOG_TIMEOUT: Duration = seconds(4);
const DEDUPE_WINDOW: Duration = days(35);
/// How long a copy waits for the one before it, in all well under Slack's three seconds.
const WAITS_MS: [u64; 6] = [20, 50, 100, 200, 400, 800];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HandOff {
    New,
    Duplicate,
    /// Another copy is being handed off, and may yet fail.
    InFlight,
}

/// An event on its way to a queue.
pub(crate) struct Handing<'a> {
    pub arrival: Arrival,
    pub body: &'a [u8],
    /// False if its id was made up, so that no copy can have it.
    pub is_deduped: bool,
    /// How long it stays in the log. Zero leaves it out.
    pub keep: Duration,
    /// Why it is a dead letter, if it is one.
    pub error: Option<&'a str>,
    /// Its state, if it is an item that can be updated.
    pub version: Option<ItemVersion>,
}

/// Puts an event on `queue` unless its id has been seen.
pub(crate) async fn hand_on(inbox: &Inbox, handing: &Handing<'_>, queue: &dyn Queue) -> Result<HandOff> {
    let (Handing { arrival, body, keep, error, .. }, mut kept) = (handing, None);
    let mut message = WorkMessage::about(arrival);
    message.error = *error;
    let text = match message.holding(body) {
        Some(text) => text,
        // A copy must not cost a large write. That write comes before the claim, which it could outlast.
        None if is_handed_off(inbox, arrival).await? => return Ok(HandOff::Duplicate),
        None => bodies::message_with_link(
            inbox,
            &message,
            kept.insert(bodies::keep(inbox, &payload::compress_bytes(body)?, *keep).await?),
        )?,
    };
    let send_and_log = async {
        send(arrival, text, queue).await?;
        log_or_warn(inbox, handing, kept).await;
        Ok(())
    };
    if handing.is_deduped {
        once(inbox, handing, send_and_log).await
    } else {
        send_and_log.await.map(|()| HandOff::New)
    }
}

pub(crate) async fn send(arrival: &Arrival, body: String, queue: &dyn Queue) -> Result<()> {
    queue.send(&[Message { body, group: Some(arrival.source.to_string()), delay: QueueDelay::default() }]).await
}

async fn is_handed_off(inbox: &Inbox, Arrival { source, event_id, .. }: &Arrival) -> Result<bool> {
    Ok(repo::claims::handed_off(&inbox.table, source, &[event_id], inbox.clock.now())
        .await?
        .iter()
        .all(Option::is_some))
}

/// Compares `version` with what was handed off under the claim `first`, and stores it if that has none.
pub(crate) async fn note_version(inbox: &Inbox, first: Claim, version: &ItemVersion) -> Result<Compared> {
    let compared = version.compare(first.version.as_ref(), first.holds_until - DEDUPE_WINDOW);
    if compared == Compared::Unversioned {
        repo::claims::settle_claim(&inbox.table, &Claim { version: Some(version.clone()), ..first }).await?;
    }
    Ok(compared)
}

/// Runs `send` under a claim on the event's id.
async fn once(inbox: &Inbox, handing: &Handing<'_>, send: impl Future<Output = Result<()>>) -> Result<HandOff> {
    let arrival = &handing.arrival;
    let Arrival { source, event_id, .. } = arrival;
    let claim = |done, holds_for: Duration| Claim {
        source: source.clone(),
        event: event_id.clone(),
        done,
        holds_until: inbox.clock.now() + holds_for,
        version: handing.version.clone(),
    };
    let mut waits = WAITS_MS.iter();
    let held = loop {
        if let Some(held) = repo::claims::claim(&inbox.table, &claim(false, CLAIM), inbox.clock.now()).await? {
            break held;
        }
        if is_handed_off(inbox, arrival).await? {
            return Ok(HandOff::Duplicate);
        }
        let Some(wait) = waits.next() else { return Ok(HandOff::InFlight) };
        tokio::time::sleep(Duration::from_millis(*wait)).await;
    };
    if let Err(error) = send.await {
        // So that the retry need not wait for the claim to expire, which it does in any case.
        _ = inbox.table.replace(&held, &claim(false, Duration::ZERO)).await;
        return Err(error);
    }
    // The event is on the queue. An error now would only call for the copy that makes a duplicate.
    let mut settled = claim(true, DEDUPE_WINDOW);
    // An item can be updated years later. Under its first id again, the consumer would skip that as a copy.
    if arrival.via == Via::Poll && matches!(handing.version, Some(ItemVersion::UpdatedAt(_))) {
        settled.holds_until = Time::MAX;
    }
    if let Err(error) = repo::claims::settle_claim(&inbox.table, &settled).await {
        tracing::warn!(%source, event = %event_id, %error, "a later copy will not be seen as one");
    }
    Ok(HandOff::New)
}

/// The log comes after the queue and cannot fail a hand-off, since some vendors never try again.
async fn log_or_warn(inbox: &Inbox, handing: &Handing<'_>, kept: Option<KeptBody>) {
    let logged = tokio::time::timeout(LOG_TIMEOUT, log(inbox, handing, kept)).await;
    if let Err(error) = logged.map_err(Error::during("write the inbound log")).flatten() {
        let Arrival { source, event_id, .. } = &handing.arrival;
        tracing::error!(%source, event = %event_id, %error, "an event was handed on, but is not in the log");
        inbox.metrics.count("Faults", 1);
    }
}

async fn log(inbox: &Inbox, Handing { arrival, body, keep, .. }: &Handing<'_>, kept: Option<KeptBody>) -> Result<()> {
    if keep.is_zero() {
        return Ok(());
    }
    let body = match kept {
        Some(kept) => LoggedBody::Kept(kept),
        None => match payload::compress_bytes(body)? {
            bytes if bytes.len() <= PART_BYTES => LoggedBody::Compressed(bytes),
            bytes => LoggedBody::Kept(bodies::keep(inbox, &bytes, *keep).await?),
        },
    };
    let record = InboundRecord { arrival: arrival.clone(), body, until: arrival.received_at + *keep };
    repo::inbound_log::store(&inbox.table, &record, fresh::seq(arrival.received_at)).await
}
