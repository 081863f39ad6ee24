//! Reads query strings and bodies as leniently as Svix does.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use surehook_api_base::Result;
use surehook_core::delivery::attempt::StatusClass;
use surehook_core::delivery::standing::Standing;
use surehook_core::event::filter::EventFilter;
use surehook_core::subscription::pacing::RateLimit;
use surehook_core::value::channels::Channel;
use surehook_core::value::ids::{EventType, Tag};
use surehook_core::value::invalid::Invalid;
use surehook_core::value::time::{Rfc3339, Time};
use surehook_http::problem::Problem;
use surehook_service::paging::TimeRange;
use url::form_urlencoded;

/// The one query parameter that may be repeated.
const EVENT_TYPES_KEY: &str = "event_types";
const MAX_FILTER_TYPES: usize = 200;

/// Each standing with its name in Svix's API. Its index here is its number there.
pub(crate) const STATUSES: [(Standing, &str); 5] = [
    (Standing::Delivered, "success"),
    (Standing::Untried, "pending"),
    (Standing::Failed, "fail"),
    (Standing::Retrying, "sending"),
    (Standing::Canceled, "canceled"),
];

/// Extracts a query string. Unknown keys and empty values are ignored, and so is an index such as `[0]` after a key.
/// Repeated `event_types` are joined with commas. For any other repeated key, the last value counts.
pub(crate) struct LenientQuery<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for LenientQuery<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let mut pairs = BTreeMap::<String, String>::new();
        let given = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        for (key, value) in given.filter(|(_, value)| !value.is_empty()) {
            let name = key.split('[').next().unwrap_or_default();
            match pairs.get_mut(EVENT_TYPES_KEY) {
                Some(so_far) if name == EVENT_TYPES_KEY => *so_far += &format!(",{value}"),
                _ => {
                    pairs.insert(name.to_owned(), value.into());
                }
            }
        }

        let text = serde_urlencoded::to_string(pairs).expect("are strings");
        let deserializer = serde_urlencoded::Deserializer::new(form_urlencoded::parse(text.as_bytes()));
        let parsed = serde_path_to_error::deserialize(deserializer);
        parsed.map(Self).map_err(|error| Problem::invalid(&format!("query.{}", error.path()), error.inner()))
    }
}

/// The query parameters of the routes about messages and attempts. Each route uses those that apply to it.
#[derive(Deserialize)]
pub(crate) struct MessageQuery {
    pub before: Option<Rfc3339>,
    pub after: Option<Rfc3339>,
    event_types: Option<String>,
    channel: Option<Channel>,
    tag: Option<Tag>,
    status: Option<StatusNumber>,
    pub status_code_class: Option<StatusClass>,
    pub endpoint_id: Option<String>,
    with_content: Option<bool>,
    #[serde(default)]
    pub with_msg: bool,
    /// Whether the client can read the status "canceled".
    #[serde(default)]
    pub expanded_statuses: bool,
}

impl MessageQuery {
    /// Returns the times between `after` and `before`, which are both exclusive.
    pub(crate) fn window(&self) -> TimeRange {
        let millisecond = std::time::Duration::from_millis(1);
        TimeRange {
            since: self.after.map_or(Time::MIN, |after| after.0 + millisecond),
            until: self.before.map_or(Time::MAX, |before| before.0 - millisecond),
        }
    }

    /// Returns the filter by event types, channel and tag.
    pub(crate) fn events(&self) -> Result<EventFilter> {
        let names = self.event_types.iter().flat_map(|list| list.split(',')).filter(|name| !name.is_empty());
        let kinds = names
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map_err(|why| Problem::invalid("query.event_types", why))?;
        event_filter("query.event_types", kinds, self.channel.clone(), self.tag.clone())
    }

    pub(crate) fn standing(&self) -> Option<Standing> {
        self.status.map(|number| number.0)
    }

    pub(crate) fn with_content(&self) -> bool {
        self.with_content.unwrap_or(true)
    }
}

/// Builds an event filter. `field` names the parameter that `kinds` came from, for the error if there are too many.
pub(crate) fn event_filter(
    field: &str,
    kinds: Vec<EventType>,
    channel: Option<Channel>,
    tag: Option<Tag>,
) -> Result<EventFilter> {
    if kinds.len() > MAX_FILTER_TYPES {
        return Err(Problem::invalid(field, "may list at most 200 types"));
    }
    Ok(EventFilter { kinds, channel, tag })
}

/// A field of a body: `None` if it was left out, `Some(None)` if it is `null`, and otherwise its value.
pub(crate) type BodyField<T> = Option<Option<T>>;

/// What a body means by the fields that it leaves out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeftOut {
    /// A field that is left out keeps its stored value, as in a `PATCH`.
    Stays,
    /// A field that is left out counts as `null`, as in a `POST` or a `PUT`.
    IsCleared,
}

impl LeftOut {
    /// Returns the change that `field` asks for: `None` to keep the stored value, and `Some(None)` to clear it.
    pub(crate) fn read<T>(self, field: BodyField<T>) -> BodyField<T> {
        match self {
            Self::Stays => field,
            Self::IsCleared => Some(field.flatten()),
        }
    }

    /// Returns the new value of a field that cannot be cleared, or `None` to keep the stored value.
    pub(crate) fn require<T>(self, name: &str, field: BodyField<T>) -> Result<Option<T>> {
        self.read(field).map(|value| value.ok_or_else(|| Problem::invalid(name, "is required"))).transpose()
    }
}

/// Merges a field that has two names. A value wins over `null`, and the newer name wins over the older.
pub(crate) fn merge_names<T>(newer: BodyField<T>, older: BodyField<T>) -> BodyField<T> {
    if newer.is_none() && older.is_none() {
        return None;
    }
    Some(newer.flatten().or(older.flatten()))
}

/// Merges `throttleRate` and its older name `rateLimit` into one rate limit.
pub(crate) fn merge_rate_limits(newer: BodyField<NonZeroU16>, older: BodyField<NonZeroU16>) -> BodyField<RateLimit> {
    merge_names(newer, older).map(|rate| rate.map(RateLimit::from))
}

/// A status in a request, given as its index in [`STATUSES`].
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(crate) struct StatusNumber(pub Standing);

impl TryFrom<usize> for StatusNumber {
    type Error = Invalid;
    fn try_from(number: usize) -> Result<Self, Invalid> {
        STATUSES.get(number).map(|(standing, _)| Self(*standing)).ok_or_else(|| Invalid::new("must be from 0 to 4"))
    }
}
