//! Resending in bulk, by a range of time. The count comes first.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_api_base::views::replay_id;
use surehook_core::job::replay::{Replay, ReplayStatus};
use surehook_core::job::selection::NewReplay;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::SubscriptionId;
use surehook_core::value::time::{days, hours};
use surehook_service::failure::Failure;
use surehook_service::missing::scan::Missing;
use surehook_service::replay;

use crate::account::missing::{count_each, recover_button};
use crate::account::subject::path_of;
use crate::replay_form::{replay_fields, replay_in, usual_replay};
use crate::shell::fields::Fields;
use crate::shell::form::{Form, all_hidden};
use crate::shell::page::{Page, Section};
use crate::shell::parts::{count, missing_words, number};
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::{Id, Visitor};

const ASKED: [&str; 4] = ["since", "until", "type", "include"];
const COUNT_UNITS: u64 = 1500;

/// "50 events", or "At least 50 events" if the count is not through.
fn counted(dry_run: &Replay) -> String {
    let events = count(dry_run.counts().matched(), "event");
    if dry_run.status == ReplayStatus::Done { events } else { format!("At least {events}") }
}

pub(crate) async fn review(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Page> {
    visitor.require_write()?;
    let (caller, path) = (&visitor.caller, path_of(&id));
    let subscription = caller.subscription(&id).await?;
    if !subscription.is_active() {
        return Err(Failure::SubscriptionOff(id).into());
    }
    let mut asked = visitor.fields.only(|name| ASKED.contains(&name) || name == "hasInclude");
    if asked.pairs().next().is_none() {
        asked = usual_replay(&visitor, caller.cx.now() - days(1));
    }
    let job = visitor.fields.given("counted");
    let dry_run = async {
        Ok(match job {
            Some(job) => Some(replay::get(caller, &replay_id(job)?).await?)
                .filter(|job| job.uid == subscription.uid)
                .ok_or(Failure::NoReplay)?,
            None => replay::count::dry_run(caller, &subscription, replay_in(&visitor, &asked)?).await?,
        })
    };
    let (dry_run, refusals) = match dry_run.await {
        Ok(dry_run) => (Some(dry_run), Vec::new()),
        Err::<_, Refusal>(refusal) if refusal.is_ours() => return Err(refusal),
        Err(refusal) => (None, vec![refusal]),
    };
    let is_counting = job.is_some() && dry_run.as_ref().is_some_and(|job| job.status == ReplayStatus::Running);
    // Going back to this page must not invite sending the same again.
    let is_recent =
        |one: &Replay| one.uid == subscription.uid && !one.dry_run && caller.cx.now() < one.id.time() + hours(1);
    let recent = replay::list(caller, None, 10).await?.items.into_iter().find(is_recent);
    let missing = count_each(&visitor, &[&subscription], COUNT_UNITS).await?[&subscription.uid];
    let form = Form::new(&asked, &refusals);
    let fields = replay_fields(&visitor, &form);
    let main = html! {
        (visitor.under(&path, &id))
        h1 { "Resend to " (id) }
        div.narrow {
            @if let Some(recent) = recent {
                div.notice.warn {
                    div { strong { "A resend to it was started at " (visitor.zone.second(recent.id.time())) } }
                    a.button href=(visitor.to(&format!("/replays?id={}", recent.name()))) { "See how it went" }
                }
            }
            @if missing != Missing::NONE {
                section.notice.warn aria-label="What is missing" {
                    div { strong { (missing_words(missing)) } p { "Recover sends all of them, and needs no dates." } }
                    (recover_button(&visitor, &subscription, missing))
                }
            }
            (form.summary())
            form.card action=(visitor.to(&format!("{path}/replay"))) { (fields) button { "Count" } }
            @if let Some(dry_run) = &dry_run {
                (result(&visitor, &subscription, dry_run, &asked, job.is_none(), is_counting)?)
            }
        }
    };
    Ok(Section::Subscriptions.page("Resend", main).changing(is_counting))
}

/// It repeats the range, since the form above may have been changed without counting again.
fn result(
    visitor: &Visitor,
    subscription: &Subscription,
    dry_run: &Replay,
    asked: &Fields,
    may_count: bool,
    is_counting: bool,
) -> Result<Markup> {
    // What is published after the count is not sent with it.
    let asked = &if asked.has("until") {
        asked.clone()
    } else {
        asked.with("until", visitor.zone.exact_input(dry_run.id.time()))
    };
    let ((since, until), matched) = (visitor.zone.range(asked)?, dry_run.counts().matched());
    let is_whole = dry_run.status == ReplayStatus::Done;
    let words = if is_whole { format!("Resend {}", count(matched, "event")) } else { "Resend all of them".into() };
    Ok(html! {
        section.card {
            div role="status" {
                strong.figure {
                    @if matched == 0 && !is_whole { "None found so far" } @else {
                        (counted(dry_run)) " to resend"
                    }
                }
                @if let Some((since, until)) = since.zip(until) {
                    p { "Published from " (visitor.zone.second(since)) " to " (visitor.zone.second(until)) "." }
                }
                @if dry_run.retried > 0 {
                    p { "Of those, " (number(dry_run.retried)) " wait for a retry and are tried now." }
                }
                @if dry_run.left_pending > 0 { p { (count(dry_run.left_pending, "other")) " will be retried anyway." } }
            }
            @if is_counting { progress aria-label="Counting" {} p.quiet { "The count starts within a minute." } }
            div.actions {
                @if !is_whole || matched > 0 {
                    (visitor.action_on(subscription, "replay", html! { (all_hidden(asked)) button.primary { (words) } }))
                }
                @if !is_whole && may_count {
                    (visitor.action_on(subscription, "replay", html! {
                        (all_hidden(&asked.with("dryRun", 1))) button { "Count them all first" }
                    }))
                }
            }
        }
    })
}

pub(crate) async fn start(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    let is_dry_run = visitor.fields.has("dryRun");
    visitor.subject(&id).await?;
    let new = NewReplay { dry_run: Some(is_dry_run), ..replay_in(&visitor, &visitor.fields)? };
    let replay = replay::start(&visitor.caller, &id, new).await?;
    let counting = visitor.fields.only(|name| ASKED.contains(&name)).with("counted", replay.name());
    Ok(visitor.go_to(&if is_dry_run {
        format!("{}/replay?{counting}", path_of(&id))
    } else {
        format!("/replays?id={}", replay.name())
    }))
}
