//! What a subscription is owed after an outage. It is said until it has been sent, or dismissed.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::ids::SubscriptionId;
use surehook_core::outage::Outage;
use surehook_core::replay::{Replay, ReplayStatus};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_service::catching_up::Owing;

use super::catch_up::{buttons, counted};
use super::subscriptions::path_of;
use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::form::hidden;
use crate::dashboard::shell::refusal::Result;
use crate::dashboard::shell::session::{Id, Visitor};

fn headline(replay: &Replay) -> String {
    match (replay.dry_run, replay.queued, replay.status == ReplayStatus::Done) {
        (false, ..) => "It is catching up".into(),
        (_, 0, true) => "Nothing is owed so far".into(),
        (_, 0, false) => "Some events may be owed".into(),
        (_, count, _) => format!("{} {} owed", counted(replay), if count == 1 { "is" } else { "are" }),
    }
}

fn when(visitor: &Visitor, subscription: &Subscription, outage: &Outage) -> Markup {
    let (since, until) = (visitor.zone.minute(outage.since), visitor.zone.minute(outage.until));
    html! {
        @match (subscription.is_active(), outage.breaks.is_empty()) {
            (true, true) => { "It was failing or off from " (since) " to " (until) ". " }
            (true, false) => { "It was failing or off several times between " (since) " and " (until) ". " }
            (false, true) => { "It has been failing or off since " (since) ". " }
            (false, false) => { "It has been failing or off several times since " (since) ". " }
        }
    }
}

/// For the list of subscriptions.
pub(super) fn banner(visitor: &Visitor, subscription: &Subscription, Owing { outage, replay }: &Owing) -> Markup {
    html! {
        div.notice.warn {
            div { strong { (subscription.id) ": " (headline(replay)) } p { (when(visitor, subscription, outage)) } }
            a.button href=(visitor.to(&path_of(&subscription.id))) { "See what it is owed" }
        }
    }
}

/// For the subscription's own page.
pub(super) fn panel(visitor: &Visitor, subscription: &Subscription, Owing { outage, replay }: &Owing) -> Markup {
    let (is_whole, path) = (replay.status == ReplayStatus::Done, path_of(&subscription.id));
    let is_nothing = is_whole && replay.queued == 0;
    html! {
        section class={ "notice " @if is_nothing { "idle" } @else { "warn" } } aria-label="What is owed" {
            div {
                strong.figure { (headline(replay)) }
                p {
                    (when(visitor, subscription, outage))
                    @if replay.dry_run && !is_nothing {
                        "This counts what failed then or came while it was off, and has not arrived since. "
                        @if !is_whole {
                            "There are too many events to look through at once, but a resend finds them all. "
                        }
                        @if !subscription.is_active() { "Re-enable it, and you can resend that." }
                    }
                }
            }
            @if !replay.dry_run {
                a.button href=(visitor.to(&format!("/replays?id={}", replay.name()))) { "See how it goes" }
            } @else if subscription.is_active() {
                div.actions {
                    (buttons(visitor, replay, &Fields::default().with("owed", 1), "Resend failed and missed", true))
                }
                details.aside {
                    summary { "I do not need them" }
                    (visitor.action(&format!("{path}/dismiss"), html! {
                        p {
                            "This notice will not come back. The events stay, and you can still resend them by their time."
                        }
                        (hidden("seen", outage.until.millis())) button { "Dismiss" }
                    }))
                }
            }
        }
    }
}

pub(super) async fn dismiss(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    visitor.caller.dismiss_outage(&id, Time::from_millis(visitor.fields.text("seen").parse().unwrap_or(0))).await?;
    Ok(visitor.go_to(&path_of(&id)))
}
