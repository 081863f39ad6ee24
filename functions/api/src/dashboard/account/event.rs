//! One event: its payload, and how it stands at each subscription, even where the log has no row for it.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::event::Event;
use surehook_core::format::{Body, Format, Preset};
use surehook_core::ids::{EventId, SubscriptionId};
use surehook_core::replay::EventResult;
use surehook_core::subscription::Subscription;
use surehook_service::{Failure, Latest};
use surehook_store::payload;

use super::delivery_table::{status_badge, table};
use super::events::tags;
use super::selection::after_resending;
use super::subscriptions::path_of;
use crate::dashboard::shell::form::hidden;
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::{Tone, block, json_block};
use crate::dashboard::shell::refusal::{Refusal, Result};
use crate::dashboard::shell::session::{Id, Visitor};

const LISTED: usize = 25;

pub(super) fn payload_block(body: &Body) -> Markup {
    if body.content_type.is_none() { json_block("Payload", &body.text) } else { block("Payload", &body.text) }
}

pub(super) async fn show(visitor: Visitor, Id(id): Id<EventId>) -> Result<Page> {
    let caller = &visitor.caller;
    let (event, subscriptions) = match caller.event(&id).await {
        Err(Failure::Recalled(_)) => {
            let main = html! {
                section.card.empty {
                    h1 { "This event was recalled" } p { code { (id) } " is never sent or shown again." }
                }
            };
            return Ok(Section::Events.page("Recalled", main));
        }
        event => (caller.unless_withheld(event?).await?, caller.subscriptions().await?),
    };
    let (latest, log) =
        (caller.latest_at(&event, &subscriptions).await?, caller.log_of_event(&id, None, LISTED).await?.page);
    let sequels = caller.sequels(&log.rows, &subscriptions).await?;
    let body = Format::from(Preset::Bare).body(&event, &payload::data_of(&event)?);
    let mut standings: Vec<_> =
        subscriptions.iter().zip(latest).filter(|(_, latest)| latest.is_some() || !event.ping).collect();
    standings.sort_by_key(|(_, latest)| latest.is_none());
    let main = html! {
        (visitor.under("/events", "Events"))
        h1 { (event.kind) }
        div.columns {
            div {
                section.card {
                    dl {
                        dt { "Id" } dd { code { (event.id) } }
                        @if let Some(alias) = &event.alias { dt { "Alias" } dd { code { (alias.name) } } }
                        dt { "Published" }
                        dd {
                            (visitor.zone.second(event.accepted_at())) @if event.ping { ", as a test" }
                        }
                        @if !event.tags.is_empty() { dt { "Tags" } dd { (tags(&visitor, &event)) } }
                        @if !event.channels.is_empty() {
                            dt { "Channels" }
                            dd {
                                @for channel in event.channels.as_slice() { code.chip { (channel) } }
                            }
                        }
                        @if let Some(kind) = &event.content_type { dt { "Content type" } dd { code { (kind) } } }
                    }
                }
                section.card.flush {
                    div.heading { h2 { "At each subscription" } }
                    ul.rows {
                        @for (subscription, latest) in &standings {
                            (standing(&visitor, &event, subscription, latest.as_ref()))
                        }
                        @if standings.is_empty() { li.quiet { "There is no subscription to send it to." } }
                    }
                }
            }
            section.card { h2 { "Data" } (payload_block(&body)) }
        }
        @if !log.rows.is_empty() {
            section.card.flush {
                div.heading {
                    h2 { "Its deliveries" }
                    @if log.next.is_some() {
                        a href=(visitor.to(&format!("/deliveries?eventId={id}"))) { "See all" }
                    }
                }
                (table(&visitor, &log.rows, &sequels, false))
            }
        }
    };
    Ok(Section::Events.page(event.kind.as_str(), main))
}

fn standing(visitor: &Visitor, event: &Event, subscription: &Subscription, latest: Option<&Latest>) -> Markup {
    let (badge, why, button) = match latest {
        Some(Latest::Waiting(row)) => (status_badge(row, None), "", "Retry now"),
        Some(Latest::Canceled) => (Tone::Idle.badge("Canceled"), "", "Resend"),
        Some(Latest::InFlight { .. } | Latest::Over(EventResult::Failed, _)) => {
            (Tone::Bad.badge("Failed"), "", "Resend")
        }
        Some(Latest::Over(EventResult::Missed, _)) => {
            (Tone::Warn.badge("Missed"), "The subscription was off at the time.", "Resend")
        }
        Some(Latest::Over(..)) => (Tone::Good.badge("Delivered"), "", "Send again"),
        None => {
            (Tone::Idle.badge("Not sent"), "The subscription did not ask for it, or was not there yet.", "Send anyway")
        }
    };
    let is_owed = !matches!(latest, None | Some(Latest::Over(EventResult::Delivered, _)));
    html! {
        li {
            div {
                a.name href=(visitor.to(&path_of(&subscription.id))) { (subscription.id) } " " (badge)
                p.quiet { (why) @if is_owed && !subscription.is_active() { " Re-enable it, and you can resend this." } }
            }
            @if subscription.is_active() {
                (visitor.action(&format!("/events/{}/resend", event.id), html! {
                    (hidden("webhook", &subscription.id))
                    @if is_owed || latest.is_none() { (hidden("onlyUndelivered", 1)) }
                    button.primary[is_owed] aria-label={ (button) ": " (subscription.id) } { (button) }
                }))
            }
        }
    }
}

pub(super) async fn resend(visitor: Visitor, Id(id): Id<EventId>) -> Result<Redirect> {
    let (caller, to) =
        (&visitor.caller, visitor.fields.parsed::<SubscriptionId>("webhook")?.ok_or_else(Refusal::no_such_page)?);
    let (subscription, event) = (caller.subscription(&to).await?, caller.event(&id).await?);
    let resent = caller.resend_or_retry(subscription, &event, visitor.fields.has("onlyUndelivered")).await?;
    Ok(after_resending(&visitor, resent, &format!("/events/{id}")))
}
