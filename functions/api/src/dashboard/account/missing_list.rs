//! The log's filter "Missing". It lists events, since one that came while its subscription was off has no delivery.

use maud::{Markup, html};
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::values::time::Time;
use surehook_service::missing::listing::MissingPage;
use surehook_service::missing::walk::MissingEvent;
use surehook_service::reading::log::LogQuery;
use surehook_service::reading::paging::Window;
use surehook_store::table::item::Stored;

use crate::dashboard::account::subject::path_of;
use crate::dashboard::shell::parts::{BY_NAME, Tone, empty};
use crate::dashboard::shell::refusal::Result;
use crate::dashboard::shell::session::Visitor;

/// With it comes the address at which the search goes on, if it has found nothing yet.
pub(crate) async fn results(
    visitor: &Visitor,
    query: &LogQuery,
    all: &[Stored<Subscription>],
) -> Result<(Markup, Option<String>)> {
    let subscriptions = match &query.subscription {
        Some(id) => &[visitor.caller.subscription(id).await?][..],
        None => all,
    };
    let window = Window { since: query.since.unwrap_or(Time::MIN), until: query.until.unwrap_or(Time::MAX) };
    let MissingPage { items: mut events, next } = surehook_service::missing::listing::page(
        &visitor.caller,
        subscriptions,
        window,
        visitor.fields.cursor().as_ref(),
        query.limit,
    )
    .await?;
    events.retain(|event| query.kind.as_ref().is_none_or(|kind| kind.matches(&event.kind)));
    if let Some(next) = next.as_ref().filter(|_| events.is_empty()) {
        return Ok(visitor.searching(html! { "None of the events so far is missing." }, next));
    }
    let list = html! {
        @if events.is_empty() {
            (empty(
                if visitor.fields.has("trail") { "No further event is missing" } else { "No event is missing" },
                html! { a.button href=(visitor.to("/deliveries")) { "Show all deliveries" } },
            ))
        } @else { (table(visitor, &events)) }
        (visitor.pager(next, BY_NAME))
    };
    Ok((list, None))
}

fn table(visitor: &Visitor, events: &[MissingEvent]) -> Markup {
    html! {
        section.card.flush {
            table {
                thead { tr { th { "Status" } th { "Event" } th { "Subscription" } th { "Why" } th { "Published" } } }
                tbody {
                    @for event in events {
                        tr {
                            td.status { (Tone::Bad.badge("Missing")) }
                            td.event {
                                a.name href=(visitor.to(&format!("/events/{}", event.id))) { (event.kind) }
                                code.quiet { (event.id) }
                            }
                            td.target { a href=(visitor.to(&path_of(&event.subscription))) { (event.subscription) } }
                            td.answer { @if event.has_failed { "It failed" } @else { "It came while that was off" } }
                            td.when { (visitor.zone.second(event.published_at)) }
                        }
                    }
                }
            }
        }
    }
}
