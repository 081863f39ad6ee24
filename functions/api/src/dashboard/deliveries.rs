//! The log: filtered, or searched by event id.

use maud::{Markup, html};
use surehook_core::ids::EventId;
use surehook_service::log::{EventLog, LogPage, LogQuery};

use super::chart::{CHARTED, chart};
use super::fields::Fields;
use super::frame::{Section, badge, describe, moment};
use super::session::Visitor;
use super::subscriptions::{address, banner};
use crate::Result;
use crate::input::position;
use crate::views::{DeliveryView, SubscriptionView, view};

const LISTED: usize = 50;
const FILTERS: [&str; 6] = ["webhook", "status", "event", "since", "until", "eventId"];

async fn find(Visitor { caller, session }: &Visitor) -> Result<EventLog> {
    let fields = &session.fields;
    let cursor = position(fields.given("cursor"))?;
    if let Some(id) = fields.parsed::<EventId>("eventId")? {
        return Ok(caller.log_of_event(&id, cursor.as_ref(), LISTED).await?);
    }
    let query = LogQuery {
        subscription: fields.parsed("webhook")?,
        status: fields.parsed("status")?,
        kind: fields.parsed("event")?,
        since: fields.time("since")?,
        until: fields.time("until")?,
        cursor,
        limit: CHARTED,
    };
    Ok(EventLog { page: caller.log(&query).await?, skipped: Vec::new() })
}

pub(super) async fn list(visitor: Visitor) -> Result<Markup> {
    let fields = &visitor.session.fields;
    let all: Vec<_> = visitor.caller.subscriptions().await?.iter().map(|one| view(&visitor.caller, one)).collect();
    let results = match find(&visitor).await {
        Ok(found) => results(&visitor, found),
        Err(problem) if problem.is_ours() => return Err(problem),
        Err(problem) => {
            html! { section.card.empty { h2 { "Nothing found" } p.sentence role="alert" { (problem.detail) "." } } }
        }
    };
    let main = html! {
        @for subscription in &all { (banner(&visitor, subscription)) }
        div.heading {
            h1 { "Deliveries" }
            form.inline role="search" action="/portal/deliveries" {
                input name="eventId" value=(fields.text("eventId")) placeholder="Event id" aria-label="Event id" required;
                button { "Find" }
            }
        }
        (filters(fields, &all))
        (results)
    };
    Ok(visitor.page(Section::Deliveries, "Deliveries", main))
}

fn filters(fields: &Fields, subscriptions: &[SubscriptionView]) -> Markup {
    let option = |name: &str, value: &str, label: &str| html! { option value=(value) selected[fields.text(name) == value] { (label) } };
    html! {
        form.card.filters action="/portal/deliveries" {
            label { "Subscription"
                select name="webhook" {
                    (option("webhook", "", "All"))
                    @for one in subscriptions { (option("webhook", one.id.as_str(), one.id.as_str())) }
                }
            }
            label { "Status"
                select name="status" {
                    @for (value, label) in [("", "Any"), ("delivered", "Delivered"), ("pending", "Pending"), ("failed", "Failed")] {
                        (option("status", value, label))
                    }
                }
            }
            label { "Type" input name="event" value=(fields.text("event")) placeholder="Any"; }
            label.wide { "From" input type="datetime-local" name="since" value=(fields.text("since")); }
            label.wide { "To" input type="datetime-local" name="until" value=(fields.text("until")); }
            button { "Filter" }
        }
    }
}

fn results(visitor: &Visitor, EventLog { page: LogPage { rows, next }, skipped }: EventLog) -> Markup {
    let (fields, data) = (&visitor.session.fields, Vec::from_iter(rows.iter().map(DeliveryView::from)));
    let older = if data.len() > LISTED { Some(data[LISTED - 1].id.clone()) } else { next }.map(String::from);
    let more =
        html! { @if let Some(cursor) = &older { a.button href={ "?" (fields.with("cursor", cursor)) } { "Older" } } };
    let listing = html! {
        (table(&data[..data.len().min(LISTED)], visitor.session.may_write))
        div.heading.foot { @if visitor.session.may_write { button { "Resend selected" } } (more) }
    };
    html! {
        @for id in &skipped {
            p.notice.warn { span { "It was not sent to " a href=(address(id)) { (id) } ", which was off at the time." } }
        }
        @if data.is_empty() {
            section.card.empty {
                @if older.is_some() {
                    h2 { "No match among the latest deliveries" } (more)
                } @else if FILTERS.iter().any(|name| fields.given(name).is_some()) {
                    h2 { "No delivery matches" } a.button href="/portal/deliveries" { "Show all" }
                } @else {
                    h2 { "No deliveries yet" } p { "Each event that is sent to a subscription shows here. A ping makes one now." }
                    a.button href="/portal" { "Go to subscriptions" }
                }
            }
        } @else {
            @if fields.given("cursor").is_none() && fields.given("eventId").is_none() { section.card { (chart(&data)) } }
            section.card.flush { (visitor.form("/portal/resend", listing)) }
        }
    }
}

fn table(rows: &[DeliveryView], may_select: bool) -> Markup {
    html! {
        table {
            thead { tr {
                @if may_select { th { span.unseen { "Select" } } }
                th { "Status" } th { "Event" } th { "Subscription" } th { "Answer" } th { "Created" }
            } }
            tbody {
                @for row in rows {
                    tr {
                        @if may_select { td.pick { input type="checkbox" name="did" value=(row.id) aria-label={ "Select " (row.event_id) }; } }
                        td.status { (badge(describe(row.status))) }
                        td.event { a.name href={ "/portal/deliveries/" (row.id) } { (row.event) } code.quiet { (row.event_id) } }
                        td.target { (row.webhook_id) }
                        td.answer title=[&row.error] {
                            @match (row.response_status, row.attempts) {
                                (Some(status), _) => (status),
                                (None, 0) => "Not sent",
                                (None, _) => "None",
                            }
                            @if row.attempts > 1 { span.quiet { " · " (row.attempts) " attempts" } }
                        }
                        td.when { (moment(row.created_at.0)) }
                    }
                }
            }
        }
    }
}
