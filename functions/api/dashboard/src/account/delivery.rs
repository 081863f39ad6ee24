//! One delivery: its attempts, its payload, and what can be done about it.

use std::slice::from_ref;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::delivery::attempt::Attempt;
use surehook_core::delivery::{Delivery, Status, Trigger};
use surehook_core::subscription::DisabledBy;
use surehook_core::value::ids::DeliveryId;
use surehook_core::value::time::minutes;
use surehook_service::failure::Failure;
use surehook_service::log::sequel::Sequel;
use surehook_service::{deliver, hold, log};
use surehook_store::payload;

use crate::account::banners::count_turned_off;
use crate::account::delivery_table::status_badge;
use crate::account::event::payload_block;
use crate::account::subject::path_of;
use crate::shell::form::hidden;
use crate::shell::page::{Page, Section};
use crate::shell::parts::{Tone, block, number};
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::{Id, Visitor};

pub(crate) async fn show(visitor: Visitor, Id(id): Id<DeliveryId>) -> Result<Page> {
    let caller = &visitor.caller;
    let (subscription, row) = log::delivery(caller, &id).await?;
    let row = log::with_all_attempts(caller, row).await?;
    let sequel = log::sequel::of_rows(caller, from_ref(&row), from_ref(&subscription)).await?.remove(&id);
    let event = async { hold::withholding::unless_withheld(caller, log::event_of(caller, &row).await?).await };
    let body = match event.await {
        Ok(event) => Ok(caller.format_for(subscription.format.as_ref()).body(&event, &payload::data_of(&event)?)),
        Err(Failure::NoEvent(_)) => Err("The event is no longer kept."),
        Err(Failure::Recalled(_)) if row.erased => Err("The event was erased."),
        Err(Failure::Recalled(_)) => Err("The event was recalled."),
        Err(Failure::Withheld(_)) => Err("The event is on hold, and shows here once that is lifted."),
        Err(failure) => return Err(failure.into()),
    };
    let banner = count_turned_off(&visitor, from_ref(&subscription)).await?;
    let later = |id: &DeliveryId, words: &str| html! { a href=(visitor.to(&format!("/deliveries/{id}"))) { (words) } };
    let main = html! {
        (visitor.under("/deliveries", "Deliveries"))
        div.heading {
            h1 { (row.kind) " " (status_badge(&row, sequel.as_ref())) }
            div.actions { @if subscription.is_active() { (buttons(&visitor, &row, sequel.as_ref(), body.is_ok())) } }
        }
        div {
            (banner)
            @if subscription.disabled_by == Some(DisabledBy::User) && row.status() == Status::Failed {
                p.notice.idle { "Its subscription is paused. Re-enable that, and you can resend this." }
            }
            @match &sequel {
                Some(Sequel::Arrived(id)) => (Tone::Good.told(html! {
                    "Its event has arrived since, by " (later(id, "a later delivery")) "."
                })),
                Some(Sequel::Waiting(row)) => (Tone::Warn.told(html! {
                    "Its event is being sent again, by " (later(&row.id, "a later delivery")) "."
                })),
                None => {},
            }
        }
        section.card {
            dl {
                dt { "Event" } dd { a href=(visitor.to(&format!("/events/{}", row.event))) { code { (row.event) } } }
                dt { "Subscription" } dd { a href=(visitor.to(&path_of(&row.subscription))) { (row.subscription) } }
                dt { "Created" }
                dd {
                    (visitor.zone.second(row.created_at()))
                    @match row.trigger {
                        Trigger::Publish => {},
                        Trigger::Replay => ", by a resend",
                        Trigger::Ping => ", as a test",
                    }
                }
            }
        }
        div.columns {
            section.card { h2 { "Attempts" } (timeline(&visitor, &row)) }
            section.card {
                h2 { "Payload" }
                @match body {
                    Ok(body) => (payload_block(&body)),
                    Err(why) => p.quiet { (why) },
                }
            }
        }
    };
    let is_due_soon = row.next_attempt_at().is_some_and(|at| at < caller.cx.now() + minutes(2));
    Ok(Section::Deliveries.page(row.kind.as_str(), main).changing(is_due_soon))
}

fn buttons(visitor: &Visitor, row: &Delivery, sequel: Option<&Sequel>, has_event: bool) -> Markup {
    let did = hidden("did", &row.id);
    html! {
        @match (row.status(), sequel) {
            (Status::Pending, _) => {
                @if row.can_be_retried_now(visitor.caller.cx.now()) {
                    (visitor.action(&format!("/deliveries/{}/retry", row.id), html! {
                        (hidden("attempts", row.attempts_made())) button.primary { "Retry now" }
                    }))
                }
                (visitor.action("/cancel", html! { (did) button { "Cancel this delivery" } }))
            }
            _ if !has_event => {},
            (Status::Failed, Some(Sequel::Waiting(_))) => {},
            (Status::Failed, None) => (visitor.action("/resend", html! {
                (did) (hidden("onlyUndelivered", 1)) button.primary { "Resend" }
            })),
            _ => (visitor.action("/resend", html! { (did) button { "Send again" } })),
        }
    }
}

fn timeline(visitor: &Visitor, row: &Delivery) -> Markup {
    html! {
        @if row.attempts.first().is_some_and(|first| first.number > 1) { p.quiet { "Only the last attempt is kept." } }
        ol.timeline {
            @for attempt in &row.attempts { (step(visitor, attempt)) }
            @if let Some(at) = row.next_attempt_at() {
                li.warn {
                    strong { "Next attempt" }
                    @if at <= visitor.caller.cx.now() { " is due now" } @else {
                        " at " (visitor.zone.second(at))
                    }
                }
            } @else if row.held_by().is_some() {
                li.warn { strong { "On hold" } p { "Sending is paused on our side. It loses no attempt." } }
            } @else if let Some(at) = row.wake_at() {
                li.warn {
                    strong { "No further attempt" }
                    p {
                        "It will be 14 days old first, and is closed at " (visitor.zone.second(at)) "."
                    }
                }
            }
            @if let Some(reason) = row.finished().and_then(|finished| finished.reason.as_ref()) {
                li.bad { strong { "Closed" } p.sentence { (reworded(reason)) "." } }
            }
        }
    }
}

fn step(visitor: &Visitor, Attempt { number: place, at, url, ms, status, body, error, .. }: &Attempt) -> Markup {
    let tone = if error.is_some() { Tone::Bad } else { Tone::Good };
    html! {
        li class=(tone) {
            strong { "Attempt " (place) } " "
            (tone.badge(status.map_or("No answer".into(), |status| status.to_string())))
            p.quiet { (visitor.zone.second(*at)) " · " (number(*ms)) " ms · " (url) }
            @if let Some(error) = error { p.sentence { (reworded(error)) "." } }
            @if let Some(body) = body.as_ref().filter(|body| !body.is_empty()) { (block("Response body", body)) }
        }
    }
}

/// The form says how many attempts its page showed. If there has been another since, that was the retry.
pub(crate) async fn retry(visitor: Visitor, Id(id): Id<DeliveryId>) -> Result<Redirect> {
    let (subscription, row) = log::delivery(&visitor.caller, &id).await?;
    if visitor.fields.given("attempts").is_none_or(|seen| seen == row.attempts_made().to_string()) {
        match deliver::manual::retry(&visitor.caller, &subscription, &row).await {
            Ok(_) | Err(Failure::DeliveryFinished(_)) => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(visitor.go_to(&format!("/deliveries/{id}")))
}
