//! Reading the inbound log, and replaying from it.

use std::time::Duration;

use futures::future::try_join_all;
use surehook_core::inbound::log::{LoggedBody, is_shown};
use surehook_core::inbound::polling::Checkpoint;
use surehook_core::inbound::refusals::RefusedRequest;
use surehook_core::inbound::sources::{ListedSource, keep_of};
use surehook_core::inbound::work::{Arrival, ReceivedId, WorkMessage};
use surehook_core::value::ids::{Seq, SourceName};
use surehook_store::secret_source::SUSPECT_AGE;
use surehook_store::table::item::Stored;
use surehook_store::{payload, repo};

use crate::failure::{Failure, Result};
use crate::inbound::inbox::Inbox;
use crate::inbound::{bodies, hand_off, sources};
use crate::paging::Page;

/// Newest first, without their headers.
pub(crate) type InboundPage = Page<Arrival, Seq>;

pub struct SourceStatus {
    pub name: String,
    pub source: ListedSource,
    /// `None` until its first poll.
    pub mark: Option<Checkpoint>,
    /// Why it is not used as it is written, if it is not.
    pub problem: Option<String>,
}

pub async fn statuses(inbox: &Inbox) -> Result<Vec<SourceStatus>> {
    let in_force = sources::in_force(inbox, SUSPECT_AGE).await?;
    let statuses = in_force.file.all().into_iter().map(async |listed| match listed {
        Ok((name, source)) => {
            let mark = if source.poll.is_some() {
                repo::claims::checkpoint(&inbox.table, &name).await?.map(Stored::into_inner)
            } else {
                None
            };
            let problem =
                in_force.problem_of(name.as_str()).map(|why| format!("{why}; its last good version stays in force"));
            Ok(SourceStatus { name: name.to_string(), source: Ok(source), mark, problem })
        }
        Err(mistake) => Ok(SourceStatus {
            name: mistake.name.clone(),
            problem: Some(mistake.to_string()),
            source: Err(mistake),
            mark: None,
        }),
    });
    try_join_all(statuses.collect::<Vec<_>>()).await
}

pub async fn events(inbox: &Inbox, source: &SourceName, cursor: Option<&Seq>, limit: usize) -> Result<InboundPage> {
    let (keep, now) = (retention_of(inbox, source).await?, inbox.clock.now());
    let mut entries = repo::inbound_log::list(&inbox.table, source, now - keep, cursor)
        .in_pages_of(limit + 1)
        .take(limit + 1)
        .await?;
    let next = (entries.len() > limit).then(|| entries[limit - 1].position.clone());
    entries.truncate(limit);
    entries.retain(|entry| is_shown(&entry.arrival, entry.until, keep, now));
    Ok(Page { items: entries.into_iter().map(|entry| entry.into_inner().arrival).collect(), next })
}

/// The event as a work message.
pub async fn event(inbox: &Inbox, source: &SourceName, id: &ReceivedId) -> Result<String> {
    Ok(message_from_log(inbox, source, id, false).await?.1)
}

/// Puts the event on the work queue again.
pub async fn replay(inbox: &Inbox, source: &SourceName, id: &ReceivedId) -> Result<Arrival> {
    let (arrival, message) = message_from_log(inbox, source, id, true).await?;
    hand_off::send(&arrival, message, &*inbox.work).await?;
    tracing::info!(%source, event = %id, "replayed");
    Ok(arrival)
}

/// Newest first.
pub async fn refusals(inbox: &Inbox, source: &SourceName) -> Result<Vec<RefusedRequest>> {
    let (keep, now) = (retention_of(inbox, source).await?, inbox.clock.now());
    let kinds = repo::inbound_log::refusals(&inbox.table, source).await?.into_iter().filter(|kind| now < kind.until);
    let mut refusals: Vec<RefusedRequest> = kinds.flat_map(|kind| kind.into_inner().latest).collect();
    refusals.retain(|refusal| now < refusal.at + keep);
    refusals.sort_by_key(|refusal| refusal.at);
    refusals.reverse();
    Ok(refusals)
}

async fn retention_of(inbox: &Inbox, source: &SourceName) -> Result<Duration> {
    let listed = sources::get(inbox, source, SUSPECT_AGE).await?;
    listed.as_ref().map(keep_of).ok_or_else(|| Failure::NoSource(source.clone()))
}

async fn message_from_log(
    inbox: &Inbox,
    source: &SourceName,
    id: &ReceivedId,
    replayed: bool,
) -> Result<(Arrival, String)> {
    let (keep, record) = (retention_of(inbox, source).await?, repo::inbound_log::get(&inbox.table, source, id).await?);
    let record = record.filter(|record| is_shown(&record.arrival, record.until, keep, inbox.clock.now()));
    let record = record.ok_or_else(|| Failure::NotReceived(id.clone()))?;
    let mut message = WorkMessage::about(&record.arrival);
    message.replayed = replayed;
    let (compressed, kept) = match record.body {
        LoggedBody::Compressed(bytes) => (bytes, None),
        LoggedBody::Kept(kept) => (repo::bodies::read(&inbox.table, &kept).await?, Some(kept)),
    };
    let text = match (message.holding(&payload::decompress_body(&compressed)?), kept) {
        (Some(text), _) => text,
        (None, Some(kept)) => bodies::message_with_link(inbox, &message, &kept)?,
        // It only just fitted, and `replayed` makes the message longer.
        (None, None) => {
            bodies::message_with_link(inbox, &message, &bodies::keep(inbox, &compressed, Duration::ZERO).await?)?
        }
    };
    Ok((record.arrival, text))
}
