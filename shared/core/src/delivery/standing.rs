//! How an event stands at one subscription, over its delivery and that one's replays.

use serde::{Deserialize, Serialize};

use crate::delivery::{Delivery, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    Delivered,
    Untried,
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

/// The row that speaks for all of `rows`: the one that was made or tried last. But a failure is not the last
/// word while another row still waits.
pub fn deciding(rows: &[Delivery]) -> Option<&Delivery> {
    let activity = |row: &&Delivery| (row.attempts.last().map_or(row.created_at(), |last| last.at), row.id.clone());
    let waiting = || rows.iter().filter(|row| row.waiting().is_some()).max_by_key(activity);
    let latest = rows.iter().max_by_key(activity)?;
    Some(if latest.status() == Status::Failed { waiting().unwrap_or(latest) } else { latest })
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
        let resent = |status| after(Delivery { once: true, ..row() }, status, 3);
        let standing = |rows: &[Delivery]| deciding(rows).map(Delivery::standing);
        let waiting = after(row(), 500, 1);
        assert_eq!(standing(&[resent(500)]), Some(Standing::Failed));
        assert_eq!(standing(&[waiting.clone(), resent(500)]), Some(Standing::Retrying));
        assert_eq!(standing(&[waiting.clone(), resent(200)]), Some(Standing::Delivered));
        assert_eq!(standing(&[after(waiting, 200, 6), resent(500)]), Some(Standing::Delivered));
    }
}
