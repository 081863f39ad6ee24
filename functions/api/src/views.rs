//! Records as users see them, in the answers of `/v1` and on the dashboard's pages.

use serde::Serialize;
use surehook_core::delivery::{Delivery, Status, Trigger};
use surehook_core::ids::{DeliveryId, EventId, EventType, Seq, SubscriptionId};
use surehook_core::matching::{Filter, TypePatterns};
use surehook_core::pacing::RateLimit;
use surehook_core::replay::{Replay, ReplayStatus};
use surehook_core::signing::Secret;
use surehook_core::subscription::{Description, DisabledBy, Subscription};
use surehook_core::time::Rfc3339;
use surehook_service::{Caller, Failure};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Webhook)]
pub(crate) struct SubscriptionView {
    pub id: SubscriptionId,
    pub url: String,
    pub description: Option<Description>,
    pub events: TypePatterns,
    pub filter: Option<Filter>,
    pub header_names: Vec<String>,
    pub rate_limit: Option<RateLimit>,
    pub active: bool,
    pub disabled_by: Option<DisabledBy>,
    pub disabled_at: Option<Rfc3339>,
    pub failing_since: Option<Rfc3339>,
    pub last_error: Option<String>,
    pub created_at: Rfc3339,
    pub updated_at: Rfc3339,
    /// Shown once, at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
}

pub(crate) fn view(caller: &Caller, subscription: &Subscription) -> SubscriptionView {
    let failing = subscription.failure_clock(&caller.policy, caller.services.now());
    SubscriptionView {
        id: subscription.id.clone(),
        url: subscription.url.clone(),
        description: subscription.description.clone(),
        events: subscription.events.clone(),
        filter: subscription.filter.clone(),
        header_names: subscription.header_names.clone(),
        rate_limit: subscription.rate_limit,
        active: subscription.is_active(),
        disabled_by: subscription.disabled_by,
        disabled_at: subscription.disabled_by.and(subscription.last_off_at).map(Rfc3339),
        failing_since: failing.map(|failing| Rfc3339(failing.since)),
        last_error: failing.map(|failing| failing.last_error.clone()),
        created_at: Rfc3339(subscription.created_at),
        updated_at: Rfc3339(subscription.updated_at),
        secret: None,
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Delivery)]
pub(crate) struct DeliveryView {
    pub id: DeliveryId,
    pub webhook_id: SubscriptionId,
    pub event_id: EventId,
    /// The event's type.
    pub event: EventType,
    pub trigger: Trigger,
    pub status: Status,
    pub attempts: u32,
    pub response_status: Option<u16>,
    /// Of the last attempt.
    pub duration_ms: Option<u64>,
    pub error: Option<String>,
    pub created_at: Rfc3339,
    pub delivered_at: Option<Rfc3339>,
    pub next_attempt_at: Option<Rfc3339>,
}

impl From<&Delivery> for DeliveryView {
    fn from(row: &Delivery) -> Self {
        Self {
            id: row.id.clone(),
            webhook_id: row.subscription.clone(),
            event_id: row.event.clone(),
            event: row.kind.clone(),
            trigger: row.trigger,
            status: row.status(),
            attempts: row.attempts_made(),
            response_status: row.attempts.last().and_then(|attempt| attempt.status),
            duration_ms: row.attempts.last().map(|attempt| attempt.ms),
            error: row.error().map(str::to_owned),
            created_at: Rfc3339(row.created_at()),
            delivered_at: row.delivered_at().map(Rfc3339),
            next_attempt_at: row.next_attempt_at().map(Rfc3339),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Replay)]
pub(crate) struct ReplayView {
    pub id: String,
    pub webhook_id: SubscriptionId,
    pub status: ReplayStatus,
    /// The deliveries made so far.
    pub queued: u64,
    /// Those of `eventIds` that name no event within retention.
    pub not_found: Vec<EventId>,
    pub error: Option<String>,
    pub created_at: Rfc3339,
}

impl From<Replay> for ReplayView {
    fn from(Replay { id, subscription, status, queued, not_found, error, .. }: Replay) -> Self {
        let created_at = Rfc3339(id.time());
        Self { id: format!("rpl_{id}"), webhook_id: subscription, status, queued, not_found, error, created_at }
    }
}

/// The replay that a [`ReplayView`]'s id names.
pub(crate) fn replay_id(text: &str) -> Result<Seq, Failure> {
    text.strip_prefix("rpl_").and_then(|seq| seq.parse().ok()).ok_or(Failure::NoReplay)
}
