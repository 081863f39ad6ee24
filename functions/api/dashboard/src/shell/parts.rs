//! The pieces that several pages show.

use std::fmt::Display;
use std::time::Duration;

use maud::{Markup, Render, html};
use surehook_core::hold::Hold;
use surehook_core::job::replay::ReplayStatus;
use surehook_core::value::layout::indented;
use surehook_service::missing::scan::Missing;

use crate::shell::fields::Fields;
use crate::shell::session::Session;

/// Indenting a larger one could take the page past what Lambda can answer.
const MAX_INDENTED_BYTES: usize = 64 * 1024;
/// How many pages back "Newer" can lead, before it leads to the first.
const TRAIL: usize = 20;

/// Its name is the class that colours it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tone {
    Good,
    Warn,
    Bad,
    Idle,
}

impl Render for Tone {
    fn render_to(&self, text: &mut String) {
        text.push_str(match self {
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
            Self::Idle => "idle",
        });
    }
}

impl Tone {
    pub(crate) fn badge(self, words: impl Render) -> Markup {
        html! { span class={ "badge " (self) } { (words) } }
    }

    /// What has just been done, or was not.
    pub(crate) fn told(self, words: impl Render) -> Markup {
        html! { p class={ "notice " (self) } role="status" { span { (words) } } }
    }
}

/// Of a job as such, which says nothing of what became of its deliveries.
pub(crate) fn job_badge(status: ReplayStatus) -> Markup {
    match status {
        ReplayStatus::Running => Tone::Warn.badge("Running"),
        ReplayStatus::Done => Tone::Idle.badge("Finished"),
        ReplayStatus::Failed => Tone::Bad.badge("Stopped"),
        ReplayStatus::Canceled => Tone::Idle.badge("Canceled"),
    }
}

pub(crate) fn held_events(hold: &Hold, says_whose: bool) -> Markup {
    html! {
        @if let Some(kind) = &hold.kind { code { (kind) } " events" } @else { "All events" }
        @if says_whose { " of " @if let Some(id) = &hold.account { (id) } @else { "every account" } }
    }
}

/// "40 missing, 88 waiting for a retry".
pub(crate) fn missing_words(Missing { missing, waiting, is_complete }: Missing) -> String {
    let words = format!("{} missing, {} waiting for a retry", number(missing), number(waiting));
    match (is_complete, missing + waiting) {
        (true, _) => words,
        (false, 0) => "Some events may be missing".into(),
        (false, _) => format!("At least {words}"),
    }
}

/// With commas between the thousands.
pub(crate) fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

/// "1 delivery", "2 deliveries".
pub(crate) fn count(count: u64, noun: &str) -> String {
    format!("{} {}", number(count), plural(count, noun))
}

pub(crate) fn plural(count: u64, noun: &str) -> String {
    match noun.strip_suffix("ry") {
        _ if count == 1 => noun.to_owned(),
        Some(stem) => format!("{stem}ries"),
        None => format!("{noun}s"),
    }
}

/// In the largest unit that it is a whole number of.
pub(crate) fn length(duration: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| duration.as_secs().is_multiple_of(*size)).unwrap_or((1, "second"));
    count(duration.as_secs() / size, unit)
}

/// Text that the script gives a button to copy it.
pub(crate) fn block(label: &str, text: &str) -> Markup {
    html! { div.block { pre tabindex="0" role="group" aria-label=(label) { (text) } } }
}

pub(crate) fn json_block(label: &str, json: &str) -> Markup {
    if json.len() <= MAX_INDENTED_BYTES { block(label, &indented(json)) } else { block(label, json) }
}

/// Counts side by side, each with its words.
pub(crate) fn tiles(counts: &[(u64, Tone, &str)]) -> Markup {
    html! {
        ul.tiles {
            @for (amount, tone, words) in counts {
                li class=(if *amount > 0 { *tone } else { Tone::Idle }) { span.figure { (number(*amount)) } " " (words) }
            }
        }
    }
}

pub(crate) fn empty(title: &str, more: Markup) -> Markup {
    html! { section.card.empty { h2 { (title) } (more) } }
}

impl Session {
    /// The link above a page's title, to the page that it belongs to.
    pub(crate) fn under(&self, path: &str, words: impl Display) -> Markup {
        html! { a.under href=(self.to(path)) { "← " (words) } }
    }

    /// Links to the pages before and after. A list is read in one direction, so the address keeps the way back.
    pub(crate) fn pager(&self, next: Option<impl ToString>, (back, on): (&str, &str)) -> Markup {
        let (query, mut trail) = (
            self.fields.only(|name| !["cursor", "trail", "done"].contains(&name)),
            Vec::from_iter(self.fields.all("trail")),
        );
        let at = |cursor: Option<&str>, trail: &[&str]| {
            let mut query: Fields = query.clone();
            query.extend(cursor.map(|cursor| ("cursor", cursor)));
            query.extend(trail[trail.len().saturating_sub(TRAIL)..].iter().map(|cursor| ("trail", *cursor)));
            self.with_query(&query)
        };
        let here = self.fields.given("cursor");
        let before =
            here.map(|_| trail.split_last().map_or_else(|| at(None, &[]), |(last, rest)| at(Some(last), rest)));
        trail.extend(here);
        let after = next.map(|next| at(Some(&next.to_string()), &trail));
        html! {
            @if before.is_some() || after.is_some() {
                div.actions.pager {
                    @if let Some(before) = before { a.button href=(before) rel="prev" { (back) } }
                    @if let Some(after) = after { a.button href=(after) rel="next" { (on) } }
                }
            }
        }
    }

    /// What a search shows while it has found nothing, and the address at which it goes on.
    pub(crate) fn searching(&self, so_far: Markup, cursor: impl ToString) -> (Markup, Option<String>) {
        let next = self.with_query(&self.fields.with("cursor", cursor));
        (
            empty(
                "Still searching",
                html! { p role="status" { (so_far) } a.button.primary href=(next) rel="next" { "Search further" } },
            ),
            Some(next),
        )
    }
}

pub(crate) const BY_TIME: (&str, &str) = ("Newer", "Older");
pub(crate) const BY_NAME: (&str, &str) = ("Previous", "Next");
