//! A *notice* informs the operator of something that happened in an account. Each notice is published as an ordinary
//! event in the operator's own account.
//!
//! A notice is stored in an item's *outbox* by the same write that makes the change it reports, so that no crash can
//! come between the two. The sweeper then flushes the outbox.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::account::policy::Policy;
use crate::audit::actor::Actor;
use crate::delivery::Delivery;
use crate::delivery::attempt::without_redirect_target;
use crate::hold::Hold;
use crate::job::operator_job::OperatorJob;
use crate::job::replay::{JobStatus, Replay};
use crate::subscription::Subscription;
use crate::subscription::health::Health;
use crate::subscription::warning::WarningCause;
use crate::value::ids::{AccountId, EventType, Seq, SubscriptionId};
use crate::value::time::{Rfc3339, Time};

/// The event type of the notice that a hold is still on.
pub(crate) const HOLD_REMINDER: &str = "hold.reminder";

/// A notice that has yet to be published.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorNotice {
    /// When the reported change happened. The id of the notice's event is made from this seq, so that the notice is
    /// published only once.
    pub id: Seq,
    #[serde(rename = "type")]
    pub kind: EventType,
    /// The event's data, as JSON.
    pub data: String,
}

/// A change of a subscription that the operator gets a notice of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SubscriptionNews {
    Created,
    Updated,
    Failing,
    Recovered,
    Warned(WarningCause),
    Disabled,
}

impl SubscriptionNews {
    /// Returns the changes in health that an attempt or a health check has made, from `before` to `after`.
    pub fn health_changes(before: &Subscription, after: &Subscription, policy: &Policy, now: Time) -> Vec<Self> {
        let failing_since = |subscription: &Subscription| subscription.failing.as_ref().map(|failing| failing.since);
        let is_failing = failing_since(after).is_some();

        let mut changes = Vec::new();
        if is_failing && failing_since(after) != failing_since(before) {
            changes.push(Self::Failing);
        }
        if !is_failing && before.failure_clock(policy, now).is_some() {
            changes.push(Self::Recovered);
        }
        let was_known = |cause| before.warnings.unsent.iter().any(|earlier| earlier.cause == cause);
        let causes = after.warnings.unsent.iter().map(|warning| warning.cause);
        changes.extend(causes.filter(|cause| !was_known(*cause)).map(Self::Warned));
        if after.health() == Some(Health::Off) && before.is_active() {
            changes.push(Self::Disabled);
        }
        changes
    }
}

impl OperatorNotice {
    /// Whether notices have this type, so that such an event in the operator's own account may be a notice.
    pub(crate) fn is_notice_type(kind: &EventType) -> bool {
        kind.as_str().starts_with("webhook.")
            || ["delivery.failed", "job.finished", HOLD_REMINDER].contains(&kind.as_str())
    }

    /// Makes the notice of a `change` that has left `subscription` as it is.
    pub fn of_subscription(id: Seq, change: SubscriptionNews, subscription: &Subscription) -> Self {
        let Subscription { account, url, failing, .. } = subscription;
        let mut data =
            json!({"account": account, "webhookId": subscription.id, "url": url, "active": subscription.is_active()});
        let reports_failure = matches!(
            change,
            SubscriptionNews::Failing
                | SubscriptionNews::Disabled
                | SubscriptionNews::Warned(WarningCause::Failing { .. })
        );
        if reports_failure && let Some(failing) = failing {
            data["failingSince"] = json!(Rfc3339(failing.since));
            data["lastError"] = json!(failing.last_error);
        }

        let kind = match change {
            SubscriptionNews::Created => "webhook.created",
            SubscriptionNews::Updated => "webhook.updated",
            SubscriptionNews::Failing => "webhook.failing",
            SubscriptionNews::Recovered => "webhook.recovered",
            SubscriptionNews::Warned(WarningCause::Failing { turns_off_at, .. }) => {
                data["reason"] = "failing".into();
                data["disablesAt"] = json!(Rfc3339(turns_off_at));
                "webhook.warning"
            }
            SubscriptionNews::Warned(WarningCause::Certificate { expires_at }) => {
                data["reason"] = "certificate".into();
                data["certificateExpiresAt"] = json!(Rfc3339(expires_at));
                "webhook.warning"
            }
            SubscriptionNews::Disabled => {
                data["reason"] = json!(subscription.notices.last().map(|notice| notice.cause));
                "webhook.disabled"
            }
        };
        Self::new(id, kind, data)
    }

    /// Makes the notice that `subscription` has been deleted.
    pub fn of_deletion(id: Seq, account: &AccountId, subscription: &SubscriptionId) -> Self {
        Self::new(id, "webhook.deleted", json!({"account": account, "webhookId": subscription}))
    }

    /// Makes the notice that `row` has failed its last attempt.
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

    /// Makes the reminder that `hold` has been on for another day.
    pub fn of_hold(id: Seq, hold: &Hold) -> Self {
        let data =
            json!({"account": hold.account, "holdId": hold.id, "type": hold.kind, "since": Rfc3339(hold.created_at)});
        Self::new(id, HOLD_REMINDER, data)
    }

    /// Makes the notice that `replay` has ended.
    pub fn of_replay(id: Seq, replay: &Replay) -> Self {
        let data = json!({"account": replay.account, "webhookId": replay.subscription, "kind": "replay"});
        Self::of_job_end(id, data, replay.name(), replay.status, replay.counts().queued_or_retried(), replay.dry_run)
    }

    /// Makes the notice that `job` has ended.
    pub fn of_job(id: Seq, job: &OperatorJob) -> Self {
        let data = json!({"account": job.account(), "kind": job.kind()});
        Self::of_job_end(id, data, job.name(), job.status, job.matched(), job.dry_run)
    }

    /// Adds who caused what the notice reports.
    pub fn by(self, actor: &Actor) -> Self {
        let mut data: Value = serde_json::from_str(&self.data).expect("was made as JSON");
        data["actor"] = json!(actor);
        Self { data: data.to_string(), ..self }
    }

    fn of_job_end(id: Seq, mut data: Value, job: String, status: JobStatus, matched: u64, dry_run: bool) -> Self {
        data["jobId"] = job.into();
        data["status"] = json!(status);
        data["matched"] = matched.into();
        data["dryRun"] = dry_run.into();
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
            subscription.record_attempt(&row(), &answered(status, second), &policy);
            assert_eq!(SubscriptionNews::health_changes(&before, &subscription, &policy, at(second)), news, "{second}");
        }
    }
}
