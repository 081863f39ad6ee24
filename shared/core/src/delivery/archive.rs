//! Taking attempts off a row that is still waiting, since each of its steps writes the whole row again.
//!
//! They go into a *sheaf*, which is written once. A sheaf is written before the step that names it, so
//! one whose step was lost may lie about. Each names the one before it, and only that chain counts.

use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::delivery::attempt::Attempt;

/// What a row with ids of the usual length has room for in one write unit.
const ROOM: usize = 400;
/// An attempt's numbers, and the names of its fields.
const OVERHEAD: usize = 60;

/// What a row knows of the attempts that are no longer on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveLink {
    /// The last of the chain.
    #[serde(rename = "sheaf")]
    pub archive: u32,
    /// The number of that one's last attempt.
    pub up_to: u32,
    /// The answers in its sheaves are encrypted with this. So the write that takes it off erases them
    /// all, even those that a sender is only now filing.
    #[serde(default, with = "serde_bytes", skip_serializing_if = "Option::is_none")]
    pub key: Option<[u8; 32]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AttemptArchive {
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
    pub fn archived(&self, id: u32, key: [u8; 32]) -> (Self, AttemptArchive) {
        let archive = AttemptArchive {
            id,
            before: self.archived.as_ref().map(|archived| archived.archive),
            attempts: unarchived(self),
        };
        let key = self.archived.as_ref().and_then(|archived| archived.key).or(Some(key));
        let attempts = self.attempts.last().map(|last| Attempt { body: None, ..last.clone() }).into_iter().collect();
        (
            Self {
                attempts,
                archived: Some(ArchiveLink { archive: id, up_to: self.attempts_made(), key }),
                ..self.clone()
            },
            archive,
        )
    }

    /// The row with all of its attempts, to be shown. The earliest sheaves may have expired.
    pub fn with_archives(mut self, mut archives: Vec<AttemptArchive>) -> Self {
        let (mut next, mut chain) = (self.archived.as_ref().map(|archived| archived.archive), Vec::new());
        while let Some(index) = archives.iter().position(|archive| Some(archive.id) == next) {
            let archive = archives.swap_remove(index);
            next = archive.before;
            chain.push(archive.attempts);
        }
        if !chain.is_empty() {
            self.attempts = chain.into_iter().rev().flatten().chain(unarchived(&self)).collect();
        }
        self
    }
}

/// Whether its later steps would be cheaper for it.
pub(crate) fn is_worth_archiving(row: &Delivery) -> bool {
    let Some((last, earlier)) = row.attempts.split_last() else { return false };
    let earlier: usize = earlier.iter().map(bytes).sum();
    row.waiting().is_some() && earlier + bytes(last) > ROOM && earlier + body_bytes(last) > OVERHEAD
}

fn unarchived(row: &Delivery) -> Vec<Attempt> {
    let up_to = row.archived.as_ref().map_or(0, |archived| archived.up_to);
    row.attempts.iter().filter(|attempt| attempt.number > up_to).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::attempt::{AttemptResult, Outcome};
    use crate::delivery::schedule;
    use crate::samples::*;

    fn after(row: &Delivery, status: u16, body: &str) -> Delivery {
        let outcome = Outcome::Answered { status, body: body.into(), retry_after: None };
        schedule::after_attempt(row, &AttemptResult { outcome, ..answered(status, 0) }, &policy(json!({})), 0, 0)
    }

    #[test]
    fn only_a_waiting_row_that_would_get_much_lighter_is_filed() {
        let page = "x".repeat(1000);
        assert!(is_worth_archiving(&after(&row(), 500, &page)));
        assert!(!is_worth_archiving(&after(&row(), 200, &page)) && !is_worth_archiving(&after(&row(), 500, "oops")));
        let mut long_url = after(&row(), 500, "oops");
        long_url.attempts[0].url = page;
        assert!(!is_worth_archiving(&long_url) && is_worth_archiving(&after(&long_url, 500, "")));
    }

    #[test]
    fn the_chain_gives_each_attempt_once_and_passes_over_a_sheaf_whose_step_was_lost() {
        let (once, first) = after(&after(&row(), 500, "a"), 500, "b").archived(1, [1; 32]);
        let (_, lost) = after(&once, 500, "lost").archived(2, [2; 32]);
        let (twice, second) = after(&once, 500, "c").archived(3, [3; 32]);
        assert_eq!((twice.attempts.len(), twice.archived.as_ref().unwrap().key), (1, Some([1; 32])));

        let bodies = |archives| {
            let attempts = after(&twice, 200, "d").with_archives(archives).attempts;
            attempts.into_iter().map(|attempt| attempt.body.unwrap_or("-".into())).collect::<String>()
        };
        assert_eq!(bodies(vec![second.clone(), lost, first]), "abcd");
        assert_eq!([bodies(vec![second]), bodies(Vec::new())], ["cd", "-d"]);
    }

    #[test]
    fn erasing_takes_the_key() {
        let (archived, _) = after(&row(), 500, "a").archived(1, [1; 32]);
        assert_eq!(archived.without_answers().archived, Some(ArchiveLink { archive: 1, up_to: 1, key: None }));
    }
}
