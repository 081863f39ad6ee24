//! One HTTP request of a delivery, and what came of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::delivery::standing::Standing;
use crate::value::invalid::Invalid;
use crate::value::time::{Time, hours, seconds};

/// How much of a response body is kept.
pub const MAX_RESPONSE_BYTES: usize = 1024;
const MAX_RETRY_AFTER: Duration = hours(24);
/// How many characters of a redirect's target an error shows.
const MAX_TARGET_CHARS: usize = 300;
/// Stands before a redirect's target in an attempt's error. Stored errors are searched for it, to remove the target.
const POINTED_TO: &str = " and pointed to ";
const NO_REDIRECTS: &str = "redirects are not followed, so set the final URL";

/// How an HTTP request ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AttemptOutcome {
    Answered {
        status: u16,
        body: String,
        retry_after: Option<String>,
    },
    /// A 3xx that says where to go instead.
    Redirected {
        status: u16,
        body: String,
        target: Url,
    },
    TimedOut(String),
    /// No answer, for a reason other than time: DNS, TLS, a refused address or connection.
    Unreachable(String),
    /// The endpoint was not called, since its token server gave no token.
    NoToken {
        why: String,
        timed_out: bool,
    },
}

/// All that retries and health need to know of an outcome, whatever the transport.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    /// The attempt failed. `after` is the wait that the endpoint asked for, if any.
    Retry {
        after: Option<Duration>,
    },
    /// The attempt failed, and the endpoint says that it will never take a delivery again.
    Gone,
    TimedOut,
}

impl AttemptOutcome {
    pub(crate) fn verdict(&self, now: Time) -> Verdict {
        match self {
            Self::Answered { status: 200..=299, .. } => Verdict::Delivered,
            Self::Answered { status: 410, .. } => Verdict::Gone,
            Self::Answered { status: 429 | 503, retry_after: Some(text), .. } => {
                Verdict::Retry { after: parse_retry_after(text, now) }
            }
            Self::TimedOut(_) | Self::NoToken { timed_out: true, .. } => Verdict::TimedOut,
            Self::Answered { .. } | Self::Redirected { .. } | Self::Unreachable(_) | Self::NoToken { .. } => {
                Verdict::Retry { after: None }
            }
        }
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Answered { status, .. } | Self::Redirected { status, .. } => Some(*status),
            Self::TimedOut(_) | Self::Unreachable(_) | Self::NoToken { .. } => None,
        }
    }

    /// The error for the attempt's record, or `None` for a success. It names a redirect's target, which is safe only
    /// there, since an erasing recall can remove it again.
    pub(crate) fn error(&self) -> Option<String> {
        let Self::Redirected { status, target, .. } = self else { return self.error_without_url() };
        let target = target.as_str();
        let ellipsis = if target.len() > MAX_TARGET_CHARS { "…" } else { "" };
        Some(format!("the endpoint answered {status}{POINTED_TO}{target:.MAX_TARGET_CHARS$}{ellipsis}; {NO_REDIRECTS}"))
    }

    /// The error for everywhere but the attempt's record, or `None` for a success. It leaves out a redirect's target,
    /// which can repeat the event's data, or a credential in the subscription's URL.
    pub fn error_without_url(&self) -> Option<String> {
        match self {
            Self::Answered { status: 200..=299, .. } => None,
            Self::Answered { status: status @ 300..=399, .. } | Self::Redirected { status, .. } => {
                Some(format!("the endpoint answered {status}; {NO_REDIRECTS}"))
            }
            Self::Answered { status, .. } => Some(format!("the endpoint answered {status}, not 2xx")),
            Self::TimedOut(error) | Self::Unreachable(error) => Some(error.clone()),
            Self::NoToken { why, .. } => {
                Some(format!("the token server gave no OAuth2 token, so nothing was sent: {why}"))
            }
        }
    }
}

/// Returns an attempt's stored `error` without the target of a redirect.
pub(crate) fn without_redirect_target(error: &str) -> String {
    match error.split_once(POINTED_TO) {
        Some((answered, _)) => format!("{answered}; {NO_REDIRECTS}"),
        None => error.to_owned(),
    }
}

/// Parses a `Retry-After` header, which holds seconds or an HTTP date. The wait is cut to 24 hours.
pub fn parse_retry_after(text: &str, now: Time) -> Option<Duration> {
    let text = text.trim();
    if !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit()) {
        return Some(text.parse().map_or(MAX_RETRY_AFTER, seconds).min(MAX_RETRY_AFTER));
    }
    httpdate::parse_http_date(text).ok().map(|date| Time::from(date).since(now).min(MAX_RETRY_AFTER))
}

/// The stored record of one HTTP request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// Counts from 1.
    pub number: u32,
    /// When the request started.
    pub at: Time,
    pub url: String,
    /// How long the request took, in milliseconds.
    pub ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether the attempt has a [`RetryEntry`](crate::delivery::attempt_id::RetryEntry).
    #[serde(rename = "hasEntry", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_retry_entry: bool,
    /// Whether the response body was removed on request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expunged: bool,
}

impl Attempt {
    /// Whether the record holds text from the endpoint, which can repeat the event's data.
    pub(crate) fn has_answer(&self) -> bool {
        self.body.as_ref().is_some_and(|body| !body.is_empty()) || self.names_a_redirect()
    }

    /// Whether the error holds the target of a redirect.
    pub fn names_a_redirect(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.contains(POINTED_TO))
    }

    /// Removes all text from the endpoint: the response body, and the target of a redirect.
    pub fn remove_answer(&mut self) {
        self.body = None;
        self.error = self.error.as_deref().map(without_redirect_target);
    }

    pub fn standing(&self) -> Standing {
        if matches!(self.status, Some(200..=299)) { Standing::Delivered } else { Standing::Failed }
    }
}

/// An HTTP status, rounded down to its hundred. 0 stands for no answer, and 500 for any status from 500 on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub struct StatusClass(u16);

impl TryFrom<u16> for StatusClass {
    type Error = Invalid;
    fn try_from(class: u16) -> Result<Self, Invalid> {
        Invalid::unless(class <= 500 && class.is_multiple_of(100), "must be 0, 100, 200, 300, 400 or 500")
            .map(|()| Self(class))
    }
}

impl StatusClass {
    pub fn of(attempt: &Attempt) -> Self {
        Self(attempt.status.map_or(0, |status| (status / 100 * 100).min(500)))
    }
}

/// An attempt that has just ended.
#[derive(Debug, Clone)]
pub struct AttemptResult {
    pub url: String,
    pub started: Time,
    pub ended: Time,
    pub duration: Duration,
    pub outcome: AttemptOutcome,
}

impl AttemptResult {
    pub fn verdict(&self) -> Verdict {
        self.outcome.verdict(self.ended)
    }

    /// Makes the record to store, for the delivery's attempt with this `number`.
    pub(crate) fn record(&self, number: u32) -> Attempt {
        Attempt {
            number,
            at: self.started,
            url: self.url.clone(),
            ms: self.duration.as_millis() as u64,
            status: self.outcome.status(),
            body: match &self.outcome {
                AttemptOutcome::Answered { body, .. } | AttemptOutcome::Redirected { body, .. } => Some(body.clone()),
                AttemptOutcome::TimedOut(_) | AttemptOutcome::Unreachable(_) | AttemptOutcome::NoToken { .. } => None,
            },
            error: self.outcome.error(),
            has_retry_entry: false,
            expunged: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirects_target_is_told_to_the_owner_and_kept_out_of_the_operators_log() {
        let target = "https://example.com/?token=s3cret".parse().unwrap();
        let outcome = AttemptOutcome::Redirected { status: 308, body: String::new(), target };
        assert!(
            outcome.error().unwrap().contains("s3cret") && !outcome.error_without_url().unwrap().contains("s3cret")
        );
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let now: Time = "2026-01-01T00:00:00Z".parse().unwrap();
        for (text, wait) in [
            (" 120", Some(120)),
            ("99999999999999999999", Some(86_400)),
            ("Thu, 01 Jan 2026 00:01:00 GMT", Some(60)),
            ("Wed, 31 Dec 2025 00:00:00 GMT", Some(0)),
            ("-5", None),
        ] {
            assert_eq!(parse_retry_after(text, now), wait.map(seconds), "{text}");
        }
    }
}
