//! The chart of the newest deliveries: a bar for each, as tall as its last attempt was long.

use maud::{Markup, html};
use surehook_core::delivery::{Delivery, Status};
use surehook_service::log::LogPage;

use crate::dashboard::shell::parts::{Tone, count, number};
use crate::dashboard::shell::session::Session;

pub(super) const CHARTED: usize = 200;
/// So that a few deliveries are bars, and not slabs.
const FEWEST_SLOTS: usize = 40;
const STATUSES: [(Status, &str, Tone); 3] = [
    (Status::Delivered, "delivered", Tone::Good),
    (Status::Pending, "pending", Tone::Warn),
    (Status::Failed, "failed", Tone::Bad),
];

pub(super) fn chart(session: &Session, LogPage { rows, next }: &LogPage) -> Markup {
    let Some(oldest) = rows.last() else { return html! {} };
    let (slots, took) =
        (rows.len().max(FEWEST_SLOTS), |row: &Delivery| row.attempts.last().map_or(0, |attempt| attempt.ms));
    let longest = rows.iter().map(took).max().unwrap_or(0);
    // By the square root, or one time-out would flatten all the rest.
    let height = |row: &Delivery| 15 + (85.0 * (took(row) as f64 / longest.max(1) as f64).sqrt()) as u32;
    html! {
        figure {
            svg viewBox={ "0 0 " (slots * 10) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                @for (status, word, tone) in STATUSES {
                    @for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.status() == status) {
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
                    @for (status, word, tone) in STATUSES {
                        @let amount = rows.iter().filter(|row| row.status() == status).count();
                        @if amount > 0 { (tone.badge(format!("{amount} {word}"))) " " }
                    }
                }
                span.quiet { "Height is the time to answer, up to " (number(longest)) " ms" }
            }
        }
    }
}
