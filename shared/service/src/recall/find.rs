//! Finds the next events that a recall means, and moves the recall's place past them.
//!
//! A recall by tag reads the tag's list, which has every stored event with that tag. Any other recall of a range reads
//! the feed, and then the logs. Those lead to the events whose publish was cut off before it reached the feed.

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::FeedEntry;
use surehook_core::job::operator_job::{AccountCursor, OperatorJob};
use surehook_core::recall::rule::RecallRule;
use surehook_core::recall::{LogPlace, RecallRange};
use surehook_core::timing::STRAGGLERS;
use surehook_core::value::ids::{EventId, Seq};
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::recall;
use crate::recall::apply::{FoundBy, FoundEvent};

const EVENTS: usize = 100;
const ACCOUNTS: usize = 50;
/// How many entries and rows a slice reads, however few of them it takes.
const EXAMINED: usize = 2000;
/// What a query counts for at least, so that a slice passes over only so many empty logs.
const A_QUERY: usize = 10;

pub(crate) struct Finder<'a> {
    cx: &'a Context,
    job: &'a OperatorJob,
    rule: RecallRule,
    accounts: &'a mut AccountCursor,
    taken: usize,
    examined: usize,
    pub found: Vec<(Account, Vec<FoundEvent>)>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(
        cx: &'a Context,
        job: &'a OperatorJob,
        rule: RecallRule,
        accounts: &'a mut AccountCursor,
    ) -> Self {
        Self { cx, job, rule, accounts, taken: 0, examined: 0, found: Vec::new() }
    }

    /// True if these are the last.
    pub(crate) async fn find_by_id(
        &mut self,
        ids: &[EventId],
        done: &mut usize,
        not_found: &mut Vec<EventId>,
    ) -> Result<bool> {
        let Some(account) = repo::accounts::next_for_job(&self.cx.table, self.accounts, 1).await?.pop() else {
            not_found.extend_from_slice(&ids[*done..]);
            return Ok(true);
        };
        let some = &ids[*done..ids.len().min(*done + EVENTS)];
        let finding = some.iter().map(|id| recall::events_with_id(self.cx, &account, id));
        let events = try_join_all(finding.collect::<Vec<_>>()).await?;
        not_found.extend(some.iter().zip(&events).filter(|(_, events)| events.is_empty()).map(|(id, _)| id.clone()));
        *done += some.len();
        self.found.push((account.into_inner(), events.into_iter().flatten().collect()));
        Ok(*done == ids.len())
    }

    /// True if there were no more accounts. It has then found nothing.
    pub(crate) async fn find_in_range(&mut self, range: &mut RecallRange) -> Result<bool> {
        let accounts = repo::accounts::next_for_job(&self.cx.table, self.accounts, ACCOUNTS).await?;
        let is_last = accounts.is_empty();
        for account in accounts.into_iter().map(Stored::into_inner) {
            range.place.take_if(|(id, _)| *id != account.id);
            range.log.take_if(|(id, _)| *id != account.id);
            let mut events = Vec::new();
            let is_done = self.find_in_account(&account, range, &mut events).await?;
            let id = account.id.clone();
            self.found.push((account, events));
            if !is_done {
                break;
            }
            (range.place, range.log) = (None, None);
            self.accounts.after = Some(id);
        }
        Ok(is_last)
    }

    /// False if the slice is full before the account is done.
    async fn find_in_account(
        &mut self,
        account: &Account,
        range: &mut RecallRange,
        events: &mut Vec<FoundEvent>,
    ) -> Result<bool> {
        while range.log.is_none() {
            if self.is_full() {
                return Ok(false);
            }
            let entries = self.next_entries(account, range).await?;
            if let Some(last) = entries.last() {
                range.place = Some((account.id.clone(), last.position.clone()));
            }
            let meant = entries.iter().filter(|entry| self.rule.means_if_tagged(&account.id, *entry));
            let found = |entry: &FeedEntry| match range.tag {
                Some(_) => FoundBy::ByIdOrTag,
                None => FoundBy::InFeed(entry.position.clone()),
            };
            let named = meant.map(|entry| FoundEvent {
                id: entry.event.clone(),
                seq: entry.event_seq.clone(),
                found: found(entry),
            });
            self.take(named.collect(), entries.len(), events);
            if entries.len() < EVENTS {
                range.log = Some((account.id.clone(), LogPlace::default()));
            }
        }
        if range.tag.is_some() || account.subscription_count == 0 {
            return Ok(true);
        }
        self.find_in_logs(account, range, events).await
    }

    async fn find_in_logs(
        &mut self,
        account: &Account,
        range: &mut RecallRange,
        events: &mut Vec<FoundEvent>,
    ) -> Result<bool> {
        let table = &self.cx.table;
        let subscriptions = repo::subscriptions::list_readable(table, &account.tenant).await?;
        while let Some((_, place)) = &mut range.log {
            if self.is_full() {
                return Ok(false);
            }
            let (rows, next) =
                repo::deliveries::next_in_logs(table, &subscriptions, place, (range.since, range.until)).await?;
            // A replay's row is of an event that some first delivery, or the feed, leads to.
            let is_meant = |row: &&Delivery| row.request.is_none() && self.rule.means_if_tagged(&account.id, *row);
            let meant: Vec<&Delivery> = rows.iter().map(|row| &**row).filter(is_meant).collect();
            let name = |row: &Delivery| FoundEvent {
                id: row.event.clone(),
                seq: row.event_seq.clone(),
                found: FoundBy::InLog(row.id.subscription.clone()),
            };
            self.take(
                repo::feed::with_unlisted_events(table, &meant).await?.into_iter().map(name).collect(),
                rows.len(),
                events,
            );
            range.log = next.map(|next| (account.id.clone(), next));
        }
        Ok(true)
    }

    /// The next page of the tag's list, or else of the feed. Only the last is short.
    async fn next_entries(&self, account: &Account, range: &RecallRange) -> Result<Vec<FeedEntry>> {
        let table = &self.cx.table;
        let after: Option<&Seq> = range.place.as_ref().map(|(_, position)| position);
        let since = if self.job.is_in_last_look() { range.since.max(self.job.settled_until()) } else { range.since };
        Ok(match &range.tag {
            Some(tag) => {
                let query = repo::tags::list(table, &account.tenant, tag, since, range.until, after);
                let entries = query.in_pages_of(EVENTS).take(EVENTS).await?;
                entries.into_iter().map(|entry| entry.into_inner().listed).collect()
            }
            None => {
                // A publish that is completed late stands in the feed at that time. One that is completed later
                // still has met the recall's rule.
                let query = repo::feed::list(table, account, since, self.job.id.time() + STRAGGLERS, after);
                query.in_pages_of(EVENTS).take(EVENTS).await?.into_iter().map(Stored::into_inner).collect()
            }
        })
    }

    fn take(&mut self, meant: Vec<FoundEvent>, read: usize, events: &mut Vec<FoundEvent>) {
        self.taken += meant.len();
        self.examined += read.max(A_QUERY);
        events.extend(meant);
    }

    fn is_full(&self) -> bool {
        self.taken >= EVENTS || self.examined >= EXAMINED
    }
}
