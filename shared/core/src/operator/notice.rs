//! What the operator's own account is told about the others. Each notice becomes an ordinary event there.
//!
//! A notice is stored by the very write that it tells of, so that no crash can come between them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::account::policy::Policy;
use crate::delivery::Delivery;
use crate::delivery::attempt::without_redirect_target;
use crate::hold::Hold;
use crate::job::operator_job::OperatorJob;
use crate::job::replay::{Replay, ReplayStatus};
use crate::subscription::Subscription;
use crate::subscription::health::Health;
use crate::value::ids::{AccountId, EventType, Seq, SubscriptionId};
use crate::value::time::{Rfc3339, Time};

pub(crate) const HOLD_REMINDER: &str = "hold.reminder";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorNotice {
    /// When it happened. Its event's id is made of this, so that it is published once.
    pub id: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    /// JSON.
    pub data: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SubscriptionNews {
    Created,
    Updated,
    Failing,
    Recovered,
    Disabled,
}

impl SubscriptionNews {
    /// What an attempt or a health check has done to a subscription.
    pub fn in_health(before: &Subscription, after: &Subscription, policy: &Policy, now: Time) -> Vec<Self> {
        let since = |subscription: &Subscription| subscription.failing.as_ref().map(|failing| failing.since);
        let changes = [
            (Self::Failing, since(after).is_some() && since(after) != since(before)),
            (Self::Recovered, since(after).is_none() && before.failure_clock(policy, now).is_some()),
            (Self::Disabled, after.health() == Some(Health::Off) && before.is_active()),
        ];
        changes.into_iter().filter_map(|(change, has_happened)| has_happened.then_some(change)).collect()
    }
}

impl OperatorNotice {
    /// Whether an event of the notice account may be a notice.
    pub(crate) fn has_type(kind: &EventType) -> bool {
        kind.as_str().starts_with("webhook.")
            || ["delivery.failed", "job.finished", HOLD_REMINDER].contains(&kind.as_str())
    }

    pub fn of_subscription(id: Seq, change: SubscriptionNews, subscription: &Subscription) -> Self {
        let Subscription { account, url, failing, .. } = subscription;
        let mut data =
            json!({"account": account, "webhookId": subscription.id, "url": url, "active": subscription.is_active()});
        if let Some(failing) =
            failing.as_ref().filter(|_| matches!(change, SubscriptionNews::Failing | SubscriptionNews::Disabled))
        {
            (data["failingSince"], data["lastError"]) = (json!(Rfc3339(failing.since)), json!(failing.last_error));
        }
        let kind = match change {
            SubscriptionNews::Created => "webhook.created",
            SubscriptionNews::Updated => "webhook.updated",
            SubscriptionNews::Failing => "webhook.failing",
            SubscriptionNews::Recovered => "webhook.recovered",
            SubscriptionNews::Disabled => {
                data["reason"] = json!(subscription.notices.last().map(|notice| notice.cause));
                "webhook.disabled"
            }
        };
        Self::new(id, kind, data)
    }

    pub fn of_deletion(id: Seq, account: &AccountId, subscription: &SubscriptionId) -> Self {
        Self::new(id, "webhook.deleted", json!({"account": account, "webhookId": subscription}))
    }

    /// `row` has failed its last attempt.
    pub fn of_failure(id: Seq, row: &Delivery) -> Self {
        let data = json!({
            "account": row.account,
            "webhookId": row.subscription,
            "eventId": row.event,
            "eventType": row.kind,
            "deliveryId": row.id,
            "attempts": row.attempts_made(),
            "lastError": row.last_error().map(without_redirect_target),
        });
        Self::new(id, "delivery.failed", data)
    }

    /// `hold` has been on for another day.
    pub fn of_hold(id: Seq, hold: &Hold) -> Self {
        let data =
            json!({"account": hold.account, "holdId": hold.id, "type": hold.kind, "since": Rfc3339(hold.created_at)});
        Self::new(id, HOLD_REMINDER, data)
    }

    /// `replay` has ended.
    pub fn of_replay(id: Seq, replay: &Replay) -> Self {
        let data = json!({"account": replay.account, "webhookId": replay.subscription, "kind": "replay"});
        Self::of_end(id, data, replay.name(), replay.status, replay.counts().matched(), replay.dry_run)
    }

    /// `job` has ended.
    pub fn of_job(id: Seq, job: &OperatorJob) -> Self {
        let data = json!({"account": job.account(), "kind": job.kind()});
        Self::of_end(id, data, job.name(), job.status, job.matched(), job.dry_run)
    }

    fn of_end(id: Seq, mut data: Value, job: String, status: ReplayStatus, matched: u64, dry_run: bool) -> Self {
        (data["jobId"], data["status"]) = (job.into(), json!(status));
        (data["matched"], data["dryRun"]) = (matched.into(), dry_run.into());
        Self::new(id, "job.finished", data)
    }

    fn new(id: Seq, kind: &str, mut data: Value) -> Self {
        data["at"] = json!(Rfc3339(id.time()));
        Self { id, kind: kind.parse().expect("is a type"), data: data.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn only_a_change_of_health_is_news() {
        let (policy, mut subscription) = (policy(json!({"preset": "standard"})), subscription());
        for (status, second, news) in [
            (200, 0, &[][..]),
            (500, 0, &[SubscriptionNews::Failing]),
            (500, 60, &[]),
            (200, 61, &[SubscriptionNews::Recovered]),
            (500, 200, &[SubscriptionNews::Failing]),
            // The clock has lapsed by then.
            (410, 200_000, &[SubscriptionNews::Failing, SubscriptionNews::Disabled]),
            (500, 200_100, &[]),
        ] {
            let before = subscription.clone();
            subscription.observe(&row(), &answered(status, second), &policy);
            assert_eq!(SubscriptionNews::in_health(&before, &subscription, &policy, at(second)), news, "{second}");
        }
    }
}
