//! The jobs that Svix's API starts, which it calls background tasks and lists across accounts.

use serde::{Deserialize, Serialize};

use crate::delivery::Delivery;
use crate::delivery::attempt::StatusClass;
use crate::delivery::standing::{Standing, deciding};
use crate::event::filter::EventFilter;
use crate::event::history::EventResult;
use crate::value::ids::{AccountId, Seq, Tenant};
use crate::value::ksuid::Ksuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TaskKind {
    Recover,
    ReplayMissing,
    BulkReplay,
    Expunge,
}

/// Leads to a job, which has the same id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub id: Seq,
    pub kind: TaskKind,
    pub account: AccountId,
    pub tenant: Tenant,
}

/// How a task's id begins.
pub const PREFIX: &str = "qtask_";

impl Task {
    /// The id of its job, if `text` is a task's id.
    pub fn id_in(text: &str) -> Option<Seq> {
        Ksuid::read(PREFIX, text).map(|id| id.seq)
    }
}

/// What makes a bulk replay a task. Each delivery that it makes gets one attempt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Resending {
    /// What has failed. What waits for a retry has that now.
    Recover,
    /// What has had no delivery to the subscription, be it that the subscription was off or came later.
    Missing,
    /// All that the subscription asks for, unless these say otherwise.
    Bulk { events: EventFilter, standing: Option<Standing>, status_class: Option<StatusClass> },
}

impl Resending {
    pub fn kind(&self) -> TaskKind {
        match self {
            Self::Recover => TaskKind::Recover,
            Self::Missing => TaskKind::ReplayMissing,
            Self::Bulk { .. } => TaskKind::BulkReplay,
        }
    }

    pub fn include(&self) -> Vec<EventResult> {
        match self {
            Self::Recover => vec![EventResult::Failed, EventResult::Pending],
            Self::Missing => vec![EventResult::Missed, EventResult::Delivered],
            Self::Bulk { .. } => vec![EventResult::Failed, EventResult::Missed, EventResult::Delivered],
        }
    }

    pub fn looks_at_rows(&self) -> bool {
        matches!(self, Self::Bulk { standing, status_class, .. } if standing.is_some() || status_class.is_some())
    }

    /// `rows` are an event's at the subscription.
    pub fn takes_rows(&self, rows: &[Delivery]) -> bool {
        let (Self::Bulk { standing, status_class, .. }, row) = (self, deciding(rows)) else { return true };
        let last_class = row.and_then(|row| row.attempts.last()).map(StatusClass::of);
        (standing.is_none() || *standing == row.map(Delivery::standing))
            && (status_class.is_none() || *status_class == last_class)
    }
}
