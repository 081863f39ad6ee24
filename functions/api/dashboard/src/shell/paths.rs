//! The paths of pages that many other pages link to. `Session::url` turns a path into an address.

use surehook_core::value::ids::{AccountId, SubscriptionId};

/// Returns the path of a subscription's page, among its account's pages.
pub(crate) fn subscription_path(id: &SubscriptionId) -> String {
    format!("/webhooks/{id}")
}

/// Returns the path under which the operator's site shows an account's pages.
pub(crate) fn account_path(id: &AccountId) -> String {
    format!("/accounts/{id}")
}
