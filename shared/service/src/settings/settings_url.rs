//! The setting `SettingsUrl`.

use std::str::FromStr;

use surehook_core::subscription::url_rules::pasted_url;
use surehook_core::value::ids::AccountId;
use surehook_core::value::invalid::Invalid;

/// The page of the operator's product where an account manages its subscriptions. The URL may hold the placeholder
/// `{account}`.
#[derive(Debug, Clone)]
pub struct SettingsUrl(String);

impl SettingsUrl {
    /// Returns the URL of the page of `account`. An account's id never needs escaping in a URL.
    pub(crate) fn for_account(&self, account: &AccountId) -> String {
        self.0.replace("{account}", account.as_str())
    }
}

impl FromStr for SettingsUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let example = text.replace("{account}", "acme");
        let is_link = pasted_url(&example).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let is_plain = !example.contains(|c: char| c.is_whitespace() || "{}".contains(c));
        let rule = "must be a link such as https://app.example.com/{account}/webhooks";
        Invalid::unless(is_link && is_plain, rule).map(|()| Self(text.to_owned()))
    }
}
