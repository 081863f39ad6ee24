//! What an owner must hear of first: a subscription that was turned off.

use maud::{Markup, html};
use surehook_core::account::policy::DisableWhen;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::condition::SubscriptionCondition;
use surehook_core::subscription::disabled_notice::Cause;
use surehook_core::subscription::health::Health;
use surehook_core::value::time::seconds;
use surehook_service::missing::scan::Missing;
use surehook_store::table::item::Stored;

use crate::account::missing::{Counts, count_each};
use crate::account::subject::path_of;
use crate::shell::parts::{Tone, length, missing_words};
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::Visitor;

const SHOWN: usize = 3;
/// For a page that is about something else.
const COUNT_UNITS: u64 = 900;

/// For those that there is no room to say more of.
pub(crate) fn naming(visitor: &Visitor, tone: Tone, words: &str, subscriptions: &[&Stored<Subscription>]) -> Markup {
    html! {
        @if !subscriptions.is_empty() {
            p class={ "notice " (tone) } {
                span { (words) @for one in subscriptions { " " a href=(visitor.to(&path_of(&one.id))) { (one.id) } } }
            }
        }
    }
}

/// Those that get a banner, and the others that were turned off.
pub(crate) fn turned_off_among(all: &[Stored<Subscription>]) -> [Vec<&Stored<Subscription>>; 2] {
    let mut shown: Vec<_> = all.iter().filter(|one| one.health() == Some(Health::Off)).collect();
    let others = shown.split_off(shown.len().min(SHOWN));
    [shown, others]
}

/// `counts` must have those that get a banner.
pub(crate) fn all_turned_off(visitor: &Visitor, all: &[Stored<Subscription>], counts: &Counts) -> Markup {
    let [shown, others] = turned_off_among(all);
    html! {
        @for banner in shown.iter().filter_map(|one| turned_off(visitor, one, Some(counts[&one.uid]))) { (banner) }
        (naming(visitor, Tone::Bad, "These were turned off too:", &others))
    }
}

/// [`all_turned_off`] for a page that has counted nothing yet.
pub(crate) async fn count_turned_off(visitor: &Visitor, all: &[Stored<Subscription>]) -> Result<Markup> {
    let [shown, _] = turned_off_among(all);
    Ok(all_turned_off(visitor, all, &count_each(visitor, &shown, COUNT_UNITS).await?))
}

/// The rule by which a subscription was turned off, after "because".
fn rule(visitor: &Visitor) -> String {
    let (policy, length) = (&visitor.caller.policy, length(seconds(visitor.caller.policy.disable_after)));
    match policy.disable_when {
        DisableWhen::NoSuccess => format!("no attempt succeeded for {length}"),
        DisableWhen::StillFailing => format!("its attempts were still failing after {length}"),
    }
}

/// `missing` is `None` on a page that says that elsewhere.
pub(crate) fn turned_off(visitor: &Visitor, subscription: &Subscription, missing: Option<Missing>) -> Option<Markup> {
    let (caller, path) = (&visitor.caller, path_of(&subscription.id));
    let SubscriptionCondition::TurnedOff(cause) = subscription.condition(&[], &caller.policy, caller.cx.now()) else {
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
                p {
                    @if let Some(missing) = missing { strong { (missing_words(missing)) ". " } }
                    "Your events are still recorded, and can be recovered once it is on again."
                }
            }
            div.actions {
                a.button href=(visitor.to(&format!("/deliveries?status=missing&webhook={}", subscription.id))) { "See what is missing" }
                (visitor.action_on(subscription, "enable", html! { button.primary { "Re-enable" } }))
            }
        }
    })
}
