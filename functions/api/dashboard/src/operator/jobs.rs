//! The operator's jobs: their list, their progress, and doing what a dry run has counted.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_api_base::views::job_id;
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::job::replay::ReplayStatus;
use surehook_core::job::replay_for_all::ReplayForAll;
use surehook_core::job::selection::Selection;
use surehook_core::recall::sample::{AccountSample, Sample};
use surehook_core::recall::{Recall, RecalledEvents};
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::EventId;
use surehook_core::value::time::Time;
use surehook_service::operator_job;

use crate::shell::form::Form;
use crate::shell::page::{Page, Section};
use crate::shell::parts::{BY_TIME, Tone, count, empty, job_badge, number};
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Operator};

const LISTED: usize = 25;
const SHOWN_IDS: usize = 20;

/// What it does, and what it has then done.
fn verbs(job: &OperatorJob) -> (&'static str, &'static str) {
    match &job.work {
        OperatorWork::Replay(_) => ("Resend", "queued"),
        OperatorWork::Recall(recall) if recall.erase => ("Erase", "erased"),
        OperatorWork::Recall(_) => ("Recall", "recalled"),
    }
}

pub(crate) fn title(job: &OperatorJob) -> String {
    let whose = match job.accounts.only.as_deref() {
        None => "every account".into(),
        Some([one]) => one.to_string(),
        Some(all) => count(all.len() as u64, "account"),
    };
    format!("{} for {whose}{}", verbs(job).0, if job.dry_run { " (dry run)" } else { "" })
}

fn result(job: &OperatorJob) -> String {
    let so_far = if job.status == ReplayStatus::Running { " so far" } else { "" };
    format!("{} {}{so_far}", count(job.matched(), "event"), if job.dry_run { "counted" } else { verbs(job).1 })
}

pub(crate) async fn list(operator: Operator) -> Result<Page> {
    let jobs = operator_job::list(&operator.cx, operator.fields.cursor().as_ref(), LISTED + 1).await?;
    let main = html! {
        div.heading {
            h1 { "Jobs" }
            div.actions {
                (operator.leads_to("/replays", "", "Resend for accounts…"))
                (operator.leads_to("/recalls", "", "Recall events…"))
            }
        }
        @if jobs.is_empty() {
            (empty("No jobs", html! { p { "Your recalls and your resends across accounts show here for 30 days." } }))
        } @else {
            ul.card.rows {
                @for job in jobs.iter().take(LISTED) {
                    li {
                        div {
                            a.name href=(operator.to(&format!("/jobs/{}", job.name()))) { (title(job)) }
                            p.quiet { (result(job)) " · " (operator.zone.second(job.id.time())) }
                        }
                        (job_badge(job.status))
                    }
                }
            }
        }
        (operator.pager(jobs.get(LISTED).map(|_| &jobs[LISTED - 1].id), BY_TIME))
    };
    Ok(Section::Jobs.page("Jobs", main).changing(jobs.iter().any(|job| job.status == ReplayStatus::Running)))
}

fn some_of(ids: &[EventId]) -> Markup {
    html! {
        @for id in ids.iter().take(SHOWN_IDS) { code.chip { (id) } } @if ids.len() > SHOWN_IDS {
            "and " (ids.len() - SHOWN_IDS) " more"
        }
    }
}

fn published(operator: &Operator, job: &OperatorJob, since: Time, until: Time) -> Markup {
    // Up to format 3, a recall moved its start there for its last look.
    let has_lost_start = matches!(job.work, OperatorWork::Recall(_)) && since == job.settled_until();
    html! {
        @if since == Time::MIN { "from the beginning to " } @else if has_lost_start { "up to " }
        @else { "from " (operator.zone.second(since)) " to " }
        (operator.zone.second(until))
    }
}

fn range_of(job: &OperatorJob) -> Option<(Time, Time)> {
    match &job.work {
        OperatorWork::Recall(Recall { events: RecalledEvents::Range(range), .. }) => Some((range.since, range.until)),
        OperatorWork::Replay(ReplayForAll { selection: Selection::Range { since, until, .. }, .. }) => {
            Some((*since, *until))
        }
        _ => None,
    }
}

fn sample(operator: &Operator, Sample { accounts, account_count, .. }: &Sample) -> Markup {
    html! {
        section.card.flush {
            div.heading { h2 { "Some of them, in " (count(*account_count, "account")) } }
            ul.rows {
                @for AccountSample { account, matched, events } in accounts {
                    @let here = operator.to(&format!("/accounts/{account}"));
                    li { div {
                        a.name href=(here) { (account) } span.quiet { " · " (count(*matched, "event")) }
                        @for (index, event) in events.iter().enumerate() {
                            p.quiet {
                                (operator.zone.second(event.at)) " · "
                                a href={ (here) "/events/" (event.id) } { (event.kind) } " " code { (event.id) }
                                @if *matched > 1 && index + 1 == events.len() { " · the latest" }
                            }
                        }
                    } }
                }
            }
        }
    }
}

/// The subscriptions that a resend does not reach.
fn left_out(operator: &Operator, job: &OperatorJob, all: &ReplayForAll) -> Markup {
    html! {
        @if all.left_off + all.left_paused > 0 {
            div.notice.warn {
                div {
                    strong { "It leaves out " (count(all.left_off + all.left_paused, "subscription")) }
                    p { (number(all.left_off)) " turned off for failing, and " (number(all.left_paused)) " paused by their owners." }
                }
                @if all.left_off > 0 && job.status != ReplayStatus::Running {
                    (operator.action(&format!("/jobs/{}/turn-on", job.name()), html! {
                        button { "Turn on " (count(all.left_off, "subscription")) " and count again" }
                    }))
                }
            }
        }
    }
}

fn facts(operator: &Operator, job: &OperatorJob) -> Markup {
    let range = |since, until, kind: &Option<TypePattern>| {
        html! {
            dt { "Published" } dd.sentence { (published(operator, job, since, until)) }
            @if let Some(kind) = kind { dt { "Event type" } dd { code { (kind) } } }
        }
    };
    html! {
        dl {
            @match &job.work {
                OperatorWork::Recall(recall) => {
                    @match &recall.events {
                        RecalledEvents::Range(own) => (range(own.since, own.until, &own.kind)),
                        RecalledEvents::Ids { ids, .. } => { dt { "Events" } dd { (some_of(ids)) } },
                    }
                    @if let Some(tag) = job.tag() { dt { "Tag" } dd { code { (tag) } } }
                    @else if job.can_be_confirmed() && !job.went_by(None) {
                        dt { "Tag" } dd { "It went by one, which is not kept." }
                    }
                    @if !recall.not_found.is_empty() { dt { "Not found" } dd { (some_of(&recall.not_found)) } }
                }
                OperatorWork::Replay(all) => {
                    @match &all.selection {
                        Selection::Range { since, until, kind, include, .. } => {
                            (range(*since, *until, kind))
                            dt { "Which" } dd { @for result in include { span.chip { (format!("{result:?}")) } } }
                        }
                        Selection::Ids { ids, .. } => { dt { "Events" } dd { (some_of(ids)) } },
                    }
                    dt { "Subscriptions" }
                    dd {
                        (number(all.started - all.running.len() as u64)) " of " (number(all.started)) " are through"
                        @if all.stopped > 0 {
                            ", and " (number(all.stopped)) " of those were turned off or deleted first"
                        }
                    }
                }
            }
            @if let Some(after) = job.accounts.after.as_ref().filter(|_| job.status == ReplayStatus::Running) {
                dt { "Accounts" } dd { "Has got past " (after) }
            }
            dt { "Started" } dd { (operator.zone.second(job.id.time())) }
        }
    }
}

pub(crate) async fn show(operator: Operator, Id(id): Id<String>) -> Result<Page> {
    let job = operator_job::get(&operator.cx, &job_id(&id)?).await?;
    let (is_running, is_recall) = (job.status == ReplayStatus::Running, matches!(job.work, OperatorWork::Recall(_)));
    // A call that died can have named the real job, and not have stored it.
    let real = match &job.confirmed_as {
        Some(id) => operator_job::get(&operator.cx, id).await.ok(),
        None => None,
    };
    let main = html! {
        (operator.under("/jobs", "Jobs"))
        h1 { (title(&job)) " " (job_badge(job.status)) }
        div.narrow {
            @if let Ok(amount) = operator.fields.text("turnedOn").parse() {
                (Tone::Good.told(html! { "On again: " (count(amount, "subscription")) "." }))
            }
            section.card { (facts(&operator, &job)) }
            @if let OperatorWork::Replay(all) = &job.work { (left_out(&operator, &job, all)) }
            section.card {
                strong.figure role="status" { (result(&job)) }
                div {
                    @if is_running {
                        progress aria-label="Running" {}
                        p.quiet {
                            "It starts within a minute, and goes on if you leave this page."
                        }
                    }
                    @else if let Some(real) = &real {
                        p {
                            "It has been " a href=(operator.to(&format!("/jobs/{}", real.name()))) { "done for real" }
                            " since."
                        }
                    }
                    @else if job.dry_run { p { "Nothing has been changed." } }
                    @else if !is_recall {
                        p {
                            "An endpoint that refuses them shows under " a href=(operator.to("")) { "who is failing" }
                            "."
                        }
                    }
                }
                @if is_running {
                    (operator.action(&format!("/jobs/{}/cancel", job.name()), html! { button { "Stop this job" } }))
                }
                @if job.can_be_confirmed() && job.matched() > 0 && real.is_none() { (offer(&operator, &job)) }
            }
            @if let OperatorWork::Recall(recall) = &job.work { @if !recall.sample.is_empty() { (sample(&operator, &recall.sample)) } }
        }
    };
    Ok(Section::Jobs.page(&title(&job), main).changing(is_running))
}

/// A dry run forgets its tag. The address that its form led to has that, and otherwise it must be typed again.
fn offer(operator: &Operator, job: &OperatorJob) -> Markup {
    let is_recall = matches!(job.work, OperatorWork::Recall(_));
    let tag = Form::new(&operator.fields, &[]).text("tag", "Tag", "The one that this dry run went by.");
    operator.action(
        &format!("/jobs/{}/confirm", job.name()),
        html! {
            @if let Some((since, until)) = range_of(job) {
                p.question {
                    "This takes what was published " (published(operator, job, since, until)) ", and nothing later."
                }
            }
            @if !job.went_by(None) { (tag) }
            button class=(if is_recall { "danger" } else { "primary" }) {
                (verbs(job).0) " " (count(job.matched(), "event"))
            }
            @if is_recall { span.quiet { " This cannot be undone." } }
        },
    )
}

pub(crate) async fn confirm(operator: Operator, Id(id): Id<String>) -> Result<Redirect> {
    let job = operator_job::start_for_real(&operator.cx, &job_id(&id)?, operator.fields.parsed("tag")?).await?;
    Ok(operator.go_to(&format!("/jobs/{}", job.name())))
}

pub(crate) async fn cancel(operator: Operator, Id(id): Id<String>) -> Result<Redirect> {
    Ok(operator.go_to(&format!("/jobs/{}", operator_job::cancel(&operator.cx, &job_id(&id)?).await?.name())))
}
