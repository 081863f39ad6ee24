//! Bulk resends: the list of them, and what has come of one.

use std::collections::BTreeSet;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::replay::{Replay, ReplayStatus, Selection};
use surehook_service::outcomes::Arrivals;

use super::subscriptions::path_of;
use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::{BY_TIME, Tone, count, empty, job_badge, number, plural, tiles};
use crate::dashboard::shell::refusal::{Result, reworded};
use crate::dashboard::shell::session::{Id, Visitor};
use crate::views::replay_id;

const LISTED: usize = 25;
/// How many of the listed say what has come of them.
const JUDGED: usize = 3;
const SUMS: [&str; 4] = ["delivered", "failed", "retrying", "untried"];

pub(super) async fn show(visitor: Visitor) -> Result<Page> {
    if !visitor.fields.has("id") {
        return list(&visitor).await;
    }
    let ids = BTreeSet::from_iter(visitor.fields.all("id"));
    let mut replays = Vec::new();
    for id in ids.iter().take(LISTED) {
        replays.push(visitor.caller.replay(&replay_id(id)?).await?);
    }
    let budget = visitor.caller.read_budget();
    let mut all = Vec::new();
    for replay in replays {
        all.push((visitor.caller.arrivals(&replay, so_far(&visitor.fields), &budget).await?, replay));
    }
    let retried = visitor.fields.text("retried").parse().unwrap_or(0);
    let main = html! {
        (visitor.under("/replays", "Resends"))
        h1 { "Resending" }
        div.narrow {
            @if visitor.fields.has("partly") {
                p.notice.warn role="alert" {
                    "Only the subscriptions below were started, because of an hourly limit. Select the others' deliveries again later."
                }
            }
            @if retried > 0 {
                (Tone::Idle.told(html! {
                    "Besides these, " (count(retried, "waiting delivery")) " will be tried as soon as can be."
                }))
            }
            @for (arrivals, replay) in &all { (card(&visitor, replay, arrivals)) }
            @if ids.len() > LISTED {
                p { "The others are among " a href=(visitor.to("/replays")) { "your resends" } "." }
            }
        }
    };
    let is_changing = |(arrivals, replay): &(Arrivals, Replay)| {
        replay.status == ReplayStatus::Running || arrivals.untried + arrivals.retrying > 0
    };
    // The script counts on by itself only past rows that are finished, since those are not read again.
    let goes_on_at = match &all[..] {
        [(arrivals, replay)] if arrivals.untried + arrivals.retrying == 0 => counting_on(&visitor, replay, arrivals),
        _ => None,
    };
    Ok(Section::Resends.page("Resending", main).changing(all.iter().any(is_changing)).going_on_at(goes_on_at))
}

/// A page counts a bounded number of rows. The address of the next carries its sums.
fn so_far(fields: &Fields) -> Arrivals {
    let sum = |name: &str| fields.text(name).parse::<u32>().map_or(0, u64::from);
    let [delivered, failed, retrying, untried] = SUMS.map(sum);
    Arrivals { delivered, failed, retrying, untried, last_error: None, next: fields.cursor() }
}

fn counting_on(visitor: &Visitor, replay: &Replay, arrivals: &Arrivals) -> Option<String> {
    let mut fields = Fields::default().with("id", replay.name()).with("cursor", arrivals.next.as_ref()?);
    let sums = [arrivals.delivered, arrivals.failed, arrivals.retrying, arrivals.untried];
    SUMS.into_iter().zip(sums).for_each(|(name, sum)| fields.push(name, sum));
    Some(visitor.with_query(&fields))
}

/// Green only once everything has arrived.
fn verdict(replay: &Replay, arrivals: &Arrivals) -> Markup {
    match replay.status {
        ReplayStatus::Failed | ReplayStatus::Canceled => job_badge(replay.status),
        _ if arrivals.failed + arrivals.retrying > 0 => {
            Tone::Bad.badge(if arrivals.delivered > 0 { "Partly failing" } else { "Failing" })
        }
        _ if replay.status == ReplayStatus::Running || arrivals.untried > 0 => Tone::Warn.badge("Sending"),
        _ if replay.queued > 0 && arrivals.delivered == replay.queued && replay.retried == 0 => {
            Tone::Good.badge("All delivered")
        }
        _ if replay.counts().matched() == 0 => Tone::Idle.badge("Nothing to send"),
        _ => Tone::Idle.badge("Queued"),
    }
}

fn card(visitor: &Visitor, replay: &Replay, arrivals: &Arrivals) -> Markup {
    let kinds = [
        (arrivals.delivered, Tone::Good, "delivered"),
        (arrivals.retrying, Tone::Warn, "failed, will retry"),
        (arrivals.failed, Tone::Bad, "failed for good"),
        (arrivals.untried, Tone::Idle, "not tried yet"),
    ];
    let (is_running, uncounted) =
        (replay.status == ReplayStatus::Running, replay.queued.saturating_sub(arrivals.counted()));
    // One that is canceled in the middle of a slice has queued more than it has noted.
    let queued = replay.queued.max(arrivals.counted());
    html! {
        section.card {
            div role="status" {
                h2 {
                    a href=(visitor.to(&path_of(&replay.subscription))) { (replay.subscription) } " "
                    (verdict(replay, arrivals))
                }
                p {
                    strong { (number(queued)) } " " (plural(queued, "event"))
                    @if replay.dry_run { " counted" } @else { " queued" } @if is_running { " so far" }
                }
                (tiles(&kinds))
            }
            div {
                @if let Some(next) = counting_on(visitor, replay, arrivals) {
                    p.quiet {
                        "These figures cover the first " (number(arrivals.counted())) ". " a href=(next) { "Count on" }
                    }
                }
                @else if uncounted > 0 && !replay.dry_run {
                    p.quiet {
                        "The log no longer has the other " (number(uncounted))
                        ". Their events' pages say how they ended."
                    }
                }
                @if let Some(error) = &arrivals.last_error { p { "Last error: " (reworded(error)) "." } }
                @if replay.retried > 0 {
                    p {
                        (count(replay.retried, "waiting delivery"))
                        " will be tried as soon as can be. The log says how that goes."
                    }
                }
                @if !replay.not_found.is_empty() {
                    p {
                        (count(replay.not_found.len() as u64, "event"))
                        " could not be resent, being recalled or no longer kept."
                    }
                }
                @if let Some(error) = &replay.error { p.sentence { (error) "." } }
                @if is_running {
                    progress aria-label="Resending" {}
                    p.quiet {
                        "It starts within a minute, and goes on if you leave this page."
                    }
                }
            }
            div.actions {
                a.button href=(visitor.to(&format!("/deliveries?webhook={}", replay.subscription))) { "See the deliveries" }
                @if is_running {
                    (visitor.action(&format!("/replays/{}/cancel", replay.name()), html! {
                        button { "Queue no more" }
                    }))
                }
            }
        }
    }
}

async fn list(visitor: &Visitor) -> Result<Page> {
    let (mut replays, next) = visitor.caller.replays(visitor.fields.cursor().as_ref(), LISTED).await?;
    replays.retain(|replay| !replay.dry_run);
    let budget = visitor.caller.read_budget();
    let mut verdicts = Vec::new();
    for replay in replays.iter().take(JUDGED) {
        if budget.is_spent() {
            break;
        }
        verdicts.push(verdict(replay, &visitor.caller.arrivals(replay, Arrivals::default(), &budget).await?));
    }
    let main = html! {
        h1 { "Resends" }
        @if replays.is_empty() {
            (empty("No resends here", html! {
                p {
                    "When you resend several events at once, you can follow that here for 30 days. Start one on a subscription's page."
                }
            }))
        } @else {
            ul.card.rows {
                @for (index, replay) in replays.iter().enumerate() {
                    li {
                        div {
                            a.name href=(visitor.to(&format!("/replays?id={}", replay.name()))) {
                                (count(replay.counts().matched(), "event")) " to " (replay.subscription)
                            }
                            p.quiet {
                                @match (&replay.selection, &replay.owed) {
                                    (_, Some(_)) => "After an outage",
                                    (Selection::Ids { .. }, _) => "Picked one by one",
                                    (Selection::Range { .. }, _) => "By time",
                                }
                                " · " (visitor.zone.second(replay.id.time()))
                            }
                        }
                        @if let Some(verdict) = verdicts.get(index) { (verdict) }
                        @else if replay.status != ReplayStatus::Done { (job_badge(replay.status)) }
                    }
                }
            }
        }
        (visitor.pager(next, BY_TIME))
    };
    Ok(Section::Resends
        .page("Resends", main)
        .changing(replays.iter().any(|replay| replay.status == ReplayStatus::Running)))
}

pub(super) async fn cancel(visitor: Visitor, Id(id): Id<String>) -> Result<Redirect> {
    let replay = visitor.caller.cancel_replay(&replay_id(&id)?).await?;
    Ok(visitor.go_to(&format!("/replays?id={}", replay.name())))
}
