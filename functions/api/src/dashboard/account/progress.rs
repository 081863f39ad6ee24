//! Bulk resends: the list of them, and what has come of one.

use axum::response::Redirect;
use futures::future::try_join_all;
use maud::{Markup, html};
use surehook_core::replay::{Replay, ReplayStatus, Selection};
use surehook_service::outcomes::Arrivals;

use super::subscriptions::path_of;
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::{BY_NAME, BY_TIME, Tone, count, empty, job_badge, number, plural};
use crate::dashboard::shell::refusal::{Result, reworded};
use crate::dashboard::shell::session::{Id, Visitor};
use crate::views::replay_id;

const LISTED: usize = 25;
/// A selection makes one for each of its subscriptions.
const MAX_WATCHED: usize = super::selection::MAX_SELECTED;

pub(super) async fn show(visitor: Visitor) -> Result<Page> {
    if !visitor.fields.has("id") {
        return list(&visitor).await;
    }
    let read = async |id: &str| {
        let replay = visitor.caller.replay(&replay_id(id)?).await?;
        Result::<_>::Ok((visitor.caller.arrivals(&replay, visitor.fields.cursor()).await?, replay))
    };
    let all = try_join_all(visitor.fields.all("id").take(MAX_WATCHED).map(read).collect::<Vec<_>>()).await?;
    let retried = visitor.fields.text("retried").parse().unwrap_or(0);
    let main = html! {
        (visitor.under("/replays", "Resends"))
        h1 { "Resending" }
        div.narrow {
            @if visitor.fields.has("partly") {
                p.notice.warn role="alert" { "Only the subscriptions below were started, because of an hourly limit. Select the others' deliveries again later." }
            }
            @if retried > 0 { (Tone::Idle.told(html! { "Besides these, " (count(retried, "waiting delivery")) " got a retry now." })) }
            @for (arrivals, replay) in &all { (card(&visitor, replay, arrivals, all.len() == 1)) }
        }
    };
    let is_changing = |(arrivals, replay): &(Arrivals, Replay)| {
        replay.status == ReplayStatus::Running || arrivals.untried + arrivals.retrying > 0
    };
    Ok(Section::Resends.page("Resending", main).changing(all.iter().any(is_changing)))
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

fn card(visitor: &Visitor, replay: &Replay, arrivals: &Arrivals, is_alone: bool) -> Markup {
    let tiles = [
        (arrivals.delivered, Tone::Good, "delivered"),
        (arrivals.retrying, Tone::Warn, "failed, will retry"),
        (arrivals.failed, Tone::Bad, "failed for good"),
        (arrivals.untried, Tone::Idle, "not tried yet"),
    ];
    let (is_running, uncounted) =
        (replay.status == ReplayStatus::Running, replay.queued.saturating_sub(arrivals.counted()));
    let is_a_part = arrivals.next.is_some() || visitor.fields.has("cursor");
    html! {
        section.card {
            div role="status" {
                h2 { a href=(visitor.to(&path_of(&replay.subscription))) { (replay.subscription) } " " (verdict(replay, arrivals)) }
                p { strong { (number(replay.queued)) } " " (plural(replay.queued, "event")) @if replay.dry_run { " counted" } @else { " queued" } @if is_running { " so far" } }
                ul.tiles {
                    @for (amount, tone, words) in tiles { li class=(if amount > 0 { tone } else { Tone::Idle }) { span.figure { (number(amount)) } " " (words) } }
                }
            }
            div {
                @if is_a_part { p.quiet { "These figures cover " (number(arrivals.counted())) " of them." } }
                @else if uncounted > 0 && !replay.dry_run { p.quiet { "The log no longer has the other " (number(uncounted)) ". Their events' pages say how they ended." } }
                @if let Some(error) = &arrivals.last_error { p { "Last error: " (reworded(error)) "." } }
                @if replay.retried > 0 { p { (count(replay.retried, "waiting delivery")) " got a retry now. The log says how that went." } }
                @if !replay.not_found.is_empty() { p { (count(replay.not_found.len() as u64, "event")) " could not be resent, being recalled or no longer kept." } }
                @if let Some(error) = &replay.error { p.sentence { (error) "." } }
                @if is_running { progress aria-label="Resending" {} p.quiet { "It starts within a minute, and goes on if you leave this page." } }
            }
            div.actions {
                a.button href=(visitor.to(&format!("/deliveries?webhook={}", replay.subscription))) { "See the deliveries" }
                @if is_running { (visitor.action(&format!("/replays/{}/cancel", replay.name()), html! { button { "Queue no more" } })) }
            }
        }
        @if is_alone { (visitor.pager(arrivals.next.as_ref(), BY_NAME)) }
    }
}

async fn list(visitor: &Visitor) -> Result<Page> {
    let (mut replays, next) = visitor.caller.replays(visitor.fields.cursor().as_ref(), LISTED).await?;
    replays.retain(|replay| !replay.dry_run);
    let main = html! {
        h1 { "Resends" }
        @if replays.is_empty() {
            (empty("No resends here", html! { p { "When you resend several events at once, you can follow that here for 30 days. Start one on a subscription's page." } }))
        } @else {
            ul.card.rows {
                @for replay in &replays {
                    li {
                        div {
                            a.name href=(visitor.to(&format!("/replays?id={}", replay.name()))) { (count(replay.counts().matched(), "event")) " to " (replay.subscription) }
                            p.quiet {
                                @match (&replay.selection, replay.owed) {
                                    (_, Some(_)) => "After an outage",
                                    (Selection::Ids { .. }, _) => "Picked one by one",
                                    (Selection::Range { .. }, _) => "By time",
                                }
                                " · " (visitor.zone.second(replay.id.time()))
                            }
                        }
                        @if replay.status == ReplayStatus::Done { (Tone::Idle.badge("Queued")) } @else { (job_badge(replay.status)) }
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
