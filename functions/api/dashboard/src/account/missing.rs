//! What a subscription lacks, and the button that brings it.

use std::collections::HashMap;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::job::replay::{Replay, ReplayStatus};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::missing::Dismissal;
use surehook_core::value::ids::{SubscriptionId, Uid};
use surehook_service::missing::scan::Missing;
use surehook_service::{missing, replay};
use surehook_store::table::item::Stored;

use crate::account::subject::path_of;
use crate::shell::form::hidden;
use crate::shell::parts::missing_words;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::{Id, Visitor};

pub(crate) type Counts = HashMap<Uid, Missing>;

/// `units` are for all of them together.
pub(crate) async fn count_each(visitor: &Visitor, all: &[&Stored<Subscription>], units: u64) -> Result<Counts> {
    let with_account: Vec<_> = all.iter().map(|one| (&*visitor.caller.account, *one)).collect();
    let counts = missing::count_each(&visitor.caller.cx, &with_account, units).await?;
    Ok(all.iter().map(|one| one.uid.clone()).zip(counts).collect())
}

/// Nothing if there is nothing to bring, or nowhere to send it.
pub(crate) fn recover_button(visitor: &Visitor, subscription: &Subscription, missing: Missing) -> Markup {
    html! {
        @if subscription.is_active() && missing != Missing::NONE {
            (visitor.action_on(subscription, "recover", html! {
                button.primary aria-label={ "Recover " (subscription.id) } { "Recover" }
            }))
        }
    }
}

/// A recovery of `subscription` that has not been through its events yet.
pub(crate) async fn running_recovery(visitor: &Visitor, subscription: &Subscription) -> Result<Option<Replay>> {
    let is_its = |one: &Replay| one.recovers && one.uid == subscription.uid && one.status == ReplayStatus::Running;
    Ok(replay::list(&visitor.caller, None, 10).await?.items.into_iter().find(is_its))
}

/// For the subscription's own page. `as_of` is from before the count.
pub(crate) fn panel(
    visitor: &Visitor,
    subscription: &Subscription,
    (missing, as_of): (Missing, &Dismissal),
    recovery: Option<&Replay>,
) -> Markup {
    let list = |status: &str| visitor.to(&format!("/deliveries?status={status}&webhook={}", subscription.id));
    html! {
        section.notice.warn aria-label="What is missing" {
            div {
                strong.figure { (missing_words(missing)) }
                p {
                    @if missing.missing > 0 {
                        a href=(list("missing")) { "Missing events" }
                        " failed for good, or came while it was off, and have not arrived since. "
                    }
                    @if missing.waiting > 0 {
                        a href=(list("retrying")) { "Waiting deliveries" } " are tried again by themselves. "
                    }
                    @if !missing.is_complete { "There are too many events to look through at once. " }
                }
                p {
                    @if recovery.is_some() { "They are being recovered." }
                    @else if subscription.is_active() { "Once the endpoint works, Recover sends all of them now." }
                    @else { "Re-enable it, and you can recover them." }
                }
            }
            @if let Some(recovery) = recovery {
                a.button href=(visitor.to(&format!("/replays?id={}", recovery.name()))) { "See how it goes" }
            } @else {
                (recover_button(visitor, subscription, missing))
                @if visitor.may_write && missing.missing > 0 {
                    details.aside {
                        summary { "I do not need the missing events" }
                        (visitor.action_on(subscription, "dismiss", html! {
                            p { "They stop counting as missing. You can still resend them by their time." }
                            (hidden("at", &as_of.at)) (hidden("epoch", as_of.epoch)) button { "Dismiss" }
                        }))
                    }
                }
            }
        }
    }
}

pub(crate) async fn recover(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    visitor.subject(&id).await?;
    Ok(visitor.go_to(&format!("/replays?id={}", missing::recover(&visitor.caller, &id).await?.name())))
}

/// Only what was missing when the page was shown.
pub(crate) async fn dismiss(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    let (subscription, fields) = (visitor.subject(&id).await?, &visitor.fields);
    let (at, epoch) = (fields.text("at").parse().ok().zip(fields.text("epoch").parse::<u32>().ok()))
        .ok_or_else(|| Refusal::stale("that page is out of date; load it again"))?;
    let now = missing::dismiss::as_of_now(&visitor.caller, &subscription);
    let shown = Dismissal { at: now.at.min(at), epoch: now.epoch.min(epoch) };
    missing::dismiss::apply(&visitor.caller, &subscription, &shown).await?;
    Ok(visitor.go_to(&path_of(&id)))
}
