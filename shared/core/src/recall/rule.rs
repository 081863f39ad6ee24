//! A recall as a *rule*, which says of any event whether the recall covers it.
//!
//! The recall's job changes events one after another. Until the job is through, senders and an account's readers check
//! the rule. Afterwards the rule is kept for the one kind of event that no job can find: an event whose publish was cut
//! off before anything led to it. The repeat of such a publish checks the rules.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::delivery::{Delivery, Trigger};
use crate::event::{Event, FeedEntry};
use crate::job::operator_job::{OperatorJob, OperatorWork};
use crate::operator::notice::OperatorNotice;
use crate::recall::RecalledEvents;
use crate::subscription::matching::TypePattern;
use crate::value::ids::{AccountId, EventId, EventType, Seq, Tag};
use crate::value::stored::as_stored;
use crate::value::time::Time;

/// Says which events a recall covers, and what it does to them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecallRule {
    pub job: Seq,
    pub erase: bool,
    pub expunge: bool,
    /// `None` for all accounts.
    account: Option<AccountId>,
    /// The account that gets the operator's notices. A recall over all accounts spares the notices there, since whoever
    /// recalls all that was published in some hour does not mean those.
    notice_account: Option<AccountId>,
    since: Time,
    until: Time,
    #[serde(rename = "type", default, deserialize_with = "as_stored")]
    kind: Option<TypePattern>,
    /// A salted hash of the recall's tag. The tag itself is not kept, since it can name the very person who was to be
    /// erased.
    tag_hash: Option<String>,
    event_ids: Option<Vec<EventId>>,
}

/// The facts about an event that a rule checks. The event, its feed entry and its deliveries all have them.
pub struct EventFacts<'a> {
    id: &'a EventId,
    seq: &'a Seq,
    kind: &'a EventType,
    is_ping: bool,
}

impl<'a> From<&'a Event> for EventFacts<'a> {
    fn from(event: &'a Event) -> Self {
        Self { id: &event.id, seq: &event.seq, kind: &event.kind, is_ping: event.ping }
    }
}

impl<'a> From<&'a FeedEntry> for EventFacts<'a> {
    fn from(entry: &'a FeedEntry) -> Self {
        Self { id: &entry.event, seq: &entry.event_seq, kind: &entry.kind, is_ping: entry.hidden }
    }
}

impl<'a> From<&'a Delivery> for EventFacts<'a> {
    fn from(row: &'a Delivery) -> Self {
        Self { id: &row.event, seq: &row.event_seq, kind: &row.kind, is_ping: row.trigger == Trigger::Ping }
    }
}

fn salted_hash(tag: &Tag, job: &Seq) -> String {
    hex::encode(&Sha256::digest(format!("{job}{tag}"))[..16])
}

impl RecallRule {
    /// Returns the rule of `job`, or `None` unless the job is a recall.
    pub fn of(job: &OperatorJob, notice_account: Option<&AccountId>) -> Option<Self> {
        let OperatorWork::Recall(recall) = &job.work else { return None };
        let (since, until, kind, event_ids) = match &recall.events {
            RecalledEvents::Range(range) => (range.since, range.until, range.kind.clone(), None),
            RecalledEvents::Ids { ids, .. } => (Time::MIN, Time::MAX, None, Some(ids.clone())),
        };
        Some(Self {
            job: job.id.clone(),
            erase: recall.erase,
            expunge: recall.expunge,
            account: job.account().cloned(),
            notice_account: if job.account().is_none() { notice_account.cloned() } else { None },
            since,
            until,
            kind,
            tag_hash: job.tag().map(|tag| salted_hash(tag, &job.id)),
            event_ids,
        })
    }

    /// Whether the recall names its events by id. Its job is then sure to find them all.
    pub fn names_its_events(&self) -> bool {
        self.event_ids.is_some()
    }

    /// Whether the recall covers `event`, an event of `account`.
    pub fn covers(&self, account: &AccountId, event: &Event) -> bool {
        let has_tag = |hash: &String| event.tags.iter().any(|tag| salted_hash(tag, &self.job) == *hash);
        self.covers_ignoring_tag(account, event) && self.tag_hash.as_ref().is_none_or(has_tag)
    }

    /// Whether the recall covers `event`, supposing that the event has the recall's tag. Feed entries and rows do not
    /// hold tags.
    pub fn covers_ignoring_tag<'a>(&self, account: &AccountId, event: impl Into<EventFacts<'a>>) -> bool {
        let EventFacts { id, seq, kind, is_ping } = event.into();
        if self.account.as_ref().is_some_and(|recalled_account| recalled_account != account) {
            return false;
        }
        if let Some(ids) = &self.event_ids {
            return ids.contains(id);
        }

        let is_notice = self.notice_account.as_ref() == Some(account) && OperatorNotice::is_notice_type(kind);
        let is_spared = is_notice || (is_ping && !self.expunge);
        let has_type = self.kind.as_ref().is_none_or(|pattern| pattern.matches(kind));
        !is_spared && has_type && (self.since..=self.until).contains(&seq.time())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::*;

    #[test]
    fn it_means_the_events_of_its_account_time_type_tag_or_ids() {
        let event = Event { tags: vec!["user:42".parse().unwrap()], ..event(Seq::first_at(at(10))) };
        for (fields, is_meant) in [
            (json!({"since": "2020-01-01"}), true),
            (json!({"since": "2020-01-01", "account": "acme", "type": "order.*", "tag": "user:42"}), true),
            (json!({"since": "2020-01-01", "until": at(9).to_string()}), false),
            (json!({"since": at(11).to_string()}), false),
            (json!({"since": "2020-01-01", "account": "other"}), false),
            (json!({"since": "2020-01-01", "type": "invoice.*"}), false),
            (json!({"since": "2020-01-01", "tag": "user:43"}), false),
            (json!({"account": "acme", "eventIds": [event.id]}), true),
            (json!({"account": "acme", "eventIds": ["another"]}), false),
        ] {
            let rule = RecallRule::of(&recall(fields.clone(), 20), None).unwrap();
            assert_eq!(rule.covers(&row().account, &event), is_meant, "{fields}");
            assert!(!json!(rule).to_string().contains("user:"));
        }
    }

    #[test]
    fn over_all_accounts_it_spares_pings_and_notices() {
        let (ops, seq) = ("ops".parse().unwrap(), Seq::first_at(at(0)));
        let rule = RecallRule::of(&recall(json!({"since": "2020-01-01"}), 20), Some(&ops)).unwrap();
        let notice = Event { kind: "delivery.failed".parse().unwrap(), ..event(seq.clone()) };
        assert_eq!((rule.covers(&ops, &notice), rule.covers(&row().account, &notice)), (false, true));
        assert!(!rule.covers(&row().account, &Event { ping: true, ..event(seq) }));
    }
}
