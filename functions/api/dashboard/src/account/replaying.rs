//! Resending in bulk, by a range of time. The page first counts the events by a dry run, and then offers to send them.

use std::time::Duration;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_api_base::views::replay_id;
use surehook_core::job::replay::{JobStatus, Replay};
use surehook_core::job::selection::NewReplay;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::SubscriptionId;
use surehook_core::value::time::{days, hours};
use surehook_service::failure::Failure;
use surehook_service::replay;

use crate::account::missing::{count_each, missing_notice};
use crate::replay_form::{default_replay_fields, parse_replay, replay_fields};
use crate::shell::fields::FormFields;
use crate::shell::form::{FormView, all_hidden};
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{count, number};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::{Id, Visitor};

/// The fields that say what to resend.
const CRITERIA_FIELDS: [&str; 4] = ["since", "until", "type", "include"];
/// The read units that counting the missing events may spend.
const MISSING_COUNT_UNITS: u64 = 1500;
/// How many of the account's newest replays are searched for a recent resend.
const REPLAYS_SEARCHED: usize = 10;
/// For this long after a resend has started, the form warns of that resend.
const RECENT_RESEND: Duration = hours(1);

/// Returns "50 events", or "At least 50 events" if the count is incomplete.
fn count_words(dry_run: &Replay) -> String {
    let events = count(dry_run.counts().queued_or_retried(), "event");
    if dry_run.status == JobStatus::Done { events } else { format!("At least {events}") }
}

/// Shows the form, and how many events its values select. The field `counted` names a dry run in the background, whose
/// count is then shown instead.
pub(crate) async fn review(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    visitor.require_write()?;
    let caller = &visitor.caller;
    let path = subscription_path(&id);
    let subscription = caller.subscription(&id).await?;
    if !subscription.is_active() {
        return Err(Failure::SubscriptionOff(id).into());
    }

    let mut criteria = visitor.fields.filtered(|name| CRITERIA_FIELDS.contains(&name) || name == "hasInclude");
    if criteria.pairs().next().is_none() {
        criteria = default_replay_fields(&visitor, caller.cx.now() - days(1));
    }
    let job = visitor.fields.given("counted");
    let dry_run = async {
        let Some(job) = job else {
            return Ok(replay::count::dry_run(caller, &subscription, parse_replay(&visitor, &criteria)?).await?);
        };
        let dry_run = replay::get(caller, &replay_id(job)?).await?;
        if dry_run.subscription_uid != subscription.uid {
            return Err(Failure::NoReplay.into());
        }
        Ok(dry_run)
    };
    let (dry_run, refusals) = match dry_run.await {
        Ok(dry_run) => (Some(dry_run), Vec::new()),
        Err::<_, Refusal>(refusal) if refusal.is_ours() => return Err(refusal),
        Err(refusal) => (None, vec![refusal]),
    };
    let is_counting = job.is_some() && dry_run.as_ref().is_some_and(|job| job.status == JobStatus::Running);

    // Warn of a recent resend, so that going back to this page does not invite sending the same events again.
    let is_recent = |replay: &Replay| {
        replay.subscription_uid == subscription.uid
            && !replay.dry_run
            && caller.cx.now() < replay.id.time() + RECENT_RESEND
    };
    let recent = replay::list(caller, None, REPLAYS_SEARCHED).await?.items.into_iter().find(is_recent);
    let missing = count_each(&visitor, &[&subscription], MISSING_COUNT_UNITS).await?[&subscription.uid];

    let form = FormView::new(&criteria, &refusals);
    let fields = replay_fields(&visitor, &form);
    let main = html! {
        (visitor.back_link(&path, &id))
        h1 { "Resend to " (id) }
        div.narrow {
            @if let Some(recent) = recent {
                div.notice.warn {
                    div { strong { "A resend to it was started at " (visitor.zone.to_second(recent.id.time())) } }
                    a.button href=(visitor.url(&format!("/replays?id={}", recent.name()))) { "See how it went" }
                }
            }
            (missing_notice(&visitor, &subscription, missing, "Recover sends all of them, and needs no dates."))
            (form.summary())
            form.card action=(visitor.url(&format!("{path}/replay"))) { (fields) button { "Count" } }
            @if let Some(dry_run) = &dry_run {
                (count_card(&visitor, &subscription, dry_run, &criteria, job.is_none(), is_counting)?)
            }
        }
    };
    Ok(Tab::Subscriptions.page("Resend", main).changing(is_counting))
}

/// Renders a dry run's count, with the buttons that resend. The card repeats the range, since the form above it may
/// have been changed without counting again.
fn count_card(
    visitor: &Visitor,
    subscription: &Subscription,
    dry_run: &Replay,
    criteria: &FormFields,
    may_count: bool,
    is_counting: bool,
) -> Result<Markup> {
    // End the range when the count was made, so that events published since are not resent.
    let criteria = &if criteria.has("until") {
        criteria.clone()
    } else {
        criteria.with("until", visitor.zone.exact_input(dry_run.id.time()))
    };
    let (since, until) = visitor.zone.range(criteria)?;
    let matched = dry_run.counts().queued_or_retried();
    let is_complete = dry_run.status == JobStatus::Done;
    let button_label =
        if is_complete { format!("Resend {}", count(matched, "event")) } else { "Resend all of them".into() };
    Ok(html! {
        section.card {
            div role="status" {
                strong.figure {
                    @if matched == 0 && !is_complete { "None found so far" } @else {
                        (count_words(dry_run)) " to resend"
                    }
                }
                @if let Some((since, until)) = since.zip(until) {
                    p { "Published from " (visitor.zone.to_second(since)) " to " (visitor.zone.to_second(until)) "." }
                }
                @if dry_run.retried > 0 {
                    p { "Of those, " (number(dry_run.retried)) " wait for a retry and are tried now." }
                }
                @if dry_run.left_pending > 0 { p { (count(dry_run.left_pending, "other")) " will be retried anyway." } }
            }
            @if is_counting { progress aria-label="Counting" {} p.quiet { "The count starts within a minute." } }
            div.actions {
                @if !is_complete || matched > 0 {
                    (visitor.action_on(subscription, "replay", html! {
                        (all_hidden(criteria)) button.primary { (button_label) }
                    }))
                }
                @if !is_complete && may_count {
                    (visitor.action_on(subscription, "replay", html! {
                        (all_hidden(&criteria.with("dryRun", 1))) button { "Count them all first" }
                    }))
                }
            }
        }
    })
}

/// Starts the resend, or with the field `dryRun` a count of its events in the background.
pub(crate) async fn start(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    let is_dry_run = visitor.fields.has("dryRun");
    visitor.subject(&id).await?;
    let new = NewReplay { dry_run: Some(is_dry_run), ..parse_replay(&visitor, &visitor.fields)? };
    let replay = replay::start(&visitor.caller, &id, new).await?;

    if is_dry_run {
        let query = visitor.fields.filtered(|name| CRITERIA_FIELDS.contains(&name)).with("counted", replay.name());
        return Ok(visitor.redirect(&format!("{}/replay?{query}", subscription_path(&id))));
    }
    Ok(visitor.redirect(&format!("/replays?id={}", replay.name())))
}
