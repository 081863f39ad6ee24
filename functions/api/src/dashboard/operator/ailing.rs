//! Who is failing, and who has been turned off.

use maud::{Markup, html};
use surehook_core::health::Health;
use surehook_service::operator::ailing::AilingPage;

use super::search::search_box;
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::{BY_NAME, Tone};
use crate::dashboard::shell::refusal::{Result, reworded};
use crate::dashboard::shell::session::Operator;

const LISTED: usize = 50;

pub(super) async fn list(operator: Operator) -> Result<Page> {
    let (mut lists, only) = (Vec::new(), operator.fields.given("health"));
    for (health, name) in [(Health::Failing, "failing"), (Health::Off, "off")] {
        if only.is_none_or(|only| only == name) {
            let mut page = operator.services.ailing(health, operator.fields.cursor().as_ref(), LISTED).await?;
            page.found.sort_by_key(|(_, one)| std::cmp::Reverse(one.failing.as_ref().map(|failing| failing.since)));
            lists.push(card(&operator, health, name, &page));
        }
    }
    let main = html! {
        @if only.is_some() { (operator.under("", "Who is failing")) }
        div.heading { h1 { "Who is failing" } (search_box(&operator)) }
        @for list in lists { (list) }
    };
    Ok(Section::Failing.page("Who is failing", main))
}

fn card(
    operator: &Operator,
    health: Health,
    name: &str,
    AilingPage { found, next, is_complete }: &AilingPage,
) -> Markup {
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
                        " " (tone.badge(html! { (found.len()) @if is_a_part { " on this page" } }))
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
                        @for (account, subscription) in found {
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
