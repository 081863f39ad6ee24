//! The list of events, and searching it by an id or a tag.

use std::slice::from_ref;

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use surehook_core::event::Event;
use surehook_core::event::filter::EventFilter;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::{DeliveryId, Seq};
use surehook_core::value::time::Time;
use surehook_service::paging::{Continuation, PageRequest, TimeRange, TwoWayPage};
use surehook_service::{account, alias, log};

use crate::shell::page::Tab;
use crate::shell::parts::{BY_TIME, empty_card};
use crate::shell::refusal::Result;
use crate::shell::session::Visitor;

const PAGE_SIZE: usize = 50;

pub(crate) fn search_box(visitor: &Visitor) -> Markup {
    visitor.search_box("/events", "Event id or tag")
}

pub(crate) fn tags(visitor: &Visitor, event: &Event) -> Markup {
    html! { @for tag in &event.tags { a.chip href=(visitor.url(&format!("/events?q={tag}"))) { (tag) } } }
}

/// Lists events, or searches for the field `q`. A search that names one delivery or one event redirects to its page.
pub(crate) async fn list(visitor: Visitor) -> Result<Response> {
    let caller = &visitor.caller;
    let search_text = visitor.fields.text("q");
    if let Ok(id) = search_text.parse::<DeliveryId>() {
        return Ok(visitor.redirect(&format!("/deliveries/{id}")).into_response());
    }
    if let Some(row) =
        account::search::deliveries_named(&caller.cx, search_text, from_ref(&caller.account)).await?.pop()
    {
        return Ok(visitor.redirect(&format!("/deliveries/{}", row.id)).into_response());
    }

    let filter = EventFilter { tag: search_text.parse().ok(), ..EventFilter::default() };
    let request = PageRequest { past: visitor.fields.cursor(), descending: true, limit: PAGE_SIZE };
    let TwoWayPage { items: mut events, next: continuation } = if filter.tag.is_some() || search_text.is_empty() {
        log::events::list(caller, &request, TimeRange { since: Time::MIN, until: Time::MAX }, &filter).await?
    } else {
        TwoWayPage::of([], PAGE_SIZE)
    };
    let next: Option<Seq> = match continuation {
        None => None,
        Some(Continuation::PastLastItem) => events.last().map(|last| filter.position_of(last).clone()),
        Some(Continuation::Past(place)) => Some(place),
    };
    events.retain(|event| !event.is_recalled());

    // The search text may also be an event's id or alias. That event comes first, on the first page.
    if let Some(named) = alias::find_event(caller, search_text).await?
        && request.past.is_none()
    {
        if events.is_empty() {
            return Ok(visitor.redirect(&format!("/events/{}", named.id)).into_response());
        }
        if events.iter().all(|event| event.id != named.id) {
            events.insert(0, named);
        }
    }

    let (searching, continue_url) = match &next {
        Some(next) if events.is_empty() => {
            visitor.searching(html! { "There is none since " (visitor.zone.to_second(next.time())) "." }, next)
        }
        _ => Default::default(),
    };
    let main = html! {
        div.heading { h1 { "Events" } (search_box(&visitor)) }
        @if continue_url.is_some() { (searching) } @else {
            @if !events.is_empty() { (table(&visitor, &events)) }
            @else if search_text.is_empty() {
                (empty_card("No events yet", html! {
                    p { "Every event of yours shows here, even one that no subscription asked for." }
                }))
            }
            @else {
                (empty_card("Nothing found", html! {
                    p {
                        "No event has the id or the tag “" (search_text)
                        "”. It may have been recalled, or be no longer kept."
                    }
                    div.actions {
                        a.button href=(visitor.url("/events")) { "Show all" }
                        @if let Ok(kind) = search_text.parse::<TypePattern>() {
                            a.button href=(visitor.url(&format!("/deliveries?event={kind}"))) {
                                "Look for deliveries of that type"
                            }
                        }
                    }
                }))
            }
            (visitor.pager(next, BY_TIME))
        }
    };
    Ok(Tab::Events.page("Events", main).continuing_at(continue_url).into_response())
}

fn table(visitor: &Visitor, events: &[Event]) -> Markup {
    html! {
        section.card.flush {
            table {
                thead { tr { th { "Event" } th { "Tags" } th { "Published" } } }
                tbody {
                    @for event in events {
                        tr {
                            td.event {
                                a.name href=(visitor.url(&format!("/events/{}", event.id))) { (event.kind) }
                                code.quiet { (event.id) }
                            }
                            td.target { @if event.ping { span.quiet { "Test" } } (tags(visitor, event)) }
                            td.when { (visitor.zone.to_second(event.accepted_at())) }
                        }
                    }
                }
            }
        }
    }
}
