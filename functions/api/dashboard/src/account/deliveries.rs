//! The page that lists deliveries, and its filters.

use maud::{Markup, html};
use surehook_core::delivery::{Delivery, Status};
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::EventId;
use surehook_service::log;
use surehook_service::log::{DeliveryQuery, LogPage};
use surehook_store::table::item::Stored;

use crate::account::banners::load_banners;
use crate::account::chart::{MAX_CHARTED, chart};
use crate::account::delivery_table::{ChartStatus, Sequels, table};
use crate::account::events::search_box;
use crate::account::missing_list;
use crate::shell::form::FormView;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{BY_TIME, empty_card};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::Visitor;

const PAGE_SIZE: usize = 50;
const FILTER_FIELDS: [&str; 6] = ["webhook", "status", "event", "since", "until", "eventId"];
const STATUS_OPTIONS: [(&str, &str); 7] = [
    ("", "Any"),
    ("delivered", "Delivered"),
    ("pending", "Pending"),
    ("retrying", "Retrying"),
    ("failed", "Failed"),
    ("recovered", "Recovered"),
    ("missing", "Missing"),
];

/// Whether the page has a chart. Only a list's first page does, unless it lists one event's deliveries.
fn is_charted(visitor: &Visitor) -> bool {
    !visitor.fields.has("cursor") && !visitor.fields.has("eventId")
}

/// Parses the filters that the log itself can apply. [`has_status`] applies the finer statuses.
fn parse_query(visitor: &Visitor) -> Result<DeliveryQuery> {
    let fields = &visitor.fields;
    let mut mistakes = Mistakes::default();
    let (since, until) = mistakes.check(visitor.zone.range(fields));
    let status = match fields.text("status") {
        "" | "missing" => Ok(None),
        "delivered" => Ok(Some(Status::Delivered)),
        "pending" | "retrying" => Ok(Some(Status::Pending)),
        "failed" | "recovered" => Ok(Some(Status::Failed)),
        _ => Err(Refusal::at("status", "must be one of those in the list")),
    };
    let query = DeliveryQuery {
        subscription: mistakes.check(fields.parsed("webhook")),
        status: mistakes.check(status),
        kind: mistakes.check(fields.parsed("event")),
        since,
        until,
        cursor: fields.cursor(),
        limit: if is_charted(visitor) { MAX_CHARTED } else { PAGE_SIZE },
    };
    mistakes.finish(query)
}

/// Whether `row` passes the filter `status`, for the statuses that the log's query cannot tell apart.
fn has_status(status: &str, row: &Delivery, sequels: &Sequels) -> bool {
    match status {
        "retrying" => row.is_retrying(),
        "failed" => ChartStatus::of(row, sequels) == ChartStatus::Failed,
        "recovered" => ChartStatus::of(row, sequels) == ChartStatus::Recovered,
        _ => true,
    }
}

/// Renders the deliveries that match the filters. If it has found none yet, also returns the address at which the
/// search continues.
async fn find(visitor: &Visitor, subscriptions: &[Stored<Subscription>]) -> Result<(Markup, Option<String>)> {
    let caller = &visitor.caller;
    let fields = &visitor.fields;
    let status = fields.text("status");
    if let Some(id) = fields.parsed::<EventId>("eventId")? {
        let page = log::of_event(caller, &id, fields.cursor().as_ref(), PAGE_SIZE).await?.page;
        let sequels = log::sequel::of_rows(caller, &page.items, subscriptions).await?;
        return Ok((results(visitor, &page, &sequels), None));
    }

    let query = parse_query(visitor)?;
    if status == "missing" {
        return missing_list::results(visitor, &DeliveryQuery { limit: PAGE_SIZE, ..query }, subscriptions).await;
    }
    let (mut page, sequels) = log::sequel::of_page(caller, log::page(caller, &query).await?, subscriptions).await?;
    page.items.retain(|row| has_status(status, row, &sequels));
    if page.items.is_empty()
        && let Some(next) = &page.next
    {
        let so_far = html! { "No delivery since " (visitor.zone.to_second(next.seq.time())) " matches." };
        return Ok(visitor.searching(so_far, next));
    }
    Ok((results(visitor, &page, &sequels), None))
}

pub(crate) async fn list(visitor: Visitor) -> Result<HtmlPage> {
    let subscriptions = visitor.caller.subscriptions().await?;
    let ((results, continue_url), refusals) = match find(&visitor, &subscriptions).await {
        Ok(found) => (found, Vec::new()),
        Err(refusal) if refusal.is_ours() => return Err(refusal),
        Err(refusal) => (Default::default(), vec![refusal]),
    };
    let banners = load_banners(&visitor, &subscriptions).await?;

    let form = FormView::new(&visitor.fields, &refusals);
    let mut options = vec![("", "All")];
    options.extend(subscriptions.iter().map(|subscription| (subscription.id.as_str(), subscription.id.as_str())));
    let filters = html! {
        form.card.filters action=(visitor.url("/deliveries")) {
            (form.select("webhook", "Subscription", "", &options))
            (form.select("status", "Status", "", &STATUS_OPTIONS))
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
                span { "These are the deliveries of " a href=(visitor.url(&format!("/events/{id}"))) { (id) } "." }
            }
        }
        (results)
    };
    Ok(Tab::Deliveries.page("Deliveries", main).continuing_at(continue_url))
}

fn results(visitor: &Visitor, found: &LogPage, sequels: &Sequels) -> Markup {
    let rows = &found.items[..found.items.len().min(PAGE_SIZE)];
    let next = if found.items.len() > PAGE_SIZE { Some(&rows[PAGE_SIZE - 1].id) } else { found.next.as_ref() };
    // A short page that is not the last has run out of its read budget.
    let is_short = rows.len() < PAGE_SIZE && !visitor.fields.has("eventId");
    let searched_to = if is_short { next } else { None };
    html! {
        @if !rows.is_empty() {
            @if is_charted(visitor) { section.card { (chart(visitor, found, sequels)) } }
            form.card.flush action=(visitor.url("/selection")) {
                (table(visitor, rows, sequels, visitor.may_write))
                @if visitor.may_write { div.foot { (visitor.origin_field()) button { "Resend or cancel selected…" } } }
            }
            @if let Some(place) = searched_to {
                p.quiet {
                    "This page has searched back to " (visitor.zone.to_second(place.seq.time()))
                    ". Older deliveries may match too."
                }
            }
        } @else if FILTER_FIELDS.iter().any(|name| visitor.fields.has(name)) {
            (empty_card(
                if visitor.fields.has("trail") { "No older delivery matches" } else { "No delivery matches" },
                html! { a.button href=(visitor.url("/deliveries")) { "Show all" } },
            ))
        } @else {
            (empty_card("No deliveries yet", html! {
                p { "Each event that is sent to a subscription shows here. A ping makes one now." }
                a.button href=(visitor.url("")) { "Go to subscriptions" }
            }))
        }
        (visitor.pager(next, BY_TIME))
    }
}
