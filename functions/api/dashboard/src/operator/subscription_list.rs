//! What the operator's lists of subscriptions have in common.

use maud::{Markup, html};
use surehook_core::account::Account;
use surehook_core::subscription::Subscription;

use crate::shell::paths::{account_path, subscription_path};
use crate::shell::session::Operator;

pub(super) const PAGE_SIZE: usize = 50;

/// Renders the cells that name a subscription and its account.
pub(super) fn owner_cells(operator: &Operator, account: &Account, subscription: &Subscription) -> Markup {
    let account_url = operator.url(&account_path(&account.id));
    html! {
        td.event {
            a.name href=(account_url) {
                @if let Some(name) = &account.name { (name) } @else { (account.id) }
            }
            @if account.name.is_some() { code.quiet { (account.id) } }
        }
        td.target {
            a href={ (account_url) (subscription_path(&subscription.id)) } { (subscription.id) }
            span.quiet.brief { (subscription.url) }
        }
    }
}
