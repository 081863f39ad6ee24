//! Which events a bulk replay is asked to send again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::history::EventResult;
use crate::job::replay::checked_range;
use crate::subscription::matching::TypePattern;
use crate::value::ids::{EventId, Seq};
use crate::value::invalid::InvalidField;
use crate::value::time::{Rfc3339, Time};

pub const MAX_EVENT_IDS: usize = 1000;

/// Checks the number of `ids`, and returns them without duplicates.
pub(crate) fn checked_event_ids(mut ids: Vec<EventId>) -> Result<Vec<EventId>, InvalidField> {
    if !(1..=MAX_EVENT_IDS).contains(&ids.len()) {
        return Err(InvalidField::new("eventIds", format!("must list 1 to {MAX_EVENT_IDS} ids; use since for more")));
    }
    let mut seen = BTreeSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    Ok(ids)
}

/// The events that a bulk replay covers, and its place among them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Selection {
    /// The events in the feed from `since` to `until`, both included.
    Range {
        since: Time,
        until: Time,
        /// Takes only the events whose type matches.
        kind: Option<TypePattern>,
        /// Takes only the events that have had one of these results at the subscription.
        include: Vec<EventResult>,
        /// The position of the last feed entry that is done.
        after: Option<Seq>,
    },
    /// The events with the given ids.
    Ids {
        ids: Vec<EventId>,
        /// How many of `ids` are done.
        done: usize,
    },
}

impl Selection {
    /// Whether this is a range that takes the events with `result`.
    pub fn includes(&self, result: EventResult) -> bool {
        matches!(self, Self::Range { include, .. } if include.contains(&result))
    }

    /// Moves the place past `count` more events. For a range, `last` is the feed position of the last of these events.
    pub fn advance(&mut self, count: usize, last: Option<&Seq>) {
        match self {
            Self::Range { after, .. } => *after = last.cloned().or(after.take()),
            Self::Ids { done, .. } => *done += count,
        }
    }
}

/// Either `since`, with its optional companions, or `eventIds` alone.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"since": "2026-01-30T00:00:00Z", "include": ["failed", "missed"]})))]
pub struct NewReplay {
    pub since: Option<Rfc3339>,
    pub until: Option<Rfc3339>,
    pub r#type: Option<TypePattern>,
    /// `["failed","missed"]` by default.
    pub include: Option<Vec<EventResult>>,
    pub event_ids: Option<Vec<EventId>>,
    /// Only count what it would send, in `matched`.
    pub dry_run: Option<bool>,
}

impl NewReplay {
    /// Validates the request, and returns the events that it selects.
    pub fn selection(self, now: Time) -> Result<Selection, InvalidField> {
        match self {
            Self { event_ids: Some(ids), since: None, until: None, r#type: None, include: None, .. } => {
                Ok(Selection::Ids { ids: checked_event_ids(ids)?, done: 0 })
            }
            Self { event_ids: Some(_), .. } => {
                Err(InvalidField::new("eventIds", "goes alone; leave out the other fields"))
            }
            Self { since, until, r#type, include, .. } => {
                let (since, until) = checked_range(since, until, now)?;
                let mut include = include.unwrap_or_else(|| vec![EventResult::Failed, EventResult::Missed]);
                if !(1..=4).contains(&include.len()) {
                    let why = "must list one to four of failed, missed, pending and delivered";
                    return Err(InvalidField::new("include", why));
                }
                include.dedup();
                Ok(Selection::Range { since, until, kind: r#type, include, after: None })
            }
        }
    }
}
