//! Reads requests as leniently as Svix does.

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

const TYPES: &str = "event_types";

/// Unknown keys and empty values are ignored.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let mut pairs = BTreeMap::<String, String>::new();
        let given = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        for (key, value) in given.filter(|(_, value)| !value.is_empty()) {
            match pairs.get_mut(TYPES) {
                Some(so_far) if key.starts_with(TYPES) => *so_far += &format!(",{value}"),
                _ => drop(pairs.insert(key.split('[').next().unwrap_or_default().to_owned(), value.into())),
            }
        }
        let text = serde_urlencoded::to_string(pairs).expect("are strings");
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(
            text.as_bytes(),
        )));
        parsed.map(Self).map_err(|error| Problem::invalid(&format!("query.{}", error.path()), error.inner()))
    }
}

/// What any of the lists of messages and attempts may ask. Each takes what applies to it.
#[derive(Deserialize)]
pub(crate) struct Search {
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
    #[serde(default)]
    pub expanded_statuses: bool,
}

impl Search {
    pub(crate) fn window(&self) -> TimeRange {
        let moment = std::time::Duration::from_millis(1);
        TimeRange {
            since: self.after.map_or(Time::MIN, |after| after.0 + moment),
            until: self.before.map_or(Time::MAX, |before| before.0 - moment),
        }
    }

    pub(crate) fn events(&self) -> Result<EventFilter> {
        let names = self.event_types.iter().flat_map(|all| all.split(',')).filter(|name| !name.is_empty());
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

/// `field` is where the `kinds` came from.
pub(crate) fn event_filter(
    field: &str,
    kinds: Vec<EventType>,
    channel: Option<Channel>,
    tag: Option<Tag>,
) -> Result<EventFilter> {
    if kinds.len() > 200 {
        return Err(Problem::invalid(field, "may list at most 200 types"));
    }
    Ok(EventFilter { kinds, channel, tag })
}

/// A field of a body: left out, `null`, or with a value.
pub(crate) type Field<T> = Option<Option<T>>;

/// What a body means by the fields that it leaves out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeftOut {
    Stays,
    IsCleared,
}

impl LeftOut {
    pub(crate) fn read<T>(self, field: Field<T>) -> Field<T> {
        field.or((self == Self::IsCleared).then_some(None))
    }

    /// For a field that cannot be cleared.
    pub(crate) fn require<T>(self, name: &str, field: Field<T>) -> Result<Option<T>> {
        self.read(field).map(|value| value.ok_or_else(|| Problem::invalid(name, "is required"))).transpose()
    }
}

/// A field that has two names. A value counts before a `null`, and the newer name before the older.
pub(crate) fn either<T>(newer: Field<T>, older: Field<T>) -> Field<T> {
    (newer.is_some() || older.is_some()).then(|| newer.flatten().or(older.flatten()))
}

pub(crate) fn rate(newer: Field<NonZeroU16>, older: Field<NonZeroU16>) -> Field<RateLimit> {
    either(newer, older).map(|rate| rate.map(RateLimit::from))
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(crate) struct StatusNumber(pub Standing);

impl TryFrom<usize> for StatusNumber {
    type Error = Invalid;
    fn try_from(number: usize) -> Result<Self, Invalid> {
        STATUSES.get(number).map(|(standing, _)| Self(*standing)).ok_or_else(|| Invalid::new("must be from 0 to 4"))
    }
}

/// In the order of their numbers.
pub(crate) const STATUSES: [(Standing, &str); 5] = [
    (Standing::Delivered, "success"),
    (Standing::Untried, "pending"),
    (Standing::Failed, "fail"),
    (Standing::Retrying, "sending"),
    (Standing::Canceled, "canceled"),
];
