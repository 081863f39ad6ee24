//! One delivery: its attempts, and its payload.

use axum::response::Response;
use maud::{Markup, html};
use surehook_core::attempt::Attempt;
use surehook_core::delivery::Trigger;
use surehook_core::ids::DeliveryId;
use surehook_core::layout::indented;
use surehook_service::Failure;
use surehook_store::payload;

use super::frame::{Section, badge, describe, moment, refreshing};
use super::session::Visitor;
use super::subscriptions::{address, banner};
use crate::Result;
use crate::input::Path;
use crate::views::view;

/// Indenting a larger one could take the page past what Lambda can answer.
const MAX_INDENTED_BYTES: usize = 64 * 1024;

pub(super) async fn show(visitor: Visitor, Path(id): Path<DeliveryId>) -> Result<Response> {
    let caller = &visitor.caller;
    let (subscription, row) = caller.delivery(&id).await?;
    let body = match caller.event_of(&row).await {
        Ok(event) => Ok(caller.format_for(subscription.format.as_ref()).body(&event, &payload::data_of(&event)?)),
        Err(Failure::NoEvent(_)) => Err("The event is past retention."),
        Err(Failure::Recalled(_)) => Err("The event was recalled."),
        Err(failure) => return Err(failure.into()),
    };
    let resend = html! { input type="hidden" name="did" value=(row.id); button.primary { "Resend" } };
    let main = html! {
        (banner(&visitor, &view(caller, &subscription)))
        div.heading {
            h1 { (row.kind) " " (badge(describe(row.status()))) }
            @if subscription.is_active() && body.is_ok() { (visitor.action("/portal/resend", resend)) }
        }
        section.card {
            dl {
                dt { "Event" } dd { a href={ "/portal/deliveries?eventId=" (row.event) } { code { (row.event) } } }
                dt { "Subscription" } dd { a href=(address(&row.subscription)) { (row.subscription) } }
                dt { "Created" }
                dd {
                    (moment(row.created_at()))
                    @match row.trigger { Trigger::Publish => {}, Trigger::Replay => ", by a resend", Trigger::Ping => ", by a ping" }
                }
            }
        }
        div.columns {
            section.card {
                h2 { "Attempts" }
                @if row.attempts.first().is_some_and(|first| first.number > 1) { p.quiet { "Only the last attempt is kept." } }
                ol.timeline {
                    @for attempt in &row.attempts { (step(attempt)) }
                    @if let Some(at) = row.next_attempt_at() {
                        li.warn { strong { "Next attempt" } " at " (moment(at)) }
                    } @else if row.held_by().is_some() {
                        li.warn { strong { "On hold" } p { "Sending is paused on our side. It loses no attempt." } }
                    } @else if let Some(at) = row.wake_at() {
                        li.warn { strong { "No further attempt" } p { "It will be 14 days old first, and is closed at " (moment(at)) "." } }
                    }
                    @if let Some(reason) = row.finished().and_then(|finished| finished.reason.as_ref()) {
                        li.bad { strong { "Closed" } p.sentence { (reason) } }
                    }
                }
            }
            section.card {
                h2 { "Payload" }
                @match body {
                    Ok(body) if body.content_type.is_none() && body.text.len() <= MAX_INDENTED_BYTES => { pre tabindex="0" { (indented(&body.text)) } }
                    Ok(body) => { pre tabindex="0" { (body.text) } }
                    Err(why) => { p.quiet { (why) } }
                }
            }
        }
    };
    let is_about_to_go = row.next_attempt_at().is_some() && row.attempts.is_empty();
    Ok(refreshing(visitor.page(Section::Deliveries, row.kind.as_str(), main), is_about_to_go))
}

fn step(Attempt { number, at, url, ms, status, body, error, .. }: &Attempt) -> Markup {
    let tone = if error.is_some() { "bad" } else { "good" };
    html! {
        li class=(tone) {
            strong { "Attempt " (number) } " " (badge((&status.map_or("No answer".into(), |status| status.to_string()), tone)))
            p.quiet { (moment(*at)) " · " (ms) " ms · " (url) }
            @if let Some(error) = error { p.sentence { (error) } }
            @if let Some(body) = body.as_ref().filter(|body| !body.is_empty()) { pre tabindex="0" aria-label="Response body" { (body) } }
        }
    }
}
