//! Policies: when to retry, what to keep, and when to turn a subscription off.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::subscription::widening::Networks;
use crate::timing::{LONGEST_RETENTION, LONGEST_TIMEOUT, USUAL_TIMEOUT};
use crate::value::invalid::Invalid;
use crate::value::name_or_fields;
use crate::value::name_or_fields::NameOrFields;
use crate::value::time::seconds;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// A delivery's row may hold every attempt, and has to stay well under DynamoDB's 400 KB.
const MAX_RETRIES: usize = 50;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Preset {
    #[default]
    Default,
    Compact,
    Full,
    Standard,
    Svix,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum KeepAttempts {
    Last,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum DisableWhen {
    StillFailing,
    NoSuccess,
}

/// The rules in force for an account. Durations are in seconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub retry_delays: Vec<u64>,
    pub jitter: u64,
    pub keep_attempts: KeepAttempts,
    pub keep_finished: Option<u64>,
    pub retention: u64,
    pub max_waiting: Option<u64>,
    pub disable_after: u64,
    pub disable_when: DisableWhen,
    pub honor_retry_after: bool,
    pub disable_on_gone: bool,
    /// How long an attempt waits for its answer.
    pub timeout: u64,
    /// Whether the account may read its signing secrets back.
    pub reveal_secrets: bool,
    /// The private networks that the account's URLs may be in, besides those that the deployment opens to all.
    pub allowed_networks: Networks,
    /// Whether an attempt passes its event's `traceparent` on to the endpoint.
    pub forward_trace: bool,
}

impl Preset {
    pub fn policy(self) -> Policy {
        let full = Policy {
            retry_delays: vec![MINUTE, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY],
            jitter: 5,
            keep_attempts: KeepAttempts::All,
            keep_finished: None,
            retention: 30 * DAY,
            max_waiting: None,
            disable_after: 72 * HOUR,
            disable_when: DisableWhen::NoSuccess,
            honor_retry_after: false,
            disable_on_gone: false,
            timeout: USUAL_TIMEOUT.as_secs(),
            reveal_secrets: false,
            allowed_networks: Networks::default(),
            forward_trace: false,
        };
        match self {
            Self::Default => Policy { disable_when: DisableWhen::StillFailing, ..full },
            Self::Full => full,
            Self::Compact => Policy {
                retry_delays: vec![MINUTE, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 8 * HOUR],
                jitter: 0,
                keep_attempts: KeepAttempts::Last,
                keep_finished: Some(100),
                max_waiting: Some(5_000),
                disable_when: DisableWhen::StillFailing,
                ..full
            },
            Self::Standard => Policy {
                retry_delays: [5, 5 * MINUTE, 30 * MINUTE]
                    .into_iter()
                    .chain([2, 5, 10, 14, 20, 24].map(|hours| hours * HOUR))
                    .collect(),
                disable_after: 120 * HOUR,
                disable_when: DisableWhen::StillFailing,
                honor_retry_after: true,
                disable_on_gone: true,
                ..full
            },
            Self::Svix => Policy {
                retry_delays: vec![5, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 10 * HOUR],
                jitter: 0,
                retention: 90 * DAY,
                disable_after: 120 * HOUR,
                disable_when: DisableWhen::StillFailing,
                timeout: 15,
                reveal_secrets: true,
                ..full
            },
        }
    }
}

impl Policy {
    /// The wait before the next attempt, or `None` if no retry is left. `random` picks the jitter.
    pub fn delay_after(&self, failed_attempts: u32, random: u64) -> Option<Duration> {
        let delay = self.retry_delays.get(failed_attempts.checked_sub(1)? as usize)?;
        Some(seconds(delay + random % (self.jitter + 1)))
    }

    pub fn retention(&self) -> Duration {
        seconds(self.retention)
    }

    /// How long an attempt waits for its answer. That is never longer than a sender can wait, whatever was stored.
    pub fn timeout(&self) -> Duration {
        seconds(self.timeout).min(LONGEST_TIMEOUT)
    }

    /// Whether the policy limits the number of rows in a log, so that logs need trimming.
    pub fn bounds_the_log(&self) -> bool {
        self.keep_finished.is_some() || self.max_waiting.is_some()
    }

    fn check(&self) -> Result<(), Invalid> {
        let check_range = |field: &str, value: u64, range: RangeInclusive<u64>| {
            let rule = format!("{field} must be from {} to {}", range.start(), range.end());
            Invalid::unless(range.contains(&value), rule)
        };

        let too_many = format!("retryDelays may list at most {MAX_RETRIES} delays");
        Invalid::unless(self.retry_delays.len() <= MAX_RETRIES, too_many)?;
        for delay in &self.retry_delays {
            check_range("each of retryDelays (seconds)", *delay, 1..=30 * DAY)?;
        }
        check_range("jitter (seconds)", self.jitter, 0..=HOUR)?;
        check_range("timeout (seconds)", self.timeout, 1..=LONGEST_TIMEOUT.as_secs())?;
        check_range("retention (seconds)", self.retention, MINUTE..=LONGEST_RETENTION.as_secs())?;
        check_range("disableAfter (seconds)", self.disable_after, 1..=3650 * DAY)?;
        if let Some(keep_finished) = self.keep_finished {
            check_range("keepFinished, unless null,", keep_finished, 0..=10_000)?;
        }
        if let Some(max_waiting) = self.max_waiting {
            check_range("maxWaiting, unless null,", max_waiting, 1..=50_000)?;
        }
        self.allowed_networks.check().map_err(|why| Invalid(format!("allowedNetworks: {why}")))
    }
}

/// Deserializes a field that is present as `Some`, even if it is `null`. On a field with `#[serde(default)]`, that
/// tells `null` from absent.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Declares [`Overrides`] from the fields of [`Policy`].
macro_rules! overrides {
    ($($field:ident: $kind:ty),* $(,)?) => {
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub(crate) struct Overrides {
            #[serde(default)]
            preset: Preset,
            $(
                #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
                $field: Option<$kind>,
            )*
        }

        impl Overrides {
            fn policy(&self) -> Policy {
                let preset = self.preset.policy();
                Policy { $($field: self.$field.clone().unwrap_or(preset.$field)),* }
            }
        }
    };
}

overrides! {
    retry_delays: Vec<u64>,
    jitter: u64,
    keep_attempts: KeepAttempts,
    keep_finished: Option<u64>,
    retention: u64,
    max_waiting: Option<u64>,
    disable_after: u64,
    disable_when: DisableWhen,
    honor_retry_after: bool,
    disable_on_gone: bool,
    timeout: u64,
    reveal_secrets: bool,
    allowed_networks: Networks,
    forward_trace: bool,
}

/// A policy as an operator writes it: a preset's name, or a preset with fields to override.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PolicyChoice(PolicyFields);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
struct PolicyFields {
    #[serde(flatten)]
    known: Overrides,
    /// Fields that a later version stored. This version ignores them, and writes them back unchanged.
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl PolicyChoice {
    pub fn preset(&self) -> Preset {
        self.0.known.preset
    }

    pub fn policy(&self) -> Policy {
        self.0.known.policy()
    }

    /// Whether the policy opens private networks. Functions of format 3 would fail every attempt at those.
    pub fn opens_networks(&self) -> bool {
        self.0.known.allowed_networks.as_ref().is_some_and(|networks| !networks.is_empty())
    }

    /// Returns an equal policy that format 3 can read. That format lacks the preset `default`.
    pub fn in_format_3(mut self) -> Self {
        let disable_when = self.policy().disable_when;
        if self.preset() == Preset::Default {
            self.0.known.preset = Preset::Full;
            self.0.known.disable_when = Some(disable_when);
        }
        self
    }

    /// Deserializes a stored policy. Unlike input, it is not checked against the limits, and may have unknown fields.
    pub(crate) fn as_stored<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        let choice = match Value::deserialize(deserializer)? {
            Value::Object(fields) => {
                let known_fields = serde_json::json!(Preset::default().policy());
                let (known, unknown): (Map<_, _>, _) =
                    fields.into_iter().partition(|(name, _)| name == "preset" || known_fields.get(name).is_some());
                Overrides::deserialize(known).map(|known| Some(Self(PolicyFields { known, unknown })))
            }
            name => Option::deserialize(name),
        };
        choice.map_err(de::Error::custom)
    }
}

impl From<Preset> for PolicyChoice {
    fn from(preset: Preset) -> Self {
        Self(PolicyFields { known: Overrides { preset, ..Overrides::default() }, unknown: Map::new() })
    }
}

impl Serialize for PolicyChoice {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let preset = self.0.known.preset;
        if *self == preset.into() { preset.serialize(serializer) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for PolicyChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match NameOrFields::<Preset, Overrides>::read(
            deserializer,
            r#"a preset's name, or {"preset": NAME, ...fields to override}"#,
        )? {
            NameOrFields::Name(preset) => Ok(preset.into()),
            NameOrFields::Fields(known) => {
                known.policy().check().map_err(de::Error::custom)?;
                Ok(Self(PolicyFields { known, unknown: Map::new() }))
            }
        }
    }
}

impl FromStr for PolicyChoice {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        name_or_fields::parse(text)
    }
}
