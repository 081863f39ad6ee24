//! Bulk resends: the list of them, and the results of each.

use std::collections::BTreeSet;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_api_base::views::replay_id;
use surehook_core::job::replay::{JobStatus, Replay};
use surehook_core::job::selection::Selection;
use surehook_service::failure::Failure;
use surehook_service::replay::results::{ReplayResult, ResultDetail};
use surehook_service::{paging, replay};

use crate::account::missing::{count_each, missing_notice};
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{BY_TIME, Tone, count, empty_card, job_badge, number, plural, tiles};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::{Id, Visitor};

const PAGE_SIZE: usize = 25;
/// The read units that counting the missing events may spend.
const MISSING_COUNT_UNITS: u64 = 1500;

/// A bulk replay, with what has become of its deliveries.
struct Resend {
    replay: Replay,
    result: ReplayResult,
}

impl Resend {
    /// Reads the result of each replay, within one budget for the whole page.
    async fn load_all(visitor: &Visitor, replays: Vec<Replay>, detail: ResultDetail) -> Result<Vec<Self>> {
        let budget = replay::results::page_budget(&visitor.caller);
        let mut resends = Vec::new();
        for replay in replays {
            let result = replay::results::read(&visitor.caller, &replay, detail, &budget).await?;
            resends.push(Self { replay, result });
        }
        Ok(resends)
    }

    fn is_sending(&self) -> bool {
        self.replay.status == JobStatus::Running || self.result.arrivals.untried > 0
    }

    /// Whether the count is incomplete, and loading the page again gets further. Deliveries that have ended are not
    /// read a second time.
    fn is_being_counted(&self) -> bool {
        self.result.is_cut_short && self.result.arrivals.waiting() == 0
    }

    /// Returns how many of the replay's deliveries its result does not cover.
    fn uncounted(&self) -> u64 {
        self.replay.counts().queued_or_retried().saturating_sub(self.result.arrivals.total())
    }

    /// Renders the badge that sums the resend up. The badge is green only once everything has arrived.
    fn verdict(&self) -> Markup {
        let arrivals = self.result.arrivals;
        let partly = |if_some_arrived: &'static str, if_none_arrived: &'static str| {
            if arrivals.delivered > 0 { if_some_arrived } else { if_none_arrived }
        };
        match self.replay.status {
            JobStatus::Failed | JobStatus::Canceled => job_badge(self.replay.status),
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

/// Shows the resends that the fields `id` name, or without any the list of all resends.
pub(crate) async fn show(visitor: Visitor) -> Result<HtmlPage> {
    if !visitor.fields.has("id") {
        return list(&visitor).await;
    }

    let ids = BTreeSet::from_iter(visitor.fields.all("id"));
    let mut replays = Vec::new();
    for id in ids.iter().take(PAGE_SIZE) {
        replays.push(replay::get(&visitor.caller, &replay_id(id)?).await?);
    }
    let resends = Resend::load_all(&visitor, replays, ResultDetail::Counts).await?;
    let still_missing = match &resends[..] {
        [resend] if !resend.is_sending() && !resend.result.is_cut_short => {
            still_missing(&visitor, &resend.replay).await?
        }
        _ => html! {},
    };

    let retried = visitor.fields.text("retried").parse().unwrap_or(0);
    let main = html! {
        (visitor.back_link("/replays", "Resends"))
        h1 { "Resending" }
        div.narrow {
            @if visitor.fields.has("partly") {
                p.notice.warn role="alert" {
                    "Only the subscriptions below were started, because of an hourly limit. Select the others' \
                        deliveries again later."
                }
            }
            @if retried > 0 {
                (Tone::Idle.notice(html! {
                    "Besides these, " (count(retried, "waiting delivery")) " will be tried as soon as can be."
                }))
            }
            @for resend in &resends { (card(&visitor, resend)) }
            (still_missing)
            @if ids.len() > PAGE_SIZE {
                p { "The others are among " a href=(visitor.url("/replays")) { "your resends" } "." }
            }
        }
    };
    let is_changing =
        |resend: &Resend| resend.is_sending() || resend.result.arrivals.retrying > 0 || resend.is_being_counted();
    Ok(Tab::Resends.page("Resending", main).changing(resends.iter().any(is_changing)))
}

/// Renders what the replay's subscription is still missing. A resend whose deliveries have all arrived may have left
/// other events out.
async fn still_missing(visitor: &Visitor, replay: &Replay) -> Result<Markup> {
    let subscription = match visitor.caller.subscription(&replay.subscription).await {
        Ok(found) if found.uid == replay.subscription_uid => found,
        Ok(_) | Err(Failure::NoSubscription(_)) => return Ok(html! {}),
        Err(failure) => return Err(failure.into()),
    };
    let missing = count_each(visitor, &[&subscription], MISSING_COUNT_UNITS).await?[&subscription.uid];
    let explanation = format!("That is how {} stands now.", subscription.id);
    Ok(missing_notice(visitor, &subscription, missing, &explanation))
}

fn card(visitor: &Visitor, resend: &Resend) -> Markup {
    let Resend { replay, result: ReplayResult { arrivals, last_error, is_cut_short } } = resend;
    let mut counts = vec![
        (arrivals.delivered, Tone::Good, "delivered"),
        (arrivals.retrying, Tone::Warn, "failed, will retry"),
        (arrivals.failed, Tone::Bad, "failed for good"),
        (arrivals.untried, Tone::Idle, "not tried yet"),
    ];
    if arrivals.canceled > 0 {
        counts.push((arrivals.canceled, Tone::Idle, "canceled"));
    }
    let is_running = replay.status == JobStatus::Running;
    // A replay that is canceled in the middle of a slice has sent more than it has recorded.
    let sent = replay.counts().queued_or_retried().max(arrivals.total());
    html! {
        section.card {
            div role="status" {
                h2 {
                    a href=(visitor.url(&subscription_path(&replay.subscription))) { (replay.subscription) } " "
                    (resend.verdict())
                }
                p {
                    strong { (number(sent)) } " " (plural(sent, "event"))
                    @if replay.dry_run { " counted" } @else { " queued" } @if is_running { " so far" }
                    @if replay.retried > 0 { ", of which " (number(replay.retried)) " had been waiting for a retry" }
                }
                (tiles(&counts))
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
                a.button href=(visitor.url(&format!("/deliveries?webhook={}", replay.subscription))) {
                    "See the deliveries"
                }
                @if is_running {
                    (visitor.action(&format!("/replays/{}/cancel", replay.name()), html! {
                        button { "Queue no more" }
                    }))
                }
            }
        }
    }
}

async fn list(visitor: &Visitor) -> Result<HtmlPage> {
    let paging::ListPage { items: mut replays, next } =
        replay::list(&visitor.caller, visitor.fields.cursor().as_ref(), PAGE_SIZE).await?;
    replays.retain(|replay| !replay.dry_run);
    let resends = Resend::load_all(visitor, replays, ResultDetail::StatusOnly).await?;
    let main = html! {
        h1 { "Resends" }
        @if resends.is_empty() {
            (empty_card("No resends here", html! {
                p {
                    "When you resend several events at once, you can follow that here for 30 days. Start one on a \
                        subscription's page."
                }
            }))
        } @else {
            ul.card.rows {
                @for resend @ Resend { replay, .. } in &resends {
                    li {
                        div {
                            a.name href=(visitor.url(&format!("/replays?id={}", replay.name()))) {
                                (count(replay.counts().queued_or_retried(), "event")) " to " (replay.subscription)
                            }
                            p.quiet {
                                @match &replay.selection {
                                    _ if replay.is_recovery => "All that was missing",
                                    Selection::Ids { .. } => "Picked one by one",
                                    Selection::Range { .. } => "By time",
                                }
                                " · " (visitor.zone.to_second(replay.id.time()))
                            }
                        }
                        (resend.verdict())
                    }
                }
            }
        }
        (visitor.pager(next, BY_TIME))
    };
    let is_changing = resends.iter().any(|resend| resend.is_sending() || resend.is_being_counted());
    Ok(Tab::Resends.page("Resends", main).changing(is_changing))
}

pub(crate) async fn cancel(visitor: Visitor, Id(id): Id<String>) -> Result<Redirect> {
    let replay = replay::cancel(&visitor.caller, &replay_id(&id)?).await?;
    Ok(visitor.redirect(&format!("/replays?id={}", replay.name())))
}
