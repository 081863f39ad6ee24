//! The chart of the newest deliveries: a bar for each, as tall as its last attempt was long.

use maud::{Markup, html};
use surehook_core::delivery::Status;

use super::frame::{badge, describe, moment};
use crate::views::DeliveryView;

pub(super) const CHARTED: usize = 200;
/// So that a few deliveries are bars, and not slabs.
const FEWEST_SLOTS: usize = 40;

/// `rows` are newest first.
pub(super) fn chart(rows: &[DeliveryView]) -> Markup {
    let Some(oldest) = rows.last() else { return html! {} };
    let slots = rows.len().max(FEWEST_SLOTS);
    let longest = rows.iter().filter_map(|row| row.duration_ms).max().unwrap_or(0);
    // By the square root, or one time-out would flatten all the rest.
    let height =
        |row: &DeliveryView| 15 + (85.0 * (row.duration_ms.unwrap_or(0) as f64 / longest.max(1) as f64).sqrt()) as u32;
    html! {
        figure {
            svg viewBox={ "0 0 " (slots * 10) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                @for (index, row) in rows.iter().enumerate() {
                    @let (word, tone) = describe(row.status);
                    a href={ "/portal/deliveries/" (row.id) } tabindex="-1" {
                        rect class=(tone) x=((slots - 1 - index) * 10 + 1) y=(100 - height(row)) width="8" height=(height(row)) {
                            title { (word) ": " (row.event) ", " (row.created_at.0) }
                        }
                    }
                }
            }
            figcaption {
                span {
                    @for status in [Status::Delivered, Status::Pending, Status::Failed] {
                        @let (count, (word, tone)) = (rows.iter().filter(|row| row.status == status).count(), describe(status));
                        @if count > 0 { (badge((&format!("{count} {}", word.to_lowercase()), tone))) " " }
                    }
                }
                span.quiet { "Time to answer, up to " (longest) " ms, since " (moment(oldest.created_at.0)) }
            }
        }
    }
}
