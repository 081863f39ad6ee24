//! A few of the events that a recall's dry run has counted, so that the operator can see that it covers the right ones.

use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::value::ids::{AccountId, EventId, EventType};
use crate::value::time::Time;

const MAX_ACCOUNTS: usize = 10;
const EVENTS_PER_ACCOUNT: usize = 5;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    /// The first accounts that have matching events.
    pub accounts: Vec<AccountSample>,
    /// How many accounts have matching events.
    pub account_count: u64,
    /// The account of the event that was added last.
    last_account: Option<AccountId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountSample {
    pub account: AccountId,
    /// How many of the account's events match.
    pub matched: u64,
    /// The account's earliest matching events, and then its latest one. They show where the range begins and ends.
    pub events: Vec<SampledEvent>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SampledEvent {
    pub at: Time,
    pub id: EventId,
    #[serde(rename = "type")]
    pub kind: EventType,
}

impl From<&Event> for SampledEvent {
    fn from(event: &Event) -> Self {
        Self { at: event.accepted_at(), id: event.id.clone(), kind: event.kind.clone() }
    }
}

impl Sample {
    pub fn is_empty(&self) -> bool {
        self.account_count == 0
    }

    /// Counts `event`, and keeps it if it belongs in the sample. This relies on a recall being through with one account
    /// before it begins the next.
    pub fn add(&mut self, account: &AccountId, event: SampledEvent) {
        if self.last_account.as_ref() != Some(account) {
            self.last_account = Some(account.clone());
            self.account_count += 1;
            if self.accounts.len() < MAX_ACCOUNTS {
                self.accounts.push(AccountSample { account: account.clone(), matched: 0, events: Vec::new() });
            }
        }

        let Some(sample) = self.accounts.last_mut().filter(|last| last.account == *account) else { return };
        sample.matched += 1;
        sample.events.push(event);
        sample.events.sort();
        if sample.events.len() > EVENTS_PER_ACCOUNT {
            // Drop the second latest, which leaves the earliest events and the latest.
            sample.events.remove(EVENTS_PER_ACCOUNT - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;
    use crate::value::ids::Seq;

    #[test]
    fn it_keeps_the_earliest_and_the_latest_of_the_first_accounts_and_counts_all() {
        let mut sample = Sample::default();
        for account in (10..25).map(|number| format!("a{number}").parse().unwrap()) {
            (0..9).rev().for_each(|second| sample.add(&account, (&event(Seq::first_at(at(second)))).into()));
        }
        assert_eq!((sample.accounts.len(), sample.account_count, sample.accounts[9].matched), (10, 15, 9));
        assert_eq!(Vec::from_iter(sample.accounts[0].events.iter().map(|one| one.at)), [0, 1, 2, 3, 8].map(at));
    }
}
