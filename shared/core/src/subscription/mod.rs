//! A subscription's row: where and what to send, whether it is on, and the chores it is owed.

mod address;
pub mod amendment;
pub mod change;
pub mod condition;
pub mod confidential;
pub mod disabled_notice;
mod failure_clock;
pub mod gap;
pub mod health;
pub mod matching;
pub mod missing;
pub mod pacing;
pub(crate) mod trim_request;
pub mod url_rules;
pub mod widening;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::account::policy::Policy;
use crate::account::sharding::ShardedPeriod;
use crate::checked_text;
use crate::operator::notice::OperatorNotice;
use crate::render::Destination;
use crate::render::access::AccessSummary;
use crate::render::format::Format;
use crate::subscription::disabled_notice::{Cause, DisabledNotice};
use crate::subscription::failure_clock::Failing;
use crate::subscription::gap::Gap;
use crate::subscription::matching::{Filter, TypePatterns};
use crate::subscription::missing::Dismissal;
use crate::subscription::pacing::RateLimit;
use crate::subscription::trim_request::Trim;
use crate::value::channels::Channels;
use crate::value::document::Document;
use crate::value::ids::{AccountId, Alias, EventType, Seq, SubscriptionId, Tenant, Uid};
use crate::value::metadata::Metadata;
use crate::value::stored::{as_json_text, as_stored, is_zero};
use crate::value::time::Time;

checked_text!(Description, |text| text.chars().count() <= 1000, "may be at most 1,000 characters");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum DisabledBy {
    User,
    Server,
}

/// Ciphertext, with the id of the key that opens it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub key: String,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// An [`Access`](crate::render::access::Access) that holds something.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedAccess {
    pub summary: AccessSummary,
    pub sealed: Sealed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscription {
    pub tenant: Tenant,
    pub account: AccountId,
    pub id: SubscriptionId,
    pub uid: Uid,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub alias: Option<Alias>,
    #[serde(default, with = "as_json_text", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    pub url: String,
    #[serde(default, deserialize_with = "as_stored")]
    pub description: Option<Description>,
    #[serde(deserialize_with = "as_stored")]
    pub events: TypePatterns,
    #[serde(with = "as_json_text")]
    pub filter: Option<Filter>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
    #[serde(default, deserialize_with = "as_stored")]
    pub rate_limit: Option<RateLimit>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    pub header_names: Vec<String>,
    /// Its [`Credentials`](crate::render::signing::Credentials).
    pub credentials: Sealed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<SealedAccess>,
    pub created_at: Time,
    pub updated_at: Time,
    /// Bumped each time it is turned off. A waiting delivery of an older epoch counts as closed.
    pub epoch: u32,
    pub disabled_by: Option<DisabledBy>,
    pub last_off_at: Option<Time>,
    pub failing: Option<Failing>,
    /// The last failure on the clock that a delivered attempt cleared. No clock starts within a minute of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure_at: Option<Time>,
    pub rest_until: Option<Time>,
    /// When the sweeper should see whether to turn it off.
    pub check_at: Option<Time>,
    pub notices: Vec<DisabledNotice>,
    pub trim: Option<Trim>,
    /// Unused. It is still written, since functions of format 3 cannot decode a subscription without it.
    #[serde(default = "earliest_time")]
    pub waiting_from: Time,
    /// Bumped to have its log counted anew, when a row has been added far from the log's end.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub recounts: u32,
    /// The bulk replay that ran last. No other runs until that one is over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaying: Option<ReplayTurn>,
    /// Until when its waiting rows may have been canceled or retried before they were due.
    #[serde(rename = "steeredUntil", default, skip_serializing_if = "Option::is_none")]
    pub recount_waiting_until: Option<Time>,
    /// What the operator has yet to be told about it.
    #[serde(rename = "untold", default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<OperatorNotice>,
    #[serde(default, skip_serializing_if = "Gap::is_unknown")]
    pub gap: Gap,
    /// The latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dismissals: Vec<Dismissal>,
    /// When its log is spread.
    #[serde(rename = "spread", default, skip_serializing_if = "Option::is_none")]
    pub sharded: Option<ShardedPeriod>,
}

fn earliest_time() -> Time {
    Time::MIN
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayTurn {
    pub replay: Seq,
    /// Whether it is for the look that a replay takes after it is `done`.
    pub last_look: bool,
}

impl Subscription {
    pub fn is_active(&self) -> bool {
        self.disabled_by.is_none()
    }

    /// `inherited` is its account's, or else the deployment's.
    pub fn format_or<'a>(&'a self, inherited: &'a Format) -> &'a Format {
        self.format.as_ref().unwrap_or(inherited)
    }

    pub fn destination(&self) -> Destination<'_> {
        Destination::Url(&self.url)
    }

    pub fn access_summary(&self) -> AccessSummary {
        self.access.as_ref().map(|access| access.summary.clone()).unwrap_or_default()
    }

    pub(crate) fn asks_for(&self, kind: &EventType, data: &Document<'_>) -> bool {
        self.events.matches(kind) && self.filter.as_ref().is_none_or(|filter| filter.accepts(data))
    }

    /// The same, for an event that was published on `channels`.
    pub fn asks_for_on(&self, channels: &Channels, kind: &EventType, data: &Document<'_>) -> bool {
        self.channels.take_in(channels) && self.asks_for(kind, data)
    }

    /// What an event records for it: its epoch, or none while it is off.
    pub fn as_target(&self) -> (Uid, Option<u32>) {
        (self.uid.clone(), self.is_active().then_some(self.epoch))
    }

    /// When the sweeper should trim its log.
    pub fn trim_at(&self) -> Option<Time> {
        self.trim.as_ref().map(|trim| trim.due_at)
    }

    /// When the sweeper next has work here.
    pub fn chore_at(&self) -> Option<Time> {
        let notices = self.notices.iter().map(|notice| notice.due_at);
        let notices = notices.chain(self.outbox.first().map(|notice| notice.id.time()));
        notices.chain(self.health_check_at()).chain(self.trim_at()).chain(gap::look_at(self)).min()
    }

    pub(crate) fn pause(&mut self, policy: &Policy, now: Time) {
        if self.is_active() {
            self.turn_off(DisabledBy::User, policy, now);
        }
    }

    pub fn clear_failure_clock(&mut self) {
        self.failing = None;
        self.check_at = None;
    }

    pub fn resume(&mut self, now: Time) {
        if !self.is_active() {
            gap::widen_at_turning_on(self, now);
        }
        self.disabled_by = None;
        self.rest_until = None;
        self.last_failure_at = None;
        self.clear_failure_clock();
    }

    /// The notice is part of the same write, so no crash can turn it off without telling anyone.
    pub(crate) fn disable(&mut self, cause: Cause, failing: Failing, policy: &Policy, now: Time) {
        self.turn_off(DisabledBy::Server, policy, now);
        let (epoch, url) = (self.epoch, self.url.clone());
        self.notices.push(DisabledNotice {
            epoch,
            at: now,
            url,
            cause,
            failing,
            announced: false,
            tries: 0,
            due_at: now,
        });
        // Unsendable mail must not let the row grow without bound.
        if self.notices.len() > 10 {
            self.notices.remove(0);
        }
    }

    fn turn_off(&mut self, by: DisabledBy, policy: &Policy, now: Time) {
        self.epoch += 1;
        self.disabled_by = Some(by);
        self.last_off_at = Some(now);
        self.check_at = None;
        gap::widen_at_turning_off(self, now);
        self.book_trim_if_bounded(policy, now);
    }
}
