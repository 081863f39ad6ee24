//! Recalling events, so that nothing sends or shows them again, and erasing their data.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::InvalidField;
use crate::delivery::Delivery;
use crate::event::{Event, high_water_mark};
use crate::ids::{AccountId, EventId, EventType, Seq, Tag};
use crate::matching::TypePattern;
use crate::operator_job::{OperatorJob, Work};
use crate::replay::{ReplayStatus, checked_event_ids, checked_range};
use crate::time::{Rfc3339, Time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecallMark {
    /// Who recalled or erased it last. That one counts it, however often its slice is done.
    pub by: String,
    pub erased: bool,
    /// Whether only its content is gone. It is then still listed by Svix's API.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expunged: bool,
}

impl Event {
    pub fn is_recalled(&self) -> bool {
        self.recall.is_some()
    }

    pub fn is_erased(&self) -> bool {
        self.recall.as_ref().is_some_and(|mark| mark.erased)
    }

    /// It does nothing if as much has been done already.
    pub fn recall(&mut self, by: &str, erase: bool) {
        if !self.is_recalled() || (erase && !self.is_erased()) || self.is_expunged() {
            self.recall = Some(RecallMark { by: by.to_owned(), erased: erase || self.is_erased(), expunged: false });
        }
        if erase {
            (self.data, self.tags) = Default::default();
        }
    }

    pub fn is_expunged(&self) -> bool {
        self.recall.as_ref().is_some_and(|mark| mark.expunged)
    }

    /// Erases it, and leaves it listed unless it had been recalled.
    pub fn expunge(&mut self, by: &str) {
        if !self.is_erased() {
            let mark = RecallMark { by: by.to_owned(), erased: true, expunged: !self.is_recalled() };
            self.recall(by, true);
            self.recall = Some(mark);
        }
    }

    pub fn was_recalled_by(&self, by: &str) -> bool {
        self.recall.as_ref().is_some_and(|mark| mark.by == by)
    }
}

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
    pub fn job(self, id: Seq) -> Result<OperatorJob, InvalidField> {
        let Self { account, since, until, r#type: kind, tag, event_ids, erase, dry_run } = self;
        let events = match event_ids {
            None => {
                let (since, until) = checked_range(since, until, id.time())?;
                Events::Range(Range { since, until, kind, tag, place: None })
            }
            Some(_) if since.or(until).is_some() || kind.is_some() || tag.is_some() => {
                return Err(InvalidField::new("eventIds", "goes without since, until, type and tag"));
            }
            Some(_) if account.is_none() => {
                return Err(InvalidField::new("account", "is missing; an event's id is unique only within one"));
            }
            Some(ids) => Events::Ids { ids: checked_event_ids(ids)?, done: 0 },
        };
        let recall =
            Recall { events, erase: erase.unwrap_or(false), expunge: false, matched: 0, not_found: Vec::new() };
        Ok(OperatorJob::new(id, account.map(|one| vec![one]), Work::Recall(recall), dry_run))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recall {
    pub events: Events,
    pub erase: bool,
    /// Whether it leaves the events listed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expunge: bool,
    /// The events that it changed, or in a dry run would change.
    pub matched: u64,
    /// The ids asked for that name no stored event.
    pub not_found: Vec<EventId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Events {
    Range(Range),
    Ids {
        ids: Vec<EventId>,
        /// How many of them are done.
        done: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Range {
    pub since: Time,
    pub until: Time,
    #[serde(rename = "type")]
    pub kind: Option<TypePattern>,
    pub tag: Option<Tag>,
    /// The account that is under way, with the last of its entries that is done.
    pub place: Option<(AccountId, Seq)>,
}

impl Range {
    /// Whether it means the event that was accepted at `seq`, if that has the tag.
    pub fn takes(&self, seq: &Seq, kind: &EventType) -> bool {
        (self.since..=self.until).contains(&seq.time()) && self.kind.as_ref().is_none_or(|own| own.matches(kind))
    }
}

impl OperatorJob {
    /// For all of an account's events so far.
    pub fn expunging(id: Seq, account: AccountId) -> Self {
        let events = Events::Range(Range { since: Time::MIN, until: id.time(), kind: None, tag: None, place: None });
        let recall = Recall { events, erase: true, expunge: true, matched: 0, not_found: Vec::new() };
        Self::new(id, Some(vec![account]), Work::Recall(recall), None)
    }

    /// What a recall writes into the events that it changes. Its last look must not count the earlier ones again.
    pub fn signature(&self) -> String {
        format!("{}{}", self.id, if self.status == ReplayStatus::Running { "" } else { "+" })
    }

    /// Call once a recall has been through its accounts. It then looks once more at the latest events,
    /// since their publishes may still have been under way.
    pub fn end_recall(&mut self) {
        let (has_last_look, created_at) = (self.status == ReplayStatus::Running && !self.dry_run, self.id.time());
        let settled = high_water_mark(created_at);
        match &mut self.work {
            Work::Recall(Recall { events: Events::Range(range), .. }) if has_last_look && range.until >= settled => {
                (range.since, range.place, self.accounts.after) = (range.since.max(settled), None, None);
                (self.status, self.due_at) = (ReplayStatus::Done, Some(created_at + created_at.since(settled)));
            }
            _ => self.end(),
        }
    }

    /// The tag that a recall goes by.
    pub fn tag(&self) -> Option<&Tag> {
        if let Work::Recall(Recall { events: Events::Range(range), .. }) = &self.work {
            range.tag.as_ref()
        } else {
            None
        }
    }

    /// Whether this is a recall that may yet come to the event of `row`, if that has its [`tag`](Self::tag).
    pub fn may_yet_recall(&self, row: &Delivery) -> bool {
        let Work::Recall(Recall { events, .. }) = &self.work else { return false };
        let has_its_event = match events {
            Events::Range(range) => range.takes(&row.event_seq, &row.kind),
            Events::Ids { ids, .. } => ids.contains(&row.event),
        };
        self.due_at.is_some() && !self.dry_run && self.account().is_none_or(|own| *own == row.account) && has_its_event
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::*;

    fn job(fields: Value, second: u64) -> OperatorJob {
        serde_json::from_value::<NewRecall>(fields).unwrap().job(Seq::first_at(at(second))).unwrap()
    }

    #[test]
    fn an_event_counts_for_whoever_last_changed_it() {
        let mut event = event(Seq::first_at(at(0)));
        for (by, erase, counts) in [("a", false, true), ("b", false, false), ("c", true, true), ("d", false, false)] {
            event.recall(by, erase);
            assert_eq!(event.was_recalled_by(by), counts, "{by}");
        }
        assert!(event.is_erased());
    }

    #[test]
    fn a_recall_until_now_takes_one_last_look_at_the_latest_events() {
        for (second, is_among_the_latest) in [(30, true), (31, false)] {
            let mut job = job(json!({"since": "2020-01-01"}), second);
            assert!(job.may_yet_recall(&row()));
            job.end_recall();
            assert_eq!((job.due_at, job.may_yet_recall(&row())), (Some(at(second + 30)), is_among_the_latest));
            job.end_recall();
            assert_eq!((job.status, job.due_at), (ReplayStatus::Done, None));
        }
    }

    #[test]
    fn a_dry_run_and_a_recall_of_other_events_keep_no_row_back() {
        for mut fields in [json!({"dryRun": true}), json!({"type": "invoice.*"}), json!({"account": "other"})] {
            fields["since"] = "2020-01-01".into();
            assert!(!job(fields.clone(), 5).may_yet_recall(&row()), "{fields}");
        }
    }
}
