//! Polling: walks each source's feed, and passes its items through the receiver's dedupe.
//!
//! A walk's place is saved after each page, and the mark moves only at its end. Whatever stops a
//! walk, the next invocation goes on from the last page that was wholly processed.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use serde::Serialize;
use serde_json::value::RawValue;
use surehook_core::ids::SourceName;
use surehook_core::polling::{Fetched, Mark, digest_id};
use surehook_core::sources::{Mistake, Poll, Source};
use surehook_core::time::{Time, days};
use surehook_core::work::{Arrival, DEAD_LETTER_BYTES, ReceivedId, Via};
use surehook_store::clock::Deadline;
use surehook_store::queue::Queue;
use surehook_store::secret_source::SUSPECT_AGE;
use surehook_store::table::Stored;
use surehook_store::{Error, Result};

use crate::inbox::{HandOff, Handing, Inbox};

/// So that a feed of endless empty pages does not use up every invocation.
const MAX_PAGES: usize = 2000;
/// After so many empty pages in a row that each link to another, the walk waits for the next poll.
const MAX_EMPTY_LINKS: usize = 10;
const AT_ONCE: usize = 20;

/// The way to sources' feeds.
#[async_trait]
pub trait Feeds: Send + Sync {
    /// The page that `mark` stands before.
    async fn fetch(&self, poll: &Poll, mark: &Mark, now: Time) -> Result<Fetched, FeedFailure>;
}

/// A fault of the source.
pub struct FeedFailure {
    pub why: String,
    pub wait: Option<Duration>,
    /// Cursors expire, and asking with that one again would then fail for ever.
    pub spoils_cursor: bool,
}

pub struct Polling<'a> {
    pub inbox: &'a Inbox,
    pub dead_letters: &'a dyn Queue,
    pub feeds: &'a dyn Feeds,
}

struct Polled {
    name: SourceName,
    poll: Poll,
    /// How long its log is kept.
    keep: Duration,
}

/// What one invocation did for one source.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Events that no webhook had brought.
    pub found: u64,
    pub unusable: u64,
    pub pages: u64,
    /// The feed no longer reaches back to the mark, so events may be gone for good.
    pub truncated: bool,
    /// Whether the walk reached the end, and the mark moved.
    pub caught_up: bool,
    /// What the source did wrong, if anything.
    pub error: Option<String>,
}

impl Polling<'_> {
    /// An error is a fault of ours. It comes only after every source has had its turn.
    pub async fn poll(&self, deadline: Deadline) -> Result<BTreeMap<SourceName, Report>> {
        let (mut polled, mut reports) = (Vec::new(), BTreeMap::new());
        for listed in self.inbox.with_source_file(SUSPECT_AGE, |file| file.all()).await? {
            match listed {
                Ok((name, Source { poll: Some(poll), keep_days, .. })) => {
                    polled.push(Polled { name, poll, keep: days(keep_days) })
                }
                Ok(_) => {}
                Err(mistake) => reports.extend(self.report_mistake(&mistake)),
            }
        }
        for report in join_all(polled.iter().map(|source| self.poll_source(source, deadline)).collect::<Vec<_>>()).await
        {
            reports.extend([report?]);
        }
        Ok(reports)
    }

    /// It may be a source that should be polled, so it counts as a failed poll.
    fn report_mistake(&self, mistake: &Mistake) -> Option<(SourceName, Report)> {
        tracing::warn!(error = %mistake, "a source has a mistake, and is left out");
        self.inbox.metrics.count("PollFailed", 1);
        Some((mistake.name.parse().ok()?, Report { error: Some(mistake.to_string()), ..Report::default() }))
    }

    async fn poll_source(&self, polled: &Polled, deadline: Deadline) -> Result<(SourceName, Report)> {
        let (source, mut report) = (&polled.name, Report::default());
        let walked = self.walk(polled, deadline, &mut report).await;
        let Report { found, unusable, truncated, error, .. } = &report;
        let metrics = &self.inbox.metrics;
        metrics.count("FoundByPoll", *found);
        metrics.count("FeedTruncated", (*truncated).into());
        metrics.count("PollFailed", error.is_some().into());
        if *truncated || error.is_some() || *unusable > 0 {
            tracing::warn!(%source, found, unusable, truncated, error, "polled");
        } else if *found > 0 {
            tracing::info!(%source, found, "polled");
        }
        walked.map(|()| (source.clone(), report))
    }

    async fn walk(&self, polled: &Polled, deadline: Deadline, report: &mut Report) -> Result<()> {
        let (Inbox { table, clock, .. }, Polled { name: source, poll, .. }) = (self.inbox, polled);
        let mut mark = self.mark(source, poll).await?;
        if mark.not_before.is_some_and(|time| clock.now() < time) {
            return Ok(());
        }
        report.truncated = poll.is_out_of_reach(&mark, clock.now());
        let mut empty_links = 0;
        for _ in 0..MAX_PAGES {
            let (mut next, asked_at) = ((*mark).clone(), clock.now());
            next.fit_to(poll);
            match self.feeds.fetch(poll, &next, asked_at).await {
                Ok(fetched) => match poll.read(&fetched) {
                    Ok(page) => {
                        report.pages += 1;
                        empty_links = if page.is_empty_with_link() { empty_links + 1 } else { 0 };
                        report.truncated |= page.truncated;
                        if !self.process(polled, &page.items, report).await? {
                            return Ok(());
                        }
                        report.error = next.pass(page, poll, asked_at).err().map(|why| why.0);
                    }
                    Err(why) => report.error = Some(why.0),
                },
                Err(FeedFailure { why, wait, spoils_cursor }) => {
                    next.not_before = wait.map(|wait| clock.now() + wait);
                    next.walk.take_if(|_| spoils_cursor);
                    report.error = Some(why);
                }
            }
            next.error = report.error.clone();
            // If another invocation has saved meanwhile, the walk is that one's.
            let Some(saved) = table.replace(&mark, &next).await? else { break };
            mark = saved;
            report.caught_up = report.error.is_none() && mark.walk.is_none();
            if report.caught_up || report.error.is_some() || empty_links == MAX_EMPTY_LINKS || deadline.has_passed() {
                break;
            }
        }
        Ok(())
    }

    /// The first is stored at once, so that it does not slide while the source is down.
    async fn mark(&self, source: &SourceName, poll: &Poll) -> Result<Stored<Mark>> {
        let table = &self.inbox.table;
        if let Some(mark) = table.mark(source).await? {
            return Ok(mark);
        }
        table.insert(&Mark::first(source, poll, self.inbox.clock.now())).await?;
        table.mark(source).await?.ok_or_else(|| Error::new("store a mark", "it was deleted at once"))
    }

    /// False if an item is still being handed off by another, which may yet fail.
    async fn process(
        &self,
        Polled { name: source, poll, keep }: &Polled,
        items: &[&RawValue],
        report: &mut Report,
    ) -> Result<bool> {
        let identify =
            |item: &&RawValue| poll.id_of(item).map_or_else(|why| (digest_id(item), Some(why.0)), |id| (id, None));
        let ids: Vec<(ReceivedId, Option<String>)> = items.iter().map(identify).collect();
        // Most have come as webhooks, and reading that costs a fifth of a refused claim.
        let wanted: Vec<&ReceivedId> = ids.iter().map(|(id, _)| id).collect();
        let seen = self.inbox.table.handed_off(source, &wanted, self.inbox.clock.now()).await?;
        let mut unseen = Vec::new();
        for ((item, (event_id, error)), _) in items.iter().zip(&ids).zip(seen).filter(|(_, seen)| !seen) {
            let (event_id, kind, headers) = (event_id.clone(), poll.kind_of(item), BTreeMap::new());
            let arrival = Arrival {
                source: source.clone(),
                event_id,
                kind,
                via: Via::Poll,
                received_at: self.inbox.clock.now(),
                headers,
            };
            let (body, keep) = match error {
                None => (item.get(), *keep),
                Some(_) => (&item.get()[..item.get().floor_char_boundary(DEAD_LETTER_BYTES)], Duration::ZERO),
            };
            unseen.push(Handing { arrival, body: body.as_bytes(), is_deduped: true, keep, error: error.as_deref() });
        }
        let mut is_whole = true;
        for chunk in unseen.chunks(AT_ONCE) {
            let queue_for = |work: &Handing| if work.error.is_some() { self.dead_letters } else { &*self.inbox.work };
            let handing: Vec<_> = chunk.iter().map(|work| self.inbox.hand_on(work, queue_for(work))).collect();
            for (work, handed) in chunk.iter().zip(join_all(handing).await) {
                match handed? {
                    HandOff::New if work.error.is_some() => report.unusable += 1,
                    HandOff::New => report.found += 1,
                    HandOff::Duplicate => {}
                    HandOff::InFlight => is_whole = false,
                }
            }
        }
        Ok(is_whole)
    }
}
