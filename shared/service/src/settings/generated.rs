//! Generated from infra/settings/settings.toml. Change that, and run infra/settings/generate.py.

use surehook_core::value::invalid::Invalid;

use crate::settings::environment::Environment;

/// The settings of the sending side.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The name in the X-{Brand}- headers, the emails and the dashboard.
    pub brand: surehook_core::value::brand::Brand,
    /// For accounts without their own. default, compact, full, standard, svix, or JSON with overrides. Empty means default.
    pub policy: surehook_core::account::policy::PolicyChoice,
    /// The default form of an attempt. envelope, bare, svix, or JSON with overrides.
    pub format: surehook_core::render::format::Format,
    /// open takes any event type. known takes only registered ones. valid also checks data against the schema.
    pub event_types: surehook_catalog::strictness::Strictness,
    /// The sender of emails about subscriptions that were turned off. It must be verified in SES.
    pub mail_from: Option<surehook_core::account::EmailAddress>,
    /// Gets those emails for accounts without adminEmails.
    pub operator_email: Option<surehook_core::account::EmailAddress>,
    /// The API's address in links. Empty for the domain name, or else the Function URL.
    pub public_url: Option<url::Url>,
    /// The page where a customer manages webhooks, for emails. It may hold {account}.
    pub settings_url: Option<crate::settings::settings_url::SettingsUrl>,
    /// An OpenTelemetry collector that takes OTLP over HTTP, for the spans of publishes and attempts. Empty for none.
    pub otlp_endpoint: Option<crate::settings::otlp_endpoint::OtlpEndpoint>,
    /// An account of your own that gets events about all the others. Empty for none.
    pub notice_account: Option<surehook_core::value::ids::AccountId>,
    /// How long the entries of the audit log are kept.
    pub audit_days: u32,
    /// The ports that any account's endpoints may use besides 443, such as 8443,9000-9099.
    pub allowed_ports: surehook_core::subscription::widening::Ports,
    /// Whether any account's endpoints may be http://, without TLS.
    pub allow_http: bool,
    /// Private networks that any account's endpoints may be in, as CIDRs apart by commas. Use it with SubnetIds.
    pub allowed_networks: surehook_core::subscription::widening::Networks,
    /// Subscriptions, for an account.
    pub max_subscriptions: u32,
    /// New subscriptions, for a user.
    pub creates_per_hour: u32,
    /// URL checks, for a user.
    pub url_checks_per_hour: u32,
    /// Pings, for a user.
    pub pings_per_hour: u32,
    /// Redeliveries and replays, for a user.
    pub replays_per_hour: u32,
    /// Bulk replays that send again what has arrived, for an account.
    pub repeat_replays_per_day: u32,
    /// Requests, for an account key.
    pub requests_per_minute: u32,

    /// Whether endpoints may be on loopback. No template sets it, since it is for a laptop and for tests.
    pub allow_loopback: bool,
}

impl Settings {
    pub fn read(env: Environment<'_>) -> Result<Self, Invalid> {
        Ok(Self {
            brand: env.or_default("SUREHOOK_BRAND", "Surehook")?,
            policy: env.or_default("SUREHOOK_POLICY", "")?,
            format: env.or_default("SUREHOOK_FORMAT", "envelope")?,
            event_types: env.or_default("SUREHOOK_EVENT_TYPES", "open")?,
            mail_from: env.optional("SUREHOOK_MAIL_FROM")?,
            operator_email: env.optional("SUREHOOK_OPERATOR_EMAIL")?,
            public_url: env.optional("SUREHOOK_PUBLIC_URL")?,
            settings_url: env.optional("SUREHOOK_SETTINGS_URL")?,
            otlp_endpoint: env.optional("OTEL_EXPORTER_OTLP_ENDPOINT")?,
            notice_account: env.optional("SUREHOOK_NOTICE_ACCOUNT")?,
            audit_days: env.number("SUREHOOK_AUDIT_DAYS", 400, 1..=3650)?,
            allowed_ports: env.or_default("SUREHOOK_ALLOWED_PORTS", "443")?,
            allow_http: env.optional("SUREHOOK_ALLOW_HTTP")?.unwrap_or(false),
            allowed_networks: env.or_default("SUREHOOK_ALLOWED_NETWORKS", "")?,
            max_subscriptions: env.number("SUREHOOK_MAX_SUBSCRIPTIONS", 25, 1..=500)?,
            creates_per_hour: env.number("SUREHOOK_CREATES_PER_HOUR", 20, 1..=10000)?,
            url_checks_per_hour: env.number("SUREHOOK_URL_CHECKS_PER_HOUR", 60, 1..=10000)?,
            pings_per_hour: env.number("SUREHOOK_PINGS_PER_HOUR", 60, 1..=10000)?,
            replays_per_hour: env.number("SUREHOOK_REPLAYS_PER_HOUR", 60, 1..=10000)?,
            repeat_replays_per_day: env.number("SUREHOOK_REPEAT_REPLAYS_PER_DAY", 5, 1..=10000)?,
            requests_per_minute: env.number("SUREHOOK_REQUESTS_PER_MINUTE", 600, 1..=30000)?,
            allow_loopback: env.optional("SUREHOOK_ALLOW_LOOPBACK")?.unwrap_or(false),
        })
    }
}
