//! The operator's jobs: their list, their progress, and doing for real what a dry run has counted.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_api_base::views::job_id;
use surehook_core::job::operator_job::{OperatorJob, OperatorWork};
use surehook_core::job::replay::JobStatus;
use surehook_core::job::replay_for_all::ReplayForAll;
use surehook_core::job::selection::Selection;
use surehook_core::recall::sample::{AccountSample, Sample};
use surehook_core::recall::{Recall, RecalledEvents};
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::EventId;
use surehook_core::value::time::Time;
use surehook_service::operator_job;

use crate::shell::form::FormView;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{BY_TIME, Tone, count, empty_card, job_badge, number};
use crate::shell::paths::account_path;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Operator};

const PAGE_SIZE: usize = 25;
const SHOWN_IDS: usize = 20;

/// The words for what a job does.
struct JobVerbs {
    /// Such as "Recall".
    imperative: &'static str,
    /// Such as "recalled".
    participle: &'static str,
}

fn verbs(job: &OperatorJob) -> JobVerbs {
    let (imperative, participle) = match &job.work {
        OperatorWork::Replay(_) => ("Resend", "queued"),
        OperatorWork::Recall(recall) if recall.erase => ("Erase", "erased"),
        OperatorWork::Recall(_) => ("Recall", "recalled"),
    };
    JobVerbs { imperative, participle }
}

pub(crate) fn title(job: &OperatorJob) -> String {
    let accounts = match job.accounts.only.as_deref() {
        None => "every account".into(),
        Some([account]) => account.to_string(),
        Some(accounts) => count(accounts.len() as u64, "account"),
    };
    format!("{} for {accounts}{}", verbs(job).imperative, if job.dry_run { " (dry run)" } else { "" })
}

/// Returns what the job has done, such as "40 events recalled so far".
fn progress_words(job: &OperatorJob) -> String {
    let so_far = if job.status == JobStatus::Running { " so far" } else { "" };
    format!("{} {}{so_far}", count(job.matched(), "event"), if job.dry_run { "counted" } else { verbs(job).participle })
}

pub(crate) async fn list(operator: Operator) -> Result<HtmlPage> {
    let jobs = operator_job::list(&operator.cx, operator.fields.cursor().as_ref(), PAGE_SIZE + 1).await?;
    let last_listed = if jobs.len() > PAGE_SIZE { Some(&jobs[PAGE_SIZE - 1].id) } else { None };
    let main = html! {
        div.heading {
            h1 { "Jobs" }
            div.actions {
                (operator.action_link("/replays", "", "Resend for accounts…"))
                (operator.action_link("/recalls", "", "Recall events…"))
            }
        }
        @if jobs.is_empty() {
            (empty_card("No jobs", html! {
                p { "Your recalls and your resends across accounts show here for 30 days." }
            }))
        } @else {
            ul.card.rows {
                @for job in jobs.iter().take(PAGE_SIZE) {
                    li {
                        div {
                            a.name href=(operator.url(&format!("/jobs/{}", job.name()))) { (title(job)) }
                            p.quiet { (progress_words(job)) " · " (operator.zone.to_second(job.id.time())) }
                        }
                        (job_badge(job.status))
                    }
                }
            }
        }
        (operator.pager(last_listed, BY_TIME))
    };
    Ok(Tab::Jobs.page("Jobs", main).changing(jobs.iter().any(|job| job.status == JobStatus::Running)))
}

/// Renders the first few of `ids`, and how many more there are.
fn id_chips(ids: &[EventId]) -> Markup {
    html! {
        @for id in ids.iter().take(SHOWN_IDS) { code.chip { (id) } }
        @if ids.len() > SHOWN_IDS { "and " (ids.len() - SHOWN_IDS) " more" }
    }
}

/// Renders the range of publishing times that the job covers.
fn published_range(operator: &Operator, job: &OperatorJob, since: Time, until: Time) -> Markup {
    // Up to format 3, a recall overwrote its start with `settled_until` for its last pass, so the real start is lost.
    let has_lost_start = matches!(job.work, OperatorWork::Recall(_)) && since == job.settled_until();
    html! {
        @if since == Time::MIN { "from the beginning to " } @else if has_lost_start { "up to " }
        @else { "from " (operator.zone.to_second(since)) " to " }
        (operator.zone.to_second(until))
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

/// Renders some of the events that a recall matches, by account.
fn sample(operator: &Operator, Sample { accounts, account_count, .. }: &Sample) -> Markup {
    html! {
        section.card.flush {
            div.heading { h2 { "Some of them, in " (count(*account_count, "account")) } }
            ul.rows {
                @for AccountSample { account, matched, events } in accounts {
                    @let account_url = operator.url(&account_path(account));
                    li { div {
                        a.name href=(account_url) { (account) } span.quiet { " · " (count(*matched, "event")) }
                        @for (index, event) in events.iter().enumerate() {
                            p.quiet {
                                (operator.zone.to_second(event.at)) " · "
                                a href={ (account_url) "/events/" (event.id) } { (event.kind) } " " code { (event.id) }
                                @if *matched > 1 && index + 1 == events.len() { " · the latest" }
                            }
                        }
                    } }
                }
            }
        }
    }
}

/// Renders the notice about the subscriptions that a resend leaves out, because they are off or paused.
fn left_out_notice(operator: &Operator, job: &OperatorJob, replay: &ReplayForAll) -> Markup {
    html! {
        @if replay.skipped_disabled + replay.skipped_paused > 0 {
            div.notice.warn {
                div {
                    strong { "It leaves out " (count(replay.skipped_disabled + replay.skipped_paused, "subscription")) }
                    p {
                        (number(replay.skipped_disabled)) " turned off for failing, and " (number(replay.skipped_paused))
                        " paused by their owners."
                    }
                }
                @if replay.skipped_disabled > 0 && job.status != JobStatus::Running {
                    (operator.action(&format!("/jobs/{}/turn-on", job.name()), html! {
                        button { "Turn on " (count(replay.skipped_disabled, "subscription")) " and count again" }
                    }))
                }
            }
        }
    }
}

/// Renders what the job selects, and how far it has got.
fn facts(operator: &Operator, job: &OperatorJob) -> Markup {
    let range = |since, until, kind: &Option<TypePattern>| {
        html! {
            dt { "Published" } dd.sentence { (published_range(operator, job, since, until)) }
            @if let Some(kind) = kind { dt { "Event type" } dd { code { (kind) } } }
        }
    };
    html! {
        dl {
            @match &job.work {
                OperatorWork::Recall(recall) => {
                    @match &recall.events {
                        RecalledEvents::Range(times) => (range(times.since, times.until, &times.kind)),
                        RecalledEvents::Ids { ids, .. } => { dt { "Events" } dd { (id_chips(ids)) } },
                    }
                    @if let Some(tag) = job.tag() { dt { "Tag" } dd { code { (tag) } } }
                    @else if job.can_be_confirmed() && !job.was_filtered_by_tag(None) {
                        dt { "Tag" } dd { "It went by one, which is not kept." }
                    }
                    @if !recall.not_found.is_empty() { dt { "Not found" } dd { (id_chips(&recall.not_found)) } }
                }
                OperatorWork::Replay(replay) => {
                    @match &replay.selection {
                        Selection::Range { since, until, kind, include, .. } => {
                            (range(*since, *until, kind))
                            dt { "Which" } dd { @for result in include { span.chip { (format!("{result:?}")) } } }
                        }
                        Selection::Ids { ids, .. } => { dt { "Events" } dd { (id_chips(ids)) } },
                    }
                    dt { "Subscriptions" }
                    dd {
                        (number(replay.started - replay.running.len() as u64)) " of " (number(replay.started))
                        " are through"
                        @if replay.stopped > 0 {
                            ", and " (number(replay.stopped)) " of those were turned off or deleted first"
                        }
                    }
                }
            }
            @if job.status == JobStatus::Running {
                @if let Some(after) = &job.accounts.after { dt { "Accounts" } dd { "Has got past " (after) } }
            }
            dt { "Started" } dd { (operator.zone.to_second(job.id.time())) }
        }
    }
}

pub(crate) async fn show(operator: Operator, Id(id): Id<String>) -> Result<HtmlPage> {
    let job = operator_job::get(&operator.cx, &job_id(&id)?).await?;
    let is_running = job.status == JobStatus::Running;
    let is_recall = matches!(job.work, OperatorWork::Recall(_));
    // A confirmation that died may have recorded the real job's id without storing that job.
    let real_job = match &job.confirmed_as {
        Some(id) => operator_job::get(&operator.cx, id).await.ok(),
        None => None,
    };
    let main = html! {
        (operator.back_link("/jobs", "Jobs"))
        h1 { (title(&job)) " " (job_badge(job.status)) }
        div.narrow {
            @if let Ok(amount) = operator.fields.text("turnedOn").parse() {
                (Tone::Good.notice(html! { "On again: " (count(amount, "subscription")) "." }))
            }
            section.card { (facts(&operator, &job)) }
            @if let OperatorWork::Replay(replay) = &job.work { (left_out_notice(&operator, &job, replay)) }
            section.card {
                strong.figure role="status" { (progress_words(&job)) }
                div {
                    @if is_running {
                        progress aria-label="Running" {}
                        p.quiet {
                            "It starts within a minute, and goes on if you leave this page."
                        }
                    }
                    @else if let Some(real_job) = &real_job {
                        p {
                            "It has been " a href=(operator.url(&format!("/jobs/{}", real_job.name()))) {
                                "done for real"
                            }
                            " since."
                        }
                    }
                    @else if job.dry_run { p { "Nothing has been changed." } }
                    @else if !is_recall {
                        p {
                            "An endpoint that refuses them shows under " a href=(operator.url("")) { "who is failing" }
                            "."
                        }
                    }
                }
                @if is_running {
                    (operator.action(&format!("/jobs/{}/cancel", job.name()), html! { button { "Stop this job" } }))
                }
                @if job.can_be_confirmed() && job.matched() > 0 && real_job.is_none() {
                    (confirm_form(&operator, &job))
                }
            }
            @if let OperatorWork::Recall(recall) = &job.work {
                @if !recall.sample.is_empty() { (sample(&operator, &recall.sample)) }
            }
        }
    };
    Ok(Tab::Jobs.page(&title(&job), main).changing(is_running))
}

/// Renders the form that does for real what the dry run `job` has counted. A dry run forgets its tag. The address that
/// its form redirected to has the tag, and without that address the tag must be typed again.
fn confirm_form(operator: &Operator, job: &OperatorJob) -> Markup {
    let is_recall = matches!(job.work, OperatorWork::Recall(_));
    let tag = FormView::new(&operator.fields, &[]).text("tag", "Tag", "The one that this dry run went by.");
    operator.action(
        &format!("/jobs/{}/confirm", job.name()),
        html! {
            @if let Some((since, until)) = range_of(job) {
                p.question {
                    "This takes what was published " (published_range(operator, job, since, until))
                    ", and nothing later."
                }
            }
            @if !job.was_filtered_by_tag(None) { (tag) }
            button class=(if is_recall { "danger" } else { "primary" }) {
                (verbs(job).imperative) " " (count(job.matched(), "event"))
            }
            @if is_recall { span.quiet { " This cannot be undone." } }
        },
    )
}

pub(crate) async fn confirm(operator: Operator, Id(id): Id<String>) -> Result<Redirect> {
    let job = operator_job::start_for_real(&operator.cx, &job_id(&id)?, operator.fields.parsed("tag")?).await?;
    Ok(operator.redirect(&format!("/jobs/{}", job.name())))
}

pub(crate) async fn cancel(operator: Operator, Id(id): Id<String>) -> Result<Redirect> {
    let job = operator_job::cancel(&operator.cx, &job_id(&id)?).await?;
    Ok(operator.redirect(&format!("/jobs/{}", job.name())))
}
