//! The log, and its filters.

use maud::{Markup, html};
use surehook_core::delivery::{Delivery, Status};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::EventId;
use surehook_service::log;
use surehook_service::log::{LogPage, LogQuery};
use surehook_store::table::item::Stored;

use crate::account::banners::count_turned_off;
use crate::account::chart::{CHARTED, chart};
use crate::account::delivery_table::{Kind, Sequels, table};
use crate::account::events::search_box;
use crate::account::missing_list;
use crate::shell::form::Form;
use crate::shell::page::{Page, Section};
use crate::shell::parts::{BY_TIME, empty};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::Visitor;

const LISTED: usize = 50;
const FILTERS: [&str; 6] = ["webhook", "status", "event", "since", "until", "eventId"];
const STATUSES: [(&str, &str); 7] = [
    ("", "Any"),
    ("delivered", "Delivered"),
    ("pending", "Pending"),
    ("retrying", "Retrying"),
    ("failed", "Failed"),
    ("recovered", "Recovered"),
    ("missing", "Missing"),
];

fn is_charted(visitor: &Visitor) -> bool {
    !visitor.fields.has("cursor") && !visitor.fields.has("eventId")
}

/// What the log itself can filter by. [`has_status`] does the rest.
fn query(visitor: &Visitor) -> Result<LogQuery> {
    let (fields, mut mistakes) = (&visitor.fields, Mistakes::default());
    let (since, until) = mistakes.kept(visitor.zone.range(fields));
    let status = match fields.text("status") {
        "" | "missing" => Ok(None),
        "delivered" => Ok(Some(Status::Delivered)),
        "pending" | "retrying" => Ok(Some(Status::Pending)),
        "failed" | "recovered" => Ok(Some(Status::Failed)),
        _ => Err(Refusal::at("status", "must be one of those in the list")),
    };
    let query = LogQuery {
        subscription: mistakes.kept(fields.parsed("webhook")),
        status: mistakes.kept(status),
        kind: mistakes.kept(fields.parsed("event")),
        since,
        until,
        cursor: fields.cursor(),
        limit: if is_charted(visitor) { CHARTED } else { LISTED },
    };
    mistakes.or(query)
}

fn has_status(status: &str, row: &Delivery, sequels: &Sequels) -> bool {
    match status {
        "retrying" => row.is_retrying(),
        "failed" => Kind::of(row, sequels) == Kind::Failed,
        "recovered" => Kind::of(row, sequels) == Kind::Recovered,
        _ => true,
    }
}

/// With it comes the address at which the search goes on, if it has found nothing yet.
async fn find(visitor: &Visitor, all: &[Stored<Subscription>]) -> Result<(Markup, Option<String>)> {
    let (caller, fields, status) = (&visitor.caller, &visitor.fields, visitor.fields.text("status"));
    if let Some(id) = fields.parsed::<EventId>("eventId")? {
        let page = log::of_event(caller, &id, fields.cursor().as_ref(), LISTED).await?.page;
        return Ok((results(visitor, &page, &log::sequel::of_rows(caller, &page.items, all).await?), None));
    }
    let query = query(visitor)?;
    if status == "missing" {
        return missing_list::results(visitor, &LogQuery { limit: LISTED, ..query }, all).await;
    }
    let (mut page, sequels) = log::sequel::of_page(caller, log::page(caller, &query).await?, all).await?;
    page.items.retain(|row| has_status(status, row, &sequels));
    Ok(match page.next.as_ref().filter(|_| page.items.is_empty()) {
        Some(next) => {
            visitor.searching(html! { "No delivery since " (visitor.zone.second(next.seq.time())) " matches." }, next)
        }
        None => (results(visitor, &page, &sequels), None),
    })
}

pub(crate) async fn list(visitor: Visitor) -> Result<Page> {
    let all = visitor.caller.subscriptions().await?;
    let ((results, goes_on_at), refusals) = match find(&visitor, &all).await {
        Ok(found) => (found, Vec::new()),
        Err(refusal) if refusal.is_ours() => return Err(refusal),
        Err(refusal) => (Default::default(), vec![refusal]),
    };
    let banners = count_turned_off(&visitor, &all).await?;
    let form = Form::new(&visitor.fields, &refusals);
    let subscriptions: Vec<_> =
        [("", "All")].into_iter().chain(all.iter().map(|one| (one.id.as_str(), one.id.as_str()))).collect();
    let filters = html! {
        form.card.filters action=(visitor.to("/deliveries")) {
            (form.select("webhook", "Subscription", "", &subscriptions))
            (form.select("status", "Status", "", &STATUSES))
            (form.text("event", "Type", ""))
            (form.range(&visitor))
            button { "Filter" }
        }
    };
    let main = html! {
        (banners)
        div.heading { h1 { "Deliveries" } (search_box(&visitor)) }
        (form.summary())
        (filters)
        @if let Ok(Some(id)) = visitor.fields.parsed::<EventId>("eventId") {
            p.notice.idle {
                span { "These are the deliveries of " a href=(visitor.to(&format!("/events/{id}"))) { (id) } "." }
            }
        }
        (results)
    };
    Ok(Section::Deliveries.page("Deliveries", main).going_on_at(goes_on_at))
}

fn results(visitor: &Visitor, found: &LogPage, sequels: &Sequels) -> Markup {
    let rows = &found.items[..found.items.len().min(LISTED)];
    let next = if found.items.len() > LISTED { Some(&rows[LISTED - 1].id) } else { found.next.as_ref() };
    let searched_to = next.filter(|_| rows.len() < LISTED && !visitor.fields.has("eventId"));
    html! {
        @if !rows.is_empty() {
            @if is_charted(visitor) { section.card { (chart(visitor, found, sequels)) } }
            form.card.flush action=(visitor.to("/selection")) {
                (table(visitor, rows, sequels, visitor.may_write))
                @if visitor.may_write { div.foot { (visitor.way_back()) button { "Resend or cancel selected…" } } }
            }
            @if let Some(place) = searched_to {
                p.quiet {
                    "This page has searched back to " (visitor.zone.second(place.seq.time()))
                    ". Older deliveries may match too."
                }
            }
        } @else if FILTERS.iter().any(|name| visitor.fields.has(name)) {
            (empty(
                if visitor.fields.has("trail") { "No older delivery matches" } else { "No delivery matches" },
                html! { a.button href=(visitor.to("/deliveries")) { "Show all" } },
            ))
        } @else {
            (empty("No deliveries yet", html! {
                p { "Each event that is sent to a subscription shows here. A ping makes one now." }
                a.button href=(visitor.to("")) { "Go to subscriptions" }
            }))
        }
        (visitor.pager(next, BY_TIME))
    }
}
