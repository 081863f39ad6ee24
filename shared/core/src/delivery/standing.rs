//! How an event stands at one subscription, taking its first delivery and all of its replays together.

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, Status};

/// A row's [`Status`] in more detail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    Delivered,
    /// Waiting for its first attempt.
    Untried,
    /// Waiting, after at least one failed attempt.
    Retrying,
    Failed,
    Canceled,
}

impl Delivery {
    pub fn standing(&self) -> Standing {
        match self.status() {
            Status::Delivered => Standing::Delivered,
            Status::Pending if self.attempts.is_empty() => Standing::Untried,
            Status::Pending => Standing::Retrying,
            Status::Failed if self.is_canceled() => Standing::Canceled,
            Status::Failed => Standing::Failed,
        }
    }
}

/// Returns the row that decides how the event stands: the one of `rows` that was made or attempted last. If that row
/// has failed while others still wait, the latest waiting row decides instead.
pub fn deciding_row(rows: &[Delivery]) -> Option<&Delivery> {
    let last_activity = |row: &&Delivery| {
        let time = row.attempts.last().map_or(row.created_at(), |last| last.at);
        (time, row.id.clone())
    };
    let latest = rows.iter().max_by_key(last_activity)?;
    if latest.status() != Status::Failed {
        return Some(latest);
    }

    let latest_waiting = rows.iter().filter(|row| row.waiting().is_some()).max_by_key(last_activity);
    Some(latest_waiting.unwrap_or(latest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::account::policy::Preset;
    use crate::delivery::schedule;
    use crate::samples::{answered, row};

    #[test]
    fn the_latest_attempt_decides_unless_it_failed_while_a_retry_waits() {
        let after = |row: Delivery, status, second| {
            schedule::after_attempt(&row, &answered(status, second), &Preset::Svix.policy(), 0, 0)
        };
        let resent = |status| after(Delivery { is_single_attempt: true, ..row() }, status, 3);
        let standing = |rows: &[Delivery]| deciding_row(rows).map(Delivery::standing);
        let waiting = after(row(), 500, 1);
        assert_eq!(standing(&[resent(500)]), Some(Standing::Failed));
        assert_eq!(standing(&[waiting.clone(), resent(500)]), Some(Standing::Retrying));
        assert_eq!(standing(&[waiting.clone(), resent(200)]), Some(Standing::Delivered));
        assert_eq!(standing(&[after(waiting, 200, 6), resent(500)]), Some(Standing::Delivered));
    }
}
