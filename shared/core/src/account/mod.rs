//! An *account* is one customer of the operator. Its data is stored under its *tenant*, a random internal id.
//!
//! An account's [`policy`] says how its deliveries are retried and how long they are kept, and [`retention`] remembers
//! how that time has changed. A busy account is [sharded](sharding).
//!
//! An [`AccountKey`] gives access to one account. It is either a key for the API, or a *sign-in*: a key that expires,
//! and that a [link to the dashboard](portal) carries.

pub mod feature_flag;
pub mod policy;
pub mod portal;
pub mod retention;
pub mod sharding;
pub mod traffic;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::account::feature_flag::FeatureFlag;
use crate::account::policy::{Policy, PolicyChoice, present};
use crate::account::portal::{IssuingKey, LinkAppearance};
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

const MAX_ADMIN_EMAILS: usize = 20;
/// The longest address that SMTP allows.
const MAX_EMAIL_BYTES: usize = 254;

checked_text!(
    /// One line of text, safe in a mail header or a log.
    Label,
    |text| (1..=256).contains(&text.chars().count()) && !text.chars().any(char::is_control),
    "must be 1 to 256 characters, without line breaks or other control characters"
);
checked_text!(EmailAddress, is_email_address, "must be one plain address, such as ops@example.com");

fn is_email_address(text: &str) -> bool {
    let is_plain =
        |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_graphic() && !br#"@<>()[],;:"\"#.contains(&b));
    text.len() <= MAX_EMAIL_BYTES && text.split_once('@').is_some_and(|(user, host)| is_plain(user) && is_plain(host))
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
    /// The default limit for the account's subscriptions. A subscription's own limit overrides it.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// Changed only in the transaction that creates or deletes a subscription.
    pub subscription_count: u32,
    pub created_at: Time,
    /// `None` until the account is first changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Retentions::is_empty")]
    pub retentions: Retentions,
    /// Raised to end all of the account's sign-ins with one write, however many there are.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub link_epoch: u32,
    /// New after each change to which subscriptions get the account's events. While it is unchanged, a publisher need
    /// not read the subscriptions again.
    #[serde(rename = "subscriptionsStamp", default, skip_serializing_if = "Option::is_none")]
    pub subscriptions_etag: Option<String>,
    /// The period in which the account's feed is sharded, if it ever was.
    #[serde(rename = "spread", default, skip_serializing_if = "Option::is_none")]
    pub sharded: Option<ShardedPeriod>,
}

impl Account {
    pub fn new(id: AccountId, tenant: Tenant, now: Time) -> Self {
        Self {
            id,
            tenant,
            name: None,
            admin_emails: Vec::new(),
            policy: None,
            format: None,
            alias: None,
            metadata: Metadata::default(),
            rate_limit: None,
            subscription_count: 0,
            created_at: now,
            updated_at: None,
            retentions: Retentions::default(),
            link_epoch: 0,
            subscriptions_etag: None,
            sharded: None,
        }
    }

    /// The account's own policy, or else `default`.
    pub fn policy_or(&self, default: &PolicyChoice) -> Policy {
        self.policy.as_ref().unwrap_or(default).policy()
    }

    /// The format for subscriptions that have none of their own: the account's, or else `default`.
    pub fn format_or<'a>(&'a self, default: &'a Format) -> &'a Format {
        self.format.as_ref().unwrap_or(default)
    }

    /// Adds the retention in force to the account's [`Retentions`], if it has changed. `default` is the policy for an
    /// account without one.
    pub fn note_retention(&mut self, default: &PolicyChoice, now: Time) {
        self.retentions.note(self.policy_or(default).retention(), now);
    }
}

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
        if let Some(Some(emails)) = &self.admin_emails
            && emails.len() > MAX_ADMIN_EMAILS
        {
            return Err(InvalidField::new("adminEmails", format!("may list at most {MAX_ADMIN_EMAILS} addresses")));
        }
        if let Some(Some(alias)) = &self.alias {
            alias.refuse_prefix(APP_PREFIX)?;
        }
        Ok(())
    }

    pub fn apply(&self, account: &mut Account) {
        if let Some(name) = &self.name {
            account.name = name.clone();
        }
        if let Some(policy) = &self.policy {
            account.policy = policy.clone();
        }
        if let Some(format) = &self.format {
            account.format = format.clone();
        }
        if let Some(alias) = &self.alias {
            account.alias = alias.clone();
        }
        if let Some(rate_limit) = self.rate_limit {
            account.rate_limit = rate_limit;
        }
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

/// A key for one account's API, or a sign-in to its dashboard.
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
    /// The operator's name for a sign-in, by which the operator can end it.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Option::is_none")]
    pub session: Option<Label>,
    /// A sign-in sees an event type that has feature flags only if one of them is listed here.
    #[serde(default, deserialize_with = "as_stored", skip_serializing_if = "Vec::is_empty")]
    pub feature_flags: Vec<FeatureFlag>,
    /// The account's `link_epoch` when the key was made.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub link_epoch: u32,
    #[serde(default, skip_serializing_if = "LinkAppearance::is_plain")]
    pub look: LinkAppearance,
    /// The key that made this sign-in. `None` for an API key, and for a sign-in that a format before 4 stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<IssuingKey>,
}
