//! The operator's first page: the subscriptions that the server turned off, that are failing, or that are behind.

use maud::{Markup, html};
use surehook_core::subscription::health::Health;
use surehook_service::missing::scan::MissingCounts;
use surehook_service::subscription::unhealthy::UnhealthyPage;
use surehook_service::{missing, subscription};

use crate::account::missing::recover_button;
use crate::operator::behind;
use crate::operator::search::search_box;
use crate::operator::subscription_list::{PAGE_SIZE, owner_cells};
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{BY_NAME, Tone, count, missing_words, number, tiles};
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::Operator;

/// The read units that counting the missing events may spend, for each list.
const MISSING_COUNT_UNITS: u64 = 5000;
/// The page's two lists, each with its value of the query field `health`.
const LISTS: [(Health, &str); 2] = [(Health::Off, "off"), (Health::Failing, "failing")];

pub(crate) async fn list(operator: Operator) -> Result<HtmlPage> {
    let selected = operator.fields.given("health");
    let mut totals = Vec::new();
    let mut lists = Vec::new();
    for (health, name) in LISTS {
        let is_shown = selected.is_none_or(|selected| selected == name);
        let cursor = if is_shown { operator.fields.cursor() } else { None };
        let mut page = subscription::unhealthy::list(&operator.cx, health, cursor.as_ref(), PAGE_SIZE).await?;
        totals.push(page.total);
        if is_shown {
            page.found.sort_by_key(|(_, subscription)| {
                std::cmp::Reverse(subscription.failing.as_ref().map(|failing| failing.since))
            });
            let found = Vec::from_iter(page.found.iter().map(|(account, subscription)| (account, subscription)));
            let counts = missing::count_each(&operator.cx, &found, MISSING_COUNT_UNITS).await?;
            lists.push(card(&operator, health, name, &page, &counts));
        }
    }
    if selected.is_none_or(|selected| selected == "behind") {
        lists.push(behind::card(&operator, selected.is_some()).await?);
    }
    let off_total = totals[0];
    let failing_total = totals[1];

    let main = html! {
        @if selected.is_some() { (operator.back_link("", "Who is failing")) }
        div.heading { h1 { "Who is failing" } (search_box(&operator)) }
        @if let Ok(amount) = operator.fields.text("turnedOn").parse() {
            (Tone::Good.notice(html! {
                "On again: " (count(amount, "subscription")) ". Nothing has been resent to them."
                @if operator.fields.has("partly") { " There were too many for one go, so turn on the rest too." }
            }))
        }
        section.card {
            (tiles(&[(off_total, Tone::Bad, "turned off"), (failing_total, Tone::Warn, "failing")]))
            div.actions {
                @if off_total > 0 && failing_total > 0 {
                    a.button href=(operator.url("?health=off")) { "Only those turned off" }
                    a.button href=(operator.url("?health=failing")) { "Only the failing" }
                }
                @if off_total > 0 { (operator.action_link("/turn-on", "", "Turn all on…")) }
            }
        }
        @for list in lists { (list) }
    };
    Ok(Tab::Failing.page("Who is failing", main))
}

/// Renders one of the two lists. `counts` holds what each subscription of `page` is missing, in the same order.
fn card(operator: &Operator, health: Health, name: &str, page: &UnhealthyPage, counts: &[MissingCounts]) -> Markup {
    let UnhealthyPage { found, total, next, is_complete } = page;
    let (title, tone, if_empty) = match health {
        Health::Failing => ("Failing", Tone::Warn, "No subscription is failing."),
        Health::Off => ("Turned off", Tone::Bad, "No subscription has been turned off."),
    };
    let is_partial = next.is_some() || operator.fields.has("cursor");
    html! {
        section.card.flush {
            div.heading {
                h2 {
                    (title)
                    @if !found.is_empty() {
                        " " (tone.badge(html! { @if is_partial { (found.len()) " of " } (number(*total)) }))
                    }
                }
                @if !operator.fields.has("health") {
                    @if let Some(next) = next {
                        a href=(operator.url(&format!("?health={name}&cursor={next}"))) { "See more" }
                    }
                }
            }
            @if !is_complete { p.foot.quiet { "Subscriptions that an earlier version stored are still being added." } }
            @if found.is_empty() {
                p.foot.quiet { @if is_partial { "There is none on this page." } @else { (if_empty) } }
            } @else {
                table {
                    thead { tr { th { "Account" } th { "Subscription" } th { "Last error" } th { "Since" } } }
                    tbody {
                        @for ((account, subscription), missing) in found.iter().zip(counts) {
                            @let failing = subscription.failing.as_ref();
                            @let since = if health == Health::Off { subscription.last_off_at } else {
                                failing.map(|failing| failing.since)
                            };
                            tr {
                                (owner_cells(operator, account, subscription))
                                td.answer.sentence {
                                    @if let Some(failing) = failing { (reworded(&failing.last_error)) }
                                    @if *missing != MissingCounts::NONE {
                                        div.actions.lacking.warn {
                                            strong { (missing_words(*missing)) }
                                            (recover_button(operator, subscription, *missing))
                                        }
                                    }
                                }
                                td.when { @if let Some(since) = since { (operator.zone.to_minute(since)) } }
                            }
                        }
                    }
                }
            }
        }
        @if operator.fields.has("health") { (operator.pager(next.as_ref(), BY_NAME)) }
    }
}
