//! Finding an account, or anything in any account.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use surehook_api_base::views::job_id;
use surehook_core::job::task::Task;
use surehook_core::value::ids::{AccountId, HoldId};
use surehook_service::account::search::{Match, SearchPage, Thing};
use surehook_service::{account, operator_job};

use crate::shell::page::Section;
use crate::shell::parts::{BY_NAME, count, empty};
use crate::shell::refusal::Result;
use crate::shell::session::Operator;

pub(crate) fn search_box(operator: &Operator) -> Markup {
    operator.search_box("/search", "Account, tag or any id")
}

pub(crate) async fn find(operator: Operator) -> Result<Response> {
    let words = operator.fields.text("q");
    if job_id(words).is_ok() {
        return Ok(operator.go_to(&format!("/jobs/{words}")).into_response());
    }
    // A task that expunges is a job of the operator's. The others are resends, which the search finds.
    if let Some(id) = Task::id_in(words)
        && let Ok(job) = operator_job::get(&operator.cx, &id).await
    {
        return Ok(operator.go_to(&format!("/jobs/{}", job.name())).into_response());
    }
    if words.parse::<HoldId>().is_ok() {
        return Ok(operator.go_to("/holds").into_response());
    }
    let SearchPage { matches, next } =
        account::search::run(&operator.cx, words, operator.fields.cursor().as_ref()).await?;
    let (searching, goes_on_at) = match &next {
        Some(next) if matches.is_empty() => {
            operator.searching(html! { "Nothing matches in the accounts up to " (next) "." }, next)
        }
        _ => Default::default(),
    };
    let main = html! {
        div.heading { h1 { "Accounts" } (search_box(&operator)) }
        @if goes_on_at.is_some() { (searching) } @else {
            @if !matches.is_empty() { ul.card.rows { @for one in &matches { (row(&operator, one)) } } }
            @else if words.is_empty() {
                (empty("No accounts yet", html! {
                    p { "An account is one of your customers. Create one with " code { "surehook accounts put" } "." }
                }))
            }
            @else {
                (empty(if operator.fields.has("trail") { "Nothing more found" } else { "Nothing found" }, html! {
                    p {
                        "No account's id, name or alias holds “" (words)
                        "”, and nothing has that id, alias or tag."
                    }
                }))
            }
            @if let Some(next) = next.as_ref().filter(|_| !words.is_empty()) {
                p.quiet { "This page has searched the accounts up to " (next) ". Later ones may match too." }
            }
            (operator.pager(next, BY_NAME))
        }
    };
    Ok(Section::Search.page("Accounts", main).going_on_at(goes_on_at).into_response())
}

fn row(operator: &Operator, Match { account, things }: &Match) -> Markup {
    let here = operator.to(&format!("/accounts/{}", account.id));
    html! {
        li {
            div {
                a.name href=(here) { @if let Some(name) = &account.name { (name) } @else { (account.id) } }
                p.quiet { code { (account.id) } " · " (count(account.subscription_count.into(), "subscription")) }
            }
            @if !things.is_empty() { div.actions { @for thing in things { (ways_to(operator, &account.id, thing)) } } }
        }
    }
}

fn ways_to(operator: &Operator, account: &AccountId, thing: &Thing) -> Markup {
    let link = |path: String, words: &str| html! { a.button href=(operator.to(&format!("/accounts/{account}{path}"))) { (words) } };
    html! {
        @match thing {
            Thing::Event(id) => (link(format!("/events/{id}"), "Open its event")),
            Thing::Delivery(id, event) => {
                (link(format!("/deliveries/{id}"), "Open its delivery")) (link(format!("/events/{event}"), "Open its event"))
            }
            Thing::Subscription(id) => (link(format!("/webhooks/{id}"), "Open its subscription")),
            Thing::Replay(id) => (link(format!("/replays?id=rpl_{id}"), "Open its resend")),
            Thing::Tag(tag) => {
                (link(format!("/events?q={tag}"), "Open its events with that tag"))
                (operator.leads_to(&format!("/recalls?account={account}&tag={tag}&erase=on"), "danger", "Erase those…"))
            }
        }
    }
}
