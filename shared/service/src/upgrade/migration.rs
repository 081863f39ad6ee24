//! Slices of the [review and the migrations](surehook_core::job::migration).

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::job::lanes::Progress;
use surehook_core::job::migration::{Migration, MigrationPlace, Review};
use surehook_core::recall::LogPlace;
use surehook_core::subscription::gap;
use surehook_core::timing::MAX_WAIT;
use surehook_core::upgrade_gate::FORMAT;
use surehook_core::value::ids::Seq;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::repo::jobs::{DueJob, JobId};
use surehook_store::repo::upgrade::Upgrade;
use surehook_store::table::item::Stored;

use crate::context::Context;
use crate::deliver::commit::Committer;
use crate::recall::apply::{FoundBy, FoundEvent, Recalling};
use crate::scheduler::job::Job;
use crate::scheduler::worker::Worker;
use crate::{retention, upgrade};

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

/// Starts a review if one is owed. That waits until no earlier version can store anything more.
pub async fn start_review(cx: &Context) -> Result<()> {
    let seen = cx.caches.of::<Seen>();
    if !seen.is_reviewed.load(Ordering::Relaxed) && upgrade::all_know_format(cx, FORMAT).await? {
        repo::migration::start_review(&cx.table, cx.settings.policy.policy().retention(), cx.now()).await?;
        seen.is_reviewed.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// The job that brings what format 1 stored up to date, unless it is done. The first call ever starts it.
pub async fn unfinished_upgrade(cx: &Context) -> Result<Option<Stored<Upgrade>>> {
    let seen = cx.caches.of::<Seen>();
    if seen.is_upgraded.load(Ordering::Relaxed) {
        return Ok(None);
    }
    let upgrade = repo::upgrade::unfinished(&cx.table, cx.now()).await?;
    seen.is_upgraded.store(upgrade.is_none(), Ordering::Relaxed);
    Ok(upgrade)
}

#[async_trait]
impl Job for Stored<Upgrade> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        repo::upgrade::run_slice(&worker.cx.table, self).await.map(Progress::more_if)
    }
}

#[async_trait]
impl Job for Stored<Review> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let (cx, mut review) = (&worker.cx, (**self).clone());
        let accounts = repo::accounts::next_for_job(&cx.table, &review.accounts, ACCOUNTS).await?;
        let reviewing = accounts.iter().map(|account| review_account(worker, account, !self.has_migrated));
        try_join_all(reviewing.collect::<Vec<_>>()).await?;
        review.after_slice(accounts.last().map(|account| account.id.clone()), cx.now());
        Ok(Progress::more_if(cx.table.replace(self, &review).await?.is_some() && review.due_at.is_some()))
    }
}

#[async_trait]
impl Job for Stored<Migration> {
    async fn run_slice(&self, worker: &Worker) -> Result<Progress<JobId>> {
        let table = &worker.cx.table;
        let next = match (repo::accounts::of_tenant(table, &self.account, &self.tenant).await?, &self.place) {
            (None, _) => None,
            (Some(account), MigrationPlace::Subscriptions) => Some(migrate_subscriptions(worker, &account).await?),
            (Some(account), MigrationPlace::Feed(after)) => {
                Some(migrate_events(worker, &account, after.as_ref()).await?)
            }
            (Some(account), MigrationPlace::Logs(place)) => {
                migrate_rows(worker, &account, place).await?.map(MigrationPlace::Logs)
            }
        };
        let Some(place) = next else { return table.delete(&**self).await.map(|()| Progress::NotNow) };
        let next = Migration { place, due_at: worker.cx.now(), ..(**self).clone() };
        Ok(Progress::more_if(table.replace(self, &next).await?.is_some()))
    }
}

async fn review_account(worker: &Worker, account: &Account, migrates: bool) -> Result<()> {
    let cx = &worker.cx;
    retention::change::notice_new_default(cx, account, &cx.policy(account)).await?;
    if migrates {
        retention::change::book_purge(cx, account).await?;
        let migration = Migration::of(account, cx.now());
        cx.table.insert(&migration).await?;
        worker.started.lock().expect("never poisoned").push(DueJob::of_migration(&migration));
    }
    Ok(())
}

/// Any write of a subscription takes a redirect's target out of its last error, and stores large details apart.
/// So losing that race loses nothing. The sweeper then looks for its missing events, which stand in for its `outage`.
async fn migrate_subscriptions(worker: &Worker, account: &Account) -> Result<MigrationPlace> {
    let (table, now) = (&worker.cx.table, worker.cx.now());
    for subscription in repo::subscriptions::list_readable(table, &account.tenant).await? {
        let subscription = subscription.without("outage");
        let rewritten = table.replace(&subscription, &subscription).await?.unwrap_or(subscription);
        table.modify(&rewritten, |one| gap::open_if_unknown(one, now)).await?;
    }
    Ok(MigrationPlace::Feed(None))
}

/// Books the removal of the data of events that have a short retention of their own.
async fn migrate_events(worker: &Worker, account: &Account, after: Option<&Seq>) -> Result<MigrationPlace> {
    let table = &worker.cx.table;
    let entries =
        repo::feed::list(table, account, Time::MIN, Time::MAX, after).in_pages_of(ENTRIES).take(ENTRIES).await?;
    let is_short = |one: &FeedEntry| one.stored_until < account.retentions.end_for(one.event_seq.time()) + MAX_WAIT;
    let owed = entries.iter().map(|one| (**one).clone()).filter(|one| is_short(one) || !one.channels.is_empty());
    let owed = repo::events::readable_of_entries(table, owed.collect()).await?;
    let booking = (owed.iter().filter(|(one, _)| is_short(one)))
        .map(|(one, _)| repo::events::modify(table, &one.tenant, &one.event, &one.event_seq, Event::expire_data_early));
    try_join_all(booking.collect::<Vec<_>>()).await?;
    erase_channels(worker, account, owed).await?;
    Ok(match entries.last().filter(|_| entries.len() == ENTRIES) {
        Some(last) => MigrationPlace::Feed(Some(last.position.clone())),
        None => MigrationPlace::Logs(LogPlace::default()),
    })
}

/// Earlier formats left the channels of an erased event.
async fn erase_channels(worker: &Worker, account: &Account, mut listed: Vec<(FeedEntry, Event)>) -> Result<()> {
    listed.retain(|(entry, event)| !entry.channels.is_empty() && event.seq == entry.event_seq);
    let erased = listed.into_iter().map(|(_, event)| event).filter(|event| event.is_erased() && !event.is_expunged());
    let named =
        Vec::from_iter(erased.map(|event| FoundEvent { id: event.id, seq: event.seq, found: FoundBy::ByIdOrTag }));
    Recalling::at_once(&worker.cx, account, true, false).run(&named).await.map(drop)
}

/// Sees to the rows that hold their event's data, although it was erased or will be gone before they are.
async fn migrate_rows(worker: &Worker, account: &Account, place: &LogPlace) -> Result<Option<LogPlace>> {
    let table = &worker.cx.table;
    let subscriptions = repo::subscriptions::list_readable(table, &account.tenant).await?;
    let (mut rows, next) = repo::deliveries::next_in_logs(table, &subscriptions, place, (Time::MIN, Time::MAX)).await?;
    rows.retain(|row| row.finished().is_some() && (row.may_hold_event_data() || row.erased));
    let events = repo::events::of_rows_if_stored(table, &Vec::from_iter(rows.iter().map(|row| &**row))).await?;

    let policy = &worker.cx.policy(account);
    let mut changes = Vec::new();
    for (row, event) in rows.into_iter().zip(events) {
        changes.extend(worker.checked(event).map(|event| (row, event)));
    }
    let committer = &Committer::new(&worker.cx, &[]);
    let migrate = async |(row, event): &(Stored<Delivery>, Option<Event>)| {
        if row.erased {
            repo::archives::remove_redirects(table, row).await?;
        }
        let step = match event {
            None => Step::RemoveEventData,
            Some(event) if event.is_erased() => Step::Recall { event, policy },
            Some(event) => Step::BookDataRemoval { event_stored_until: event.stored_until() },
        };
        committer.commit_until_won(vec![row.clone()], &|_| Some(step)).await
    };
    try_join_all(Vec::from_iter(changes.iter().map(migrate))).await?;
    Ok(next)
}
