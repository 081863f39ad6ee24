//! The setting `SettingsUrl`.

use std::str::FromStr;

use surehook_core::subscription::url_rules::pasted_url;
use surehook_core::value::ids::AccountId;
use surehook_core::value::invalid::Invalid;

/// The page of the operator's product where an account manages its subscriptions.
#[derive(Debug, Clone)]
pub struct SettingsUrl(String);

impl SettingsUrl {
    /// No account's id needs escaping in a URL.
    pub(crate) fn of(&self, account: &AccountId) -> String {
        self.0.replace("{account}", account.as_str())
    }
}

impl FromStr for SettingsUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let filled = text.replace("{account}", "acme");
        let is_link = pasted_url(&filled).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let is_plain = !filled.contains(|c: char| c.is_whitespace() || "{}".contains(c));
        let rule = "must be a link such as https://app.example.com/{account}/webhooks";
        Invalid::unless(is_link && is_plain, rule).map(|()| Self(text.to_owned()))
    }
}
