//! Pausing, re-enabling and deleting a subscription. What closes deliveries says first how many.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::change::SubscriptionChange;
use surehook_core::timing::MAX_WAIT;
use surehook_core::value::ids::SubscriptionId;
use surehook_service::failure::Failure;
use surehook_service::{log, subscription};

use crate::account::missing::count_each;
use crate::account::subject::path_of;
use crate::shell::page::{Page, Section};
use crate::shell::parts::count;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Visitor};

const COUNT_UNITS: u64 = 2000;

fn turning(active: bool) -> SubscriptionChange {
    SubscriptionChange { active: Some(active), ..SubscriptionChange::default() }
}

/// A page that asks before `action`. `fate` is what becomes of the waiting deliveries.
async fn ask(
    visitor: &Visitor,
    subscription: &Subscription,
    (verb, action): (&str, &str),
    fate: &str,
    (warning, more): (Markup, Markup),
) -> Result<Page> {
    let id = &subscription.id;
    let stats = log::stats::count(&visitor.caller, id, Some(visitor.caller.cx.now() - MAX_WAIT), None).await?;
    let (title, waiting) = (format!("{verb} {id}?"), count(stats.pending, "delivery"));
    let are = if stats.pending == 1 { "is" } else { "are" };
    let main = html! {
        (visitor.under(&path_of(id), id))
        h1 { (title) }
        (warning)
        @if stats.pending > 0 || stats.truncated_at.is_some() {
            div.notice.warn.narrow role="alert" {
                div {
                    strong {
                        @if stats.pending == 0 { "No recent delivery is waiting" }
                        @else { @if stats.truncated_at.is_some() { "At least " } (waiting) " " (are) " waiting" }
                    }
                    @if let Some(at) = stats.truncated_at {
                        p {
                            "That counts those made since " (visitor.zone.second(at)) ". Older ones may be waiting too."
                        }
                    }
                    p { (fate) }
                }
            }
        }
        section.card.narrow {
            p { "It sends to " code { (subscription.url) } }
            @if stats.pending == 0 && stats.truncated_at.is_none() { p { "No delivery is waiting." } }
            (more)
            div.actions {
                (visitor.action_on(subscription, action, html! { button.danger { (verb) } }))
                a.button href=(visitor.to(&path_of(id))) { "Keep it as it is" }
            }
        }
    };
    Ok(Section::Subscriptions.page(&title, main))
}

pub(crate) async fn ask_to_pause(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Response> {
    visitor.require_write()?;
    let subscription = visitor.subject(&id).await?;
    if !subscription.is_active() {
        return Ok(visitor.go_to(&path_of(&id)).into_response());
    }
    let more = html! {
        p {
            "Nothing is sent while it is paused. Its events are still recorded, and you can recover them once it is on again."
        }
    };
    let fate = "A pause closes what is waiting, as failed.";
    Ok(ask(&visitor, &subscription, ("Pause", "pause"), fate, (html! {}, more)).await?.into_response())
}

pub(crate) async fn pause(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    visitor.subject(&id).await?;
    subscription::change(&visitor.caller, &id, &turning(false)).await?;
    Ok(visitor.go_to(&format!("{}?done=paused", path_of(&id))))
}

pub(crate) async fn enable(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    // Turning on what is on would also restart its failure clock.
    if !visitor.subject(&id).await?.is_active() {
        subscription::change(&visitor.caller, &id, &turning(true)).await?;
    }
    Ok(visitor.go_to(&format!("{}?done=enabled", path_of(&id))))
}

pub(crate) async fn ask_to_delete(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Page> {
    visitor.require_write()?;
    let subscription = visitor.subject(&id).await?;
    let counted = count_each(&visitor, &[&subscription], COUNT_UNITS).await?[&subscription.uid];
    let warning = html! {
        @if counted.missing > 0 || !counted.is_complete {
            div.notice.warn.narrow role="alert" {
                div {
                    strong {
                        @if counted.missing == 0 { "Some events may be missing" } @else {
                            @if !counted.is_complete { "At least " } (count(counted.missing, "event"))
                            @if counted.missing == 1 { " is missing" } @else { " are missing" }
                        }
                    }
                    p { "Once it is deleted, what it lacks can no longer be recovered." }
                }
            }
        }
    };
    let more = html! { p { "Its log and its secret go with it. This cannot be undone." } };
    ask(&visitor, &subscription, ("Delete", "delete"), "What is waiting is never sent.", (warning, more)).await
}

pub(crate) async fn delete(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    match visitor.subject(&id).await {
        Err(refusal) if refusal.status() != 404 => return Err(refusal),
        _ => {}
    }
    match subscription::delete(&visitor.caller, &id).await {
        Ok(()) | Err(Failure::NoSubscription(_)) => Ok(visitor.go_to("?done=deleted")),
        Err(failure) => Err(failure.into()),
    }
}
