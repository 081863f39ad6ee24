//! Slices of the [review and the migrations](surehook_core::migration).

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::{Event, FeedEntry};
use surehook_core::gate::FORMAT;
use surehook_core::ids::Seq;
use surehook_core::migration::{Migration, Place, Review};
use surehook_core::policy::MAX_WAIT;
use surehook_core::recall::LogPlace;
use surehook_core::time::Time;
use surehook_store::Result;
use surehook_store::table::{DueJob, Stored};

use super::worker::Worker;
use crate::Services;
use crate::operator::recalling::{Found, Named, Recalling};

const ACCOUNTS: usize = 50;
const ENTRIES: usize = 200;

impl Services {
    /// Starts a review if one is owed. That waits until no earlier version can store anything more.
    pub async fn start_review(&self) -> Result<()> {
        if self.all_know_format(FORMAT).await? {
            self.table.start_review(self.settings.policy.policy().retention(), self.now()).await?;
        }
        Ok(())
    }
}

impl Worker {
    /// True if it can go on at once.
    pub(super) async fn review(&self, stored: &Stored<Review>) -> Result<bool> {
        let (services, mut review) = (&self.services, (**stored).clone());
        let accounts = services.table.next_accounts(&review.accounts, ACCOUNTS).await?;
        let reviewing = accounts.iter().map(|account| self.review_account(account, !stored.has_migrated));
        try_join_all(reviewing.collect::<Vec<_>>()).await?;
        review.after_slice(accounts.last().map(|account| account.id.clone()), services.now());
        Ok(services.table.replace(stored, &review).await?.is_some() && review.due_at.is_some())
    }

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

    /// True if it can go on at once.
    pub(super) async fn migrate(&self, stored: &Stored<Migration>) -> Result<bool> {
        let table = &self.services.table;
        let next = match (table.account_of(&stored.account, &stored.tenant).await?, &stored.place) {
            (None, _) => None,
            (Some(account), Place::Subscriptions) => Some(self.migrate_subscriptions(&account).await?),
            (Some(account), Place::Feed(after)) => Some(self.migrate_events(&account, after.as_ref()).await?),
            (Some(account), Place::Logs(place)) => self.migrate_rows(&account, place).await?.map(Place::Logs),
        };
        let Some(place) = next else { return table.delete(&**stored).await.map(|()| false) };
        let next = Migration { place, due_at: self.services.now(), ..(**stored).clone() };
        Ok(table.replace(stored, &next).await?.is_some())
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
        let migrate = |(row, event): (_, Result<Option<Event>>)| async move {
            let Some(event) = self.checked(event) else { return Ok(()) };
            let change = |row: Delivery| match &event {
                None => row.without_event_data(),
                Some(event) if event.is_erased() => row.after_recall(event, policy, self.services.now()),
                Some(event) => row.with_event_stored_until(event.stored_until()),
            };
            table.redact(row, change).await
        };
        try_join_all(rows.iter().zip(events).map(migrate).collect::<Vec<_>>()).await?;
        Ok(next)
    }
}
