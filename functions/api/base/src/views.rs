//! Records as users see them, in the answers of `/v1` and on the dashboard's pages.

use serde::Serialize;
use surehook_core::delivery::{Delivery, Status, Trigger};
use surehook_core::job::replay::{JobStatus, Replay, ReplayCounts};
use surehook_core::render::access::{AccessSummary, AuthType};
use surehook_core::render::format::Format;
use surehook_core::render::secret::Secret;
use surehook_core::subscription::matching::{Filter, TypePatterns};
use surehook_core::subscription::pacing::RateLimit;
use surehook_core::subscription::{Description, DisabledBy, Subscription};
use surehook_core::value::channels::Channels;
use surehook_core::value::ids::{Alias, DeliveryId, EventId, EventType, Seq, SubscriptionId};
use surehook_core::value::metadata::Metadata;
use surehook_core::value::time::Rfc3339;
use surehook_service::caller::Caller;
use surehook_service::failure::Failure;
use surehook_service::{log, subscription};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Webhook)]
pub struct SubscriptionView {
    pub id: SubscriptionId,
    pub url: String,
    pub description: Option<Description>,
    pub events: TypePatterns,
    pub filter: Option<Filter>,
    /// These three are there only if it has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<Alias>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    #[serde(skip_serializing_if = "Channels::is_empty")]
    pub channels: Channels,
    /// As it was set; `null` for the account's.
    pub format: Option<Format>,
    pub effective_format: Format,
    /// `whpk_` and base64, if its secret is an ed25519 key.
    pub public_key: Option<String>,
    pub header_names: Vec<String>,
    /// The `type` of its `auth`.
    pub auth_type: Option<AuthType>,
    /// The names of the fields in its `tls`.
    pub tls_fields: Vec<String>,
    /// When its client certificate expires. There only if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expires_at: Option<Rfc3339>,
    pub rate_limit: Option<RateLimit>,
    pub active: bool,
    pub disabled_by: Option<DisabledBy>,
    pub disabled_at: Option<Rfc3339>,
    pub failing_since: Option<Rfc3339>,
    pub last_error: Option<String>,
    /// Until when a secret that was rotated out goes on signing.
    pub old_secret_until: Option<Rfc3339>,
    pub created_at: Rfc3339,
    pub updated_at: Rfc3339,
    /// Shown once, at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
}

/// Returns the view of a subscription, including the fields that need its secrets decrypted. The secret itself is left
/// out.
pub async fn subscription_view(caller: &Caller, subscription: &Subscription) -> SubscriptionView {
    let facts = subscription::secret::facts(caller, subscription).await;
    let old_secret_until = facts.old_secret_until().map(Rfc3339);
    SubscriptionView {
        old_secret_until,
        public_key: facts.public_key,
        ..view_without_secret_facts(caller, subscription)
    }
}

/// Returns the view of a subscription without the fields that need its secrets decrypted.
fn view_without_secret_facts(caller: &Caller, subscription: &Subscription) -> SubscriptionView {
    let failing = subscription.failure_clock(&caller.policy, caller.cx.now());
    let AccessSummary { auth_type, tls_fields, certificate_expires_at } = subscription.access_summary();
    SubscriptionView {
        id: subscription.id.clone(),
        url: subscription.url.clone(),
        description: subscription.description.clone(),
        events: subscription.events.clone(),
        filter: subscription.filter.clone(),
        alias: subscription.alias.clone(),
        metadata: subscription.metadata.clone(),
        channels: subscription.channels.clone(),
        format: subscription.format.clone(),
        effective_format: caller.format_for(subscription.format.as_ref()).clone(),
        public_key: None,
        header_names: subscription.header_names.clone(),
        auth_type,
        tls_fields,
        certificate_expires_at: certificate_expires_at.map(Rfc3339),
        rate_limit: subscription.rate_limit,
        active: subscription.is_active(),
        disabled_by: subscription.disabled_by,
        disabled_at: subscription.disabled_by.and(subscription.last_off_at).map(Rfc3339),
        failing_since: failing.map(|failing| Rfc3339(failing.since)),
        last_error: failing.map(|failing| failing.last_error.clone()),
        old_secret_until: None,
        created_at: Rfc3339(subscription.created_at),
        updated_at: Rfc3339(subscription.updated_at),
        secret: None,
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Delivery)]
pub struct DeliveryView {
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
    /// Why it was closed, or else its last attempt's error.
    pub error: Option<String>,
    /// Its last attempt's, even once it is closed.
    pub last_error: Option<String>,
    /// Whether it failed by a cancel or a recall.
    pub canceled: bool,
    /// Whether it is due, and waits for a hold to be lifted.
    pub held: bool,
    /// The later delivery of the same event to the same subscription that arrived.
    pub resolved_by: Option<DeliveryId>,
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
            last_error: row.last_error().map(str::to_owned),
            canceled: row.is_canceled(),
            held: row.held_by().is_some(),
            resolved_by: None,
            created_at: Rfc3339(row.created_at()),
            delivered_at: row.delivered_at().map(Rfc3339),
            next_attempt_at: row.next_attempt_at().map(Rfc3339),
        }
    }
}

/// Returns the views of `rows` with `resolvedBy` filled in, which takes further reads.
pub async fn resolved_views(caller: &Caller, rows: &[Delivery]) -> Result<Vec<DeliveryView>, Failure> {
    let mut resolvers = log::sequel::later_arrivals(caller, rows).await?;
    Ok(rows.iter().map(|row| DeliveryView { resolved_by: resolvers.remove(&row.id), ..row.into() }).collect())
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobKind {
    Replay,
    Recall,
}

/// Returns the counts of what a replay has really done. A dry run has queued and retried nothing.
pub fn actual_counts(counts: ReplayCounts, dry_run: bool) -> ReplayCounts {
    if dry_run { ReplayCounts { queued: 0, retried: 0, ..counts } } else { counts }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Replay)]
pub struct ReplayView {
    pub id: String,
    pub webhook_id: SubscriptionId,
    kind: JobKind,
    pub status: JobStatus,
    dry_run: bool,
    /// The events that it has sent or brought forward so far, or in a dry run would have.
    matched: u64,
    /// The deliveries made so far.
    pub queued: u64,
    /// The waiting deliveries that it has brought forward.
    retried: u64,
    /// The waiting deliveries that it has passed over.
    left_pending: u64,
    /// Those of `eventIds` that name no event within retention, or one that was recalled.
    pub not_found: Vec<EventId>,
    pub error: Option<String>,
    pub created_at: Rfc3339,
}

impl From<Replay> for ReplayView {
    fn from(replay: Replay) -> Self {
        let id = replay.name();
        let matched = replay.counts().queued_or_retried();
        let created_at = Rfc3339(replay.id.time());
        let ReplayCounts { queued, retried, left_pending } = actual_counts(replay.counts(), replay.dry_run);
        let Replay { subscription: webhook_id, status, dry_run, not_found, error, .. } = replay;
        Self {
            id,
            webhook_id,
            kind: JobKind::Replay,
            status,
            dry_run,
            matched,
            queued,
            retried,
            left_pending,
            not_found,
            error,
            created_at,
        }
    }
}

/// Parses the id of a replay as users see it: `rpl_` and a seq.
pub fn replay_id(text: &str) -> Result<Seq, Failure> {
    text.strip_prefix("rpl_").and_then(|seq| seq.parse().ok()).ok_or(Failure::NoReplay)
}

/// Parses the id of an operator's job as users see it: `job_` and a seq.
pub fn job_id(text: &str) -> Result<Seq, Failure> {
    text.strip_prefix("job_").and_then(|seq| seq.parse().ok()).ok_or(Failure::NoJob)
}
