//! Lists: `limit`, `cursor`, and `{data, nextCursor}`.

use serde::{Deserialize, Serialize};
use surehook_core::value::invalid::Invalid;
use utoipa::{IntoParams, ToSchema};

/// Lambda's reply holds the body as a JSON string and stops at 6 MB, and escaping can double it.
pub const MAX_PAGE_BYTES: usize = 2_900_000;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Limit(pub usize);

impl Default for Limit {
    fn default() -> Self {
        Self(50)
    }
}

impl TryFrom<String> for Limit {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        let limit = text.parse().ok().filter(|limit| (1..=200).contains(limit));
        limit.map(Self).ok_or_else(|| Invalid::new("must be a whole number from 1 to 200"))
    }
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    #[serde(default)]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 200, default = 50)]
    pub limit: Limit,
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

impl<T: Serialize> Page<T> {
    /// Takes items with their cursors: one more than `limit`, if there are that many.
    pub fn of(items: impl IntoIterator<Item = (String, T)>, limit: Limit) -> Self {
        let (mut data, mut last, mut bytes) = (Vec::new(), None, 0);
        for (cursor, item) in items {
            bytes += serde_json::to_vec(&item).map_or(0, |json| json.len());
            if data.len() == limit.0 || bytes > MAX_PAGE_BYTES {
                return Self { data, next_cursor: last };
            }
            data.push(item);
            last = Some(cursor);
        }
        Self { data, next_cursor: None }
    }
}
