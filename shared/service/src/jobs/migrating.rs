//! Slices of the [review and the migrations](surehook_core::jobs::migration).

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::future::try_join_all;
use surehook_core::accounts::account::Account;
use surehook_core::deliveries::delivery::Delivery;
use surehook_core::deliveries::event::{Event, FeedEntry};
use surehook_core::deliveries::step::Step;
use surehook_core::jobs::gate::FORMAT;
use surehook_core::jobs::migration::{Migration, Place, Review};
use surehook_core::jobs::turns::Progress;
use surehook_core::operator::recall::LogPlace;
use surehook_core::timing::MAX_WAIT;
use surehook_core::values::ids::Seq;
use surehook_core::values::time::Time;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;
use surehook_store::table::jobs::{DueJob, JobId};
use surehook_store::table::upgrade::Upgrade;

use crate::deliver::commit::Committer;
use crate::jobs::worker::Worker;
use crate::operator::recalling::{Found, Named, Recalling};
use crate::scheduler::job::Job;
use crate::services::Services;

const ACCOUNTS: usize = 50;
const ENTRIES: usize = 200;

/// What an instance has to see only once.
#[derive(Default)]
struct Seen {
    /// What format 1 stored needs no more work.
    is_upgraded: AtomicBool,
    /// A review knows this instance's default retention.
    is_reviewed: AtomicBool,
}

impl Services {
    /// Starts a review if one is owed. That waits until no earlier version can store anything more.
    pub async fn start_review(&self) -> Result<()> {
        let seen = self.caches.of::<Seen>();
        if !seen.is_reviewed.load(Ordering::Relaxed) && self.all_know_format(FORMAT).await? {
            self.table.start_review(self.settings.policy.policy().retention(), self.now()).await?;
            seen.is_reviewed.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The job that brings what format 1 stored up to date, unless it is done. The first call ever starts it.
    pub async fn unfinished_upgrade(&self) -> Result<Option<Stored<Upgrade>>> {
        let seen = self.caches.of::<Seen>();
        if seen.is_upgraded.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let upgrade = self.table.upgrade(self.now()).await?;
        seen.is_upgraded.store(upgrade.is_none(), Ordering::Relaxed);
        Ok(upgrade)
    }
}

#[async_trait]
impl Job for Stored<Upgrade> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        worker.services.table.upgrade_slice(self).await.map(Progress::more_if)
    }
}

#[async_trait]
impl Job for Stored<Review> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let (services, mut review) = (&worker.services, (**self).clone());
        let accounts = services.table.next_accounts(&review.accounts, ACCOUNTS).await?;
        let reviewing = accounts.iter().map(|account| worker.review_account(account, !self.has_migrated));
        try_join_all(reviewing.collect::<Vec<_>>()).await?;
        review.after_slice(accounts.last().map(|account| account.id.clone()), services.now());
        Ok(Progress::more_if(services.table.replace(self, &review).await?.is_some() && review.due_at.is_some()))
    }
}

#[async_trait]
impl Job for Stored<Migration> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let table = &worker.services.table;
        let next = match (table.account_of(&self.account, &self.tenant).await?, &self.place) {
            (None, _) => None,
            (Some(account), Place::Subscriptions) => Some(worker.migrate_subscriptions(&account).await?),
            (Some(account), Place::Feed(after)) => Some(worker.migrate_events(&account, after.as_ref()).await?),
            (Some(account), Place::Logs(place)) => worker.migrate_rows(&account, place).await?.map(Place::Logs),
        };
        let Some(place) = next else { return table.delete(&**self).await.map(|()| Progress::NotNow) };
        let next = Migration { place, due_at: worker.services.now(), ..(**self).clone() };
        Ok(Progress::more_if(table.replace(self, &next).await?.is_some()))
    }
}

impl Worker {
    async fn review_account(&self, account: &Account, migrates: bool) -> Result<()> {
        let services = &self.services;
        services.note_retention(account, &services.policy(account)).await?;
        if migrates {
            services.book_purge(account).await?;
            let migration = Migration::of(account, services.now());
            services.table.insert(&migration).await?;
            self.started.lock().expect("never poisoned").push(DueJob::of_migration(&migration));
        }
        Ok(())
    }

    /// Any write of a subscription takes a redirect's target out of its last error, and stores large details apart.
    /// So losing that race loses nothing. The sweeper then looks for its missing events, which stand in for its `outage`.
    async fn migrate_subscriptions(&self, account: &Account) -> Result<Place> {
        let (table, now) = (&self.services.table, self.services.now());
        for subscription in table.readable_subscriptions(&account.tenant).await? {
            let subscription = subscription.without("outage");
            let rewritten = table.replace(&subscription, &subscription).await?.unwrap_or(subscription);
            table.modify(&rewritten, |one| one.open_unknown_gap(now)).await?;
        }
        Ok(Place::Feed(None))
    }

    /// Books the removal of the data of events that have a short retention of their own.
    async fn migrate_events(&self, account: &Account, after: Option<&Seq>) -> Result<Place> {
        let table = &self.services.table;
        let entries = table.feed_of(account, Time::MIN, Time::MAX, after).in_pages_of(ENTRIES).take(ENTRIES).await?;
        let is_short = |one: &FeedEntry| one.stored_until < account.retentions.end_for(one.event_seq.time()) + MAX_WAIT;
        let owed = entries.iter().map(|one| (**one).clone()).filter(|one| is_short(one) || !one.channels.is_empty());
        let owed = table.with_readable_events(owed.collect()).await?;
        let booking = (owed.iter().filter(|(one, _)| is_short(one)))
            .map(|(one, _)| table.change_event(&one.tenant, &one.event, &one.event_seq, Event::expire_data_early));
        try_join_all(booking.collect::<Vec<_>>()).await?;
        self.erase_channels(account, owed).await?;
        Ok(match entries.last().filter(|_| entries.len() == ENTRIES) {
            Some(last) => Place::Feed(Some(last.position.clone())),
            None => Place::Logs(LogPlace::default()),
        })
    }

    /// Earlier formats left the channels of an erased event.
    async fn erase_channels(&self, account: &Account, mut listed: Vec<(FeedEntry, Event)>) -> Result<()> {
        listed.retain(|(entry, event)| !entry.channels.is_empty() && event.seq == entry.event_seq);
        let erased =
            listed.into_iter().map(|(_, event)| event).filter(|event| event.is_erased() && !event.is_expunged());
        let named = Vec::from_iter(erased.map(|event| Named { id: event.id, seq: event.seq, found: Found::ByIdOrTag }));
        Recalling::at_once(&self.services, account, true, false).run(&named).await.map(drop)
    }

    /// Sees to the rows that hold their event's data, although it was erased or will be gone before they are.
    async fn migrate_rows(&self, account: &Account, place: &LogPlace) -> Result<Option<LogPlace>> {
        let table = &self.services.table;
        let subscriptions = table.readable_subscriptions(&account.tenant).await?;
        let (mut rows, next) = table.next_in_logs(&subscriptions, place, (Time::MIN, Time::MAX)).await?;
        rows.retain(|row| row.finished().is_some() && (row.may_hold_event_data() || row.erased));
        let events = table.stored_events_of(&Vec::from_iter(rows.iter().map(|row| &**row))).await?;

        let policy = &self.services.policy(account);
        let mut changes = Vec::new();
        for (row, event) in rows.into_iter().zip(events) {
            changes.extend(self.checked(event).map(|event| (row, event)));
        }
        let committer = &Committer::new(&self.services, &[]);
        let migrate = async |(row, event): &(Stored<Delivery>, Option<Event>)| {
            if row.erased {
                table.remove_filed_redirects(row).await?;
            }
            let step = match event {
                None => Step::RemoveEventData,
                Some(event) if event.is_erased() => Step::Recall { event, policy },
                Some(event) => Step::BookDataRemoval { event_stored_until: event.stored_until() },
            };
            committer.commit_until_won(vec![row.clone()], &|_| Some(step)).await
        };
        try_join_all(Vec::from_iter(changes.iter().map(|change| migrate(change)))).await?;
        Ok(next)
    }
}
