//! The deliveries that were ticked in the list: reviewing them, and resending or canceling them.

use std::collections::BTreeSet;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::value::ids::DeliveryId;
use surehook_service::replay::picked::{Picked, StartedReplays};
use surehook_service::replay::single::Resent;
use surehook_service::{log, replay};

use crate::account::delivery_table::{Sequels, table};
use crate::shell::fields::FormFields;
use crate::shell::form::{all_hidden, hidden};
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{Tone, count, number, tiles};
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::Visitor;

/// Enough for a page of the list, with some to spare.
const MAX_SELECTED: usize = 100;

/// Returns the ticked deliveries: the fields `did`, and the list in the field `all`.
fn ticked(fields: &FormFields) -> Result<Vec<DeliveryId>> {
    let ids: BTreeSet<DeliveryId> =
        fields.items("did").chain(fields.items("all")).filter_map(|id| id.parse().ok()).collect();
    if !(1..=MAX_SELECTED).contains(&ids.len()) {
        return Err(Refusal::invalid(&format!("go back and tick 1 to {MAX_SELECTED} deliveries")));
    }
    Ok(ids.into_iter().collect())
}

/// Returns the field from which [`ticked`] reads `ids` back.
fn selection_field(ids: &[DeliveryId]) -> FormFields {
    FormFields::default().with("all", ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
}

/// Shows the selected deliveries by status, with the buttons that resend or cancel them.
pub(crate) async fn review(visitor: Visitor) -> Result<HtmlPage> {
    visitor.require_write()?;
    let ids = ticked(&visitor.fields)?;
    let picked = replay::picked::classify(&visitor.caller, &ids).await?;
    let Picked { undelivered, arrived, waiting, unsendable, .. } = &picked;

    let not_arrived = (undelivered.len() + waiting.len()) as u64;
    let sendable = not_arrived + arrived.len() as u64;
    let button =
        |path: &str, content: Markup| visitor.action(path, html! { (all_hidden(&selection_field(&ids))) (content) });
    let canceled = undelivered.iter().filter(|row| row.is_canceled()).count() as u64;
    let counts = [
        (undelivered.len(), Tone::Bad, "failed or canceled"),
        (waiting.len(), Tone::Warn, "waiting"),
        (arrived.len(), Tone::Good, "arrived"),
    ];
    let main = html! {
        (visitor.back_link("/deliveries", "Deliveries"))
        h1 { (count(ids.len() as u64, "selected delivery")) }
        @match visitor.fields.text("done") {
            "canceled" => (Tone::Idle.notice(html! { "Now canceled: " (count(canceled, "delivery")) " of these." })),
            "retried" => (Tone::Idle.notice(
                "Whatever was waiting is tried now, or as soon as a hold or a rate limit allows.",
            )),
            _ => {},
        }
        section.card {
            (tiles(&counts.map(|(amount, tone, label)| (amount as u64, tone, label))))
            p.quiet {
                "Each event counts once for a subscription. One that is waiting is tried now, and not sent twice."
                @if *unsendable > 0 {
                    " " (number(*unsendable as u64))
                    " cannot be sent: the subscription is off, or the event was recalled or is no longer kept."
                }
            }
            div.actions {
                @if not_arrived > 0 {
                    (button("/resend", html! {
                        (hidden("onlyUndelivered", 1))
                        button.primary {
                            @if undelivered.is_empty() { "Retry " (not_arrived) " now" } @else {
                                "Resend " (count(not_arrived, "event"))
                            }
                        }
                    }))
                }
                @if sendable > not_arrived {
                    (button("/resend", html! {
                        button { "Send " (count(sendable, "event")) ", even those that have arrived" }
                    }))
                }
                @if !waiting.is_empty() {
                    (button("/cancel", html! {
                        button.danger { "Cancel " (count(waiting.len() as u64, "waiting delivery")) }
                    }))
                }
            }
        }
        @if not_arrived > 0 {
            section.card.flush { (table(&visitor, &[&undelivered[..], waiting].concat(), &Sequels::new(), false)) }
        }
    };
    let is_retrying = visitor.fields.text("done") == "retried" && !waiting.is_empty();
    Ok(Tab::Deliveries.page("Selected deliveries", main).changing(is_retrying))
}

/// Redirects to the delivery that was made or retried, or to the path `if_arrived` if the event had arrived already.
pub(crate) fn after_resending(visitor: &Visitor, resent: Resent, if_arrived: &str) -> Redirect {
    match resent {
        Resent::New(id) | Resent::Retried(id) => visitor.redirect(&format!("/deliveries/{id}")),
        Resent::Arrived => visitor.redirect(if_arrived),
    }
}

/// Resends the selected deliveries: a single delivery at once, and several by a bulk replay for each subscription.
pub(crate) async fn resend(visitor: Visitor) -> Result<Redirect> {
    let caller = &visitor.caller;
    let ids = ticked(&visitor.fields)?;
    let only_undelivered = visitor.fields.has("onlyUndelivered");
    if let [id] = &ids[..] {
        let (subscription, row) = log::delivery(caller, id).await?;
        let event = log::event_of(caller, &row).await?;
        let resent = replay::single::resend_or_retry(caller, subscription, &event, only_undelivered).await?;
        return Ok(after_resending(&visitor, resent, &format!("/deliveries/{id}")));
    }

    let picked = replay::picked::classify(caller, &ids).await?;
    let StartedReplays { replays, is_partial } = replay::picked::resend(caller, &picked, only_undelivered).await?;
    if replays.is_empty() {
        return Ok(visitor.redirect(&format!("/selection?{}", selection_field(&ids).with("done", "retried"))));
    }

    let mut query = FormFields::default().with("retried", picked.waiting.len());
    for replay in &replays {
        query.push("id", replay.name());
    }
    if is_partial {
        query.push("partly", "1");
    }
    Ok(visitor.redirect(&format!("/replays?{query}")))
}

pub(crate) async fn cancel(visitor: Visitor) -> Result<Redirect> {
    let ids = ticked(&visitor.fields)?;
    let picked = replay::picked::classify(&visitor.caller, &ids).await?;
    replay::picked::cancel(&visitor.caller, &picked).await?;
    if let [id] = &ids[..] {
        return Ok(visitor.redirect(&format!("/deliveries/{id}")));
    }

    // Show the picked rows, and not the ticked ones. If a ticked delivery was being resent, it is the later delivery
    // that was canceled.
    let rows = picked.waiting.iter().chain(&picked.undelivered).chain(&picked.arrived);
    let shown: Vec<_> = rows.map(|row| row.id.clone()).collect();
    let query = selection_field(if shown.is_empty() { &ids } else { &shown }).with("done", "canceled");
    Ok(visitor.redirect(&format!("/selection?{query}")))
}
