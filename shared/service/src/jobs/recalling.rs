//! A slice of a recall: it finds the next hundred events or so, in one account or in many.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::event::FeedEntry;
use surehook_core::ids::{EventId, Seq};
use surehook_core::operator_job::{OperatorJob, Work};
use surehook_core::operator_notice::OperatorNotice;
use surehook_core::recall::{Events, Range, Recall};
use surehook_core::time::hours;
use surehook_store::Result;
use surehook_store::table::Stored;

use super::worker::Worker;
use crate::operator::recalling::{Named, Recalling};

const EVENTS: usize = 100;
const ACCOUNTS: usize = 50;
/// How many entries a slice reads, however few of them it takes.
const EXAMINED: usize = 2000;
/// A publish that was completed by its repeat stands later in the feed than its event's time.
const LATE_IN_FEED: Duration = hours(1);

/// What a slice has found.
#[derive(Default)]
struct Found {
    accounts: Vec<(Account, Vec<Named>)>,
    is_last: bool,
}

impl Worker {
    /// `recall` is the job's work. True if it can go on at once.
    pub(super) async fn recall(&self, stored: &Stored<OperatorJob>, mut recall: Recall) -> Result<bool> {
        let (mut job, by) = ((**stored).clone(), stored.signature());
        let (found, tag) = match &mut recall.events {
            Events::Range(range) => (self.find_in_range(&mut job, range, recall.expunge).await?, range.tag.as_ref()),
            Events::Ids { ids, done } => (self.find_by_id(&job, ids, done, &mut recall.not_found).await?, None),
        };
        let (services, by, dry_run) = (&self.services, by.as_str(), job.dry_run);
        let (erase, expunge) = (recall.erase, recall.expunge);
        let mut running = Vec::new();
        for (account, events) in &found.accounts {
            running.push(
                async move { Recalling { services, account, by, erase, expunge, dry_run, tag }.run(events).await },
            );
        }
        recall.matched += try_join_all(running).await?.into_iter().sum::<u64>();
        self.steered.fetch_add(1, Ordering::Relaxed);

        (job.work, job.due_at) = (Work::Recall(recall), Some(self.services.now()));
        if found.is_last {
            job.end_recall();
        }
        Ok(self.services.save_job(stored, &job).await? && !found.is_last)
    }

    async fn find_by_id(
        &self,
        job: &OperatorJob,
        ids: &[EventId],
        done: &mut usize,
        not_found: &mut Vec<EventId>,
    ) -> Result<Found> {
        let Some(account) = self.services.table.next_accounts(&job.accounts, 1).await?.pop() else {
            not_found.extend_from_slice(&ids[*done..]);
            return Ok(Found { is_last: true, ..Found::default() });
        };
        let some = &ids[*done..ids.len().min(*done + EVENTS)];
        let finding = some.iter().map(|id| self.services.events_with_id(&account, id));
        let events = try_join_all(finding.collect::<Vec<_>>()).await?;
        not_found.extend(some.iter().zip(&events).filter(|(_, events)| events.is_empty()).map(|(id, _)| id.clone()));
        *done += some.len();
        let events = events.into_iter().flatten().collect();
        Ok(Found { accounts: vec![(account.into_inner(), events)], is_last: *done == ids.len() })
    }

    /// Moves the job's place past the events that it returns.
    async fn find_in_range(&self, job: &mut OperatorJob, range: &mut Range, with_pings: bool) -> Result<Found> {
        let accounts = self.services.table.next_accounts(&job.accounts, ACCOUNTS).await?;
        let (mut found, mut taken, mut examined) = (Found { is_last: accounts.is_empty(), ..Found::default() }, 0, 0);
        for account in accounts.into_iter().map(Stored::into_inner) {
            let mut after = range.place.take().filter(|(id, _)| *id == account.id).map(|(_, position)| position);
            // Whoever recalls all that was published in some hour does not mean their own notices.
            let spares_notices =
                job.accounts.only.is_none() && self.services.settings.notice_account.as_ref() == Some(&account.id);
            let (mut events, mut has_more) = (Vec::new(), true);
            while has_more && taken + events.len() < EVENTS && examined < EXAMINED {
                let entries = self.next_entries(&account, range, after.as_ref()).await?;
                (has_more, examined) = (entries.len() == EVENTS, examined + entries.len());
                after = entries.last().map(|entry| entry.position.clone()).or(after);
                let is_spared = |entry: &FeedEntry| {
                    (entry.ping && !with_pings) || (spares_notices && OperatorNotice::has_type(&entry.kind))
                };
                let wanted =
                    entries.into_iter().filter(|entry| !is_spared(entry) && range.takes(&entry.event_seq, &entry.kind));
                let position = |entry: &FeedEntry| range.tag.is_none().then(|| entry.position.clone());
                events.extend(wanted.map(|entry| Named {
                    position: position(&entry),
                    id: entry.event,
                    seq: entry.event_seq,
                }));
            }
            taken += events.len();
            let id = account.id.clone();
            found.accounts.push((account, events));
            if has_more {
                range.place = after.map(|position| (id, position));
                break;
            }
            job.accounts.after = Some(id);
        }
        Ok(found)
    }

    /// The next page of the tag's list, or else of the feed. Only the last is short.
    async fn next_entries(&self, account: &Account, range: &Range, after: Option<&Seq>) -> Result<Vec<FeedEntry>> {
        let (table, tenant) = (&self.services.table, &account.tenant);
        Ok(match &range.tag {
            Some(tag) => {
                let entries =
                    table.tagged(tenant, tag, range.since, range.until, after).in_pages_of(EVENTS).take(EVENTS).await?;
                entries.into_iter().map(|entry| entry.into_inner().listed).collect()
            }
            None => {
                let until = range.until + LATE_IN_FEED;
                let entries =
                    table.feed_of(account, range.since, until, after).in_pages_of(EVENTS).take(EVENTS).await?;
                entries.into_iter().map(Stored::into_inner).collect()
            }
        })
    }
}
