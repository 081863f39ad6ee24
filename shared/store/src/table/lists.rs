//! Walks in either direction over what is ordered by time: events, rows, and the entries of retries.

use surehook_core::account::Account;
use surehook_core::attempt_id::{AttemptPlace, RetryEntry};
use surehook_core::delivery::Delivery;
use surehook_core::event::FeedEntry;
use surehook_core::ids::{Seq, Tag};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::deliveries::log_partition;
use super::item::Key;
use super::{Item, Stored, Table};
use crate::Result;

/// It lies outside the range of the log's rows, and is erased with them.
const RETRY: &str = "retry#";

/// One read of a list.
#[derive(Clone, Copy)]
pub struct Stretch {
    /// Both are included.
    pub since: Time,
    pub until: Time,
    pub descending: bool,
    pub most: usize,
}

impl Item for RetryEntry {
    fn key(&self) -> Key {
        Key { pk: log_partition(&self.tenant, &self.delivery.subscription, 0), sk: format!("{RETRY}{}", self.place) }
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

async fn read<T: Item>(walk: super::Walk<'_, T>, past: Option<String>, stretch: Stretch) -> Result<Vec<T>> {
    let mut walk = walk.in_order(stretch.descending).after(past).in_pages_of(stretch.most);
    Ok(walk.take(stretch.most).await?.into_iter().map(Stored::into_inner).collect())
}

impl Table {
    /// From the list of `tag`, or else from the feed.
    pub async fn entries_in(
        &self,
        account: &Account,
        tag: Option<&Tag>,
        past: Option<&Seq>,
        stretch: Stretch,
    ) -> Result<Vec<FeedEntry>> {
        let (Stretch { since, until, .. }, past) = (stretch, past.map(Seq::to_string));
        let Some(tag) = tag else { return read(self.feed_of(account, since, until, None), past, stretch).await };
        let entries = read(self.tagged(&account.tenant, tag, since, until, None), past, stretch).await?;
        Ok(entries.into_iter().map(|entry| entry.listed).collect())
    }

    pub async fn rows_in(
        &self,
        subscription: &Subscription,
        past: Option<&Seq>,
        stretch: Stretch,
    ) -> Result<Vec<Delivery>> {
        read(self.log(subscription, stretch.since, stretch.until, None), past.map(Seq::to_string), stretch).await
    }

    pub async fn retries_in(
        &self,
        of: &Subscription,
        past: Option<&AttemptPlace>,
        stretch: Stretch,
    ) -> Result<Vec<RetryEntry>> {
        let (from, to) = (Seq::first_at(stretch.since), Seq::last_at(stretch.until));
        let walk = self.walk(log_partition(&of.tenant, &of.uid, 0), format!("{RETRY}{from}"), format!("{RETRY}{to}~"));
        read(walk, past.map(|place| format!("{RETRY}{place}")), stretch).await
    }
}
