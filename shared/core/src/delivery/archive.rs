//! Moves attempts off a row that is still waiting, since each of the row's steps writes the whole row again.
//!
//! The attempts go into an *archive*, an item that no later step writes again. An archive is written before the step
//! that links the row to it, so a lost step can leave a stray archive. Each archive therefore names the one before it,
//! and only the chain that starts at the row counts.

use serde::{Deserialize, Serialize};

use crate::counts::latency::Latency;
use crate::delivery::Delivery;
use crate::delivery::attempt::Attempt;
use crate::planted::is_bug_planted;

/// How many bytes fit on a waiting row within one write unit, for its attempts and for the names that users choose.
const ROOM_ON_ROW: usize = 560;
/// The stored size of an attempt's numbers and of the names of its fields.
const ATTEMPT_OVERHEAD_BYTES: usize = 60;

/// What a row knows of the attempts that are no longer on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveLink {
    /// The id of the newest archive of the chain.
    #[serde(rename = "sheaf")]
    pub archive: u32,
    /// The number of the last attempt that is archived.
    pub up_to: u32,
    /// The key that encrypts the answers in the row's archives. The write that removes it erases all of those answers,
    /// even in an archive that a sender is only now writing.
    #[serde(default, with = "serde_bytes", skip_serializing_if = "Option::is_none")]
    pub key: Option<[u8; 32]>,
}

/// Attempts that are stored apart from their row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AttemptArchive {
    /// Random, since racing senders can each archive the same attempt.
    pub id: u32,
    /// The id of the previous archive of the chain.
    pub before: Option<u32>,
    pub attempts: Vec<Attempt>,
}

impl Delivery {
    /// Splits the row into a lighter row and a new archive. The row keeps its last attempt, without the response body.
    ///
    /// `id` and `key` are random. `key` is used only if the row has none yet.
    pub fn split_off_archive(&self, id: u32, key: [u8; 32]) -> (Self, AttemptArchive) {
        let previous = self.archived.as_ref();
        let archive = AttemptArchive { id, before: previous.map(|link| link.archive), attempts: unarchived(self) };

        let key = previous.and_then(|link| link.key).unwrap_or(key);
        let link = ArchiveLink { archive: id, up_to: self.attempts_made(), key: Some(key) };
        let last_attempt = self.attempts.last().map(|last| Attempt { body: None, ..last.clone() });
        let mut row = Self { attempts: Vec::from_iter(last_attempt), archived: Some(link), ..self.clone() };
        let earlier_attempts = &self.attempts[..self.attempts.len().saturating_sub(1)];
        row.earlier_latencies.extend(earlier_attempts.iter().map(Latency::of));
        (row, archive)
    }

    /// Returns the row with its archived attempts put back, for showing. Archives outside the row's chain are ignored,
    /// and the earliest ones may have expired.
    pub fn with_archives(mut self, mut archives: Vec<AttemptArchive>) -> Self {
        let mut next = self.archived.as_ref().map(|link| link.archive);
        let mut chain = Vec::new();
        let shows_any = is_bug_planted("an archive whose step was lost is shown");
        while let Some(index) = archives.iter().position(|archive| Some(archive.id) == next || shows_any) {
            let archive = archives.swap_remove(index);
            next = archive.before;
            chain.push(archive.attempts);
        }

        if !chain.is_empty() {
            self.attempts = chain.into_iter().rev().flatten().chain(unarchived(&self)).collect();
            self.earlier_latencies.clear();
        }
        self
    }
}

/// Whether archiving the row's attempts would make its later steps cheaper.
pub(crate) fn is_worth_archiving(row: &Delivery) -> bool {
    let Some((last, earlier)) = row.attempts.split_last() else { return false };
    let earlier_bytes: usize = earlier.iter().map(stored_bytes).sum();
    let names = [row.account.as_str(), row.subscription.as_str(), row.event.as_str(), row.kind.as_str()];
    let name_bytes: usize = names.map(str::len).iter().sum();
    let is_too_large = name_bytes + earlier_bytes + stored_bytes(last) > ROOM_ON_ROW;
    let would_shrink = earlier_bytes + body_bytes(last) > ATTEMPT_OVERHEAD_BYTES;
    row.waiting().is_some() && is_too_large && would_shrink
}

fn stored_bytes(attempt: &Attempt) -> usize {
    ATTEMPT_OVERHEAD_BYTES + attempt.url.len() + attempt.error.as_ref().map_or(0, String::len) + body_bytes(attempt)
}

fn body_bytes(attempt: &Attempt) -> usize {
    attempt.body.as_ref().map_or(0, String::len)
}

/// The row's attempts that are in no archive yet.
fn unarchived(row: &Delivery) -> Vec<Attempt> {
    let up_to = row.archived.as_ref().map_or(0, |archived| archived.up_to);
    row.attempts.iter().filter(|attempt| attempt.number > up_to).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::delivery::attempt::{AttemptOutcome, AttemptResult};
    use crate::delivery::schedule;
    use crate::samples::*;

    fn after(row: &Delivery, status: u16, body: &str) -> Delivery {
        let outcome = AttemptOutcome::Answered { status, body: body.into(), retry_after: None };
        schedule::after_attempt(row, &AttemptResult { outcome, ..answered(status, 0) }, &policy(json!({})), 0, 0)
    }

    #[test]
    fn only_a_waiting_row_that_would_get_much_lighter_is_archived() {
        let page = "x".repeat(1000);
        assert!(is_worth_archiving(&after(&row(), 500, &page)));
        assert!(!is_worth_archiving(&after(&row(), 200, &page)) && !is_worth_archiving(&after(&row(), 500, "oops")));
        let mut long_url = after(&row(), 500, "oops");
        long_url.attempts[0].url = page;
        assert!(!is_worth_archiving(&long_url) && is_worth_archiving(&after(&long_url, 500, "")));
    }

    #[test]
    fn the_chain_gives_each_attempt_once_and_passes_over_an_archive_whose_step_was_lost() {
        let (once, first) = after(&after(&row(), 500, "a"), 500, "b").split_off_archive(1, [1; 32]);
        let (_, lost) = after(&once, 500, "lost").split_off_archive(2, [2; 32]);
        let (twice, second) = after(&once, 500, "c").split_off_archive(3, [3; 32]);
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
        let (archived, _) = after(&row(), 500, "a").split_off_archive(1, [1; 32]);
        assert_eq!(archived.without_answers().archived, Some(ArchiveLink { archive: 1, up_to: 1, key: None }));
    }
}
