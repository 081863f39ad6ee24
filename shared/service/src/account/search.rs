//! Finding an account by a part of its name, or anything in any account by its id alone.

use futures::future::try_join_all;
use surehook_core::account::Account;
use surehook_core::delivery::Delivery;
use surehook_core::delivery::attempt_id::AttemptId;
use surehook_core::job::task::Task;
use surehook_core::value::ids::{AccountId, Alias, DeliveryId, EventId, Seq, SubscriptionId, Tag, Tenant};
use surehook_store::repo;

use crate::context::Context;
use crate::failure::Result;
use crate::{account, alias};

/// An id is unique only within an account, so a search asks account after account.
const SEARCHED: usize = 1000;
const AT_ONCE: usize = 100;
const MAX_FOUND: usize = 50;

/// What an account has that the words name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Thing {
    /// By its id or its alias.
    Event(EventId),
    /// By its id, or by that of one of its attempts.
    Delivery(DeliveryId, EventId),
    /// By its id or its alias.
    Subscription(SubscriptionId),
    Replay(Seq),
    Tag(Tag),
}

pub struct Match {
    pub account: Account,
    /// If there are none, its own id, name or alias holds the words.
    pub things: Vec<Thing>,
}

pub struct SearchPage {
    /// In the order of their ids, but an account with exactly that id or alias comes first.
    pub matches: Vec<Match>,
    /// The last account that was searched, unless there are no more.
    pub next: Option<AccountId>,
}

/// Empty `words` match every account.
pub async fn run(cx: &Context, words: &str, after: Option<&AccountId>) -> Result<SearchPage> {
    let exact = alias::find_account(cx, words).await?;
    let first = exact.clone().filter(|_| after.is_none()).map(|account| Match { account, things: Vec::new() });
    let (mut matches, mut next, lower) = (Vec::from_iter(first), after.cloned(), words.to_lowercase());
    for _ in 0..SEARCHED / AT_ONCE {
        let accounts = account::list(cx, next.as_ref(), AT_ONCE).await?;
        let (is_last, mut named) = (accounts.len() < AT_ONCE, things_named(cx, words, &accounts).await?);
        for account in accounts {
            if matches.len() == MAX_FOUND {
                return Ok(SearchPage { matches, next });
            }
            next = Some(account.id.clone());
            let names = [
                Some(account.id.as_str()),
                account.name.as_ref().map(|name| name.as_str()),
                account.alias.as_ref().map(|alias| alias.as_str()),
            ];
            let is_named = names.into_iter().flatten().any(|name| name.to_lowercase().contains(&lower));
            let own = named.extract_if(.., |(tenant, _)| *tenant == account.tenant);
            let things: Vec<Thing> = own.map(|(_, thing)| thing).collect();
            if !things.is_empty() || (is_named && exact.as_ref().is_none_or(|exact| exact.id != account.id)) {
                matches.push(Match { account, things });
            }
        }
        if is_last {
            return Ok(SearchPage { matches, next: None });
        }
    }
    Ok(SearchPage { matches, next })
}

/// The event that `name` leads to in `account`: by its id or its alias, or by one of its deliveries or attempts.
pub async fn event_named(cx: &Context, account: &Account, name: &str) -> Result<Option<EventId>> {
    let (Ok(alias), accounts) = (name.parse(), std::slice::from_ref(account)) else { return Ok(None) };
    let mut events = repo::search::events(&cx.table, &[&account.tenant], &alias).await?;
    events.sort_by_key(|event| event.id.as_str() == name);
    match events.pop() {
        Some(event) => Ok(Some(event.id)),
        None => Ok(deliveries_named(cx, name, accounts).await?.pop().map(|row| row.event)),
    }
}

async fn things_named(cx: &Context, words: &str, accounts: &[Account]) -> Result<Vec<(Tenant, Thing)>> {
    // Every id would do as an alias.
    let Ok(name) = words.parse::<Alias>() else { return Ok(Vec::new()) };
    let (table, tenants) = (&cx.table, Vec::from_iter(accounts.iter().map(|account| &account.tenant)));
    let (mut events, subscriptions) = tokio::try_join!(
        repo::search::events(table, &tenants, &name),
        repo::search::subscriptions(table, &tenants, &name)
    )?;
    events.retain(|event| {
        accounts.iter().any(|one| one.tenant == event.tenant && event.is_retained(&cx.policy(one), cx.now()))
    });

    let mut things = Vec::from_iter(events.into_iter().map(|event| (event.tenant, Thing::Event(event.id))));
    things.extend(subscriptions.into_iter().map(|one| (one.tenant, Thing::Subscription(one.id))));
    let rows = deliveries_named(cx, words, accounts).await?;
    things.extend(rows.into_iter().map(|row| (row.tenant, Thing::Delivery(row.id, row.event))));
    if let Some(id) = words.strip_prefix("rpl_").and_then(|seq| seq.parse().ok()).or(Task::id_in(words)) {
        let replays = repo::search::replays(table, &tenants, &id).await?;
        things.extend(replays.into_iter().map(|replay| (replay.tenant, Thing::Replay(replay.id))));
    }
    if let Ok(tag) = words.parse::<Tag>() {
        let having_it = repo::search::tenants_with_tag(table, &tenants, &tag).await?;
        things.extend(having_it.into_iter().map(|tenant| (tenant.clone(), Thing::Tag(tag.clone()))));
    }
    Ok(things)
}

/// By a delivery's id, or by an attempt's, which does not name its subscription.
pub async fn deliveries_named(cx: &Context, words: &str, accounts: &[Account]) -> Result<Vec<Delivery>> {
    let mut ids: Vec<(&Tenant, DeliveryId)> = Vec::new();
    if let Ok(id) = words.parse::<DeliveryId>() {
        ids.extend(accounts.iter().map(|account| (&account.tenant, id.clone())));
    } else if let Ok(attempt) = words.parse::<AttemptId>() {
        let reading = accounts.iter().map(|account| repo::subscriptions::list_readable(&cx.table, &account.tenant));
        for (account, subscriptions) in accounts.iter().zip(try_join_all(reading.collect::<Vec<_>>()).await?) {
            ids.extend(subscriptions.iter().map(|one| (&account.tenant, attempt.delivery(&one.uid))));
        }
    }
    Ok(repo::search::deliveries(&cx.table, &ids).await?)
}
