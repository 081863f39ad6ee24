//! The filter "Missing" of the deliveries page. It lists events and not deliveries, since an event that came while its
//! subscription was off has no delivery.

use maud::{Markup, html};
use surehook_core::subscription::Subscription;
use surehook_core::value::time::Time;
use surehook_service::log::DeliveryQuery;
use surehook_service::missing;
use surehook_service::missing::list::MissingPage;
use surehook_service::missing::scan::MissingEvent;
use surehook_service::paging::TimeRange;
use surehook_store::table::item::Stored;

use crate::shell::parts::{BY_NAME, Tone, empty_card};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::Result;
use crate::shell::session::Visitor;

/// Renders the missing events that match `query`. If it has found none yet, also returns the address at which the
/// search continues.
pub(crate) async fn results(
    visitor: &Visitor,
    query: &DeliveryQuery,
    all_subscriptions: &[Stored<Subscription>],
) -> Result<(Markup, Option<String>)> {
    let subscriptions = match &query.subscription {
        Some(id) => &[visitor.caller.subscription(id).await?][..],
        None => all_subscriptions,
    };
    let window = TimeRange { since: query.since.unwrap_or(Time::MIN), until: query.until.unwrap_or(Time::MAX) };
    let MissingPage { items: mut events, next } =
        missing::list::page(&visitor.caller, subscriptions, window, visitor.fields.cursor().as_ref(), query.limit)
            .await?;
    events.retain(|event| query.kind.as_ref().is_none_or(|kind| kind.matches(&event.kind)));
    if events.is_empty()
        && let Some(next) = &next
    {
        return Ok(visitor.searching(html! { "None of the events so far is missing." }, next));
    }

    let list = html! {
        @if events.is_empty() {
            (empty_card(
                if visitor.fields.has("trail") { "No further event is missing" } else { "No event is missing" },
                html! { a.button href=(visitor.url("/deliveries")) { "Show all deliveries" } },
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
                                a.name href=(visitor.url(&format!("/events/{}", event.id))) { (event.kind) }
                                code.quiet { (event.id) }
                            }
                            td.target {
                                a href=(visitor.url(&subscription_path(&event.subscription))) { (event.subscription) }
                            }
                            td.answer { @if event.has_failed { "It failed" } @else { "It came while that was off" } }
                            td.when { (visitor.zone.to_second(event.published_at)) }
                        }
                    }
                }
            }
        }
    }
}
