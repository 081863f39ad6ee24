//! The list of subscriptions.

use futures::future::try_join_all;
use maud::{Markup, html};
use surehook_core::subscription::condition::SubscriptionCondition;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::SubscriptionId;
use surehook_service::log;
use surehook_service::missing::scan::MissingCounts;
use surehook_store::table::item::Stored;

use crate::account::banners::{notice_with_links, turned_off_among, turned_off_banners};
use crate::account::missing::{count_each, recover_button};
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{BY_NAME, Tone, empty_card, missing_words};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::Visitor;

const PAGE_SIZE: usize = 25;
const SHOWN_TYPES: usize = 6;
/// The read units that counting the missing events may spend, for the whole page.
const MISSING_COUNT_UNITS: u64 = 3000;

pub(crate) fn condition_badge(condition: &SubscriptionCondition) -> Markup {
    match condition {
        SubscriptionCondition::TurnedOff(_) => Tone::Bad.badge("Turned off"),
        SubscriptionCondition::Paused => Tone::Idle.badge("Paused"),
        SubscriptionCondition::Failing(_) => Tone::Bad.badge("Failing"),
        SubscriptionCondition::Healthy(_) => Tone::Good.badge("Healthy"),
        SubscriptionCondition::Waiting => Tone::Warn.badge("Waiting"),
        SubscriptionCondition::Untried => Tone::Idle.badge("Untested"),
    }
}

/// Renders the first `limit` of the event types that a subscription asks for, and how many more there are.
pub(crate) fn types(subscription: &Subscription, limit: usize) -> Markup {
    let more = subscription.events.iter().count().saturating_sub(limit);
    html! {
        @for pattern in subscription.events.iter().take(limit) {
            @if pattern.as_str() == "*" { span.chip { "All events" } } @else { code.chip { (pattern) } }
        }
        @if more > 0 { span.quiet { " and " (more) " more" } }
    }
}

pub(crate) async fn list(visitor: Visitor) -> Result<HtmlPage> {
    let all = visitor.caller.subscriptions().await?;
    let after = visitor.fields.cursor::<SubscriptionId>();
    let remaining = &all[all.partition_point(|subscription| Some(&subscription.id) <= after.as_ref())..];
    let listed = &remaining[..remaining.len().min(PAGE_SIZE)];
    let conditions = try_join_all(
        listed.iter().map(|subscription| log::outcomes::condition(&visitor.caller, subscription)).collect::<Vec<_>>(),
    )
    .await?;

    let is_elsewhere =
        |subscription: &&Stored<Subscription>| listed.iter().all(|listed| listed.uid != subscription.uid);
    let [with_banner, _] = turned_off_among(&all);
    let counted: Vec<_> = listed.iter().chain(with_banner.into_iter().filter(is_elsewhere)).collect();
    let counts = count_each(&visitor, &counted, MISSING_COUNT_UNITS).await?;

    // Subscriptions on other pages of the list are not counted, but a notice names those that need attention.
    let policy = &visitor.caller.policy;
    let now = visitor.caller.cx.now();
    let (failing_elsewhere, missing_elsewhere): (Vec<_>, Vec<_>) = (all.iter().filter(is_elsewhere))
        .filter(|subscription| {
            subscription.is_active() && (subscription.failing.is_some() || gap::extent(subscription, now).is_some())
        })
        .partition(|subscription| subscription.turns_off_at(policy, now).is_some());

    let last_listed = if remaining.len() > PAGE_SIZE { listed.last() } else { None };
    let add_button = visitor.action_link("/new", "primary", "Add a subscription");
    let main = html! {
        @if visitor.fields.text("done") == "deleted" {
            (Tone::Idle.notice("The subscription was deleted, with its log and all that was waiting."))
        }
        (turned_off_banners(&visitor, &all, &counts))
        (notice_with_links(&visitor, Tone::Bad, "These are failing, on other pages of this list:", &failing_elsewhere))
        (notice_with_links(
            &visitor,
            Tone::Warn,
            "These may lack events, on other pages of this list:",
            &missing_elsewhere,
        ))
        div.heading {
            h1 {
                "Subscriptions" @if all.len() > PAGE_SIZE { " " (Tone::Idle.badge(all.len())) }
            }
            @if !all.is_empty() { (add_button) }
        }
        @if all.is_empty() {
            (empty_card("No subscriptions yet", html! {
                p {
                    "A subscription is a URL of yours. We send it a signed request for each event, and retry until it \
                        answers."
                }
                (add_button)
            }))
        } @else {
            ul.card.rows {
                @for (subscription, condition) in listed.iter().zip(&conditions) {
                    li {
                        div {
                            a.name.brief href=(visitor.url(&subscription_path(&subscription.id))) { (subscription.url) }
                            p.quiet.brief {
                                (subscription.id) @if let Some(text) = &subscription.description { " · " (text) }
                            }
                            p { (types(subscription, SHOWN_TYPES)) }
                            @if let SubscriptionCondition::Failing(error) = condition {
                                p.fault.sentence { (reworded(error)) }
                            }
                            @let missing = counts[&subscription.uid];
                            @if missing != MissingCounts::NONE {
                                div.actions.lacking.warn {
                                    strong { (missing_words(missing)) }
                                    (recover_button(&visitor, subscription, missing))
                                }
                            }
                        }
                        (condition_badge(condition))
                    }
                }
            }
            (visitor.pager(last_listed.map(|last| &last.id), BY_NAME))
        }
    };
    Ok(Tab::Subscriptions.page("Subscriptions", main))
}
