//! Forms that act on one subscription, their *subject*.
//!
//! A subscription's id can be reused once the subscription is deleted, so each such form carries the uid too.

use maud::{Markup, html};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::SubscriptionId;
use surehook_store::table::item::Stored;

use crate::shell::form::hidden;
use crate::shell::paths::{account_path, subscription_path};
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::{Session, Visitor};

/// Renders the hidden field by which [`Visitor::subject`] recognizes `subscription`.
pub(crate) fn uid_field(subscription: &Subscription) -> Markup {
    hidden("uid", &subscription.uid)
}

impl Session {
    /// Renders a form that acts on `subscription`. `verb` is the last segment of the path that the form posts to.
    pub(crate) fn action_on(&self, subscription: &Subscription, verb: &str, content: Markup) -> Markup {
        let mut path = format!("{}/{verb}", subscription_path(&subscription.id));
        if self.account.is_none() {
            // On the operator's pages across accounts, the path has to name the account too.
            path.insert_str(0, &account_path(&subscription.account));
        }
        self.action(&path, html! { (uid_field(subscription)) (content) })
    }
}

impl Visitor {
    /// Reads the subscription `id`. Refuses a form that was shown for an earlier subscription with the same id.
    pub(crate) async fn subject(&self, id: &SubscriptionId) -> Result<Stored<Subscription>> {
        let subscription = self.caller.subscription(id).await?;
        match self.fields.given("uid") {
            Some(uid) if uid != subscription.uid.as_str() => Err(Refusal::stale(&format!(
                "nothing was done: that page showed an earlier {id}, which has been deleted since; look at this one \
                    first"
            ))),
            _ => Ok(subscription),
        }
    }
}
