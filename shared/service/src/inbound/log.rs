//! Reading the inbound log, and replaying from it.

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use futures::future::try_join_all;
use surehook_core::inbound::log::{LoggedBody, is_shown};
use surehook_core::inbound::polling::Checkpoint;
use surehook_core::inbound::refusals::RefusedRequest;
use surehook_core::inbound::sources::{ListedSource, retention_of};
use surehook_core::inbound::work::{Arrival, ReceivedId, WorkMessage};
use surehook_core::value::ids::{Seq, SourceName};
use surehook_store::secret_source::RECHECK_CACHE_AGE;
use surehook_store::table::item::Stored;
use surehook_store::{payload, repo};

use crate::failure::{Failure, Result};
use crate::inbound::inbox::Inbox;
use crate::inbound::{bodies, hand_off, sources};
use crate::paging::ListPage;

/// A page of a source's events, newest first and without their headers.
pub(crate) type InboundPage = ListPage<Arrival, Seq>;

/// A source's settings, and how it is doing.
pub struct SourceStatus {
    pub name: String,
    pub source: ListedSource,
    /// Where the source's poll stands. `None` until its first poll.
    pub checkpoint: Option<Checkpoint>,
    /// Why the source cannot be used as it is written. `None` if it can.
    pub problem: Option<String>,
}

/// Returns the status of every source, in the order of their names.
#[boxed]
pub async fn statuses(inbox: &Inbox) -> Result<Vec<SourceStatus>> {
    let in_force = sources::active(inbox, RECHECK_CACHE_AGE).await?;
    let statuses = in_force.file.all().into_iter().map(async |listed| match listed {
        Ok((name, source)) => {
            let checkpoint = if source.poll.is_some() {
                repo::claims::checkpoint(&inbox.table, &name).await?.map(Stored::into_inner)
            } else {
                None
            };
            let problem =
                in_force.problem_of(name.as_str()).map(|why| format!("{why}; its last good version stays in force"));
            Ok(SourceStatus { name: name.to_string(), source: Ok(source), checkpoint, problem })
        }
        Err(mistake) => Ok(SourceStatus {
            name: mistake.name.clone(),
            problem: Some(mistake.to_string()),
            source: Err(mistake),
            checkpoint: None,
        }),
    });
    try_join_all(statuses.collect::<Vec<_>>()).await
}

/// Returns up to `limit` of the source's logged events, starting after `cursor`.
#[boxed]
pub async fn events(inbox: &Inbox, source: &SourceName, cursor: Option<&Seq>, limit: usize) -> Result<InboundPage> {
    let retention = source_retention(inbox, source).await?;
    let now = inbox.clock.now();
    let mut entries = repo::inbound_log::list(&inbox.table, source, now - retention, cursor)
        .in_pages_of(limit + 1)
        .take(limit + 1)
        .await?;

    let next = (entries.len() > limit).then(|| entries[limit - 1].position.clone());
    entries.truncate(limit);
    entries.retain(|entry| is_shown(&entry.arrival, entry.until, retention, now));
    Ok(ListPage { items: entries.into_iter().map(|entry| entry.into_inner().arrival).collect(), next })
}

/// Returns a logged event as the JSON of its work message.
#[boxed]
pub async fn event(inbox: &Inbox, source: &SourceName, id: &ReceivedId) -> Result<String> {
    Ok(message_from_log(inbox, source, id, false).await?.1)
}

/// Puts the event on the work queue again.
#[boxed]
pub async fn replay(inbox: &Inbox, source: &SourceName, id: &ReceivedId) -> Result<Arrival> {
    let (arrival, message) = message_from_log(inbox, source, id, true).await?;
    hand_off::send(&arrival, message, &*inbox.work).await?;
    tracing::info!(%source, event = %id, "replayed");
    Ok(arrival)
}

/// Returns the source's latest refused requests, newest first.
#[boxed]
pub async fn refusals(inbox: &Inbox, source: &SourceName) -> Result<Vec<RefusedRequest>> {
    let retention = source_retention(inbox, source).await?;
    let now = inbox.clock.now();
    let kinds = repo::inbound_log::refusals(&inbox.table, source).await?.into_iter().filter(|kind| now < kind.until);

    let mut refusals: Vec<RefusedRequest> = kinds.flat_map(|kind| kind.into_inner().latest).collect();
    refusals.retain(|refusal| now < refusal.at + retention);
    refusals.sort_by_key(|refusal| refusal.at);
    refusals.reverse();
    Ok(refusals)
}

async fn source_retention(inbox: &Inbox, source: &SourceName) -> Result<Duration> {
    let listed = sources::get(inbox, source, RECHECK_CACHE_AGE).await?;
    listed.as_ref().map(retention_of).ok_or_else(|| Failure::NoSource(source.clone()))
}

/// Rebuilds the work message of a logged event. If the body does not fit the message and is not yet stored apart, this
/// stores it.
async fn message_from_log(
    inbox: &Inbox,
    source: &SourceName,
    id: &ReceivedId,
    replayed: bool,
) -> Result<(Arrival, String)> {
    let retention = source_retention(inbox, source).await?;
    let record = repo::inbound_log::get(&inbox.table, source, id).await?;
    let record = record.filter(|record| is_shown(&record.arrival, record.until, retention, inbox.clock.now()));
    let record = record.ok_or_else(|| Failure::NotReceived(id.clone()))?;

    let mut message = WorkMessage::new(&record.arrival);
    message.replayed = replayed;
    let (compressed, kept) = match record.body {
        LoggedBody::Compressed(bytes) => (bytes, None),
        LoggedBody::Kept(kept) => (repo::bodies::read(&inbox.table, &kept).await?, Some(kept)),
    };
    let text = match (message.with_inline_body(&payload::decompress_body(&compressed)?), kept) {
        (Some(text), _) => text,
        (None, Some(kept)) => bodies::message_with_link(inbox, &message, &kept)?,
        // The body only just fitted the first message, and `replayed` makes this message longer.
        (None, None) => {
            let kept = bodies::store(inbox, &compressed, Duration::ZERO).await?;
            bodies::message_with_link(inbox, &message, &kept)?
        }
    };
    Ok((record.arrival, text))
}
