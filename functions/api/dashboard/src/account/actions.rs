//! Pausing, re-enabling and deleting a subscription. An action that closes deliveries first asks, and says how many.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::change::SubscriptionChange;
use surehook_core::timing::MAX_WAIT;
use surehook_core::value::ids::SubscriptionId;
use surehook_service::failure::Failure;
use surehook_service::{log, subscription};

use crate::account::missing::count_each;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::count;
use crate::shell::paths::subscription_path;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Visitor};

/// The read units that counting the missing events may spend.
const MISSING_COUNT_UNITS: u64 = 2000;

fn set_active(active: bool) -> SubscriptionChange {
    SubscriptionChange { active: Some(active), ..SubscriptionChange::default() }
}

/// What a page says that asks before an action.
struct Confirmation {
    /// The action's name, in the title and on the button.
    verb: &'static str,
    /// The last segment of the path that the form posts to.
    action: &'static str,
    /// What the action does to the deliveries that are waiting.
    fate: &'static str,
    warning: Markup,
    explanation: Markup,
}

/// Renders a page that asks before an action on `subscription`, and says how many deliveries are waiting.
async fn confirmation_page(
    visitor: &Visitor,
    subscription: &Subscription,
    confirmation: Confirmation,
) -> Result<HtmlPage> {
    let Confirmation { verb, action, fate, warning, explanation } = confirmation;
    let id = &subscription.id;
    let stats = log::stats::count(&visitor.caller, id, Some(visitor.caller.cx.now() - MAX_WAIT), None).await?;

    let title = format!("{verb} {id}?");
    let waiting = count(stats.pending, "delivery");
    let are = if stats.pending == 1 { "is" } else { "are" };
    let main = html! {
        (visitor.back_link(&subscription_path(id), id))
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
                            "That counts those made since " (visitor.zone.to_second(at))
                            ". Older ones may be waiting too."
                        }
                    }
                    p { (fate) }
                }
            }
        }
        section.card.narrow {
            p { "It sends to " code { (subscription.url) } }
            @if stats.pending == 0 && stats.truncated_at.is_none() { p { "No delivery is waiting." } }
            (explanation)
            div.actions {
                (visitor.action_on(subscription, action, html! { button.danger { (verb) } }))
                a.button href=(visitor.url(&subscription_path(id))) { "Keep it as it is" }
            }
        }
    };
    Ok(Tab::Subscriptions.page(&title, main))
}

pub(crate) async fn ask_to_pause(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Response> {
    visitor.require_write()?;
    let subscription = visitor.subject(&id).await?;
    if !subscription.is_active() {
        return Ok(visitor.redirect(&subscription_path(&id)).into_response());
    }
    let explanation = html! {
        p {
            "Nothing is sent while it is paused. Its events are still recorded, and you can recover them once it is \
                on again."
        }
    };
    let confirmation = Confirmation {
        verb: "Pause",
        action: "pause",
        fate: "A pause closes what is waiting, as failed.",
        warning: html! {},
        explanation,
    };
    Ok(confirmation_page(&visitor, &subscription, confirmation).await?.into_response())
}

pub(crate) async fn pause(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    visitor.subject(&id).await?;
    subscription::change(&visitor.caller, &id, &set_active(false)).await?;
    Ok(visitor.redirect(&format!("{}?done=paused", subscription_path(&id))))
}

pub(crate) async fn enable(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    // Turning on a subscription that is already on would also restart its failure clock.
    if !visitor.subject(&id).await?.is_active() {
        subscription::change(&visitor.caller, &id, &set_active(true)).await?;
    }
    Ok(visitor.redirect(&format!("{}?done=enabled", subscription_path(&id))))
}

pub(crate) async fn ask_to_delete(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    visitor.require_write()?;
    let subscription = visitor.subject(&id).await?;
    let counted = count_each(&visitor, &[&subscription], MISSING_COUNT_UNITS).await?[&subscription.uid];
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

    let explanation = html! { p { "Its log and its secret go with it. This cannot be undone." } };
    let confirmation =
        Confirmation { verb: "Delete", action: "delete", fate: "What is waiting is never sent.", warning, explanation };
    confirmation_page(&visitor, &subscription, confirmation).await
}

pub(crate) async fn delete(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    // A subscription that is gone already counts as deleted.
    if let Err(refusal) = visitor.subject(&id).await
        && refusal.status() != 404
    {
        return Err(refusal);
    }
    match subscription::delete(&visitor.caller, &id).await {
        Ok(()) | Err(Failure::NoSubscription(_)) => Ok(visitor.redirect("?done=deleted")),
        Err(failure) => Err(failure.into()),
    }
}
