//! Reads all the items that a batch of wake messages names, mostly in one request.

use std::collections::BTreeMap;

use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::event::Event;
use surehook_core::subscription::Subscription;
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::{account_copy_key, account_key, delivery_key, event_key, subscription_key};
use crate::repo::account_copies::AccountCopy;
use crate::table::Table;
use crate::table::item::Stored;
use crate::table::read::Fetched;
use crate::wake::Wake;

/// The account and the subscription that a row belongs to.
type RowOwner = (Account, Stored<Subscription>);

/// The records that a wake message names.
pub struct WakeRecords {
    pub row: Option<Stored<Delivery>>,
    /// `None` if the account or the subscription has been deleted.
    pub owner: Option<RowOwner>,
    /// The row's event, if the message named it and its id has not been used again.
    pub event: Option<Event>,
}

/// Whether to read the account's copy in place of the account. That pays for the first attempt at a sharded row, when a
/// publisher has just renewed the copy. A later message would seldom find a usable copy.
fn may_find_copy(wake: &Wake) -> bool {
    wake.event.is_some() && wake.delivery.seq.is_sharded()
}

fn keys_of(wake: &Wake) -> impl Iterator<Item = Key> {
    let account = if may_find_copy(wake) { account_copy_key(&wake.account) } else { account_key(&wake.account) };
    let subscription = subscription_key(&wake.tenant, &wake.subscription);
    let row = delivery_key(&wake.tenant, &wake.delivery);
    let event = wake.event.as_ref().map(|id| event_key(&wake.tenant, id));
    [account, subscription, row].into_iter().chain(event)
}

/// Returns the message's account from its copy, if a usable copy was fetched.
fn copy_in(fetched: &Fetched, wake: &Wake, now: Time) -> Option<Account> {
    fetched.readable::<AccountCopy>(&account_copy_key(&wake.account))?.account_at(now)
}

fn owner_of(wake: &Wake, fetched: &Fetched, now: Time) -> Result<Option<RowOwner>> {
    let account = fetched.get::<Account>(&account_key(&wake.account))?.map(Stored::into_inner);
    let account = account.or_else(|| copy_in(fetched, wake, now));
    let subscription = fetched.get::<Subscription>(&subscription_key(&wake.tenant, &wake.subscription))?;
    let matches_message = |(account, subscription): &RowOwner| {
        account.tenant == wake.tenant && subscription.uid == wake.delivery.subscription_uid
    };
    Ok(account.zip(subscription).filter(matches_message))
}

/// Reads what each of `wakes` names, and returns a result for each. A sharded account may come from its copy.
pub async fn read(table: &Table, wakes: &[Wake], now: Time) -> Result<Vec<Result<WakeRecords>>> {
    let mut fetched = table.fetch(wakes.iter().flat_map(keys_of).collect()).await?;
    let lacks_copy = |wake: &&Wake| may_find_copy(wake) && copy_in(&fetched, wake, now).is_none();
    let originals: Vec<Key> = wakes.iter().filter(lacks_copy).map(|wake| account_key(&wake.account)).collect();
    fetched.add(table.fetch(originals).await?);

    let mut owners = BTreeMap::new();
    let woken = wakes.iter().map(|wake| {
        let owner = owners.entry((&wake.tenant, &wake.delivery.subscription_uid));
        let owner = owner.or_insert_with(|| owner_of(wake, &fetched, now)).clone()?;
        let row = fetched.get::<Delivery>(&delivery_key(&wake.tenant, &wake.delivery))?;
        let event = match &wake.event {
            Some(id) => fetched.get::<Event>(&event_key(&wake.tenant, id))?,
            None => None,
        };
        let belongs_to_row = |event: &Event| row.as_ref().is_some_and(|row| row.event_seq == event.seq);
        let event = event.map(Stored::into_inner).filter(belongs_to_row);
        Ok(WakeRecords { row, owner, event })
    });
    Ok(woken.collect())
}
