//! Finding an account, or an event in any account.

use maud::{Markup, html};
use surehook_service::operator::search::{Found, Match};

use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::{BY_NAME, count, empty};
use crate::dashboard::shell::refusal::Result;
use crate::dashboard::shell::session::Operator;

pub(super) fn search_box(operator: &Operator) -> Markup {
    operator.search_box("/search", "Account or event id")
}

pub(super) async fn find(operator: Operator) -> Result<Page> {
    let words = operator.fields.text("q");
    let Found { matches, next } = operator.services.search(words, operator.fields.cursor().as_ref()).await?;
    let (searching, goes_on_at) = match &next {
        Some(next) if matches.is_empty() => {
            operator.searching(html! { "Nothing matches in the accounts up to " (next) "." }, next)
        }
        _ => Default::default(),
    };
    let main = html! {
        div.heading { h1 { "Accounts" } (search_box(&operator)) }
        @if goes_on_at.is_some() { (searching) } @else {
            @if !matches.is_empty() { ul.card.rows { @for one in &matches { (row(&operator, one, words)) } } }
            @else if words.is_empty() {
                (empty("No accounts yet", html! {
                    p { "An account is one of your customers. Create one with " code { "surehook accounts put" } "." }
                }))
            }
            @else {
                (empty(if operator.fields.has("trail") { "Nothing more found" } else { "Nothing found" }, html! {
                    p {
                        "No account's id, name or alias holds “" (words)
                        "”, and no event has that id. To search by a tag, open its account first."
                    }
                }))
            }
            @if let Some(next) = next.as_ref().filter(|_| !words.is_empty()) {
                p.quiet { "This page has searched the accounts up to " (next) ". Later ones may match too." }
            }
            (operator.pager(next, BY_NAME))
        }
    };
    Ok(Section::Search.page("Accounts", main).going_on_at(goes_on_at))
}

fn row(operator: &Operator, Match { account, has_event }: &Match, words: &str) -> Markup {
    let here = operator.to(&format!("/accounts/{}", account.id));
    html! {
        li {
            div {
                a.name href=(here) { @if let Some(name) = &account.name { (name) } @else { (account.id) } }
                p.quiet { code { (account.id) } " · " (count(account.subscription_count.into(), "subscription")) }
            }
            @if *has_event { a.button href={ (here) "/events/" (words) } { "Open its event" } }
        }
    }
}
