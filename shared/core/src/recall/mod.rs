//! A *recall* is a job that stops events from being sent or shown again. It can also *erase* their data, or *expunge*
//! them, which removes their data but leaves them listed.
//!
//! A recall names its events by id, or by a range of time. It applies at once as a [`rule`], while its job changes the
//! events one after another. The job of a range takes one *last look* shortly after it was accepted, for the publishes
//! that were still under way. A dry run only counts the events, and keeps a [`sample`] of them.

pub mod rule;
pub mod sample;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::high_water_mark;
use crate::job::operator_job::{OperatorJob, OperatorWork};
use crate::job::replay::{JobStatus, checked_range};
use crate::job::selection::checked_event_ids;
use crate::recall::sample::Sample;
use crate::subscription::matching::TypePattern;
use crate::value::ids::{AccountId, DeliveryId, EventId, Seq, SubscriptionId, Tag, Tenant};
use crate::value::invalid::InvalidField;
use crate::value::time::{Rfc3339, Time};

/// Either `since`, with its optional companions, or `account` with `eventIds`.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"since": "2026-01-31T09:00:00Z", "type": "invoice.*", "dryRun": true})))]
pub struct NewRecall {
    /// All accounts by default.
    pub account: Option<AccountId>,
    pub since: Option<Rfc3339>,
    pub until: Option<Rfc3339>,
    pub r#type: Option<TypePattern>,
    pub tag: Option<Tag>,
    pub event_ids: Option<Vec<EventId>>,
    /// Also remove their data, their tags and their attempts' response bodies.
    pub erase: Option<bool>,
    /// Only count them, in `matched`.
    pub dry_run: Option<bool>,
}

impl NewRecall {
    /// Checks the request, and makes its job.
    pub fn job(self, id: Seq) -> Result<OperatorJob, InvalidField> {
        let Self { account, since, until, r#type: kind, tag, event_ids, erase, dry_run } = self;
        let events = match event_ids {
            None => {
                let (since, until) = checked_range(since, until, id.time())?;
                RecalledEvents::Range(RecallRange { since, until, kind, tag, entry_cursor: None, log_cursor: None })
            }
            Some(_) if since.or(until).is_some() || kind.is_some() || tag.is_some() => {
                return Err(InvalidField::new("eventIds", "goes without since, until, type and tag"));
            }
            Some(_) if account.is_none() => {
                return Err(InvalidField::new("account", "is missing; an event's id is unique only within one"));
            }
            Some(ids) => RecalledEvents::Ids { ids: checked_event_ids(ids)?, done: 0 },
        };

        let recall = Recall::new(events, erase.unwrap_or(false), false);
        Ok(OperatorJob::new(id, account.map(|account| vec![account]), OperatorWork::Recall(recall), dry_run))
    }
}

/// What a recall's job is to do, and how far it has got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recall {
    pub events: RecalledEvents,
    pub erase: bool,
    /// Whether the erased events stay listed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expunge: bool,
    /// How many events the recall has changed, or in a dry run would change.
    pub matched: u64,
    /// The ids asked for that name no stored event.
    pub not_found: Vec<EventId>,
    /// Erased events that are counted, and are still in the list of the tag that found them. A slice that dies before
    /// its count is saved must find its events in that list again, so only the next slice takes them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub to_untag: Vec<(Tenant, Seq)>,
    /// Empty, except in a dry run.
    #[serde(default, skip_serializing_if = "Sample::is_empty")]
    pub sample: Sample,
}

impl Recall {
    pub(crate) fn new(events: RecalledEvents, erase: bool, expunge: bool) -> Self {
        Self {
            events,
            erase,
            expunge,
            matched: 0,
            not_found: Vec::new(),
            to_untag: Vec::new(),
            sample: Sample::default(),
        }
    }
}

/// Which events a recall is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RecalledEvents {
    Range(RecallRange),
    Ids {
        ids: Vec<EventId>,
        /// How many of `ids` are done.
        done: usize,
    },
}

/// The events of a range of time, perhaps only those of some types or with a tag.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecallRange {
    pub since: Time,
    pub until: Time,
    #[serde(rename = "type")]
    pub kind: Option<TypePattern>,
    pub tag: Option<Tag>,
    /// The account that is under way, with the position of the last of its entries that is done.
    #[serde(rename = "place")]
    pub entry_cursor: Option<(AccountId, Seq)>,
    /// Set once an account's feed is done. The account's logs then lead to the events whose publish never reached the
    /// feed.
    #[serde(rename = "log", default, skip_serializing_if = "Option::is_none")]
    pub log_cursor: Option<(AccountId, LogPlace)>,
}

/// How far a job has got through the logs of one account, in the order of their subscriptions' ids.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogPlace {
    /// The last subscription whose log is done.
    pub done: Option<SubscriptionId>,
    /// The last row that is done, in the next log.
    pub row: Option<DeliveryId>,
}

impl OperatorJob {
    /// Makes the job that expunges all of an account's events so far.
    pub fn expunging(id: Seq, account: AccountId) -> Self {
        let events = RecalledEvents::Range(RecallRange {
            since: Time::MIN,
            until: id.time(),
            kind: None,
            tag: None,
            entry_cursor: None,
            log_cursor: None,
        });
        let recall = Recall::new(events, true, true);
        Self::new(id, Some(vec![account]), OperatorWork::Recall(recall), None)
    }

    /// The name that a recall writes into the events that it changes, by which it counts them. The last look has a name
    /// of its own, so that it does not count the earlier events again.
    pub fn recaller_name(&self) -> String {
        format!("{}{}", self.id, if self.is_in_last_look() { "+" } else { "" })
    }

    /// Ends a pass through the accounts. After its first pass, a recall of a range is shown as done and books its *last
    /// look*, for the publishes that were under way when it was accepted. Otherwise the job ends.
    pub fn finish_recall_pass(&mut self) {
        let is_of_range = matches!(self.work, OperatorWork::Recall(Recall { events: RecalledEvents::Range(_), .. }));
        let needs_last_look = is_of_range && self.status == JobStatus::Running && !self.dry_run;
        if !needs_last_look {
            self.end();
            return;
        }

        let created_at = self.id.time();
        let time_to_settle = created_at.since(self.settled_until());
        self.accounts.after = None;
        self.status = JobStatus::Done;
        self.due_at = Some(created_at + time_to_settle);
    }

    /// The feed's high-water mark when the job was accepted. Every publish that began before the mark was over when
    /// the job was accepted.
    pub fn settled_until(&self) -> Time {
        high_water_mark(self.id.time())
    }

    /// Whether a recall's first pass is over, so that any further slice belongs to its last look.
    pub fn is_in_last_look(&self) -> bool {
        self.status != JobStatus::Running
    }

    /// The tag that a recall selects its events by, if any.
    pub fn tag(&self) -> Option<&Tag> {
        if let OperatorWork::Recall(Recall { events: RecalledEvents::Range(range), .. }) = &self.work {
            range.tag.as_ref()
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    #[test]
    fn a_recall_of_a_range_takes_one_last_look() {
        let mut job = recall(json!({"since": "2020-01-01", "until": "2020-01-02"}), 30);
        job.finish_recall_pass();
        assert_eq!((job.status, job.due_at), (JobStatus::Done, Some(at(60))));
        job.finish_recall_pass();
        assert_eq!((job.status, job.due_at), (JobStatus::Done, None));
    }
}
