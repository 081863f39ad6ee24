//! Finding an account by a part of its name, or an event by its id alone.

use std::collections::HashSet;

use surehook_core::account::Account;
use surehook_core::ids::{AccountId, Tenant};

use crate::{Result, Services};

/// An event's id is unique only within an account, so a search asks account after account.
const SEARCHED: usize = 1000;
const AT_ONCE: usize = 100;
const MAX_FOUND: usize = 50;

pub struct Match {
    pub account: Account,
    /// Whether it has an event with that id. Otherwise its own id, name or alias holds the words.
    pub has_event: bool,
}

pub struct Found {
    /// In the order of their ids, but an account with exactly that id or alias comes first.
    pub matches: Vec<Match>,
    /// The last account that was searched, unless there are no more.
    pub next: Option<AccountId>,
}

impl Services {
    /// Empty `words` match every account.
    pub async fn search(&self, words: &str, after: Option<&AccountId>) -> Result<Found> {
        let exact = self.find_account(words).await?;
        let first = exact.clone().filter(|_| after.is_none()).map(|account| Match { account, has_event: false });
        let (mut matches, mut next, lower) = (Vec::from_iter(first), after.cloned(), words.to_lowercase());
        for _ in 0..SEARCHED / AT_ONCE {
            let accounts = self.accounts(next.as_ref(), AT_ONCE).await?;
            let (is_last, with_event) = (accounts.len() < AT_ONCE, self.having_event(words, &accounts).await?);
            for account in accounts {
                if matches.len() == MAX_FOUND {
                    return Ok(Found { matches, next });
                }
                next = Some(account.id.clone());
                let names = [
                    Some(account.id.as_str()),
                    account.name.as_ref().map(|name| name.as_str()),
                    account.alias.as_ref().map(|alias| alias.as_str()),
                ];
                let is_named = names.into_iter().flatten().any(|name| name.to_lowercase().contains(&lower));
                let has_event = with_event.contains(&account.tenant);
                if has_event || (is_named && exact.as_ref().is_none_or(|exact| exact.id != account.id)) {
                    matches.push(Match { account, has_event });
                }
            }
            if is_last {
                return Ok(Found { matches, next: None });
            }
        }
        Ok(Found { matches, next })
    }

    async fn having_event(&self, id: &str, accounts: &[Account]) -> Result<HashSet<Tenant>> {
        let Ok(id) = id.parse() else { return Ok(HashSet::new()) };
        let mut events = self.table.events_named(accounts.iter().map(|account| &account.tenant), &id).await?;
        events.retain(|event| {
            accounts.iter().any(|one| one.tenant == event.tenant && event.is_retained(&self.policy(one), self.now()))
        });
        Ok(events.into_iter().map(|event| event.into_inner().tenant).collect())
    }
}
