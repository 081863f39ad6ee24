//! A webhook from start to end: find its source, verify it, hand it on.

use std::time::Duration;

use http::HeaderMap;
use serde_json::Value;
use surehook_core::inbound::request::InboundRequest;
use surehook_core::inbound::source::Source;
use surehook_core::inbound::sources::Mistake;
use surehook_core::inbound::verifying::{Rejection, VerifiedRequest};
use surehook_core::inbound::work::{Arrival, ReceivedId, Via};
use surehook_core::value::ids::SourceName;
use surehook_store::clock::{Clock, SystemClock};
use surehook_store::fresh;
use surehook_store::secret_source::{SUSPECT_AGE, USUAL_AGE};

use crate::inbound::hand_off::{HandOff, Handing};
use crate::inbound::inbox::Inbox;
use crate::inbound::{hand_off, sources};

pub struct Posted<'a> {
    pub source: &'a SourceName,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    /// With its query.
    pub path: &'a str,
}

pub enum Taken {
    /// It is on the work queue.
    Event { duplicate: bool, wants_empty_answer: bool },
    /// The vendor is checking the URL, and expects this answer.
    Challenge(Value),
}

#[derive(Debug, thiserror::Error)]
pub enum NotTaken {
    #[error("no source of that name takes webhooks; add it to the sources")]
    NoSource,
    /// Anyone can get this answer, so the mistake itself is told only to the admin key.
    #[error("the source {} has a mistake; `surehook sources list` names the field and the fix", .0.name)]
    Mistake(Mistake),
    #[error(transparent)]
    Unverified(Rejection),
    #[error("{0}; the URL is signed too, so set the source's `url` if the vendor was given another")]
    UnverifiedUrl(Rejection),
    #[error("a copy of this event is being handed off; try again")]
    InFlight,
    #[error(transparent)]
    Fault(#[from] surehook_store::error::Error),
}

pub async fn webhook(inbox: &Inbox, posted: &Posted<'_>) -> Result<Taken, NotTaken> {
    // The source, or its secret, may be newer than what was last read.
    let (accepted, source) = match verify(inbox, posted, USUAL_AGE).await {
        Err(_) => verify(inbox, posted, SUSPECT_AGE).await?,
        Ok(verified) => verified,
    };
    let facts = match accepted {
        VerifiedRequest::Challenge(answer) => return Ok(Taken::Challenge(answer)),
        VerifiedRequest::Event(facts) => facts,
    };
    let (now, is_deduped) = (inbox.clock.now(), facts.id.is_some());
    let arrival = Arrival {
        source: posted.source.clone(),
        event_id: facts.id.unwrap_or_else(|| ReceivedId::generated(&fresh::seq(now))),
        kind: facts.kind,
        via: Via::Webhook,
        received_at: now,
        headers: facts.headers,
    };
    // So that a poll can tell an update from the state that this webhook brings.
    let version = source.poll.as_ref().and_then(|poll| poll.version_of(serde_json::from_slice(posted.body).ok()?));
    let handing = Handing { arrival, body: posted.body, is_deduped, keep: source.keep(), error: None, version };
    let duplicate = match hand_off::hand_on(inbox, &handing, &*inbox.work).await? {
        HandOff::InFlight => return Err(NotTaken::InFlight),
        handed => handed == HandOff::Duplicate,
    };
    inbox.metrics.count(if duplicate { "Duplicates" } else { "Received" }, 1);
    let Arrival { source, event_id, kind, .. } = &handing.arrival;
    tracing::info!(%source, event = %event_id, r#type = kind, duplicate, "received");
    Ok(Taken::Event { duplicate, wants_empty_answer: facts.wants_empty_answer })
}

async fn verify(inbox: &Inbox, posted: &Posted<'_>, max_age: Duration) -> Result<(VerifiedRequest, Source), NotTaken> {
    let source =
        sources::get(inbox, posted.source, max_age).await?.ok_or(NotTaken::NoSource)?.map_err(NotTaken::Mistake)?;
    let verifier = source.verifier.as_ref().ok_or(NotTaken::NoSource)?;
    let url = match &source.url {
        None if verifier.signs_url() => inbox.url_of(posted.path)?,
        given => given.clone().unwrap_or_default(),
    };
    // The sender's clock is never the moved one.
    let request = InboundRequest { headers: posted.headers, body: posted.body, url: &url };
    match verifier.accept(&request, SystemClock.now().unix_seconds()) {
        Ok(accepted) => Ok((accepted, source)),
        Err(why @ Rejection::Mismatch) if verifier.signs_url() => Err(NotTaken::UnverifiedUrl(why)),
        Err(why) => Err(NotTaken::Unverified(why)),
    }
}
