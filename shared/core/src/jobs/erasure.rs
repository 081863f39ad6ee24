//! The job that erases what a deleted subscription or account leaves.

use serde::{Deserialize, Serialize};

use crate::ids::{Tenant, Uid};
use crate::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Erasure {
    pub tenant: Tenant,
    /// `None` for the whole account.
    pub subscription: Option<Uid>,
    pub deleted_at: Time,
    pub due_at: Time,
}

impl Erasure {
    pub fn new(tenant: &Tenant, subscription: Option<&Uid>, now: Time) -> Self {
        Self { tenant: tenant.clone(), subscription: subscription.cloned(), deleted_at: now, due_at: now }
    }
}
