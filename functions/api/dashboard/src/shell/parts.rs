//! Pieces of markup and of wording that several pages use.

use std::fmt::Display;
use std::time::Duration;

use maud::{Markup, Render, html};
use surehook_core::hold::Hold;
use surehook_core::job::replay::JobStatus;
use surehook_core::value::layout::indented;
use surehook_service::missing::scan::MissingCounts;

use crate::shell::fields::FormFields;
use crate::shell::session::Session;

/// The largest JSON that is shown indented. Indenting more could make the page too large for Lambda's response.
const MAX_INDENTED_BYTES: usize = 64 * 1024;
/// How many earlier cursors an address keeps. Beyond those, the link to the previous page leads to the first page.
const MAX_TRAIL: usize = 20;

/// The labels of a pager's two links, for a list that is newest first.
pub(crate) const BY_TIME: (&str, &str) = ("Newer", "Older");
/// The labels of a pager's two links, for a list in any other order.
pub(crate) const BY_NAME: (&str, &str) = ("Previous", "Next");

/// The colour of a badge or a notice. A tone renders as the name of its CSS class.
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
    pub(crate) fn badge(self, text: impl Render) -> Markup {
        html! { span class={ "badge " (self) } { (text) } }
    }

    /// Renders a notice that says what has just been done, or was not done.
    pub(crate) fn notice(self, text: impl Render) -> Markup {
        html! { p class={ "notice " (self) } role="status" { span { (text) } } }
    }
}

/// Renders the status of a job itself, which says nothing about whether its deliveries arrived.
pub(crate) fn job_badge(status: JobStatus) -> Markup {
    match status {
        JobStatus::Running => Tone::Warn.badge("Running"),
        JobStatus::Done => Tone::Idle.badge("Finished"),
        JobStatus::Failed => Tone::Bad.badge("Stopped"),
        JobStatus::Canceled => Tone::Idle.badge("Canceled"),
    }
}

/// Renders which events a hold covers, such as "All events of every account".
pub(crate) fn held_events(hold: &Hold, names_account: bool) -> Markup {
    html! {
        @if let Some(kind) = &hold.kind { code { (kind) } " events" } @else { "All events" }
        @if names_account { " of " @if let Some(id) = &hold.account { (id) } @else { "every account" } }
    }
}

/// Returns a summary such as "40 missing, 88 waiting for a retry".
pub(crate) fn missing_words(MissingCounts { missing, waiting, is_complete }: MissingCounts) -> String {
    let text = format!("{} missing, {} waiting for a retry", number(missing), number(waiting));
    match (is_complete, missing + waiting) {
        (true, _) => text,
        (false, 0) => "Some events may be missing".into(),
        (false, _) => format!("At least {text}"),
    }
}

/// Formats a number with commas between the thousands.
pub(crate) fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

/// Formats a number with its noun: "1 delivery", "2 deliveries".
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

/// Formats a duration in the largest unit of which it is a whole number, such as "3 days".
pub(crate) fn duration_words(duration: Duration) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| duration.as_secs().is_multiple_of(*size)).unwrap_or((1, "second"));
    count(duration.as_secs() / size, unit)
}

/// Formats how late attempts are, to the minute, such as "2 hours 5 minutes".
pub(crate) fn lag_words(seconds: u64) -> String {
    let parts = [(seconds / 3600, "hour"), (seconds / 60 % 60, "minute")];
    Vec::from_iter(parts.into_iter().filter(|(amount, _)| *amount > 0).map(|(amount, unit)| count(amount, unit)))
        .join(" ")
}

/// Renders preformatted text. The script adds a button that copies the text.
pub(crate) fn code_block(label: &str, text: &str) -> Markup {
    html! { div.block { pre tabindex="0" role="group" aria-label=(label) { (text) } } }
}

pub(crate) fn json_block(label: &str, json: &str) -> Markup {
    if json.len() <= MAX_INDENTED_BYTES { code_block(label, &indented(json)) } else { code_block(label, json) }
}

/// Renders counts side by side, each with its label. A count of zero is not coloured.
pub(crate) fn tiles(counts: &[(u64, Tone, &str)]) -> Markup {
    html! {
        ul.tiles {
            @for (amount, tone, text) in counts {
                @let tone = if *amount > 0 { *tone } else { Tone::Idle };
                li class=(tone) { span.figure { (number(*amount)) } " " (text) }
            }
        }
    }
}

/// Renders the card that stands in for a list with nothing in it.
pub(crate) fn empty_card(title: &str, content: Markup) -> Markup {
    html! { section.card.empty { h2 { (title) } (content) } }
}

impl Session {
    /// Renders the link above a page's title, which leads up to the page at `path`.
    pub(crate) fn back_link(&self, path: &str, text: impl Display) -> Markup {
        html! { a.under href=(self.url(path)) { "← " (text) } }
    }

    /// Renders the links to the previous and the next page of a list. A list can be read in only one direction, so the
    /// address keeps the cursors of the earlier pages, as its `trail`.
    pub(crate) fn pager(&self, next: Option<impl ToString>, (previous_label, next_label): (&str, &str)) -> Markup {
        let query = self.fields.filtered(|name| !["cursor", "trail", "done"].contains(&name));
        let mut trail = Vec::from_iter(self.fields.all("trail"));
        let url_at = |cursor: Option<&str>, trail: &[&str]| {
            let mut query: FormFields = query.clone();
            query.extend(cursor.map(|cursor| ("cursor", cursor)));
            query.extend(trail[trail.len().saturating_sub(MAX_TRAIL)..].iter().map(|cursor| ("trail", *cursor)));
            self.with_query(&query)
        };

        let current = self.fields.given("cursor");
        let before = match (current, trail.split_last()) {
            (None, _) => None,
            (Some(_), None) => Some(url_at(None, &[])),
            (Some(_), Some((previous, earlier))) => Some(url_at(Some(previous), earlier)),
        };
        trail.extend(current);
        let after = next.map(|next| url_at(Some(&next.to_string()), &trail));
        html! {
            @if before.is_some() || after.is_some() {
                div.actions.pager {
                    @if let Some(before) = before { a.button href=(before) rel="prev" { (previous_label) } }
                    @if let Some(after) = after { a.button href=(after) rel="next" { (next_label) } }
                }
            }
        }
    }

    /// Returns what a search shows while it has found nothing yet, and the address at which the search continues.
    pub(crate) fn searching(&self, so_far: Markup, cursor: impl ToString) -> (Markup, Option<String>) {
        let next = self.with_query(&self.fields.with("cursor", cursor));
        let content =
            html! { p role="status" { (so_far) } a.button.primary href=(next) rel="next" { "Search further" } };
        (empty_card("Still searching", content), Some(next))
    }
}
