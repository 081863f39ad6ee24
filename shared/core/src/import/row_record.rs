//! What an account remembers of the rows that were imported into it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::import::row::MAX_ROWS;
use crate::value::ids::{SubscriptionId, Tenant, Uid};

/// Records that a row of an import stood for a subscription. The record outlives the subscription, so that a later
/// import does not create it again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RowRecord {
    pub tenant: Tenant,
    pub subscription: SubscriptionId,
    /// A hash of the row's URL. The URL itself can hold a secret, and must not outlive its subscription.
    url_hash: String,
}

impl RowRecord {
    pub fn new(tenant: &Tenant, subscription: &SubscriptionId, url: &str) -> Self {
        Self { tenant: tenant.clone(), subscription: subscription.clone(), url_hash: hash(url) }
    }

    /// The record for a subscription whose id shows that an import derived it from `url`, or else `None`. Subscriptions
    /// that were imported before format 4 have no stored record.
    pub fn implied(tenant: &Tenant, subscription: &SubscriptionId, url: &str) -> Option<Self> {
        is_derived_id(url, subscription).then(|| Self::new(tenant, subscription, url))
    }

    pub(crate) fn has_url(&self, url: &str) -> bool {
        self.url_hash == hash(url)
    }
}

fn hash(url: &str) -> String {
    hex::encode(Sha256::digest(url))
}

/// The endless sequence of ids for rows that have no id: for the first row with this URL, for the second, and so on.
pub(crate) fn derived_ids(url: &str) -> impl Iterator<Item = SubscriptionId> {
    (0_u32..).map(move |number| {
        let hash = Sha256::digest(format!("{number} {url}"));
        SubscriptionId::generated(&Uid::from_random(hash[..8].try_into().expect("is 8 bytes")))
    })
}

/// Whether `id` is among the first [`MAX_ROWS`] of the [`derived_ids`] of `url`.
pub(crate) fn is_derived_id(url: &str, id: &SubscriptionId) -> bool {
    derived_ids(url).take(MAX_ROWS).any(|derived| derived == *id)
}
