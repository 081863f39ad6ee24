//! The chart of the newest deliveries: one bar for each, whose height shows how long its last attempt took.

use maud::{Markup, html};
use surehook_core::delivery::Delivery;
use surehook_service::log::LogPage;

use crate::account::delivery_table::{ChartStatus, Sequels};
use crate::shell::parts::{Tone, count, number};
use crate::shell::session::Session;

/// The most deliveries that the chart shows.
pub(crate) const MAX_CHARTED: usize = 200;
/// The chart has room for at least this many bars, so that a few deliveries do not get very wide bars.
const MIN_SLOTS: usize = 40;
// Sizes in the SVG's own units, in which the chart is 100 high.
const SLOT_WIDTH: usize = 10;
const MIN_BAR_HEIGHT: u32 = 15;
const BAR_HEIGHT_RANGE: f64 = 85.0;

/// Each status, with its label and its colour.
const LEGEND: [(ChartStatus, &str, Tone); 4] = [
    (ChartStatus::Delivered, "delivered", Tone::Good),
    (ChartStatus::Recovered, "recovered", Tone::Idle),
    (ChartStatus::Pending, "pending", Tone::Warn),
    (ChartStatus::Failed, "failed", Tone::Bad),
];

pub(crate) fn chart(session: &Session, LogPage { items: rows, next }: &LogPage, sequels: &Sequels) -> Markup {
    let Some(oldest) = rows.last() else { return html! {} };
    let slots = rows.len().max(MIN_SLOTS);
    let duration_ms = |row: &Delivery| row.attempts.last().map_or(0, |attempt| attempt.ms);
    let longest = rows.iter().map(duration_ms).max().unwrap_or(0);
    // Scale by the square root. Otherwise one time-out would flatten all the other bars.
    let height = |row: &Delivery| {
        let share = duration_ms(row) as f64 / longest.max(1) as f64;
        MIN_BAR_HEIGHT + (BAR_HEIGHT_RANGE * share.sqrt()) as u32
    };

    let with_status = |status| rows.iter().enumerate().filter(move |(_, row)| ChartStatus::of(row, sequels) == status);

    html! {
        figure {
            svg viewBox={ "0 0 " (slots * SLOT_WIDTH) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                @for (status, label, tone) in LEGEND {
                    @for (index, row) in with_status(status) {
                        a href=(session.url(&format!("/deliveries/{}", row.id))) tabindex="-1" {
                            rect class=(tone) x=((slots - 1 - index) * SLOT_WIDTH + 1) y=(100 - height(row))
                                width="8" height=(height(row)) {
                                title { (row.kind) ", " (label) ", " (session.zone.text(row.created_at())) }
                            }
                        }
                    }
                }
            }
            figcaption {
                span {
                    @if next.is_some() {
                        "Of the newest " (number(rows.len() as u64)) " only, since "
                        (session.zone.to_minute(oldest.created_at())) ": "
                    }
                    @else { (count(rows.len() as u64, "delivery")) " in all: " }
                    @for (status, label, tone) in LEGEND {
                        @let amount = with_status(status).count();
                        @if amount > 0 { (tone.badge(format!("{amount} {label}"))) " " }
                    }
                }
                span.quiet { "Height is the time to answer, up to " (number(longest)) " ms" }
            }
        }
    }
}
