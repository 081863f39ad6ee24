//! A subscription: one URL of an account, the events that it wants, and how its deliveries have been going.
//!
//! A subscription is created and changed through [`change`], and [`matching`] decides which events it gets. Failed
//! attempts start its *failure clock*, and a time-out gives it a short *rest* (see [`health`]). If the clock runs out,
//! the subscription is turned off. Turning it off raises its *epoch*, which closes every waiting delivery at once.
//!
//! An event that matched and has not arrived is [`missing`]. The [`gap`] is the time range that holds all such events.
//! The sweeper's work on a subscription, such as a health check, a notice or a trim, is a *chore*.

mod address;
pub mod amendment;
pub mod change;
pub mod condition;
pub mod confidential;
pub mod disabled_notice;
mod failure_clock;
pub mod gap;
pub mod health;
pub mod lag;
pub mod matching;
pub mod missing;
pub mod pacing;
pub mod rotation;
pub(crate) mod trim_request;
pub mod url_rules;
pub mod warning;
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
use crate::subscription::disabled_notice::{DisableCause, DisabledNotice};
use crate::subscription::failure_clock::FailureClock;
use crate::subscription::gap::Gap;
use crate::subscription::matching::{Filter, TypePatterns};
use crate::subscription::missing::Dismissal;
use crate::subscription::pacing::RateLimit;
use crate::subscription::trim_request::Trim;
use crate::subscription::warning::Warnings;
use crate::value::channels::Channels;
use crate::value::document::Document;
use crate::value::ids::{AccountId, Alias, EventType, Seq, SubscriptionId, Tenant, Uid};
use crate::value::metadata::Metadata;
use crate::value::stored::{as_json_text, as_stored, is_zero};
use crate::value::time::Time;

/// Bounds the subscription's item when the notices' emails cannot be sent.
const MAX_DISABLED_NOTICES: usize = 10;

checked_text!(Description, |text| text.chars().count() <= 1000, "may be at most 1,000 characters");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum DisabledBy {
    User,
    Server,
}

/// Ciphertext, with the id of the key that decrypts it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed {
    pub key: String,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// An encrypted [`Access`](crate::render::access::Access) that has `auth` or `tls`, with a summary that is not secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SealedAccess {
    pub summary: AccessSummary,
    pub sealed: Sealed,
}

/// A subscription's stored record.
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
    /// The subscription's own limit, which overrides the account's.
    #[serde(default, deserialize_with = "as_stored")]
    pub rate_limit: Option<RateLimit>,
    /// The subscription's own format, which overrides the account's.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// The names of the custom headers. Their values are encrypted in `credentials`.
    pub header_names: Vec<String>,
    /// The encrypted [`Credentials`](crate::render::signing::Credentials): signing secrets and custom headers.
    pub credentials: Sealed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<SealedAccess>,
    pub created_at: Time,
    pub updated_at: Time,
    /// Raised each time the subscription is turned off. A waiting delivery of an older epoch counts as closed.
    pub epoch: u32,
    /// Who turned the subscription off. `None` while it is on.
    pub disabled_by: Option<DisabledBy>,
    /// When the subscription was last turned off.
    pub last_off_at: Option<Time>,
    /// The failure clock as stored, which may have lapsed. [`Self::failure_clock`] allows for that.
    pub failing: Option<FailureClock>,
    /// The last failure on the failure clock that a delivered attempt cleared. No new clock starts within a minute of
    /// this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure_at: Option<Time>,
    /// When the rest that follows a time-out ends. Attempts are put off until then.
    pub rest_until: Option<Time>,
    /// When the sweeper should check whether to turn the subscription off.
    pub check_at: Option<Time>,
    /// The notices that the account is still owed because the server turned the subscription off, oldest first.
    pub notices: Vec<DisabledNotice>,
    #[serde(default, skip_serializing_if = "Warnings::is_empty")]
    pub warnings: Warnings,
    /// The pending request to trim the subscription's log.
    pub trim: Option<Trim>,
    /// Unused, but still written: functions of format 3 cannot decode a subscription without this field.
    #[serde(default = "earliest_time")]
    pub waiting_from: Time,
    /// Raised to invalidate the log's tally, when a row has been added far from the end of the log.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub recounts: u32,
    /// The lock of the bulk replay that ran last. No other replay runs until that replay is over.
    #[serde(rename = "replaying", default, skip_serializing_if = "Option::is_none")]
    pub replay_lock: Option<ReplayLock>,
    /// Until this time, waiting rows may have been canceled or retried before they were due, so a trim counts them
    /// again.
    #[serde(rename = "steeredUntil", default, skip_serializing_if = "Option::is_none")]
    pub recount_waiting_until: Option<Time>,
    /// The notices about this subscription that have yet to be published to the operator.
    #[serde(rename = "untold", default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<OperatorNotice>,
    /// The time range in which events may be missing.
    #[serde(default, skip_serializing_if = "Gap::is_unknown")]
    pub gap: Gap,
    /// The most recent dismissals of missing events, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dismissals: Vec<Dismissal>,
    /// The period in which the subscription's log is sharded.
    #[serde(rename = "spread", default, skip_serializing_if = "Option::is_none")]
    pub sharded: Option<ShardedPeriod>,
}

fn earliest_time() -> Time {
    Time::MIN
}

/// Names the one bulk replay that may run on a subscription. Two replays at once would both find an event unsent, and
/// both send it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayLock {
    pub replay: Seq,
    /// Whether the lock is for the replay's last look, the extra pass that it makes after it is `done`.
    pub last_look: bool,
}

impl Subscription {
    pub fn is_active(&self) -> bool {
        self.disabled_by.is_none()
    }

    /// The subscription's own format, or else `inherited`, which is the account's or the deployment's.
    pub fn format_or<'a>(&'a self, inherited: &'a Format) -> &'a Format {
        self.format.as_ref().unwrap_or(inherited)
    }

    pub fn destination(&self) -> Destination<'_> {
        Destination::Url(&self.url)
    }

    pub fn access_summary(&self) -> AccessSummary {
        self.access.as_ref().map(|access| access.summary.clone()).unwrap_or_default()
    }

    /// Whether an event that was published on `channels` matches the subscription's channels, types and filter.
    pub fn matches_event(&self, channels: &Channels, kind: &EventType, data: &Document<'_>) -> bool {
        self.channels.accept(channels)
            && self.events.matches(kind)
            && self.filter.as_ref().is_none_or(|filter| filter.accepts(data))
    }

    /// The entry that a matching event stores for this subscription: its uid, and its epoch unless it is off.
    pub fn as_target(&self) -> (Uid, Option<u32>) {
        (self.uid.clone(), self.is_active().then_some(self.epoch))
    }

    /// When the sweeper should trim the subscription's log.
    pub fn trim_at(&self) -> Option<Time> {
        self.trim.as_ref().map(|trim| trim.due_at)
    }

    /// When the subscription's next chore is due, if it has any.
    pub fn chore_at(&self) -> Option<Time> {
        let disabled_notice_at = self.notices.iter().map(|notice| notice.due_at).min();
        let flush_at = self.outbox.first().map(|notice| notice.id.time());
        let chores = [disabled_notice_at, flush_at, self.health_check_at(), self.trim_at(), gap::narrow_at(self)];
        let warnings = [self.warnings.mail_at(), self.certificate_warning_at()];
        chores.into_iter().chain(warnings).flatten().min()
    }

    /// Turns the subscription off at a user's request, unless it is off already.
    pub(crate) fn pause(&mut self, policy: &Policy, now: Time) {
        if self.is_active() {
            self.turn_off(DisabledBy::User, policy, now);
        }
    }

    pub fn clear_failure_clock(&mut self) {
        self.failing = None;
        self.check_at = None;
        self.warnings.forget_failing();
    }

    /// Turns the subscription on. Clears its failure clock and its rest, even if it was on already.
    pub fn resume(&mut self, now: Time) {
        if !self.is_active() {
            gap::widen_at_turning_on(self, now);
        }
        self.disabled_by = None;
        self.rest_until = None;
        self.last_failure_at = None;
        self.clear_failure_clock();
    }

    /// Turns the subscription off on the server's own decision, and adds a notice for the account. Both are stored in
    /// one write, so no crash can lose the notice.
    pub(crate) fn disable(&mut self, cause: DisableCause, failing: FailureClock, policy: &Policy, now: Time) {
        self.turn_off(DisabledBy::Server, policy, now);

        self.notices.push(DisabledNotice {
            epoch: self.epoch,
            at: now,
            url: self.url.clone(),
            cause,
            failing,
            announced: false,
            tries: 0,
            due_at: now,
        });
        if self.notices.len() > MAX_DISABLED_NOTICES {
            self.notices.remove(0);
        }
    }

    fn turn_off(&mut self, by: DisabledBy, policy: &Policy, now: Time) {
        self.epoch += 1;
        self.disabled_by = Some(by);
        self.last_off_at = Some(now);
        self.check_at = None;
        self.warnings.forget_failing();
        gap::widen_at_turning_off(self, now);
        self.book_trim_if_bounded(policy, now);
    }
}
