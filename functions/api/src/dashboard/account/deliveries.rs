//! The log, and its filters.

use maud::{Markup, html};
use surehook_core::ids::EventId;
use surehook_core::subscription::Subscription;
use surehook_service::log::{LogPage, LogQuery};
use surehook_store::table::Stored;

use super::banners::all_turned_off;
use super::chart::{CHARTED, chart};
use super::delivery_table::table;
use super::events::search_box;
use crate::dashboard::shell::form::Form;
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::{BY_TIME, empty};
use crate::dashboard::shell::refusal::Result;
use crate::dashboard::shell::session::Visitor;

const LISTED: usize = 50;
const FILTERS: [&str; 6] = ["webhook", "status", "event", "since", "until", "eventId"];
const STATUSES: [(&str, &str); 4] =
    [("", "Any"), ("delivered", "Delivered"), ("pending", "Pending"), ("failed", "Failed")];

fn is_charted(visitor: &Visitor) -> bool {
    !visitor.fields.has("cursor") && !visitor.fields.has("eventId")
}

async fn find(visitor: &Visitor) -> Result<LogPage> {
    let (caller, fields) = (&visitor.caller, &visitor.fields);
    if let Some(id) = fields.parsed::<EventId>("eventId")? {
        return Ok(caller.log_of_event(&id, fields.cursor().as_ref(), LISTED).await?.page);
    }
    let (since, until) = visitor.zone.range(fields)?;
    let query = LogQuery {
        subscription: fields.parsed("webhook")?,
        status: fields.parsed("status")?,
        kind: fields.parsed("event")?,
        since,
        until,
        cursor: fields.cursor(),
        limit: if is_charted(visitor) { CHARTED } else { LISTED },
    };
    Ok(caller.log(&query).await?)
}

pub(super) async fn list(visitor: Visitor) -> Result<Page> {
    let all = visitor.caller.subscriptions().await?;
    let ((results, goes_on_at), refusals) = match find(&visitor).await {
        Ok(LogPage { rows, next: Some(next) }) if rows.is_empty() => (
            visitor.searching(html! { "No delivery since " (visitor.zone.second(next.seq.time())) " matches." }, next),
            Vec::new(),
        ),
        Ok(found) => ((results(&visitor, &found, &all).await?, None), Vec::new()),
        Err(refusal) if refusal.is_ours() => return Err(refusal),
        Err(refusal) => (Default::default(), vec![refusal]),
    };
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
        (all_turned_off(&visitor, &all))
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

async fn results(visitor: &Visitor, found: &LogPage, subscriptions: &[Stored<Subscription>]) -> Result<Markup> {
    let rows = &found.rows[..found.rows.len().min(LISTED)];
    let next = if found.rows.len() > LISTED { Some(&rows[LISTED - 1].id) } else { found.next.as_ref() };
    let sequels = visitor.caller.sequels(rows, subscriptions).await?;
    let searched_to = next.filter(|_| rows.len() < LISTED && !visitor.fields.has("eventId"));
    Ok(html! {
        @if !rows.is_empty() {
            @if is_charted(visitor) { section.card { (chart(visitor, found)) } }
            form.card.flush action=(visitor.to("/selection")) {
                (table(visitor, rows, &sequels, visitor.may_write))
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
    })
}
