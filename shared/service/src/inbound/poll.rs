//! Polling: walks each source's feed, and passes its items through the receiver's dedupe.
//!
//! A walk's place is saved after each page, and the mark moves only at its end. Whatever stops a
//! walk, the next invocation goes on from the last page that was wholly processed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use serde::Serialize;
use serde_json::value::RawValue;
use surehook_core::inbound::feed_page::FetchedPage;
use surehook_core::inbound::feed_page::items::{Compared, ItemVersion};
use surehook_core::inbound::poll::Poll;
use surehook_core::inbound::polling::{Checkpoint, digest_id};
use surehook_core::inbound::source::Source;
use surehook_core::inbound::sources::{InForce, Mistake};
use surehook_core::inbound::work::{Arrival, DEAD_LETTER_BYTES, ReceivedId, Via};
use surehook_core::value::ids::SourceName;
use surehook_core::value::time::{Time, days};
use surehook_store::clock::Deadline;
use surehook_store::error::{Error, Result};
use surehook_store::queue::Queue;
use surehook_store::repo;
use surehook_store::secret_source::SUSPECT_AGE;
use surehook_store::table::item::Stored;

use crate::inbound::hand_off::{HandOff, Handing};
use crate::inbound::inbox::Inbox;
use crate::inbound::{hand_off, sources};

/// So that a feed of endless pages does not use up every invocation.
const MAX_PAGES: usize = 2000;
const AT_ONCE: usize = 20;

/// The way to sources' feeds.
#[async_trait]
pub trait Feeds: Send + Sync {
    /// The page that `mark` stands before.
    async fn fetch(&self, poll: &Poll, mark: &Checkpoint, now: Time) -> Result<FetchedPage, FeedFailure>;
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

/// An item of a page, with the id that it is handed on under.
struct PolledItem<'a> {
    json: &'a RawValue,
    event_id: ReceivedId,
    version: Option<ItemVersion>,
    /// Why it is a dead letter, if it is one.
    error: Option<String>,
}

impl<'a> PolledItem<'a> {
    fn new(poll: &Poll, json: &'a RawValue) -> Self {
        match poll.id_of(json) {
            Ok(event_id) => Self { json, event_id, version: poll.version_of(json), error: None },
            Err(why) => Self { json, event_id: digest_id(json), version: None, error: Some(why.0) },
        }
    }
}

/// What one invocation did for one source.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PollReport {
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

/// `None` if its name is the mistake.
fn report_of(mistake: &Mistake) -> Option<(SourceName, PollReport)> {
    Some((mistake.name.parse().ok()?, PollReport { error: Some(mistake.to_string()), ..PollReport::default() }))
}

impl Polling<'_> {
    /// An error is a fault of ours. It comes only after every source has had its turn.
    pub async fn poll(&self, deadline: Deadline) -> Result<BTreeMap<SourceName, PollReport>> {
        let (mut polled, mut reports) = (Vec::new(), BTreeMap::new());
        for listed in self.read_sources().await?.file.all() {
            match listed {
                Ok((name, Source { poll: Some(poll), keep_days, .. })) => {
                    polled.push(Polled { name, poll, keep: days(keep_days) })
                }
                Ok(_) => {}
                Err(mistake) => reports.extend(report_of(&mistake)),
            }
        }
        for report in join_all(polled.iter().map(|source| self.poll_source(source, deadline)).collect::<Vec<_>>()).await
        {
            reports.extend([report?]);
        }
        Ok(reports)
    }

    /// Each poll reports what is wrong with the document, so that its alarm lasts until that is mended.
    async fn read_sources(&self) -> Result<Arc<InForce>> {
        let in_force = sources::in_force(self.inbox, SUSPECT_AGE).await;
        let problems = in_force.as_ref().map_or_else(|error| vec![error.to_string()], |in_force| in_force.problems());
        for error in &problems {
            tracing::warn!(error, "the sources have a mistake; a source's last good version is used if it has one");
        }
        self.inbox.metrics.count("SourcesBroken", problems.len() as u64);
        in_force
    }

    async fn poll_source(&self, polled: &Polled, deadline: Deadline) -> Result<(SourceName, PollReport)> {
        let (source, mut report) = (&polled.name, PollReport::default());
        let walked = self.walk(polled, deadline, &mut report).await;
        let PollReport { found, unusable, truncated, error, .. } = &report;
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

    async fn walk(&self, polled: &Polled, deadline: Deadline, report: &mut PollReport) -> Result<()> {
        let (Inbox { table, clock, .. }, Polled { name: source, poll, .. }) = (self.inbox, polled);
        let mut mark = self.mark(source, poll).await?;
        if mark.not_before.is_some_and(|time| clock.now() < time) {
            return Ok(());
        }
        report.truncated = poll.is_out_of_reach(&mark, clock.now());
        let mut empty_pages = 0;
        let mut has_idled = false;
        for _ in 0..MAX_PAGES {
            let (mut next, asked_at) = ((*mark).clone(), clock.now());
            next.fit_to(poll);
            match self.feeds.fetch(poll, &next, asked_at).await {
                Ok(fetched) => match poll.read(&fetched, &next) {
                    Ok(page) => {
                        report.pages += 1;
                        empty_pages = if page.items.is_empty() { empty_pages + 1 } else { 0 };
                        has_idled = page.most_in_a_row().is_some_and(|most| empty_pages >= most);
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
            if report.caught_up || report.error.is_some() || has_idled || deadline.has_passed() {
                break;
            }
        }
        Ok(())
    }

    /// The first is stored at once, so that it does not slide while the source is down.
    async fn mark(&self, source: &SourceName, poll: &Poll) -> Result<Stored<Checkpoint>> {
        let table = &self.inbox.table;
        if let Some(mark) = repo::claims::checkpoint(table, source).await? {
            return Ok(mark);
        }
        table.insert(&Checkpoint::first(source, poll, self.inbox.clock.now())).await?;
        repo::claims::checkpoint(table, source)
            .await?
            .ok_or_else(|| Error::new("store a mark", "it was deleted at once"))
    }

    /// False if an item is still being handed off by another, which may yet fail.
    async fn process(&self, polled: &Polled, page: &[&RawValue], report: &mut PollReport) -> Result<bool> {
        let mut items: Vec<PolledItem<'_>> = page.iter().map(|json| PolledItem::new(&polled.poll, json)).collect();
        let mut is_whole = true;
        while !items.is_empty() {
            let (unseen, mut again) = self.sort_out(polled, items).await?;
            let handed = self.hand_on_all(polled, &unseen).await?;
            for (item, handed) in unseen.into_iter().zip(handed) {
                match handed {
                    HandOff::New if item.error.is_some() => report.unusable += 1,
                    HandOff::New => report.found += 1,
                    // Its id was taken just now, perhaps by another state of it on this page.
                    HandOff::Duplicate if item.version.is_some() => again.push(item),
                    HandOff::Duplicate => {}
                    HandOff::InFlight => is_whole = false,
                }
            }
            items = again;
        }
        Ok(is_whole)
    }

    /// Gives the items whose ids are new, and the updates of known items under ids of their own.
    async fn sort_out<'i>(
        &self,
        polled: &Polled,
        items: Vec<PolledItem<'i>>,
    ) -> Result<(Vec<PolledItem<'i>>, Vec<PolledItem<'i>>)> {
        // Most have come as webhooks, and reading that costs a fifth of a refused claim.
        let ids: Vec<&ReceivedId> = items.iter().map(|item| &item.event_id).collect();
        let claims = repo::claims::handed_off(&self.inbox.table, &polled.name, &ids, self.inbox.clock.now()).await?;
        let mut unseen = Vec::new();
        let mut updates = Vec::new();
        for (item, claim) in items.into_iter().zip(claims) {
            let Some(first) = claim else {
                unseen.push(item);
                continue;
            };
            if let Some(version) = &item.version
                && hand_off::note_version(self.inbox, first, version).await? == Compared::Updated
            {
                updates.push(PolledItem { event_id: version.event_id(&item.event_id), version: None, ..item });
            }
        }
        Ok((unseen, updates))
    }

    async fn hand_on_all(&self, polled: &Polled, items: &[PolledItem<'_>]) -> Result<Vec<HandOff>> {
        let mut handed = Vec::new();
        for chunk in items.chunks(AT_ONCE) {
            // Each runs to its end, since one that is dropped after its message would be queued twice.
            for result in join_all(chunk.iter().map(|item| self.hand_on(polled, item)).collect::<Vec<_>>()).await {
                handed.push(result?);
            }
        }
        Ok(handed)
    }

    async fn hand_on(&self, polled: &Polled, item: &PolledItem<'_>) -> Result<HandOff> {
        let arrival = Arrival {
            source: polled.name.clone(),
            event_id: item.event_id.clone(),
            kind: polled.poll.kind_of(item.json),
            via: Via::Poll,
            received_at: self.inbox.clock.now(),
            headers: BTreeMap::new(),
        };
        let text = item.json.get();
        let (body, keep, queue): (_, _, &dyn Queue) = match item.error {
            None => (text, polled.keep, &*self.inbox.work),
            Some(_) => (&text[..text.floor_char_boundary(DEAD_LETTER_BYTES)], Duration::ZERO, self.dead_letters),
        };
        let (error, version) = (item.error.as_deref(), item.version.clone());
        hand_off::hand_on(
            self.inbox,
            &Handing { arrival, body: body.as_bytes(), is_deduped: true, keep, error, version },
            queue,
        )
        .await
    }
}
