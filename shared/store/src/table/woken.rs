//! All that a batch of wake messages names, in one read.

use std::collections::HashMap;

use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;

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

fn keys_of(wake: &Wake) -> impl Iterator<Item = Key> {
    let owner = [account_key(&wake.account), subscription_key(&wake.tenant, &wake.subscription)];
    let event = wake.event.as_ref().map(|id| event_key(&wake.tenant, id));
    owner.into_iter().chain([delivery_key(&wake.tenant, &wake.delivery)]).chain(event)
}

fn owner_of(wake: &Wake, fetched: &Fetched) -> Result<Option<Owner>> {
    let account = fetched.get::<Account>(&account_key(&wake.account))?;
    let subscription = fetched.get::<Subscription>(&subscription_key(&wake.tenant, &wake.subscription))?;
    let is_the_one = |(account, subscription): &Owner| {
        account.tenant == wake.tenant && subscription.uid == wake.delivery.subscription
    };
    Ok(account.zip(subscription).filter(is_the_one))
}

impl Table {
    /// A result for each message.
    pub async fn woken(&self, wakes: &[Wake]) -> Result<Vec<Result<Woken>>> {
        let fetched = self.fetch(wakes.iter().flat_map(keys_of).collect::<Vec<_>>()).await?;
        let mut owners = HashMap::new();
        let woken = wakes.iter().map(|wake| {
            let owner = owners.entry((&wake.tenant, &wake.delivery.subscription));
            let owner = owner.or_insert_with(|| owner_of(wake, &fetched)).clone()?;
            let row = fetched.get::<Delivery>(&delivery_key(&wake.tenant, &wake.delivery))?;
            let event = wake.event.as_ref().map(|id| fetched.get::<Event>(&event_key(&wake.tenant, id)));
            let is_the_rows = |event: &Event| row.as_ref().is_some_and(|row| row.event_seq == event.seq);
            let event = event.transpose()?.flatten().map(Stored::into_inner).filter(is_the_rows);
            Ok(Woken { row, owner, event })
        });
        Ok(woken.collect())
    }
}
