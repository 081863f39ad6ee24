//! The headers that a subscription adds to each attempt.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::value::brand::Brand;
use crate::value::invalid::Invalid;
use crate::value::stored::Unchecked;
use crate::value::unique_keys::UniqueKeys;

/// Those that HTTP or Surehook sets, the brand's aside.
pub(crate) const RESERVED: [&str; 18] = [
    "accept",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

/// Values are credentials as a rule, so this has no `Debug` and no error repeats one.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "UniqueKeys<String>")]
pub struct CustomHeaders(BTreeMap<String, String>);

impl TryFrom<UniqueKeys<String>> for CustomHeaders {
    type Error = Invalid;

    fn try_from(headers: UniqueKeys<String>) -> Result<Self, Invalid> {
        headers.0.try_into()
    }
}

impl TryFrom<BTreeMap<String, String>> for CustomHeaders {
    type Error = Invalid;

    fn try_from(headers: BTreeMap<String, String>) -> Result<Self, Invalid> {
        Invalid::unless(headers.len() <= 20, "may hold at most 20 headers")?;
        let size: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        Invalid::unless(size <= 8192, "may be at most 8,192 bytes in all")?;
        let mut seen = BTreeSet::new();
        for (name, value) in &headers {
            let is_name = http::HeaderName::try_from(name).is_ok();
            // What follows a colon is a value.
            let shown = name.split_inclusive(':').next().unwrap_or_default();
            Invalid::unless(is_name, format!("{shown:?} is not a header name; use letters, digits and -"))?;
            Invalid::unless(seen.insert(name.to_lowercase()), format!("{name} is there twice; send it once"))?;
            Invalid::unless(
                value.bytes().all(|b| b == b' ' || b.is_ascii_graphic()),
                format!("the value of {name} must be printable ASCII, without line breaks"),
            )?;
        }
        Ok(Self(headers))
    }
}

impl Unchecked for CustomHeaders {
    type Raw = BTreeMap<String, String>;

    fn unchecked(raw: Self::Raw) -> Self {
        Self(raw)
    }
}

impl CustomHeaders {
    pub(crate) fn refuse_reserved(&self, brand: &Brand) -> Result<(), Invalid> {
        let branded = brand.header_names();
        self.0.keys().try_for_each(|name| {
            let lower = name.to_lowercase();
            let reserved = RESERVED.contains(&lower.as_str()) || branded.contains(&lower);
            Invalid::unless(!reserved, format!("{name} is set on every attempt already; leave it out"))
        })
    }

    /// With each of `edits` set, or removed if it has no value. Case does not tell names apart.
    pub(crate) fn edited(&self, edits: &BTreeMap<String, Option<String>>) -> Result<Self, Invalid> {
        let kept = self.pairs().filter(|(name, _)| !edits.keys().any(|edited| edited.eq_ignore_ascii_case(name)));
        let set = edits.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        BTreeMap::from_iter(kept.chain(set)).try_into()
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.0.clone().into_iter()
    }
}
