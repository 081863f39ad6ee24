//! Forms that act on one subscription. An id is free again once its subscription is deleted, so each names its uid too.

use maud::{Markup, html};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::SubscriptionId;
use surehook_store::table::item::Stored;

use crate::shell::form::hidden;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::{Session, Visitor};

pub(crate) fn path_of(id: &SubscriptionId) -> String {
    format!("/webhooks/{id}")
}

/// The field by which [`Visitor::subject`] knows `subscription` again.
pub(crate) fn naming(subscription: &Subscription) -> Markup {
    hidden("uid", &subscription.uid)
}

impl Session {
    /// `verb` is the last part of its address.
    pub(crate) fn action_on(&self, subscription: &Subscription, verb: &str, content: Markup) -> Markup {
        self.action(&format!("{}/{verb}", path_of(&subscription.id)), html! { (naming(subscription)) (content) })
    }
}

impl Visitor {
    /// The subscription `id`, unless the form was shown for an earlier one with that id.
    pub(crate) async fn subject(&self, id: &SubscriptionId) -> Result<Stored<Subscription>> {
        let subscription = self.caller.subscription(id).await?;
        match self.fields.given("uid") {
            Some(uid) if uid != subscription.uid.as_str() => Err(Refusal::stale(&format!(
                "nothing was done: that page showed an earlier {id}, which has been deleted since; look at this one first"
            ))),
            _ => Ok(subscription),
        }
    }
}
