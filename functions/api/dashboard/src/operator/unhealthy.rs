//! Who is failing, and who has been turned off.

use maud::{Markup, html};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::health::Health;
use surehook_service::missing::scan::Missing;
use surehook_service::subscription::unhealthy::UnhealthyPage;
use surehook_service::{missing, subscription};

use crate::account::subject::{naming, path_of};
use crate::operator::search::search_box;
use crate::shell::page::{Page, Section};
use crate::shell::parts::{BY_NAME, Tone, count, missing_words, number, tiles};
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::Operator;

const LISTED: usize = 50;
const COUNT_UNITS: u64 = 5000;
const LISTS: [(Health, &str); 2] = [(Health::Off, "off"), (Health::Failing, "failing")];

pub(crate) async fn list(operator: Operator) -> Result<Page> {
    let (mut totals, mut lists, only) = (Vec::new(), Vec::new(), operator.fields.given("health"));
    for (health, name) in LISTS {
        let is_shown = only.is_none_or(|only| only == name);
        let cursor = operator.fields.cursor().filter(|_| is_shown);
        let mut page = subscription::unhealthy::list(&operator.cx, health, cursor.as_ref(), LISTED).await?;
        totals.push(page.total);
        if is_shown {
            page.found.sort_by_key(|(_, one)| std::cmp::Reverse(one.failing.as_ref().map(|failing| failing.since)));
            let found = Vec::from_iter(page.found.iter().map(|(account, one)| (account, one)));
            let counts = missing::count_each(&operator.cx, &found, COUNT_UNITS).await?;
            lists.push(card(&operator, health, name, &page, &counts));
        }
    }
    let main = html! {
        @if only.is_some() { (operator.under("", "Who is failing")) }
        div.heading { h1 { "Who is failing" } (search_box(&operator)) }
        @if let Ok(amount) = operator.fields.text("turnedOn").parse() {
            (Tone::Good.told(html! {
                "On again: " (count(amount, "subscription")) ". Nothing has been resent to them."
                @if operator.fields.has("partly") { " There were too many for one go, so turn on the rest too." }
            }))
        }
        section.card {
            (tiles(&[(totals[0], Tone::Bad, "turned off"), (totals[1], Tone::Warn, "failing")]))
            div.actions {
                @if totals[0] > 0 && totals[1] > 0 {
                    a.button href=(operator.to("?health=off")) { "Only those turned off" }
                    a.button href=(operator.to("?health=failing")) { "Only the failing" }
                }
                @if totals[0] > 0 { (operator.leads_to("/turn-on", "", "Turn all on…")) }
            }
        }
        @for list in lists { (list) }
    };
    Ok(Section::Failing.page("Who is failing", main))
}

fn card(operator: &Operator, health: Health, name: &str, page: &UnhealthyPage, counts: &[Missing]) -> Markup {
    let UnhealthyPage { found, total, next, is_complete } = page;
    let (title, tone, none) = match health {
        Health::Failing => ("Failing", Tone::Warn, "No subscription is failing."),
        Health::Off => ("Turned off", Tone::Bad, "No subscription has been turned off."),
    };
    let is_a_part = next.is_some() || operator.fields.has("cursor");
    html! {
        section.card.flush {
            div.heading {
                h2 {
                    (title)
                    @if !found.is_empty() {
                        " " (tone.badge(html! { @if is_a_part { (found.len()) " of " } (number(*total)) }))
                    }
                }
                @if let Some(next) = next.as_ref().filter(|_| !operator.fields.has("health")) {
                    a href=(operator.to(&format!("?health={name}&cursor={next}"))) { "See more" }
                }
            }
            @if !is_complete { p.foot.quiet { "Subscriptions that an earlier version stored are still being added." } }
            @if found.is_empty() {
                p.foot.quiet { @if is_a_part { "There is none on this page." } @else { (none) } }
            } @else {
                table {
                    thead { tr { th { "Account" } th { "Subscription" } th { "Last error" } th { "Since" } } }
                    tbody {
                        @for ((account, subscription), missing) in found.iter().zip(counts) {
                            @let (here, failing) = (operator.to(&format!("/accounts/{}", account.id)), subscription.failing.as_ref());
                            @let since = if health == Health::Off { subscription.last_off_at } else {
                                failing.map(|failing| failing.since)
                            };
                            tr {
                                td.event {
                                    a.name href=(here) {
                                        @if let Some(name) = &account.name { (name) } @else { (account.id) }
                                    }
                                    @if account.name.is_some() { code.quiet { (account.id) } }
                                }
                                td.target {
                                    a href={ (here) "/webhooks/" (subscription.id) } { (subscription.id) }
                                    span.quiet.brief { (subscription.url) }
                                }
                                td.answer.sentence {
                                    @if let Some(failing) = failing { (reworded(&failing.last_error)) }
                                    @if *missing != Missing::NONE {
                                        div.actions.lacking.warn {
                                            strong { (missing_words(*missing)) }
                                            @if subscription.is_active() { (recover_button(operator, subscription)) }
                                        }
                                    }
                                }
                                td.when { @if let Some(since) = since { (operator.zone.minute(since)) } }
                            }
                        }
                    }
                }
            }
        }
        @if operator.fields.has("health") { (operator.pager(next.as_ref(), BY_NAME)) }
    }
}

fn recover_button(operator: &Operator, subscription: &Subscription) -> Markup {
    let Subscription { account, id, .. } = subscription;
    operator.action(
        &format!("/accounts/{account}{}/recover", path_of(id)),
        html! { (naming(subscription)) button aria-label={ "Recover " (id) " of " (account) } { "Recover" } },
    )
}
