//! All that a batch of wake messages names, in one read.

use std::collections::HashMap;

use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;

use super::account_copies::{AccountCopy, copy_key};
use super::accounts::account_key;
use super::deliveries::delivery_key;
use super::events::event_key;
use super::item::Key;
use super::reads::Fetched;
use super::subscriptions::subscription_key;
use super::{Stored, Table};
use crate::Result;
use crate::wake::Wake;

type Owner = (Stored<Account>, Stored<Subscription>);

/// What a wake message names.
pub struct Woken {
    pub row: Option<Stored<Delivery>>,
    /// `None` once either has been deleted.
    pub owner: Option<Owner>,
    /// The row's event, if the message named it and its id has not been used again.
    pub event: Option<Event>,
}

/// A publisher has just renewed the copy. A later message would seldom find one.
fn may_find_copy(wake: &Wake) -> bool {
    wake.event.is_some() && wake.delivery.seq.is_spread()
}

fn keys_of(wake: &Wake, takes_copies: bool) -> impl Iterator<Item = Key> {
    let account = if takes_copies && may_find_copy(wake) { copy_key } else { account_key };
    let owner = [account(&wake.account), subscription_key(&wake.tenant, &wake.subscription)];
    let event = wake.event.as_ref().map(|id| event_key(&wake.tenant, id));
    owner.into_iter().chain([delivery_key(&wake.tenant, &wake.delivery)]).chain(event)
}

fn copy_in(fetched: &Fetched, wake: &Wake, now: Option<Time>) -> Option<Stored<Account>> {
    fetched.readable::<AccountCopy>(&copy_key(&wake.account))?.account_at(now?).map(Stored::new)
}

fn owner_of(wake: &Wake, fetched: &Fetched, now: Option<Time>) -> Result<Option<Owner>> {
    let account = fetched.get::<Account>(&account_key(&wake.account))?.or_else(|| copy_in(fetched, wake, now));
    let subscription = fetched.get::<Subscription>(&subscription_key(&wake.tenant, &wake.subscription))?;
    let is_the_one = |(account, subscription): &Owner| {
        account.tenant == wake.tenant && subscription.uid == wake.delivery.subscription
    };
    Ok(account.zip(subscription).filter(is_the_one))
}

impl Table {
    /// A result for each message.
    pub async fn woken(&self, wakes: &[Wake]) -> Result<Vec<Result<Woken>>> {
        self.read_woken(wakes, None).await
    }

    /// The same, but a spread account may be its copy, and so no write can be made conditional on it.
    pub async fn woken_at(&self, wakes: &[Wake], now: Time) -> Result<Vec<Result<Woken>>> {
        self.read_woken(wakes, Some(now)).await
    }

    async fn read_woken(&self, wakes: &[Wake], now: Option<Time>) -> Result<Vec<Result<Woken>>> {
        let keys: Vec<Key> = wakes.iter().flat_map(|wake| keys_of(wake, now.is_some())).collect();
        let mut fetched = self.fetch(keys).await?;
        let lacks_copy = |wake: &&Wake| now.is_some() && may_find_copy(wake) && copy_in(&fetched, wake, now).is_none();
        let originals: Vec<Key> = wakes.iter().filter(lacks_copy).map(|wake| account_key(&wake.account)).collect();
        fetched.add(self.fetch(originals).await?);

        let mut owners = HashMap::new();
        let woken = wakes.iter().map(|wake| {
            let owner = owners.entry((&wake.tenant, &wake.delivery.subscription));
            let owner = owner.or_insert_with(|| owner_of(wake, &fetched, now)).clone()?;
            let row = fetched.get::<Delivery>(&delivery_key(&wake.tenant, &wake.delivery))?;
            let event = wake.event.as_ref().map(|id| fetched.get::<Event>(&event_key(&wake.tenant, id)));
            let is_the_rows = |event: &Event| row.as_ref().is_some_and(|row| row.event_seq == event.seq);
            let event = event.transpose()?.flatten().map(Stored::into_inner).filter(is_the_rows);
            Ok(Woken { row, owner, event })
        });
        Ok(woken.collect())
    }
}
