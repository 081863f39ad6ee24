//! Lists: `limit`, `cursor`, and `{data, nextCursor}`.

use serde::{Deserialize, Serialize};
use surehook_core::value::invalid::Invalid;
use utoipa::{IntoParams, ToSchema};

/// The most bytes of items on one page. Lambda's reply is limited to 6 MB and holds the body as a JSON string, whose
/// escaping can double the size.
pub const MAX_PAGE_BYTES: usize = 2_900_000;

/// How many items a caller wants on a page, from 1 to 200.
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
    /// Makes a page of as many `items` as fit `limit` and [`MAX_PAGE_BYTES`]. Each item comes with its cursor. The page
    /// has a next cursor only if an item is left over, so `items` needs one more than `limit` if the list has that
    /// many.
    pub fn of(items: impl IntoIterator<Item = (String, T)>, limit: Limit) -> Self {
        let mut data = Vec::new();
        let mut last_cursor = None;
        let mut bytes = 0;
        for (cursor, item) in items {
            bytes += serde_json::to_vec(&item).map_or(0, |json| json.len());
            if data.len() == limit.0 || bytes > MAX_PAGE_BYTES {
                return Self { data, next_cursor: last_cursor };
            }
            data.push(item);
            last_cursor = Some(cursor);
        }
        Self { data, next_cursor: None }
    }
}
