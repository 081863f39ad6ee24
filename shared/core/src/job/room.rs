//! How many deliveries a bulk replay may add under `maxWaiting`, so that a trim does not close them again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::value::ids::Seq;
use crate::value::time::{Time, minutes};

/// New events take up room too, so a count is good for only so long.
const GOOD_FOR: Duration = minutes(1);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Room {
    /// A count that takes several slices. It has found `waiting` rows from `before` on.
    Counting {
        before: Seq,
        waiting: u64,
    },
    Left {
        count: u64,
        counted_at: Time,
    },
}

impl Room {
    /// `None` if it has to be counted.
    pub fn left(&self, now: Time) -> Option<u64> {
        match *self {
            Self::Left { count: count @ 1.., counted_at } if now < counted_at + GOOD_FOR => Some(count),
            Self::Left { .. } | Self::Counting { .. } => None,
        }
    }

    /// Takes up room for `rows`. False if none is left then.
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
