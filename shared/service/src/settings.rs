//! The deployment's settings, from `SUREHOOK_*` environment variables.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::str::FromStr;

use surehook_core::Invalid;
use surehook_core::account::EmailAddress;
use surehook_core::format::Format;
use surehook_core::ids::AccountId;
use surehook_core::policy::PolicyChoice;
use surehook_core::signing::Brand;
use surehook_core::strictness::Strictness;
use surehook_core::url_rules::{UrlRules, pasted_url, trim_pasted};
use surehook_core::widening::Widening;
use url::Url;

/// Looks up a variable by name.
#[derive(Clone, Copy)]
pub struct Environment<'a>(pub &'a (dyn Fn(&str) -> Option<String> + Sync));

impl Environment<'_> {
    pub const PROCESS: Environment<'static> = Environment(&|name| std::env::var(name).ok());

    /// An empty variable counts as unset, which is how a template leaves one out.
    pub fn optional<T: FromStr<Err: Display>>(self, name: &str) -> Result<Option<T>, Invalid> {
        let text = (self.0)(name).filter(|text| !trim_pasted(text).is_empty());
        let parse =
            |text: String| trim_pasted(&text).parse().map_err(|error| Invalid(format!("{name} is {text:?}: {error}")));
        text.map(parse).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(self, name: &str) -> Result<T, Invalid> {
        self.optional(name)?.ok_or_else(|| Invalid(format!("{name} is not set; the template sets it")))
    }
}

#[derive(Debug, Clone)]
pub struct Limits {
    pub creates_per_hour: u32,
    pub url_checks_per_hour: u32,
    pub pings_per_hour: u32,
    pub replays_per_hour: u32,
    /// For a whole account: its bulk replays that send again what has arrived.
    pub repeat_replays_per_day: u32,
    pub subscriptions: u32,
    pub requests_per_minute: u32,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub brand: Brand,
    /// For accounts that have none of their own.
    pub policy: PolicyChoice,
    /// For subscriptions that have none of their own, and none from their account.
    pub format: Format,
    pub event_types: Strictness,
    pub url_rules: UrlRules,
    pub mail_from: Option<EmailAddress>,
    pub operator_email: Option<EmailAddress>,
    /// Where users reach the API, for the links that Surehook writes.
    pub public_url: Option<Url>,
    /// The operator's own account, which is told about all the others.
    pub notice_account: Option<AccountId>,
    pub settings_url: Option<SettingsUrl>,
    pub limits: Limits,
}

/// The page of the operator's product where an account manages its subscriptions.
#[derive(Debug, Clone)]
pub struct SettingsUrl(String);

impl SettingsUrl {
    /// No account's id needs escaping in a URL.
    pub fn of(&self, account: &AccountId) -> String {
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

impl Settings {
    pub fn read(env: Environment<'_>) -> Result<Self, Invalid> {
        let limit = |name: &str, default: u32, most: u32| {
            let value = env.optional(name)?.map_or(default, NonZeroU32::get);
            Invalid::unless(value <= most, format!("{name} is {value}: must be at most {most}")).map(|()| value)
        };
        // A window is one item that lists each use.
        let windowed = |name: &str, default: u32| limit(name, default, 10_000);
        let allow_loopback = env.optional("SUREHOOK_ALLOW_LOOPBACK")?.unwrap_or(false);
        let widening = Widening {
            ports: env.optional("SUREHOOK_ALLOWED_PORTS")?.unwrap_or_default(),
            allow_http: env.optional("SUREHOOK_ALLOW_HTTP")?.unwrap_or(false),
            networks: env.optional("SUREHOOK_ALLOWED_NETWORKS")?.unwrap_or_default(),
        };
        Ok(Self {
            brand: env.optional("SUREHOOK_BRAND")?.unwrap_or_default(),
            policy: env.optional("SUREHOOK_POLICY")?.unwrap_or_default(),
            format: env.optional("SUREHOOK_FORMAT")?.unwrap_or_default(),
            event_types: env.optional("SUREHOOK_EVENT_TYPES")?.unwrap_or_default(),
            url_rules: UrlRules::new(allow_loopback, widening),
            mail_from: env.optional("SUREHOOK_MAIL_FROM")?,
            operator_email: env.optional("SUREHOOK_OPERATOR_EMAIL")?,
            public_url: env.optional("SUREHOOK_PUBLIC_URL")?,
            notice_account: env.optional("SUREHOOK_NOTICE_ACCOUNT")?,
            settings_url: env.optional("SUREHOOK_SETTINGS_URL")?,
            limits: Limits {
                creates_per_hour: windowed("SUREHOOK_CREATES_PER_HOUR", 20)?,
                url_checks_per_hour: windowed("SUREHOOK_URL_CHECKS_PER_HOUR", 60)?,
                pings_per_hour: windowed("SUREHOOK_PINGS_PER_HOUR", 60)?,
                replays_per_hour: windowed("SUREHOOK_REPLAYS_PER_HOUR", 60)?,
                repeat_replays_per_day: windowed("SUREHOOK_REPEAT_REPLAYS_PER_DAY", 5)?,
                // Each publish reads them all.
                subscriptions: limit("SUREHOOK_MAX_SUBSCRIPTIONS", 25, 500)?,
                // The counter is one item, and an item takes 1,000 writes a second.
                requests_per_minute: limit("SUREHOOK_REQUESTS_PER_MINUTE", 600, 30_000)?,
            },
        })
    }
}
