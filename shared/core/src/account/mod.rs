//! An account, and the keys that speak for it.

pub mod feature_flag;
pub mod policy;
pub mod portal;
pub mod retention;
pub mod sharding;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::account::feature_flag::FeatureFlag;
use crate::account::policy::{Policy, PolicyChoice, present};
use crate::account::portal::{Look, Maker};
use crate::account::retention::Retentions;
use crate::account::sharding::ShardedPeriod;
use crate::checked_text;
use crate::render::format::Format;
use crate::subscription::pacing::RateLimit;
use crate::value::ids::{APP_PREFIX, AccountId, Alias, Tenant, Uid};
use crate::value::invalid::InvalidField;
use crate::value::metadata::Metadata;
use crate::value::stored::{as_json_text, as_stored, is_zero};
use crate::value::time::Time;

checked_text!(
    /// One line of text, safe in a mail header or a log.
    Label,
    |text| (1..=256).contains(&text.chars().count()) && !text.chars().any(char::is_control),
    "must be 1 to 256 characters, without line breaks or other control characters"
);
checked_text!(EmailAddress, is_email_address, "must be one plain address, such as ops@example.com");

fn is_email_address(text: &str) -> bool {
    let plain =
        |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_graphic() && !br#"@<>()[],;:"\"#.contains(&b));
    text.len() <= 254 && text.split_once('@').is_some_and(|(user, host)| plain(user) && plain(host))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub id: AccountId,
    pub tenant: Tenant,
    #[serde(default, deserialize_with = "as_stored")]
    pub name: Option<Label>,
    #[serde(deserialize_with = "as_stored")]
    pub admin_emails: Vec<EmailAddress>,
    #[serde(default, deserialize_with = "PolicyChoice::as_stored")]
    pub policy: Option<PolicyChoice>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub alias: Option<Alias>,
    #[serde(default, with = "as_json_text", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// For each of its subscriptions that has none of its own.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// Changed only in the transaction that creates or deletes a subscription.
    pub subscription_count: u32,
    pub created_at: Time,
    /// `None` until it is changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Retentions::is_empty")]
    pub retentions: Retentions,
    /// Bumped to end all of its sign-ins with one write, however many there are.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub link_epoch: u32,
    /// New after each change to whom its events go. A publisher that knows it need not read the subscriptions.
    #[serde(rename = "subscriptionsStamp", default, skip_serializing_if = "Option::is_none")]
    pub subscriptions_etag: Option<String>,
    /// When its feed is spread.
    #[serde(rename = "spread", default, skip_serializing_if = "Option::is_none")]
    pub sharded: Option<ShardedPeriod>,
}

impl Account {
    pub fn new(id: AccountId, tenant: Tenant, now: Time) -> Self {
        let (name, admin_emails, policy, format, retentions) = Default::default();
        let (alias, metadata, rate_limit, updated_at) = Default::default();
        Self {
            id,
            tenant,
            name,
            admin_emails,
            policy,
            format,
            alias,
            metadata,
            rate_limit,
            subscription_count: 0,
            created_at: now,
            updated_at,
            retentions,
            link_epoch: 0,
            subscriptions_etag: None,
            sharded: None,
        }
    }

    pub fn policy_or(&self, default: &PolicyChoice) -> Policy {
        self.policy.as_ref().unwrap_or(default).policy()
    }

    /// For its subscriptions that have none of their own.
    pub fn format_or<'a>(&'a self, default: &'a Format) -> &'a Format {
        self.format.as_ref().unwrap_or(default)
    }

    /// Call whenever its policy, or the `default`, may have changed.
    pub fn note_retention(&mut self, default: &PolicyChoice, now: Time) {
        self.retentions.note(self.policy_or(default).retention(), now);
    }
}

const MAX_ADMIN_EMAILS: usize = 20;

/// A field that is left out keeps its value, and `null` clears it.
#[derive(Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"name": "Acme", "adminEmails": ["ops@example.com"], "policy": "full"})))]
pub struct AccountChange {
    #[serde(default, deserialize_with = "present")]
    pub name: Option<Option<Label>>,
    #[serde(default, deserialize_with = "present")]
    pub admin_emails: Option<Option<Vec<EmailAddress>>>,
    #[serde(default, deserialize_with = "present")]
    pub policy: Option<Option<PolicyChoice>>,
    #[serde(default, deserialize_with = "present")]
    pub format: Option<Option<Format>>,
    #[serde(default, deserialize_with = "present")]
    pub alias: Option<Option<Alias>>,
    #[serde(default, deserialize_with = "present")]
    pub metadata: Option<Option<Metadata>>,
    /// For each of its subscriptions that has none of its own.
    #[serde(default, deserialize_with = "present")]
    pub rate_limit: Option<Option<RateLimit>>,
}

impl AccountChange {
    pub fn check(&self) -> Result<(), InvalidField> {
        if self.admin_emails.iter().flatten().any(|emails| emails.len() > MAX_ADMIN_EMAILS) {
            return Err(InvalidField::new("adminEmails", format!("may list at most {MAX_ADMIN_EMAILS} addresses")));
        }
        self.alias.iter().flatten().try_for_each(|alias| alias.check_unlike(APP_PREFIX))
    }

    pub fn apply(&self, account: &mut Account) {
        account.name = self.name.clone().unwrap_or(account.name.take());
        account.policy = self.policy.clone().unwrap_or(account.policy.take());
        account.format = self.format.clone().unwrap_or(account.format.take());
        account.alias = self.alias.clone().unwrap_or(account.alias.take());
        account.rate_limit = self.rate_limit.unwrap_or(account.rate_limit);
        if let Some(metadata) = &self.metadata {
            account.metadata = metadata.clone().unwrap_or_default();
        }
        if let Some(emails) = &self.admin_emails {
            account.admin_emails = emails.clone().unwrap_or_default();
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Scope {
    /// `GET` alone.
    Read,
    #[default]
    Write,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountKey {
    pub tenant: Tenant,
    pub account: AccountId,
    pub id: Uid,
    /// SHA-256 of the whole key, in hex. The key itself is never stored.
    pub hash: String,
    #[serde(default, deserialize_with = "as_stored")]
    pub user: Option<Label>,
    pub scope: Scope,
    pub created_at: Time,
    /// Set for a sign-in, which opens the dashboard and not the API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// Set for a sign-in that opens Svix's API too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_app_token: bool,
    /// The operator's name for a sign-in, to end it by.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub session: Option<Label>,
    /// It sees the event types that have one of them.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Vec::is_empty")]
    pub feature_flags: Vec<FeatureFlag>,
    /// Its account's, when it was made.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub link_epoch: u32,
    #[serde(default, skip_serializing_if = "Look::is_plain")]
    pub look: Look,
    /// Set for a sign-in, unless a format before 4 stored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<Maker>,
}
