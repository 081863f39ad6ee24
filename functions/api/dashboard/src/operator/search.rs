//! Searching for an account, or for an id, an alias or a tag in any account.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use surehook_api_base::views::job_id;
use surehook_core::job::task::Task;
use surehook_core::value::ids::{AccountId, HoldId};
use surehook_service::account::search::{Match, SearchHit, SearchPage};
use surehook_service::{account, operator_job};

use crate::shell::page::Tab;
use crate::shell::parts::{BY_NAME, count, empty_card};
use crate::shell::paths::{account_path, subscription_path};
use crate::shell::refusal::Result;
use crate::shell::session::Operator;

pub(crate) fn search_box(operator: &Operator) -> Markup {
    operator.search_box("/search", "Account, tag or any id")
}

/// Searches for the field `q`. The id of a job or of a hold redirects to its page.
pub(crate) async fn find(operator: Operator) -> Result<Response> {
    let search_text = operator.fields.text("q");
    if job_id(search_text).is_ok() {
        return Ok(operator.redirect(&format!("/jobs/{search_text}")).into_response());
    }
    // A Svix task that expunges is a job of the operator's. Other tasks are resends, which the search below finds.
    if let Some(id) = Task::parse_id(search_text)
        && let Ok(job) = operator_job::get(&operator.cx, &id).await
    {
        return Ok(operator.redirect(&format!("/jobs/{}", job.name())).into_response());
    }
    if search_text.parse::<HoldId>().is_ok() {
        return Ok(operator.redirect("/holds").into_response());
    }

    let SearchPage { matches, next } =
        account::search::run(&operator.cx, search_text, operator.fields.cursor().as_ref()).await?;
    let (searching, continue_url) = match &next {
        Some(next) if matches.is_empty() => {
            operator.searching(html! { "Nothing matches in the accounts up to " (next) "." }, next)
        }
        _ => Default::default(),
    };
    let main = html! {
        div.heading { h1 { "Accounts" } (search_box(&operator)) }
        @if continue_url.is_some() { (searching) } @else {
            @if !matches.is_empty() { ul.card.rows { @for found in &matches { (row(&operator, found)) } } }
            @else if search_text.is_empty() {
                (empty_card("No accounts yet", html! {
                    p { "An account is one of your customers. Create one with " code { "surehook accounts put" } "." }
                }))
            }
            @else {
                (empty_card(if operator.fields.has("trail") { "Nothing more found" } else { "Nothing found" }, html! {
                    p {
                        "No account's id, name or alias holds “" (search_text)
                        "”, and nothing has that id, alias or tag."
                    }
                }))
            }
            @if !search_text.is_empty() {
                @if let Some(next) = &next {
                    p.quiet { "This page has searched the accounts up to " (next) ". Later ones may match too." }
                }
            }
            (operator.pager(next, BY_NAME))
        }
    };
    Ok(Tab::Search.page("Accounts", main).continuing_at(continue_url).into_response())
}

fn row(operator: &Operator, Match { account, things }: &Match) -> Markup {
    let account_url = operator.url(&account_path(&account.id));
    html! {
        li {
            div {
                a.name href=(account_url) { @if let Some(name) = &account.name { (name) } @else { (account.id) } }
                p.quiet { code { (account.id) } " · " (count(account.subscription_count.into(), "subscription")) }
            }
            @if !things.is_empty() { div.actions { @for thing in things { (links_to(operator, &account.id, thing)) } } }
        }
    }
}

/// Renders the links to a `thing` that the search found in `account`.
fn links_to(operator: &Operator, account: &AccountId, thing: &SearchHit) -> Markup {
    let link = |path: String, label: &str| {
        let url = operator.url(&format!("{}{path}", account_path(account)));
        html! { a.button href=(url) { (label) } }
    };
    html! {
        @match thing {
            SearchHit::Event(id) => (link(format!("/events/{id}"), "Open its event")),
            SearchHit::Delivery(id, event) => {
                (link(format!("/deliveries/{id}"), "Open its delivery"))
                (link(format!("/events/{event}"), "Open its event"))
            }
            SearchHit::Subscription(id) => (link(subscription_path(id), "Open its subscription")),
            SearchHit::Replay(id) => (link(format!("/replays?id=rpl_{id}"), "Open its resend")),
            SearchHit::Tag(tag) => {
                (link(format!("/events?q={tag}"), "Open its events with that tag"))
                (operator.action_link(
                    &format!("/recalls?account={account}&tag={tag}&erase=on"),
                    "danger",
                    "Erase those…",
                ))
            }
        }
    }
}
