//! The jobs that Svix's API starts, which it calls background tasks and lists across accounts.

use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::delivery::attempt::StatusClass;
use crate::delivery::standing::{Standing, deciding_row};
use crate::event::filter::EventFilter;
use crate::event::history::EventResult;
use crate::value::ids::{AccountId, Seq, Tenant};
use crate::value::ksuid::Ksuid;
use crate::value::time::Time;

/// How a task's id begins.
pub const TASK_ID_PREFIX: &str = "qtask_";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TaskKind {
    Recover,
    ReplayMissing,
    BulkReplay,
    Expunge,
    Usage,
}

/// An entry in the list of tasks. It leads to the job that has the same id, unless it asks for usage.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub id: Seq,
    pub kind: TaskKind,
    /// `None` for a task about usage.
    pub account: Option<AccountId>,
    pub tenant: Option<Tenant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<UsageQuestion>,
}

/// Whose usage a task asks for, and for what time.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UsageQuestion {
    pub since: Time,
    pub until: Time,
    /// `None` for all accounts.
    pub accounts: Option<Vec<AccountId>>,
}

impl Task {
    /// The id of the task's job, if `text` is a task's id.
    pub fn parse_id(text: &str) -> Option<Seq> {
        Ksuid::parse(TASK_ID_PREFIX, text).map(|id| id.seq)
    }
}

/// Which events a bulk replay sends when it runs as a task. Each delivery that such a replay adds gets one attempt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SvixReplay {
    /// The events that have failed. A delivery that waits for a retry is retried now.
    Recover,
    /// The events that have had no delivery to the subscription, because it was off or was created later.
    Missing,
    /// All the events that the subscription asks for, narrowed by these filters.
    Bulk { events: EventFilter, standing: Option<Standing>, status_class: Option<StatusClass> },
}

impl SvixReplay {
    pub fn kind(&self) -> TaskKind {
        match self {
            Self::Recover => TaskKind::Recover,
            Self::Missing => TaskKind::ReplayMissing,
            Self::Bulk { .. } => TaskKind::BulkReplay,
        }
    }

    /// The results that the replay's selection includes.
    pub fn include(&self) -> Vec<EventResult> {
        match self {
            Self::Recover => vec![EventResult::Failed, EventResult::Pending],
            Self::Missing => vec![EventResult::Missed, EventResult::Delivered],
            Self::Bulk { .. } => vec![EventResult::Failed, EventResult::Missed, EventResult::Delivered],
        }
    }

    /// Whether the task filters by standing or status class, and so needs an event's rows.
    pub fn looks_at_rows(&self) -> bool {
        matches!(self, Self::Bulk { standing, status_class, .. } if standing.is_some() || status_class.is_some())
    }

    /// Whether an event passes the filters on standing and status class. `rows` are the event's rows at the
    /// subscription.
    pub fn takes_rows(&self, rows: &[Delivery]) -> bool {
        let Self::Bulk { standing, status_class, .. } = self else { return true };
        let row = deciding_row(rows);
        let last_class = row.and_then(|row| row.attempts.last()).map(StatusClass::of);

        let standing_matches = standing.is_none() || *standing == row.map(Delivery::standing);
        let class_matches = status_class.is_none() || *status_class == last_class;
        standing_matches && class_matches
    }
}
