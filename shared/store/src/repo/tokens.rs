//! The OAuth2 token that a subscription's senders share.

use surehook_core::render::token::shared::SharedToken;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_core::value::time::Time;

use crate::db::value::Key;
use crate::error::Result;
use crate::keys::log_partition;
use crate::table::Table;
use crate::table::item::{Item, Stored};

/// Returns the key of a subscription's token. The token lies beside the log, so that it is erased with its subscription
/// or its account.
fn token_key(tenant: &Tenant, subscription: &Uid) -> Key {
    Key { pk: log_partition(tenant, subscription, 0), sk: "token".into() }
}

impl Item for SharedToken {
    fn key(&self) -> Key {
        token_key(&self.tenant, &self.subscription)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.stored_until)
    }
}

pub async fn get(table: &Table, subscription: &Subscription) -> Result<Option<Stored<SharedToken>>> {
    table.get(&token_key(&subscription.tenant, &subscription.uid)).await
}
