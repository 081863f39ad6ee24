//! Bulk resends: the list of them, and what has come of one.

use std::collections::BTreeSet;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_api_base::views::replay_id;
use surehook_core::job::replay::{Replay, ReplayStatus};
use surehook_core::job::selection::Selection;
use surehook_service::failure::Failure;
use surehook_service::missing::scan::Missing;
use surehook_service::replay::results::{ReplayResult, ResultDetail};
use surehook_service::{paging, replay};

use crate::account::missing::{count_each, recover_button};
use crate::account::subject::path_of;
use crate::shell::page::{Page, Section};
use crate::shell::parts::{BY_TIME, Tone, count, empty, job_badge, missing_words, number, plural, tiles};
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::{Id, Visitor};

const LISTED: usize = 25;
const COUNT_UNITS: u64 = 1500;

/// A resend, and how its deliveries stand.
struct Resend {
    replay: Replay,
    result: ReplayResult,
}

impl Resend {
    async fn of_each(visitor: &Visitor, replays: Vec<Replay>, detail: ResultDetail) -> Result<Vec<Self>> {
        let (budget, mut all) = (replay::results::page_budget(&visitor.caller), Vec::new());
        for replay in replays {
            all.push(Self { result: replay::results::read(&visitor.caller, &replay, detail, &budget).await?, replay });
        }
        Ok(all)
    }

    fn is_sending(&self) -> bool {
        self.replay.status == ReplayStatus::Running || self.result.arrivals.untried > 0
    }

    /// Whether a further look gets further, since what has ended is not read again.
    fn is_being_counted(&self) -> bool {
        self.result.is_cut_short && self.result.arrivals.waiting() == 0
    }

    /// Its deliveries of which the result says nothing.
    fn uncounted(&self) -> u64 {
        self.replay.counts().matched().saturating_sub(self.result.arrivals.total())
    }

    /// Green only once everything has arrived.
    fn verdict(&self) -> Markup {
        let arrivals = self.result.arrivals;
        let partly = |some: &'static str, all: &'static str| if arrivals.delivered > 0 { some } else { all };
        match self.replay.status {
            ReplayStatus::Failed | ReplayStatus::Canceled => job_badge(self.replay.status),
            _ if arrivals.retrying > 0 => Tone::Bad.badge(partly("Partly failing", "Failing")),
            _ if arrivals.failed > 0 => Tone::Bad.badge(partly("Partly failed", "Failed")),
            _ if self.is_sending() => Tone::Warn.badge("Sending"),
            _ if self.result.is_cut_short => Tone::Idle.badge("Still counting"),
            _ if arrivals.canceled > 0 => Tone::Idle.badge(partly("Partly canceled", "Canceled")),
            _ if self.uncounted() > 0 => job_badge(self.replay.status),
            _ if arrivals.delivered > 0 => Tone::Good.badge("All delivered"),
            _ => Tone::Idle.badge("Nothing to send"),
        }
    }
}

pub(crate) async fn show(visitor: Visitor) -> Result<Page> {
    if !visitor.fields.has("id") {
        return list(&visitor).await;
    }
    let ids = BTreeSet::from_iter(visitor.fields.all("id"));
    let mut replays = Vec::new();
    for id in ids.iter().take(LISTED) {
        replays.push(replay::get(&visitor.caller, &replay_id(id)?).await?);
    }
    let all = Resend::of_each(&visitor, replays, ResultDetail::Figures).await?;
    let left_out = match &all[..] {
        [one] if !one.is_sending() && !one.result.is_cut_short => still_lacking(&visitor, &one.replay).await?,
        _ => html! {},
    };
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
            @for resend in &all { (card(&visitor, resend)) }
            (left_out)
            @if ids.len() > LISTED {
                p { "The others are among " a href=(visitor.to("/replays")) { "your resends" } "." }
            }
        }
    };
    let is_changing = |one: &Resend| one.is_sending() || one.result.arrivals.retrying > 0 || one.is_being_counted();
    Ok(Section::Resends.page("Resending", main).changing(all.iter().any(is_changing)))
}

/// A resend that has delivered all of its own may have left others out.
async fn still_lacking(visitor: &Visitor, replay: &Replay) -> Result<Markup> {
    let subscription = match visitor.caller.subscription(&replay.subscription).await {
        Ok(found) if found.uid == replay.uid => found,
        Ok(_) | Err(Failure::NoSubscription(_)) => return Ok(html! {}),
        Err(failure) => return Err(failure.into()),
    };
    let missing = count_each(visitor, &[&subscription], COUNT_UNITS).await?[&subscription.uid];
    Ok(html! {
        @if missing != Missing::NONE {
            section.notice.warn aria-label="What is missing" {
                div { strong { (missing_words(missing)) } p { "That is how " (subscription.id) " stands now." } }
                (recover_button(visitor, &subscription, missing))
            }
        }
    })
}

fn card(visitor: &Visitor, resend: &Resend) -> Markup {
    let Resend { replay, result: ReplayResult { arrivals, last_error, is_cut_short } } = resend;
    let mut kinds = vec![
        (arrivals.delivered, Tone::Good, "delivered"),
        (arrivals.retrying, Tone::Warn, "failed, will retry"),
        (arrivals.failed, Tone::Bad, "failed for good"),
        (arrivals.untried, Tone::Idle, "not tried yet"),
    ];
    kinds.extend((arrivals.canceled > 0).then_some((arrivals.canceled, Tone::Idle, "canceled")));
    let is_running = replay.status == ReplayStatus::Running;
    // One that is canceled in the middle of a slice has sent more than it has noted.
    let sent = replay.counts().matched().max(arrivals.total());
    html! {
        section.card {
            div role="status" {
                h2 {
                    a href=(visitor.to(&path_of(&replay.subscription))) { (replay.subscription) } " " (resend.verdict())
                }
                p {
                    strong { (number(sent)) } " " (plural(sent, "event"))
                    @if replay.dry_run { " counted" } @else { " queued" } @if is_running { " so far" }
                    @if replay.retried > 0 { ", of which " (number(replay.retried)) " had been waiting for a retry" }
                }
                (tiles(&kinds))
            }
            div {
                @if *is_cut_short {
                    p.quiet { "These figures cover the first " (number(arrivals.total())) " so far." }
                } @else if resend.uncounted() > 0 && !replay.dry_run {
                    p.quiet { "The log no longer tells how the other " (number(resend.uncounted())) " ended." }
                }
                @if let Some(error) = last_error { p { "Last error: " (reworded(error)) "." } }
                @if !replay.not_found.is_empty() {
                    p {
                        (count(replay.not_found.len() as u64, "event"))
                        " could not be resent, being recalled or no longer kept."
                    }
                }
                @if let Some(error) = &replay.error { p.sentence { (error) "." } }
                @if is_running {
                    progress aria-label="Resending" {}
                    p.quiet { "It starts within a minute, and goes on if you leave this page." }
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
    let paging::Page { items: mut replays, next } =
        replay::list(&visitor.caller, visitor.fields.cursor().as_ref(), LISTED).await?;
    replays.retain(|replay| !replay.dry_run);
    let all = Resend::of_each(visitor, replays, ResultDetail::Verdict).await?;
    let main = html! {
        h1 { "Resends" }
        @if all.is_empty() {
            (empty("No resends here", html! {
                p {
                    "When you resend several events at once, you can follow that here for 30 days. Start one on a subscription's page."
                }
            }))
        } @else {
            ul.card.rows {
                @for resend @ Resend { replay, .. } in &all {
                    li {
                        div {
                            a.name href=(visitor.to(&format!("/replays?id={}", replay.name()))) {
                                (count(replay.counts().matched(), "event")) " to " (replay.subscription)
                            }
                            p.quiet {
                                @match &replay.selection {
                                    _ if replay.recovers => "All that was missing",
                                    Selection::Ids { .. } => "Picked one by one",
                                    Selection::Range { .. } => "By time",
                                }
                                " · " (visitor.zone.second(replay.id.time()))
                            }
                        }
                        (resend.verdict())
                    }
                }
            }
        }
        (visitor.pager(next, BY_TIME))
    };
    let is_changing = all.iter().any(|one| one.is_sending() || one.is_being_counted());
    Ok(Section::Resends.page("Resends", main).changing(is_changing))
}

pub(crate) async fn cancel(visitor: Visitor, Id(id): Id<String>) -> Result<Redirect> {
    let replay = replay::cancel(&visitor.caller, &replay_id(&id)?).await?;
    Ok(visitor.go_to(&format!("/replays?id={}", replay.name())))
}
