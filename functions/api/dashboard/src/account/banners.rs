//! The banners about subscriptions that the server turned off, which an owner must see first.

use maud::{Markup, html};
use surehook_core::account::policy::DisableWhen;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::condition::SubscriptionCondition;
use surehook_core::subscription::disabled_notice::DisableCause;
use surehook_core::subscription::health::Health;
use surehook_core::value::time::seconds;
use surehook_service::missing::scan::MissingCounts;
use surehook_store::table::item::Stored;

use crate::account::missing::{MissingByUid, count_each};
use crate::shell::parts::{Tone, duration_words, missing_words};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::Visitor;

/// The most subscriptions that get a banner each. Any others are only named.
const MAX_BANNERS: usize = 3;
/// The read units that counting the missing events may spend, on a page that is about something else.
const MISSING_COUNT_UNITS: u64 = 900;

/// Renders a notice that only links to `subscriptions`, where there is no room to say more about each.
pub(crate) fn notice_with_links(
    visitor: &Visitor,
    tone: Tone,
    text: &str,
    subscriptions: &[&Stored<Subscription>],
) -> Markup {
    html! {
        @if !subscriptions.is_empty() {
            p class={ "notice " (tone) } {
                span {
                    (text)
                    @for subscription in subscriptions {
                        " " a href=(visitor.url(&subscription_path(&subscription.id))) { (subscription.id) }
                    }
                }
            }
        }
    }
}

/// Returns the subscriptions that the server turned off, in two parts: those that get a banner, and the rest.
pub(crate) fn turned_off_among(all: &[Stored<Subscription>]) -> [Vec<&Stored<Subscription>>; 2] {
    let mut shown: Vec<_> = all.iter().filter(|subscription| subscription.health() == Some(Health::Off)).collect();
    let others = shown.split_off(shown.len().min(MAX_BANNERS));
    [shown, others]
}

/// Renders the banners for those of `all` that the server turned off. Panics if `counts` lacks a subscription that gets
/// a banner.
pub(crate) fn turned_off_banners(visitor: &Visitor, all: &[Stored<Subscription>], counts: &MissingByUid) -> Markup {
    let [shown, others] = turned_off_among(all);
    html! {
        @for subscription in shown {
            @if let Some(banner) = turned_off_banner(visitor, subscription, Some(counts[&subscription.uid])) {
                (banner)
            }
        }
        (notice_with_links(visitor, Tone::Bad, "These were turned off too:", &others))
    }
}

/// Counts the missing events that the banners need, and renders [`turned_off_banners`].
pub(crate) async fn load_banners(visitor: &Visitor, all: &[Stored<Subscription>]) -> Result<Markup> {
    let [shown, _] = turned_off_among(all);
    Ok(turned_off_banners(visitor, all, &count_each(visitor, &shown, MISSING_COUNT_UNITS).await?))
}

/// Describes the policy's rule for turning a subscription off, in words that follow "because".
fn turn_off_rule(visitor: &Visitor) -> String {
    let policy = &visitor.caller.policy;
    let period = duration_words(seconds(policy.disable_after));
    match policy.disable_when {
        DisableWhen::NoSuccess => format!("no attempt succeeded for {period}"),
        DisableWhen::StillFailing => format!("its attempts were still failing after {period}"),
    }
}

/// Renders the banner for `subscription`, or returns `None` unless the server turned it off. `missing` is `None` on a
/// page that shows that count elsewhere.
pub(crate) fn turned_off_banner(
    visitor: &Visitor,
    subscription: &Subscription,
    missing: Option<MissingCounts>,
) -> Option<Markup> {
    let caller = &visitor.caller;
    let path = subscription_path(&subscription.id);
    let SubscriptionCondition::TurnedOff(cause) = subscription.condition(&[], &caller.policy, caller.cx.now()) else {
        return None;
    };
    Some(html! {
        div.notice.bad role="alert" {
            div {
                strong {
                    a href=(visitor.url(&path)) { (subscription.id) } " was turned off on "
                    (visitor.zone.to_minute(subscription.last_off_at?))
                }
                p {
                    "That is because "
                    @match cause {
                        DisableCause::Gone => "its endpoint answered 410 Gone",
                        DisableCause::Failing => (turn_off_rule(visitor))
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
                a.button href=(visitor.url(&format!("/deliveries?status=missing&webhook={}", subscription.id))) {
                    "See what is missing"
                }
                (visitor.action_on(subscription, "enable", html! { button.primary { "Re-enable" } }))
            }
        }
    })
}
