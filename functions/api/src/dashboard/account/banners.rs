//! What an owner must hear of first: a subscription that was turned off, or is owed events.

use maud::{Markup, html};
use surehook_core::condition::Condition;
use surehook_core::health::Health;
use surehook_core::policy::DisableWhen;
use surehook_core::subscription::{Cause, Subscription};
use surehook_core::time::seconds;
use surehook_store::table::Stored;

use super::owed;
use super::subscriptions::path_of;
use crate::dashboard::shell::parts::{Tone, length};
use crate::dashboard::shell::refusal::{Result, reworded};
use crate::dashboard::shell::session::Visitor;

const SHOWN: usize = 3;

/// For those that there is no room to say more of.
pub(super) fn naming(visitor: &Visitor, tone: Tone, words: &str, subscriptions: &[&Stored<Subscription>]) -> Markup {
    html! {
        @if !subscriptions.is_empty() {
            p class={ "notice " (tone) } {
                span { (words) @for one in subscriptions { " " a href=(visitor.to(&path_of(&one.id))) { (one.id) } } }
            }
        }
    }
}

pub(super) fn all_turned_off(visitor: &Visitor, subscriptions: &[Stored<Subscription>]) -> Markup {
    let all: Vec<_> = subscriptions.iter().filter(|one| one.health() == Some(Health::Off)).collect();
    let (shown, others) = all.split_at(all.len().min(SHOWN));
    html! {
        @for banner in shown.iter().filter_map(|one| turned_off(visitor, one)) { (banner) }
        (naming(visitor, Tone::Bad, "These were turned off too:", others))
    }
}

/// Of those that are on. Counting is a long read, so it counts only those that it shows.
pub(super) async fn all_owed(visitor: &Visitor, subscriptions: &[Stored<Subscription>]) -> Result<Markup> {
    let has_outage = |one: &&Stored<Subscription>| one.is_active() && visitor.caller.outage_of(one).is_some();
    let all: Vec<_> = subscriptions.iter().filter(has_outage).collect();
    let budget = visitor.caller.count_budget();
    let mut owing = Vec::new();
    while owing.len() < all.len().min(SHOWN) && !budget.is_spent() {
        owing.push(visitor.caller.owing(all[owing.len()], &budget).await?);
    }
    Ok(html! {
        @for (subscription, owing) in all.iter().zip(&owing) {
            @if let Some(owing) = owing { (owed::banner(visitor, subscription, owing)) }
        }
        (naming(visitor, Tone::Warn, "These may be owed events too:", &all[owing.len()..]))
    })
}

/// The rule by which a subscription was turned off, after "because".
fn rule(visitor: &Visitor) -> String {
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
                strong {
                    a href=(visitor.to(&path)) { (subscription.id) } " was turned off on "
                    (visitor.zone.minute(subscription.last_off_at?))
                }
                p {
                    "That is because "
                    @match cause {
                        Cause::Gone => "its endpoint answered 410 Gone", Cause::Failing => (rule(visitor))
                    } ". "
                    @if let Some(failing) = &subscription.failing {
                        "Last error: " (reworded(&failing.last_error)) ". "
                    }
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
