//! The operator's keys that allow less than the admin key does.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::value::ids::Uid;
use crate::value::time::Time;

pub const MAX_OPERATOR_KEYS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum OperatorScope {
    /// It may only make links to accounts' dashboards.
    Portal,
    /// It may `GET` all that the admin key may, but for secrets.
    Read,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OperatorKey {
    pub id: Uid,
    /// SHA-256 of the whole key, in hex. The key itself is never stored.
    pub hash: String,
    pub scope: OperatorScope,
    pub created_at: Time,
}
