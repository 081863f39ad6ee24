//! Notes on an account or a subscription, which Surehook stores and never acts on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::value::invalid::Invalid;
use crate::value::stored::Unchecked;

const MAX_JSON_BYTES: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Metadata(BTreeMap<String, String>);

impl Metadata {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<BTreeMap<String, String>> for Metadata {
    type Error = Invalid;

    fn try_from(notes: BTreeMap<String, String>) -> Result<Self, Invalid> {
        let size = serde_json::to_string(&notes).map_or(usize::MAX, |json| json.len());
        Invalid::unless(size <= MAX_JSON_BYTES, "may be at most 4,096 bytes of JSON")?;
        Ok(Self(notes))
    }
}

impl Unchecked for Metadata {
    type Raw = BTreeMap<String, String>;

    fn unchecked(raw: Self::Raw) -> Self {
        Self(raw)
    }
}
