//! How many deliveries a bulk replay may add under `maxWaiting`, so that a trim does not close them again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::ids::Seq;
use crate::value::time::{Time, minutes};

/// How long a count of the room is trusted. New events take up room too.
const COUNT_MAX_AGE: Duration = minutes(1);

/// A replay's count of the room that is left under `maxWaiting`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Room {
    /// The count takes several slices and is under way. It goes backwards through the log, and has found `waiting` rows
    /// from the position `before` on.
    Counting { before: Seq, waiting: u64 },
    /// The count is complete, and there is room for `count` more rows.
    Left { count: u64, counted_at: Time },
}

impl Room {
    /// How many more rows fit. `None` if the room has to be counted, because the count is incomplete, too old or used
    /// up.
    pub fn left(&self, now: Time) -> Option<u64> {
        match *self {
            Self::Left { count: count @ 1.., counted_at } if now < counted_at + COUNT_MAX_AGE => Some(count),
            Self::Left { .. } | Self::Counting { .. } => None,
        }
    }

    /// Takes up room for `rows` rows, and returns whether any room is left.
    pub fn take(&mut self, rows: u64) -> bool {
        let Self::Left { count, .. } = self else { return false };
        *count = count.saturating_sub(rows);
        *count > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn room_is_counted_again_once_it_is_used_up_or_a_minute_old() {
        let mut room = Room::Left { count: 150, counted_at: at(0) };
        assert!(room.take(100));
        assert_eq!([room.left(at(59)), room.left(at(60))], [Some(50), None]);
        assert_eq!((room.take(50), room.left(at(0))), (false, None));
    }
}
