//! What an account remembers of the rows that were imported into it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::import::row::MAX_ROWS;
use crate::value::ids::{SubscriptionId, Tenant, Uid};

/// Says that a row of an import stood for a subscription. It outlives the subscription, so that the row is not made again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RowRecord {
    pub tenant: Tenant,
    pub subscription: SubscriptionId,
    /// Of the row's URL, which can hold a secret and must go with its subscription.
    url_hash: String,
}

impl RowRecord {
    pub fn new(tenant: &Tenant, subscription: &SubscriptionId, url: &str) -> Self {
        Self { tenant: tenant.clone(), subscription: subscription.clone(), url_hash: hash(url) }
    }

    /// For a subscription whose id shows that an import made it. Those from before format 4 have no stored record.
    pub fn implied(tenant: &Tenant, subscription: &SubscriptionId, url: &str) -> Option<Self> {
        is_id_for(url, subscription).then(|| Self::new(tenant, subscription, url))
    }

    pub(crate) fn has_url(&self, url: &str) -> bool {
        self.url_hash == hash(url)
    }
}

fn hash(url: &str) -> String {
    hex::encode(Sha256::digest(url))
}

/// The ids of rows that have none: for the first row with this URL, the second, and so on.
pub(crate) fn ids_for(url: &str) -> impl Iterator<Item = SubscriptionId> {
    (0_u32..).map(move |number| {
        let hash = Sha256::digest(format!("{number} {url}"));
        SubscriptionId::generated(&Uid::from_random(hash[..8].try_into().expect("is 8 bytes")))
    })
}

/// Whether `id` is among the first [`ids_for`] `url`, as many as one call can have rows.
pub(crate) fn is_id_for(url: &str, id: &SubscriptionId) -> bool {
    ids_for(url).take(MAX_ROWS).any(|derived| derived == *id)
}
