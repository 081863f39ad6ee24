//! What an owner must hear of on any page: a subscription that was turned off, or is owed events.

use maud::{Markup, html};
use surehook_core::condition::Condition;
use surehook_core::outage::Outage;
use surehook_core::policy::DisableWhen;
use surehook_core::subscription::{Cause, DisabledBy, Subscription};
use surehook_core::time::seconds;
use surehook_store::table::Stored;

use super::subscriptions::path_of;
use crate::dashboard::shell::parts::{count, length};
use crate::dashboard::shell::refusal::reworded;
use crate::dashboard::shell::session::Visitor;

const SHOWN: usize = 3;

pub(super) fn banners(visitor: &Visitor, subscriptions: &[Stored<Subscription>]) -> Markup {
    let off = subscriptions.iter().filter_map(|one| turned_off(visitor, one));
    let all: Vec<Markup> = off.chain(subscriptions.iter().filter_map(|one| owed(visitor, one))).collect();
    html! {
        @for banner in all.iter().take(SHOWN) { (banner) }
        @if all.len() > SHOWN { p.notice.warn { "There is the same to see to at " (count((all.len() - SHOWN) as u64, "more subscription")) "." } }
    }
}

/// The rule by which a subscription is turned off, after "because" or "if".
pub(super) fn rule(visitor: &Visitor) -> String {
    let (policy, length) = (&visitor.caller.policy, length(seconds(visitor.caller.policy.disable_after)));
    match policy.disable_when {
        DisableWhen::NoSuccess => format!("no attempt succeeded for {length}"),
        DisableWhen::StillFailing => format!("its attempts were still failing after {length}"),
    }
}

pub(super) fn turned_off(visitor: &Visitor, subscription: &Subscription) -> Option<Markup> {
    let (caller, path) = (&visitor.caller, path_of(&subscription.id));
    let Condition::TurnedOff(cause) = subscription.condition(&[], &caller.policy, caller.services.now()) else {
        return None;
    };
    Some(html! {
        div.notice.bad role="alert" {
            div {
                strong { a href=(visitor.to(&path)) { (subscription.id) } " was turned off on " (visitor.zone.minute(subscription.last_off_at?)) }
                p {
                    "That is because " @match cause { Cause::Gone => "its endpoint answered 410 Gone", Cause::Failing => (rule(visitor)) } ". "
                    @if let Some(failing) = &subscription.failing { "Last error: " (reworded(&failing.last_error)) ". " }
                }
                p { "Your events are still recorded, and can be resent once it is on again." }
            }
            div.actions {
                a.button href=(visitor.to(&format!("/deliveries?status=failed&webhook={}", subscription.id))) { "See what failed" }
                (visitor.action(&format!("{path}/enable"), html! { button.primary { "Re-enable" } }))
            }
        }
    })
}

pub(super) fn span_of(visitor: &Visitor, outage: &Outage) -> Markup {
    html! { "from " (visitor.zone.minute(outage.since)) " to " (visitor.zone.minute(outage.until)) }
}

/// Counting is left to the subscription's own page.
fn owed(visitor: &Visitor, subscription: &Subscription) -> Option<Markup> {
    let outage =
        visitor.caller.outage_of(subscription).filter(|_| subscription.disabled_by != Some(DisabledBy::Server))?;
    Some(html! {
        div.notice.warn {
            div {
                @if subscription.is_active() {
                    strong { (subscription.id) " has not caught up yet" }
                    p { "It was failing or off " (span_of(visitor, &outage)) "." }
                } @else {
                    strong { (subscription.id) " is paused" }
                    p { "Its events are still recorded, and can be resent once it is on again." }
                }
            }
            a.button href=(visitor.to(&path_of(&subscription.id))) { "See what it is owed" }
        }
    })
}
