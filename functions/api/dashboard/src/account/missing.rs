//! A subscription's missing events: counting them, showing the count, and recovering or dismissing them.

use std::collections::BTreeMap;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::job::replay::{JobStatus, Replay};
use surehook_core::subscription::Subscription;
use surehook_core::subscription::missing::Dismissal;
use surehook_core::value::ids::{SubscriptionId, Uid};
use surehook_service::missing::scan::MissingCounts;
use surehook_service::{missing, replay};
use surehook_store::table::item::Stored;

use crate::shell::form::hidden;
use crate::shell::parts::missing_words;
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::{Id, Session, Visitor};

/// How many of the account's newest replays are searched for a recovery that is running.
const REPLAYS_SEARCHED: usize = 10;

/// What each subscription is missing, by its uid.
pub(crate) type MissingByUid = BTreeMap<Uid, MissingCounts>;

/// Counts what each of `subscriptions` is missing. `units` is the read budget for all of them together.
pub(crate) async fn count_each(
    visitor: &Visitor,
    subscriptions: &[&Stored<Subscription>],
    units: u64,
) -> Result<MissingByUid> {
    let with_account: Vec<_> =
        subscriptions.iter().map(|subscription| (&*visitor.caller.account, *subscription)).collect();
    let counts = missing::count_each(&visitor.caller.cx, &with_account, units).await?;
    Ok(subscriptions.iter().map(|subscription| subscription.uid.clone()).zip(counts).collect())
}

/// Renders the button that recovers the missing events. Renders nothing if nothing is missing or waiting, or if the
/// subscription is off.
pub(crate) fn recover_button(session: &Session, subscription: &Subscription, missing: MissingCounts) -> Markup {
    if !subscription.is_active() || missing == MissingCounts::NONE {
        return html! {};
    }

    let Subscription { account, id, .. } = subscription;
    // In the operator's list across accounts, the button is plain, and its label names the account too.
    let (class, label) = match session.account {
        Some(_) => (Some("primary"), format!("Recover {id}")),
        None => (None, format!("Recover {id} of {account}")),
    };
    session.action_on(subscription, "recover", html! { button class=[class] aria-label=(label) { "Recover" } })
}

/// Renders a short notice of what `subscription` is missing, with `explanation` and the button that recovers the
/// events. Renders nothing if nothing is missing or waiting.
pub(crate) fn missing_notice(
    visitor: &Visitor,
    subscription: &Subscription,
    missing: MissingCounts,
    explanation: &str,
) -> Markup {
    html! {
        @if missing != MissingCounts::NONE {
            section.notice.warn aria-label="What is missing" {
                div { strong { (missing_words(missing)) } p { (explanation) } }
                (recover_button(visitor, subscription, missing))
            }
        }
    }
}

/// Returns a recovery of `subscription` that is still running, if there is one among the account's newest replays.
pub(crate) async fn running_recovery(visitor: &Visitor, subscription: &Subscription) -> Result<Option<Replay>> {
    let is_running_recovery = |replay: &Replay| {
        replay.is_recovery && replay.subscription_uid == subscription.uid && replay.status == JobStatus::Running
    };
    let newest = replay::list(&visitor.caller, None, REPLAYS_SEARCHED).await?.items;
    Ok(newest.into_iter().find(is_running_recovery))
}

/// Renders the full notice of what is missing, for the subscription's own page. `as_of` is from before the count, so
/// that a dismissal covers only events that were counted.
pub(crate) fn panel(
    visitor: &Visitor,
    subscription: &Subscription,
    missing: MissingCounts,
    as_of: &Dismissal,
    recovery: Option<&Replay>,
) -> Markup {
    let list_url = |status: &str| visitor.url(&format!("/deliveries?status={status}&webhook={}", subscription.id));
    html! {
        section.notice.warn aria-label="What is missing" {
            div {
                strong.figure { (missing_words(missing)) }
                p {
                    @if missing.missing > 0 {
                        a href=(list_url("missing")) { "Missing events" }
                        " failed for good, or came while it was off, and have not arrived since. "
                    }
                    @if missing.waiting > 0 {
                        a href=(list_url("retrying")) { "Waiting deliveries" } " are tried again by themselves. "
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
                a.button href=(visitor.url(&format!("/replays?id={}", recovery.name()))) { "See how it goes" }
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
    let recovery = missing::recover(&visitor.caller, &id).await?;
    Ok(visitor.redirect(&format!("/replays?id={}", recovery.name())))
}

/// Dismisses the events that were missing when the page was shown, and no later ones.
pub(crate) async fn dismiss(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    let subscription = visitor.subject(&id).await?;
    let (Ok(at), Ok(epoch)) = (visitor.fields.text("at").parse(), visitor.fields.text("epoch").parse::<u32>()) else {
        return Err(Refusal::stale("that page is out of date; load it again"));
    };

    let now = missing::dismiss::as_of_now(&visitor.caller, &subscription);
    let shown = Dismissal { at: now.at.min(at), epoch: now.epoch.min(epoch) };
    missing::dismiss::apply(&visitor.caller, &subscription, &shown).await?;
    Ok(visitor.redirect(&subscription_path(&id)))
}
