//! Taking attempts off a row that is still waiting, since each of its steps writes the whole row again.
//!
//! They go into a *sheaf*, which is written once. A sheaf is written before the step that names it, so
//! one whose step was lost may lie about. Each names the one before it, and only that chain counts.

use serde::{Deserialize, Serialize};

use crate::deliveries::attempt::Attempt;
use crate::deliveries::delivery::Delivery;

/// What a row with ids of the usual length has room for in one write unit.
const ROOM: usize = 400;
/// An attempt's numbers, and the names of its fields.
const OVERHEAD: usize = 60;

/// What a row knows of the attempts that are no longer on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filed {
    /// The last of the chain.
    pub sheaf: u32,
    /// The number of that one's last attempt.
    pub up_to: u32,
    /// The answers in its sheaves are encrypted with this. So the write that takes it off erases them
    /// all, even those that a sender is only now filing.
    #[serde(default, with = "serde_bytes", skip_serializing_if = "Option::is_none")]
    pub key: Option<[u8; 32]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sheaf {
    /// Random, since racing senders can each make one of the same attempt.
    pub id: u32,
    pub before: Option<u32>,
    pub attempts: Vec<Attempt>,
}

fn bytes(attempt: &Attempt) -> usize {
    OVERHEAD + attempt.url.len() + attempt.error.as_ref().map_or(0, String::len) + body_bytes(attempt)
}

fn body_bytes(attempt: &Attempt) -> usize {
    attempt.body.as_ref().map_or(0, String::len)
}

impl Delivery {
    /// The row keeps its last attempt, without the answer. `id` and `key` are random.
    pub fn filed(&self, id: u32, key: [u8; 32]) -> (Self, Sheaf) {
        let sheaf = Sheaf {
            id,
            before: self.filed.as_ref().map(|filed| filed.sheaf),
            attempts: crate::deliveries::filing::unfiled(self),
        };
        let key = self.filed.as_ref().and_then(|filed| filed.key).or(Some(key));
        let attempts = self.attempts.last().map(|last| Attempt { body: None, ..last.clone() }).into_iter().collect();
        (Self { attempts, filed: Some(Filed { sheaf: id, up_to: self.attempts_made(), key }), ..self.clone() }, sheaf)
    }

    /// The row with all of its attempts, to be shown. The earliest sheaves may have expired.
    pub fn with_sheaves(mut self, mut sheaves: Vec<Sheaf>) -> Self {
        let (mut next, mut chain) = (self.filed.as_ref().map(|filed| filed.sheaf), Vec::new());
        while let Some(index) = sheaves.iter().position(|sheaf| Some(sheaf.id) == next) {
            let sheaf = sheaves.swap_remove(index);
            next = sheaf.before;
            chain.push(sheaf.attempts);
        }
        if !chain.is_empty() {
            self.attempts =
                chain.into_iter().rev().flatten().chain(crate::deliveries::filing::unfiled(&self)).collect();
        }
        self
    }
}

/// Whether its later steps would be cheaper for it.
pub fn is_worth_filing(row: &Delivery) -> bool {
    let Some((last, earlier)) = row.attempts.split_last() else { return false };
    let earlier: usize = earlier.iter().map(bytes).sum();
    row.waiting().is_some() && earlier + bytes(last) > ROOM && earlier + body_bytes(last) > OVERHEAD
}

fn unfiled(row: &Delivery) -> Vec<Attempt> {
    let up_to = row.filed.as_ref().map_or(0, |filed| filed.up_to);
    row.attempts.iter().filter(|attempt| attempt.number > up_to).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::deliveries::attempt::{Outcome, Tried};
    use crate::samples::*;

    fn after(row: &Delivery, status: u16, body: &str) -> Delivery {
        let outcome = Outcome::Answered { status, body: body.into(), retry_after: None };
        crate::deliveries::schedule::after_attempt(
            &row,
            &Tried { outcome, ..answered(status, 0) },
            &policy(json!({})),
            0,
            0,
        )
    }

    #[test]
    fn only_a_waiting_row_that_would_get_much_lighter_is_filed() {
        let page = "x".repeat(1000);
        assert!(crate::deliveries::filing::is_worth_filing(&after(&row(), 500, &page)));
        assert!(
            !crate::deliveries::filing::is_worth_filing(&after(&row(), 200, &page))
                && !crate::deliveries::filing::is_worth_filing(&after(&row(), 500, "oops"))
        );
        let mut long_url = after(&row(), 500, "oops");
        long_url.attempts[0].url = page;
        assert!(
            !crate::deliveries::filing::is_worth_filing(&long_url)
                && crate::deliveries::filing::is_worth_filing(&after(&long_url, 500, ""))
        );
    }

    #[test]
    fn the_chain_gives_each_attempt_once_and_passes_over_a_sheaf_whose_step_was_lost() {
        let (once, first) = after(&after(&row(), 500, "a"), 500, "b").filed(1, [1; 32]);
        let (_, lost) = after(&once, 500, "lost").filed(2, [2; 32]);
        let (twice, second) = after(&once, 500, "c").filed(3, [3; 32]);
        assert_eq!((twice.attempts.len(), twice.filed.as_ref().unwrap().key), (1, Some([1; 32])));

        let bodies = |sheaves| {
            let attempts = after(&twice, 200, "d").with_sheaves(sheaves).attempts;
            attempts.into_iter().map(|attempt| attempt.body.unwrap_or("-".into())).collect::<String>()
        };
        assert_eq!(bodies(vec![second.clone(), lost, first]), "abcd");
        assert_eq!([bodies(vec![second]), bodies(Vec::new())], ["cd", "-d"]);
    }

    #[test]
    fn erasing_takes_the_key() {
        let (filed, _) = after(&row(), 500, "a").filed(1, [1; 32]);
        assert_eq!(filed.without_answers().filed, Some(Filed { sheaf: 1, up_to: 1, key: None }));
    }
}
