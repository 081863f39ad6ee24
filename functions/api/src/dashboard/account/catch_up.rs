//! Resending in bulk, by a range of time or what is owed. The count comes first.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::ids::SubscriptionId;
use surehook_core::replay::{Replay, ReplayStatus};
use surehook_core::time::{days, hours};
use surehook_service::Failure;
use surehook_service::catching_up::CatchUp;

use super::subscriptions::path_of;
use crate::dashboard::replay_form::{replay_fields, replay_in, usual_replay};
use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::form::{Form, all_hidden};
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::{count, number};
use crate::dashboard::shell::refusal::{Refusal, Result};
use crate::dashboard::shell::session::{Id, Visitor};
use crate::views::replay_id;

const ASKED: [&str; 5] = ["owed", "since", "until", "type", "include"];

fn wanted(visitor: &Visitor, fields: &Fields) -> Result<CatchUp> {
    Ok(if fields.has("owed") { CatchUp::Owed } else { CatchUp::Asked(replay_in(visitor, fields)?) })
}

/// "50 events", or "At least 50 events" if the count is not through.
pub(super) fn counted(dry_run: &Replay) -> String {
    let events = count(dry_run.counts().matched(), "event");
    if dry_run.status == ReplayStatus::Done { events } else { format!("At least {events}") }
}

/// The button that sends what `dry_run` has counted, and one that counts on if that is not through.
pub(super) fn buttons(visitor: &Visitor, dry_run: &Replay, asked: &Fields, words: &str, may_count: bool) -> Markup {
    let (path, is_whole) = (format!("{}/replay", path_of(&dry_run.subscription)), dry_run.status == ReplayStatus::Done);
    html! {
        @if !is_whole || dry_run.counts().matched() > 0 {
            (visitor.action(&path, html! { (all_hidden(asked)) button.primary { (words) } }))
        }
        @if !is_whole && may_count {
            (visitor.action(&path, html! { (all_hidden(&asked.with("dryRun", 1))) button { "Count them all first" } }))
        }
    }
}

pub(super) async fn review(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Page> {
    visitor.require_write()?;
    let (caller, path) = (&visitor.caller, path_of(&id));
    let subscription = caller.subscription(&id).await?;
    if !subscription.is_active() {
        return Err(Failure::SubscriptionOff(id).into());
    }
    let mut asked = visitor.fields.only(|name| ASKED.contains(&name) || name == "hasInclude");
    if asked.pairs().next().is_none() {
        asked = usual_replay(
            &visitor,
            caller.outage_of(&subscription).map_or(caller.services.now() - days(1), |outage| outage.since),
        );
    }
    let job = visitor.fields.given("counted");
    let dry_run = async {
        Ok(match job {
            Some(job) => Some(caller.replay(&replay_id(job)?).await?)
                .filter(|job| job.uid == subscription.uid)
                .ok_or(Failure::NoReplay)?,
            None => caller.count_catch_up(&subscription, wanted(&visitor, &asked)?, &caller.count_budget()).await?,
        })
    };
    let (dry_run, refusals) = match dry_run.await {
        Ok(dry_run) => (Some(dry_run), Vec::new()),
        Err::<_, Refusal>(refusal) if refusal.is_ours() || asked.has("owed") => return Err(refusal),
        Err(refusal) => (None, vec![refusal]),
    };
    let is_counting = job.is_some() && dry_run.as_ref().is_some_and(|job| job.status == ReplayStatus::Running);
    // Going back to this page must not invite sending the same again.
    let is_recent =
        |one: &Replay| one.uid == subscription.uid && !one.dry_run && caller.services.now() < one.id.time() + hours(1);
    let recent = caller.replays(None, 10).await?.0.into_iter().find(is_recent);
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
            (form.summary())
            @if !asked.has("owed") {
                form.card action=(visitor.to(&format!("{path}/replay"))) { (fields) button { "Count" } }
            }
            @if let Some(dry_run) = &dry_run { (result(&visitor, dry_run, &asked, job.is_none(), is_counting)?) }
        }
    };
    Ok(Section::Subscriptions.page("Resend", main).changing(is_counting))
}

/// It repeats the range, since the form above may have been changed without counting again.
fn result(visitor: &Visitor, dry_run: &Replay, asked: &Fields, may_count: bool, is_counting: bool) -> Result<Markup> {
    // What is published after the count is not sent with it.
    let asked = &if asked.has("until") {
        asked.clone()
    } else {
        asked.with("until", visitor.zone.exact_input(dry_run.id.time()))
    };
    let ((since, until), matched) = (visitor.zone.range(asked)?, dry_run.counts().matched());
    let words = if dry_run.status == ReplayStatus::Done {
        format!("Resend {}", count(matched, "event"))
    } else {
        "Resend all of them".into()
    };
    Ok(html! {
        section.card {
            div role="status" {
                strong.figure {
                    @if matched == 0 && dry_run.status != ReplayStatus::Done { "None found so far" } @else {
                        (counted(dry_run)) " to resend"
                    }
                }
                @if let Some((since, until)) = since.zip(until) {
                    p { "Published from " (visitor.zone.minute(since)) " to " (visitor.zone.minute(until)) "." }
                }
                @if dry_run.retried > 0 {
                    p { "Of those, " (number(dry_run.retried)) " wait for a retry and are tried now." }
                }
                @if dry_run.left_pending > 0 { p { (count(dry_run.left_pending, "other")) " will be retried anyway." } }
            }
            @if is_counting { progress aria-label="Counting" {} p.quiet { "The count starts within a minute." } }
            div.actions { (buttons(visitor, dry_run, asked, &words, may_count)) }
        }
    })
}

pub(super) async fn start(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    let is_dry_run = visitor.fields.has("dryRun");
    let replay = visitor.caller.start_catch_up(&id, wanted(&visitor, &visitor.fields)?, is_dry_run).await?;
    let counting = visitor.fields.only(|name| ASKED.contains(&name)).with("counted", replay.name());
    Ok(visitor.go_to(&if is_dry_run {
        format!("{}/replay?{counting}", path_of(&id))
    } else {
        format!("/replays?id={}", replay.name())
    }))
}
