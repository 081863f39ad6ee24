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

use crate::shell::page::Section;
use crate::shell::parts::{BY_TIME, empty};
use crate::shell::refusal::Result;
use crate::shell::session::Visitor;

const LISTED: usize = 50;

pub(crate) fn search_box(visitor: &Visitor) -> Markup {
    visitor.search_box("/events", "Event id or tag")
}

pub(crate) fn tags(visitor: &Visitor, event: &Event) -> Markup {
    html! { @for tag in &event.tags { a.chip href=(visitor.to(&format!("/events?q={tag}"))) { (tag) } } }
}

pub(crate) async fn list(visitor: Visitor) -> Result<Response> {
    let (caller, words) = (&visitor.caller, visitor.fields.text("q"));
    if let Ok(id) = words.parse::<DeliveryId>() {
        return Ok(visitor.go_to(&format!("/deliveries/{id}")).into_response());
    }
    if let Some(row) = account::search::deliveries_named(&caller.cx, words, from_ref(&caller.account)).await?.pop() {
        return Ok(visitor.go_to(&format!("/deliveries/{}", row.id)).into_response());
    }
    let (filter, request) = (
        EventFilter { tag: words.parse().ok(), ..EventFilter::default() },
        PageRequest { past: visitor.fields.cursor(), descending: true, limit: LISTED },
    );
    let TwoWayPage { items: mut events, next: rest } = match filter.tag.is_some() || words.is_empty() {
        true => log::events::list(caller, &request, TimeRange { since: Time::MIN, until: Time::MAX }, &filter).await?,
        false => TwoWayPage::of([], LISTED),
    };
    let next: Option<Seq> = match rest {
        None => None,
        Some(Continuation::PastLastItem) => events.last().map(|last| filter.position_of(last).clone()),
        Some(Continuation::Past(place)) => Some(place),
    };
    events.retain(|event| !event.is_recalled());
    match alias::find_event(caller, words).await?.filter(|_| request.past.is_none()) {
        Some(named) if events.is_empty() => return Ok(visitor.go_to(&format!("/events/{}", named.id)).into_response()),
        Some(named) if events.iter().all(|event| event.id != named.id) => events.insert(0, named),
        _ => {}
    }
    let (searching, goes_on_at) = match &next {
        Some(next) if events.is_empty() => {
            visitor.searching(html! { "There is none since " (visitor.zone.second(next.time())) "." }, next)
        }
        _ => Default::default(),
    };
    let main = html! {
        div.heading { h1 { "Events" } (search_box(&visitor)) }
        @if goes_on_at.is_some() { (searching) } @else {
            @if !events.is_empty() { (table(&visitor, &events)) }
            @else if words.is_empty() {
                (empty("No events yet", html! {
                    p { "Every event of yours shows here, even one that no subscription asked for." }
                }))
            }
            @else {
                (empty("Nothing found", html! {
                    p {
                        "No event has the id or the tag “" (words) "”. It may have been recalled, or be no longer kept."
                    }
                    div.actions {
                        a.button href=(visitor.to("/events")) { "Show all" }
                        @if let Ok(kind) = words.parse::<TypePattern>() {
                            a.button href=(visitor.to(&format!("/deliveries?event={kind}"))) {
                                "Look for deliveries of that type"
                            }
                        }
                    }
                }))
            }
            (visitor.pager(next, BY_TIME))
        }
    };
    Ok(Section::Events.page("Events", main).going_on_at(goes_on_at).into_response())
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
                                a.name href=(visitor.to(&format!("/events/{}", event.id))) { (event.kind) } code.quiet { (event.id) }
                            }
                            td.target { @if event.ping { span.quiet { "Test" } } (tags(visitor, event)) }
                            td.when { (visitor.zone.second(event.accepted_at())) }
                        }
                    }
                }
            }
        }
    }
}
