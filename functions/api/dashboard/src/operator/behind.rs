//! The operator's list of the subscriptions whose attempts start late.

use maud::{Markup, html};
use surehook_service::subscription;
use surehook_service::subscription::unhealthy::UnhealthyPage;

use crate::operator::subscription_list::{PAGE_SIZE, owner_cells};
use crate::shell::parts::{BY_NAME, Tone, lag_words, number};
use crate::shell::refusal::Result;
use crate::shell::session::Operator;

/// Renders the list, or nothing if it is empty among other lists. With `is_alone` it has a pager.
pub(super) async fn card(operator: &Operator, is_alone: bool) -> Result<Markup> {
    let (UnhealthyPage { found, total, next, .. }, seconds) =
        subscription::behind::list(&operator.cx, operator.fields.cursor().as_ref(), PAGE_SIZE).await?;
    let mut rows = Vec::from_iter(found.iter().zip(seconds));
    rows.sort_by_key(|(_, seconds)| std::cmp::Reverse(*seconds));

    Ok(html! {
        @if is_alone || !rows.is_empty() {
            section.card.flush {
                div.heading {
                    h2 { "Behind " (Tone::Warn.badge(number(total))) }
                    @if let Some(next) = next.as_ref().filter(|_| !is_alone) {
                        a href=(operator.url(&format!("?health=behind&cursor={next}"))) { "See more" }
                    }
                }
                @if rows.is_empty() { p.foot.quiet { "There is none on this page." } } @else {
                    table {
                        thead { tr { th { "Account" } th { "Subscription" } th { "Attempts start" } } }
                        tbody {
                            @for ((account, subscription), seconds) in rows {
                                tr { (owner_cells(operator, account, subscription)) td.when { (lag_words(seconds)) " late" } }
                            }
                        }
                    }
                }
            }
        }
        @if is_alone { (operator.pager(next.as_ref(), BY_NAME)) }
    })
}
