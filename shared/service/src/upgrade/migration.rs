//! The jobs that bring stored items up to date after an upgrade.
//!
//! A [`Review`] goes through all accounts, and starts a [`Migration`] for each. A migration goes through its account's
//! subscriptions, its feed and its logs, and last books their hours for counting. An [`Upgrade`] is the job for what format 1 stored.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use async_trait::async_trait;
use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::counts::KEPT_FOR;
use surehook_core::counts::hour::Hour;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::step::Step;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::job::lanes::Progress;
use surehook_core::job::migration::{Migration, MigrationPlace, Review};
use surehook_core::recall::LogPlace;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::timing::{MAX_WAIT, STRAGGLER_WAIT};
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
use crate::recall::apply::{EventRecaller, FoundBy, FoundEvent, RecallKind};
use crate::scheduler::job::Job;
use crate::scheduler::worker::Worker;
use crate::{count, retention, upgrade};

const ACCOUNTS_PER_SLICE: usize = 50;
const ENTRIES_PER_SLICE: usize = 200;

/// Facts that stay true once an instance has seen them, so that it need not read them again.
#[derive(Default)]
struct UpgradeFlags {
    /// Whether the job that updates what format 1 stored is done.
    is_upgrade_done: AtomicBool,
    /// Whether a review has been started for this instance's default retention.
    is_review_started: AtomicBool,
}

/// Starts a review if one is owed. It does nothing while a function of an earlier version can still store items.
#[boxed]
pub async fn start_review(cx: &Context) -> Result<()> {
    let flags = cx.caches.of::<UpgradeFlags>();
    if !flags.is_review_started.load(Ordering::Relaxed) && upgrade::all_know_format(cx, FORMAT).await? {
        repo::migration::start_review(&cx.table, cx.settings.policy.policy().retention(), cx.now()).await?;
        flags.is_review_started.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Returns the job that brings what format 1 stored up to date, unless it is done. The first call ever starts the job.
#[boxed]
pub async fn unfinished_upgrade(cx: &Context) -> Result<Option<Stored<Upgrade>>> {
    let flags = cx.caches.of::<UpgradeFlags>();
    if flags.is_upgrade_done.load(Ordering::Relaxed) {
        return Ok(None);
    }
    let upgrade = repo::upgrade::unfinished(&cx.table, cx.now()).await?;
    flags.is_upgrade_done.store(upgrade.is_none(), Ordering::Relaxed);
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
        let cx = &worker.cx;
        let accounts = repo::accounts::next_for_job(&cx.table, &self.accounts, ACCOUNTS_PER_SLICE).await?;
        let reviewing = accounts.iter().map(|account| review_account(worker, account, !self.has_migrated));
        try_join_all(reviewing.collect::<Vec<_>>()).await?;

        let mut review = (**self).clone();
        review.after_slice(accounts.last().map(|account| account.id.clone()), cx.now());
        let is_still_ours = cx.table.replace(self, &review).await?.is_some();
        Ok(Progress::more_if(is_still_ours && review.due_at.is_some()))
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
                let first_hour = MigrationPlace::Hours(Hour::of(worker.cx.now() - KEPT_FOR));
                Some(migrate_rows(worker, &account, place).await?.map_or(first_hour, MigrationPlace::Logs))
            }
            (Some(account), MigrationPlace::Hours(from)) => {
                count::history::book_hours(&worker.cx, &account, *from).await?.map(MigrationPlace::Hours)
            }
        };

        let Some(place) = next else {
            table.delete(&**self).await?;
            return Ok(Progress::NotNow);
        };
        // A publish that began before the gate rose books no hour, so its rows must be there to be found.
        let must_wait = matches!((&self.place, &place), (MigrationPlace::Logs(_), MigrationPlace::Hours(_)));
        let due_at = worker.cx.now() + if must_wait { STRAGGLER_WAIT } else { Duration::ZERO };
        let is_still_ours = table.replace(self, &Migration { place, due_at, ..(**self).clone() }).await?.is_some();
        Ok(Progress::more_if(is_still_ours && !must_wait))
    }
}

/// Brings an account in line with the default retention. With `starts_migration`, it also books the account's purge and
/// starts its migration.
async fn review_account(worker: &Worker, account: &Account, starts_migration: bool) -> Result<()> {
    let cx = &worker.cx;
    retention::change::apply_changed_default(cx, account, &cx.policy(account)).await?;
    if starts_migration {
        retention::change::book_purge(cx, account).await?;
        let migration = Migration::of(account, cx.now());
        cx.table.insert(&migration).await?;
        worker.started_jobs.lock().expect("never poisoned").push(DueJob::of_migration(&migration));
    }
    Ok(())
}

/// Rewrites each of the account's subscriptions in the current format. Returns the migration's next place.
async fn migrate_subscriptions(worker: &Worker, account: &Account) -> Result<MigrationPlace> {
    let table = &worker.cx.table;
    let now = worker.cx.now();
    for subscription in repo::subscriptions::list_readable(table, &account.tenant).await? {
        // Any write of a subscription takes a redirect's target out of its last error, and stores large details apart.
        // So if another write wins the race, nothing is lost.
        let subscription = subscription.without("outage");
        let rewritten = table.replace(&subscription, &subscription).await?.unwrap_or(subscription);

        // An open gap makes the sweeper look for missing events, which take the place of the field `outage`.
        // A health check books the warning of a failure clock that is running.
        let book_chores = |subscription: &mut Subscription| {
            gap::open_if_unknown(subscription, now);
            subscription.check_health_soon(now);
        };
        table.modify(&rewritten, book_chores).await?;
    }
    Ok(MigrationPlace::Feed(None))
}

/// Migrates one slice of the account's feed. Returns the migration's next place.
///
/// It books the removal of the data of events that have a short retention of their own, and removes the channels of
/// erased events.
async fn migrate_events(worker: &Worker, account: &Account, after: Option<&Seq>) -> Result<MigrationPlace> {
    let table = &worker.cx.table;
    let query = repo::feed::list(table, account, Time::MIN, Time::MAX, after);
    let entries = query.in_pages_of(ENTRIES_PER_SLICE).take(ENTRIES_PER_SLICE).await?;

    let has_short_retention =
        |entry: &FeedEntry| entry.stored_until < account.retentions.end_for(entry.event_seq.time()) + MAX_WAIT;
    let may_need_work = |entry: &FeedEntry| has_short_retention(entry) || !entry.channels.is_empty();
    let candidates = entries.iter().map(|entry| (**entry).clone()).filter(may_need_work);
    let candidates = repo::events::readable_of_entries(table, candidates.collect()).await?;

    let bookings = candidates.iter().filter(|(entry, _)| has_short_retention(entry)).map(|(entry, _)| {
        repo::events::modify(table, &entry.tenant, &entry.event, &entry.event_seq, Event::expire_data_early)
    });
    try_join_all(bookings.collect::<Vec<_>>()).await?;
    erase_channels(worker, account, candidates).await?;

    Ok(match entries.last() {
        Some(last) if entries.len() == ENTRIES_PER_SLICE => MigrationPlace::Feed(Some(last.position.clone())),
        _ => MigrationPlace::Logs(LogPlace::default()),
    })
}

/// Erases again each erased event of `listed` that still has channels. Erasing in an earlier format left them.
async fn erase_channels(worker: &Worker, account: &Account, mut listed: Vec<(FeedEntry, Event)>) -> Result<()> {
    listed.retain(|(entry, event)| !entry.channels.is_empty() && event.seq == entry.event_seq);
    let erased = listed.into_iter().map(|(_, event)| event).filter(|event| event.is_erased() && !event.is_expunged());
    let to_erase: Vec<_> =
        erased.map(|event| FoundEvent { id: event.id, seq: event.seq, found_by: FoundBy::ByIdOrTag }).collect();
    EventRecaller::without_job(&worker.cx, account, RecallKind::Erase).run(&to_erase).await.map(drop)
}

/// Migrates one slice of the account's logs. Returns the next place in the logs, or `None` at their end.
///
/// A finished row can still hold data of its event. That data is removed if the event is erased or gone. Otherwise its
/// removal is booked, in case the row outlives the event.
async fn migrate_rows(worker: &Worker, account: &Account, place: &LogPlace) -> Result<Option<LogPlace>> {
    let table = &worker.cx.table;
    let subscriptions = repo::subscriptions::list_readable(table, &account.tenant).await?;
    let (mut rows, next) = repo::deliveries::next_in_logs(table, &subscriptions, place, (Time::MIN, Time::MAX)).await?;
    rows.retain(|row| row.finished().is_some() && (row.may_hold_event_data() || row.erased));
    let row_refs: Vec<&Delivery> = rows.iter().map(|row| &**row).collect();
    let events = repo::events::of_rows_if_stored(table, &row_refs).await?;

    // A row whose event cannot be read counts as a fault, and is skipped.
    let mut rows_with_events = Vec::new();
    for (row, event) in rows.into_iter().zip(events) {
        if let Some(event) = worker.ok_or_log(event) {
            rows_with_events.push((row, event));
        }
    }

    let policy = &worker.cx.policy(account);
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
    try_join_all(rows_with_events.iter().map(migrate).collect::<Vec<_>>()).await?;
    Ok(next)
}
