//! Pausing, re-enabling and deleting a subscription. What closes deliveries says first how many.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use surehook_core::editing::SubscriptionChange;
use surehook_core::ids::SubscriptionId;
use surehook_core::policy::MAX_WAIT;
use surehook_service::Failure;

use super::subscriptions::path_of;
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::count;
use crate::dashboard::shell::refusal::Result;
use crate::dashboard::shell::session::{Id, Visitor};

fn turning(active: bool) -> SubscriptionChange {
    SubscriptionChange { active: Some(active), ..SubscriptionChange::default() }
}

/// A page that asks before `action`. `fate` is what becomes of the waiting deliveries.
async fn ask(
    visitor: &Visitor,
    id: &SubscriptionId,
    (verb, action): (&str, &str),
    fate: &str,
    more: Markup,
) -> Result<Page> {
    visitor.require_write()?;
    let stats = visitor.caller.stats(id, Some(visitor.caller.services.now() - MAX_WAIT), None).await?;
    let (title, waiting) = (format!("{verb} {id}?"), count(stats.pending, "delivery"));
    let are = if stats.pending == 1 { "is" } else { "are" };
    let main = html! {
        (visitor.under(&path_of(id), id))
        h1 { (title) }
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
            @if stats.pending == 0 && stats.truncated_at.is_none() { p { "No delivery is waiting." } }
            (more)
            div.actions {
                (visitor.action(&format!("{}/{action}", path_of(id)), html! { button.danger { (verb) } }))
                a.button href=(visitor.to(&path_of(id))) { "Keep it as it is" }
            }
        }
    };
    Ok(Section::Subscriptions.page(&title, main))
}

pub(super) async fn ask_to_pause(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Response> {
    if !visitor.caller.subscription(&id).await?.is_active() {
        return Ok(visitor.go_to(&path_of(&id)).into_response());
    }
    let more = html! {
        p {
            "Nothing is sent while it is paused. Its events are still recorded, and you can resend them once it is on again."
        }
    };
    Ok(ask(&visitor, &id, ("Pause", "pause"), "A pause closes what is waiting, as failed.", more)
        .await?
        .into_response())
}

pub(super) async fn pause(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    visitor.caller.change_subscription(&id, &turning(false)).await?;
    Ok(visitor.go_to(&format!("{}?done=paused", path_of(&id))))
}

pub(super) async fn enable(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    let caller = &visitor.caller;
    // Turning on what is on would also restart its failure clock.
    if !caller.subscription(&id).await?.is_active() {
        caller.change_subscription(&id, &turning(true)).await?;
    }
    Ok(visitor.go_to(&format!("{}?done=enabled", path_of(&id))))
}

pub(super) async fn ask_to_delete(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Page> {
    let more = html! { p { "Its log and its secret go with it. This cannot be undone." } };
    ask(&visitor, &id, ("Delete", "delete"), "What is waiting is never sent.", more).await
}

pub(super) async fn delete(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    match visitor.caller.delete_subscription(&id).await {
        Ok(()) | Err(Failure::NoSubscription(_)) => Ok(visitor.go_to("?done=deleted")),
        Err(failure) => Err(failure.into()),
    }
}
