//! The list of subscriptions.

use futures::future::try_join_all;
use maud::{Markup, html};
use surehook_core::subscription::condition::SubscriptionCondition;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::SubscriptionId;
use surehook_service::log;
use surehook_service::missing::scan::Missing;
use surehook_store::table::item::Stored;

use crate::account::banners::{all_turned_off, naming, turned_off_among};
use crate::account::missing::{count_each, recover_button};
use crate::account::subject::path_of;
use crate::shell::page::{Page, Section};
use crate::shell::parts::{BY_NAME, Tone, empty, missing_words};
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::Visitor;

const LISTED: usize = 25;
const SHOWN_TYPES: usize = 6;
const COUNT_UNITS: u64 = 3000;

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

pub(crate) fn types(subscription: &Subscription, most: usize) -> Markup {
    let more = subscription.events.iter().count().saturating_sub(most);
    html! {
        @for pattern in subscription.events.iter().take(most) {
            @if pattern.as_str() == "*" { span.chip { "All events" } } @else { code.chip { (pattern) } }
        }
        @if more > 0 { span.quiet { " and " (more) " more" } }
    }
}

pub(crate) async fn list(visitor: Visitor) -> Result<Page> {
    let (all, after) = (visitor.caller.subscriptions().await?, visitor.fields.cursor::<SubscriptionId>());
    let rest = &all[all.partition_point(|one| Some(&one.id) <= after.as_ref())..];
    let listed = &rest[..rest.len().min(LISTED)];
    let conditions =
        try_join_all(listed.iter().map(|one| log::outcomes::condition(&visitor.caller, one)).collect::<Vec<_>>())
            .await?;
    let is_elsewhere = |one: &&Stored<Subscription>| listed.iter().all(|listed| listed.uid != one.uid);
    let [with_banner, _] = turned_off_among(&all);
    let counted: Vec<_> = listed.iter().chain(with_banner.into_iter().filter(is_elsewhere)).collect();
    let counts = count_each(&visitor, &counted, COUNT_UNITS).await?;
    let (policy, now) = (&visitor.caller.policy, visitor.caller.cx.now());
    let (failing_elsewhere, lacking_elsewhere): (Vec<_>, Vec<_>) = (all.iter().filter(is_elsewhere))
        .filter(|one| one.is_active() && (one.failing.is_some() || gap::extent(one, now).is_some()))
        .partition(|one| one.turns_off_at(policy, now).is_some());
    let add = visitor.leads_to("/new", "primary", "Add a subscription");
    let main = html! {
        @if visitor.fields.text("done") == "deleted" {
            (Tone::Idle.told("The subscription was deleted, with its log and all that was waiting."))
        }
        (all_turned_off(&visitor, &all, &counts))
        (naming(&visitor, Tone::Bad, "These are failing, on other pages of this list:", &failing_elsewhere))
        (naming(&visitor, Tone::Warn, "These may lack events, on other pages of this list:", &lacking_elsewhere))
        div.heading {
            h1 {
                "Subscriptions" @if all.len() > LISTED { " " (Tone::Idle.badge(all.len())) }
            } @if !all.is_empty() { (add) }
        }
        @if all.is_empty() {
            (empty("No subscriptions yet", html! {
                p {
                    "A subscription is a URL of yours. We send it a signed request for each event, and retry until it answers."
                }
                (add)
            }))
        } @else {
            ul.card.rows {
                @for (subscription, condition) in listed.iter().zip(&conditions) {
                    li {
                        div {
                            a.name.brief href=(visitor.to(&path_of(&subscription.id))) { (subscription.url) }
                            p.quiet.brief {
                                (subscription.id) @if let Some(text) = &subscription.description { " · " (text) }
                            }
                            p { (types(subscription, SHOWN_TYPES)) }
                            @if let SubscriptionCondition::Failing(error) = condition { p.fault.sentence { (reworded(error)) } }
                            @let missing = counts[&subscription.uid];
                            @if missing != Missing::NONE {
                                div.actions.lacking.warn {
                                    strong { (missing_words(missing)) } (recover_button(&visitor, subscription, missing))
                                }
                            }
                        }
                        (condition_badge(condition))
                    }
                }
            }
            (visitor.pager(listed.last().filter(|_| rest.len() > LISTED).map(|last| &last.id), BY_NAME))
        }
    };
    Ok(Section::Subscriptions.page("Subscriptions", main))
}
