//! What a row of an import says about its account.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::account::policy::PolicyChoice;
use crate::account::{Account, AccountChange, EmailAddress, Label};
use crate::render::format::Format;
use crate::subscription::pacing::RateLimit;
use crate::value::ids::{AccountId, Alias};
use crate::value::metadata::Metadata;

pub(crate) const FIELDS: [&str; 8] = [
    "account",
    "accountName",
    "accountAlias",
    "accountFormat",
    "accountMetadata",
    "accountRateLimit",
    "adminEmails",
    "policy",
];

#[derive(Clone, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RowAccount {
    pub account: AccountId,
    account_name: Option<Label>,
    account_alias: Option<Alias>,
    /// Only an account that has no subscription yet takes it, since it would change what those send.
    account_format: Option<Format>,
    account_metadata: Option<Metadata>,
    account_rate_limit: Option<RateLimit>,
    admin_emails: Option<Vec<EmailAddress>>,
    policy: Option<PolicyChoice>,
}

impl RowAccount {
    /// The settings that the row has and `account` lacks, if any. So a row that was refused at first still brings its own.
    pub fn missing_in(&self, account: &Account) -> Option<AccountChange> {
        let takes_format = account.format.is_none() && account.subscription_count == 0;
        let change = AccountChange {
            name: self.account_name.clone().filter(|_| account.name.is_none()).map(Some),
            admin_emails: self.admin_emails.clone().filter(|_| account.admin_emails.is_empty()).map(Some),
            policy: self.policy.clone().filter(|_| account.policy.is_none()).map(Some),
            format: self.account_format.clone().filter(|_| takes_format).map(Some),
            alias: self.account_alias.clone().filter(|_| account.alias.is_none()).map(Some),
            metadata: self.account_metadata.clone().filter(|_| account.metadata.is_empty()).map(Some),
            rate_limit: self.account_rate_limit.filter(|_| account.rate_limit.is_none()).map(Some),
        };
        (change != AccountChange::default()).then_some(change)
    }

    /// The settings that the row has, and `account` has otherwise or not at all.
    pub fn differences(&self, account: &Account) -> impl Iterator<Item = &'static str> {
        let fields = [
            ("accountName", self.account_name.is_none() || self.account_name == account.name),
            ("accountAlias", self.account_alias.is_none() || self.account_alias == account.alias),
            ("accountFormat", self.account_format.is_none() || self.account_format == account.format),
            ("accountMetadata", self.account_metadata.as_ref().is_none_or(|notes| *notes == account.metadata)),
            ("accountRateLimit", self.account_rate_limit.is_none() || self.account_rate_limit == account.rate_limit),
            ("adminEmails", self.admin_emails.as_ref().is_none_or(|emails| *emails == account.admin_emails)),
            ("policy", self.policy.is_none() || self.policy == account.policy),
        ];
        fields.into_iter().filter(|(_, is_same)| !is_same).map(|(name, _)| name)
    }
}
