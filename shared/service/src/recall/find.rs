//! Finds the next events that a recall covers, and moves the recall's cursors past them.
//!
//! A recall by tag reads the tag's list, which has every stored event with that tag. Any other recall of a range of
//! time reads the feed, and then the logs. The logs lead to the events whose publish died before it wrote the feed
//! entry.
//!
//! A recall of a range has three cursors. `accounts.after` is the last account that is done. `range.entry_cursor` is
//! the last entry that is done in the current account. `range.log_cursor` is set once all of those entries are done.

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::FeedEntry;
use surehook_core::job::operator_job::{AccountCursor, OperatorJob};
use surehook_core::recall::rule::RecallRule;
use surehook_core::recall::{LogPlace, RecallRange};
use surehook_core::timing::STRAGGLER_WAIT;
use surehook_core::value::ids::{EventId, Seq};
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::recall;
use crate::recall::apply::{FoundBy, FoundEvent};

/// A slice ends once it has found at least this many events.
const EVENTS_PER_SLICE: usize = 100;
const ACCOUNTS_PER_SLICE: usize = 50;
/// A slice ends once it has read this many entries and rows, however few of them the recall covers.
const ITEMS_READ_PER_SLICE: usize = 2000;
/// A query counts as at least this many items read, so that a slice passes over only so many empty logs.
const MIN_ITEMS_PER_QUERY: usize = 10;
/// The size of a page of the feed or of a tag's list.
const ENTRIES_PER_PAGE: usize = 100;

/// The search for the events of one slice.
pub(crate) struct EventFinder<'a> {
    cx: &'a Context,
    job: &'a OperatorJob,
    rule: RecallRule,
    account_cursor: &'a mut AccountCursor,
    events_found: usize,
    items_read: usize,
    /// The result of the search: each account that was searched, with its events that the recall covers.
    pub found: Vec<(Account, Vec<FoundEvent>)>,
}

impl<'a> EventFinder<'a> {
    pub(crate) fn new(
        cx: &'a Context,
        job: &'a OperatorJob,
        rule: RecallRule,
        account_cursor: &'a mut AccountCursor,
    ) -> Self {
        Self { cx, job, rule, account_cursor, events_found: 0, items_read: 0, found: Vec::new() }
    }

    /// Finds the events for the next of `ids`, and advances `ids_done` past those. An id that names no event is added
    /// to `not_found`. Returns whether the search has reached the end of `ids`.
    pub(crate) async fn find_by_id(
        &mut self,
        ids: &[EventId],
        ids_done: &mut usize,
        not_found: &mut Vec<EventId>,
    ) -> Result<bool> {
        let remaining_ids = &ids[*ids_done..];
        // A recall by ids is of a single account, which may have been deleted since.
        let Some(account) = repo::accounts::next_for_job(&self.cx.table, self.account_cursor, 1).await?.pop() else {
            not_found.extend_from_slice(remaining_ids);
            return Ok(true);
        };

        let next_ids = &remaining_ids[..remaining_ids.len().min(EVENTS_PER_SLICE)];
        let finding = next_ids.iter().map(|id| recall::events_with_id(self.cx, &account, id));
        let events_per_id = try_join_all(finding.collect::<Vec<_>>()).await?;
        for (id, events) in next_ids.iter().zip(&events_per_id) {
            if events.is_empty() {
                not_found.push(id.clone());
            }
        }

        *ids_done += next_ids.len();
        self.found.push((account.into_inner(), events_per_id.into_iter().flatten().collect()));
        Ok(*ids_done == ids.len())
    }

    /// Searches one account after another for the events in `range`, until the slice is full.
    /// Returns true if no account was left to search, in which case nothing has been found. That empty slice is needed
    /// to take the last erased events off the tag's list.
    pub(crate) async fn find_in_range(&mut self, range: &mut RecallRange) -> Result<bool> {
        let accounts = repo::accounts::next_for_job(&self.cx.table, self.account_cursor, ACCOUNTS_PER_SLICE).await?;
        if accounts.is_empty() {
            return Ok(true);
        }

        for account in accounts.into_iter().map(Stored::into_inner) {
            // Drop cursors that are of another account, such as one that was deleted while it was being searched.
            range.entry_cursor.take_if(|(id, _)| *id != account.id);
            range.log_cursor.take_if(|(id, _)| *id != account.id);

            let mut events = Vec::new();
            let is_account_done = self.find_in_account(&account, range, &mut events).await?;
            let account_id = account.id.clone();
            self.found.push((account, events));
            if !is_account_done {
                break;
            }

            range.entry_cursor = None;
            range.log_cursor = None;
            self.account_cursor.after = Some(account_id);
        }
        Ok(false)
    }

    /// Adds the account's next events to `events`. Returns false if the slice is full before the account is done.
    async fn find_in_account(
        &mut self,
        account: &Account,
        range: &mut RecallRange,
        events: &mut Vec<FoundEvent>,
    ) -> Result<bool> {
        let are_entries_done = self.find_in_entries(account, range, events).await?;
        if !are_entries_done {
            return Ok(false);
        }
        // A tag's list is complete, and an account without subscriptions has no logs.
        if range.tag.is_some() || account.subscription_count == 0 {
            return Ok(true);
        }
        self.find_in_logs(account, range, events).await
    }

    /// Adds events from the tag's list, or else from the feed, to `events`. Returns false if the slice is full first.
    async fn find_in_entries(
        &mut self,
        account: &Account,
        range: &mut RecallRange,
        events: &mut Vec<FoundEvent>,
    ) -> Result<bool> {
        while range.log_cursor.is_none() {
            if self.is_slice_full() {
                return Ok(false);
            }
            let entries = self.next_entries(account, range).await?;
            if let Some(last) = entries.last() {
                range.entry_cursor = Some((account.id.clone(), last.position.clone()));
            }

            let covered =
                Vec::from_iter(entries.iter().filter(|entry| self.rule.covers_ignoring_tag(&account.id, *entry)));
            self.count_query(entries.len(), covered.len());
            for entry in covered {
                let found_by = match range.tag {
                    Some(_) => FoundBy::ByIdOrTag,
                    None => FoundBy::InFeed(entry.position.clone()),
                };
                events.push(FoundEvent { id: entry.event.clone(), seq: entry.event_seq.clone(), found_by });
            }

            let is_last_page = entries.len() < ENTRIES_PER_PAGE;
            if is_last_page {
                range.log_cursor = Some((account.id.clone(), LogPlace::default()));
            }
        }
        Ok(true)
    }

    /// Adds to `events` those that have a row in one of the account's logs, but no feed entry at their own seq.
    /// Returns false if the slice is full before the logs are done.
    async fn find_in_logs(
        &mut self,
        account: &Account,
        range: &mut RecallRange,
        events: &mut Vec<FoundEvent>,
    ) -> Result<bool> {
        let table = &self.cx.table;
        let subscriptions = repo::subscriptions::list_readable(table, &account.tenant).await?;
        while let Some((_, log_cursor)) = &mut range.log_cursor {
            if self.is_slice_full() {
                return Ok(false);
            }
            let (rows, next_cursor) =
                repo::deliveries::next_in_logs(table, &subscriptions, log_cursor, (range.since, range.until)).await?;

            // A replay's rows are skipped, since the feed or a first delivery leads to the same events.
            let is_covered =
                |row: &&Delivery| row.resend_request.is_none() && self.rule.covers_ignoring_tag(&account.id, *row);
            let covered: Vec<&Delivery> = rows.iter().map(|row| &**row).filter(is_covered).collect();
            let not_in_feed = repo::feed::with_unlisted_events(table, &covered).await?;
            self.count_query(rows.len(), not_in_feed.len());
            for row in not_in_feed {
                let found_by = FoundBy::InLog(row.id.subscription_uid.clone());
                events.push(FoundEvent { id: row.event.clone(), seq: row.event_seq.clone(), found_by });
            }

            range.log_cursor = next_cursor.map(|cursor| (account.id.clone(), cursor));
        }
        Ok(true)
    }

    /// Reads the next page of the tag's list, or else of the feed. Every page but the last is full.
    async fn next_entries(&self, account: &Account, range: &RecallRange) -> Result<Vec<FeedEntry>> {
        let table = &self.cx.table;
        let cursor: Option<&Seq> = range.entry_cursor.as_ref().map(|(_, position)| position);
        // Here the last look starts only at the time in which a publish may have been under way when the recall was
        // accepted. That is not so in `find_in_logs`, which reads the whole range in each pass.
        let since = if self.job.is_in_last_look() { range.since.max(self.job.settled_until()) } else { range.since };

        if let Some(tag) = &range.tag {
            let query = repo::tags::list(table, &account.tenant, tag, since, range.until, cursor);
            let entries = query.in_pages_of(ENTRIES_PER_PAGE).take(ENTRIES_PER_PAGE).await?;
            return Ok(entries.into_iter().map(|entry| entry.into_inner().listed).collect());
        }

        // The feed is read past the end of the range, since a publish that is completed late stands there at the time
        // of its completion. Every call that began before the recall has ended by `feed_until`. A later call can
        // complete an event of the range only as a repeat, and a repeat applies the recall's rule itself.
        let feed_until = self.job.id.time() + STRAGGLER_WAIT;
        let query = repo::feed::list(table, account, since, feed_until, cursor);
        let entries = query.in_pages_of(ENTRIES_PER_PAGE).take(ENTRIES_PER_PAGE).await?;
        Ok(entries.into_iter().map(Stored::into_inner).collect())
    }

    /// Counts one query towards the limits of the slice.
    fn count_query(&mut self, items_read: usize, events_found: usize) {
        self.items_read += items_read.max(MIN_ITEMS_PER_QUERY);
        self.events_found += events_found;
    }

    fn is_slice_full(&self) -> bool {
        self.events_found >= EVENTS_PER_SLICE || self.items_read >= ITEMS_READ_PER_SLICE
    }
}
