//! The chart of the newest deliveries: a bar for each, as tall as its last attempt was long.

use maud::{Markup, html};
use surehook_core::delivery::Delivery;
use surehook_service::log::LogPage;

use crate::account::delivery_table::{Kind, Sequels};
use crate::shell::parts::{Tone, count, number};
use crate::shell::session::Session;

pub(crate) const CHARTED: usize = 200;
/// So that a few deliveries are bars, and not slabs.
const FEWEST_SLOTS: usize = 40;
const KINDS: [(Kind, &str, Tone); 4] = [
    (Kind::Delivered, "delivered", Tone::Good),
    (Kind::Recovered, "recovered", Tone::Idle),
    (Kind::Pending, "pending", Tone::Warn),
    (Kind::Failed, "failed", Tone::Bad),
];

pub(crate) fn chart(session: &Session, LogPage { items: rows, next }: &LogPage, sequels: &Sequels) -> Markup {
    let Some(oldest) = rows.last() else { return html! {} };
    let (slots, took) =
        (rows.len().max(FEWEST_SLOTS), |row: &Delivery| row.attempts.last().map_or(0, |attempt| attempt.ms));
    let longest = rows.iter().map(took).max().unwrap_or(0);
    // By the square root, or one time-out would flatten all the rest.
    let height = |row: &Delivery| 15 + (85.0 * (took(row) as f64 / longest.max(1) as f64).sqrt()) as u32;
    html! {
        figure {
            svg viewBox={ "0 0 " (slots * 10) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                @for (kind, word, tone) in KINDS {
                    @for (index, row) in rows.iter().enumerate().filter(|(_, row)| Kind::of(row, sequels) == kind) {
                        a href=(session.to(&format!("/deliveries/{}", row.id))) tabindex="-1" {
                            rect class=(tone) x=((slots - 1 - index) * 10 + 1) y=(100 - height(row)) width="8" height=(height(row)) {
                                title { (row.kind) ", " (word) ", " (session.zone.text(row.created_at())) }
                            }
                        }
                    }
                }
            }
            figcaption {
                span {
                    @if next.is_some() {
                        "Of the newest " (number(rows.len() as u64)) " only, since "
                        (session.zone.minute(oldest.created_at())) ": "
                    }
                    @else { (count(rows.len() as u64, "delivery")) " in all: " }
                    @for (kind, word, tone) in KINDS {
                        @let amount = rows.iter().filter(|row| Kind::of(row, sequels) == kind).count();
                        @if amount > 0 { (tone.badge(format!("{amount} {word}"))) " " }
                    }
                }
                span.quiet { "Height is the time to answer, up to " (number(longest)) " ms" }
            }
        }
    }
}
