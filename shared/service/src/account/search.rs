//! Finding an account by a part of its name, or anything in any account by its id alone.

use async_recursion::async_recursion as boxed;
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

/// The most accounts that one page searches. An id is unique only within an account, so each account must be asked.
const MAX_ACCOUNTS_PER_PAGE: usize = 1000;
const ACCOUNTS_PER_BATCH: usize = 100;
const MAX_MATCHES_PER_PAGE: usize = 50;

/// Something in an account that the search text names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SearchHit {
    /// An event, found by its id or its alias.
    Event(EventId),
    /// A delivery with its event, found by the delivery's id or by the id of one of its attempts.
    Delivery(DeliveryId, EventId),
    /// A subscription, found by its id or its alias.
    Subscription(SubscriptionId),
    Replay(Seq),
    Tag(Tag),
}

/// An account that a search found.
pub struct Match {
    pub account: Account,
    /// What the search text names in the account. If this is empty, the account's own id, name or alias holds the text.
    pub things: Vec<SearchHit>,
}

pub struct SearchPage {
    /// In the order of the accounts' ids, except that an account whose id or alias is exactly the text comes first.
    pub matches: Vec<Match>,
    /// The last account that was searched, or `None` if there are no more to search.
    pub next: Option<AccountId>,
}

/// Searches the accounts that come after `after` for `text`. An empty `text` matches every account.
#[boxed]
pub async fn run(cx: &Context, text: &str, after: Option<&AccountId>) -> Result<SearchPage> {
    let mut matches = Vec::new();
    let exact = alias::find_account(cx, text).await?;
    if let Some(account) = &exact
        && after.is_none()
    {
        matches.push(Match { account: account.clone(), things: Vec::new() });
    }

    let lowercase_text = text.to_lowercase();
    let mut next = after.cloned();
    for _ in 0..MAX_ACCOUNTS_PER_PAGE / ACCOUNTS_PER_BATCH {
        let accounts = account::list(cx, next.as_ref(), ACCOUNTS_PER_BATCH).await?;
        let is_last_batch = accounts.len() < ACCOUNTS_PER_BATCH;
        let mut found = things_named(cx, text, &accounts).await?;
        for account in accounts {
            if matches.len() == MAX_MATCHES_PER_PAGE {
                return Ok(SearchPage { matches, next });
            }
            next = Some(account.id.clone());

            let in_account = found.extract_if(.., |(tenant, _)| *tenant == account.tenant);
            let things: Vec<SearchHit> = in_account.map(|(_, thing)| thing).collect();
            let is_listed_first = exact.as_ref().is_some_and(|exact| exact.id == account.id);
            let matches_by_name = !is_listed_first && name_contains(&account, &lowercase_text);
            if matches_by_name || !things.is_empty() {
                matches.push(Match { account, things });
            }
        }
        if is_last_batch {
            return Ok(SearchPage { matches, next: None });
        }
    }
    Ok(SearchPage { matches, next })
}

/// Returns the event that `name` leads to in `account`. The name may be the event's id or alias, or the id of one of
/// its deliveries or attempts.
#[boxed]
pub async fn event_named(cx: &Context, account: &Account, name: &str) -> Result<Option<EventId>> {
    let Ok(alias) = name.parse() else { return Ok(None) };
    let mut events = repo::search::events(&cx.table, &[&account.tenant], &alias).await?;
    // A match by id sorts last, and so wins over a match by alias.
    events.sort_by_key(|event| event.id.as_str() == name);
    if let Some(event) = events.pop() {
        return Ok(Some(event.id));
    }

    let mut rows = deliveries_named(cx, name, std::slice::from_ref(account)).await?;
    Ok(rows.pop().map(|row| row.event))
}

/// Returns the deliveries in `accounts` that `text` names, as a delivery's id or as an attempt's id.
#[boxed]
pub async fn deliveries_named(cx: &Context, text: &str, accounts: &[Account]) -> Result<Vec<Delivery>> {
    let mut ids: Vec<(&Tenant, DeliveryId)> = Vec::new();
    if let Ok(id) = text.parse::<DeliveryId>() {
        ids.extend(accounts.iter().map(|account| (&account.tenant, id.clone())));
    } else if let Ok(attempt) = text.parse::<AttemptId>() {
        // An attempt's id does not name its subscription, so every subscription is tried.
        let reads = accounts.iter().map(|account| repo::subscriptions::list_readable(&cx.table, &account.tenant));
        for (account, subscriptions) in accounts.iter().zip(try_join_all(reads.collect::<Vec<_>>()).await?) {
            ids.extend(subscriptions.iter().map(|subscription| (&account.tenant, attempt.delivery(&subscription.uid))));
        }
    }
    Ok(repo::search::deliveries(&cx.table, &ids).await?)
}

/// Returns everything in `accounts` that `text` names, each with the tenant of its account.
async fn things_named(cx: &Context, text: &str, accounts: &[Account]) -> Result<Vec<(Tenant, SearchHit)>> {
    // Every id is also a valid alias, so text that is not a valid alias names nothing.
    let Ok(name) = text.parse::<Alias>() else { return Ok(Vec::new()) };
    let table = &cx.table;
    let tenants: Vec<&Tenant> = accounts.iter().map(|account| &account.tenant).collect();

    let (mut events, subscriptions) = tokio::try_join!(
        repo::search::events(table, &tenants, &name),
        repo::search::subscriptions(table, &tenants, &name)
    )?;
    events.retain(|event| {
        let retains_event = |account: &Account| event.is_retained(&cx.policy(account), cx.now());
        accounts.iter().any(|account| account.tenant == event.tenant && retains_event(account))
    });
    let mut things: Vec<_> = events.into_iter().map(|event| (event.tenant, SearchHit::Event(event.id))).collect();
    for subscription in subscriptions {
        things.push((subscription.tenant, SearchHit::Subscription(subscription.id)));
    }

    let rows = deliveries_named(cx, text, accounts).await?;
    things.extend(rows.into_iter().map(|row| (row.tenant, SearchHit::Delivery(row.id, row.event))));

    let replay_id = text.strip_prefix("rpl_").and_then(|seq| seq.parse().ok());
    if let Some(id) = replay_id.or(Task::parse_id(text)) {
        let replays = repo::search::replays(table, &tenants, &id).await?;
        things.extend(replays.into_iter().map(|replay| (replay.tenant, SearchHit::Replay(replay.id))));
    }

    if let Ok(tag) = text.parse::<Tag>() {
        let with_tag = repo::search::tenants_with_tag(table, &tenants, &tag).await?;
        things.extend(with_tag.into_iter().map(|tenant| (tenant.clone(), SearchHit::Tag(tag.clone()))));
    }
    Ok(things)
}

/// Whether the account's id, name or alias contains `lowercase_text`, in upper or lower case.
fn name_contains(account: &Account, lowercase_text: &str) -> bool {
    let names = [
        Some(account.id.as_str()),
        account.name.as_ref().map(|name| name.as_str()),
        account.alias.as_ref().map(|alias| alias.as_str()),
    ];
    names.into_iter().flatten().any(|name| name.to_lowercase().contains(lowercase_text))
}
