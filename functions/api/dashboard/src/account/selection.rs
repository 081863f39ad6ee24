//! Deliveries that were ticked in the log: what can be done for them, and doing it.

use std::collections::BTreeSet;

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::value::ids::DeliveryId;
use surehook_service::replay::picked::{Picked, StartedReplays};
use surehook_service::replay::single::Resent;
use surehook_service::{log, replay};

use crate::account::delivery_table::{Sequels, table};
use crate::shell::fields::Fields;
use crate::shell::form::{all_hidden, hidden};
use crate::shell::page::{Page, Section};
use crate::shell::parts::{Tone, count, number, tiles};
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::Visitor;

/// A page of the log, and some to spare.
const MAX_SELECTED: usize = 100;

fn ticked(fields: &Fields) -> Result<Vec<DeliveryId>> {
    let ids: BTreeSet<DeliveryId> =
        fields.items("did").chain(fields.items("all")).filter_map(|id| id.parse().ok()).collect();
    if !(1..=MAX_SELECTED).contains(&ids.len()) {
        return Err(Refusal::invalid(&format!("go back and tick 1 to {MAX_SELECTED} deliveries")));
    }
    Ok(ids.into_iter().collect())
}

fn naming(ids: &[DeliveryId]) -> Fields {
    Fields::default().with("all", ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
}

pub(crate) async fn review(visitor: Visitor) -> Result<Page> {
    visitor.require_write()?;
    let ids = ticked(&visitor.fields)?;
    let picked = replay::picked::sort(&visitor.caller, &ids).await?;
    let Picked { undelivered, arrived, waiting, unsendable, .. } = &picked;
    let (open, all) =
        ((undelivered.len() + waiting.len()) as u64, (undelivered.len() + waiting.len() + arrived.len()) as u64);
    let button = |path: &str, more: Markup| visitor.action(path, html! { (all_hidden(&naming(&ids))) (more) });
    let canceled = undelivered.iter().filter(|row| row.is_canceled()).count() as u64;
    let kinds = [
        (undelivered.len(), Tone::Bad, "failed or canceled"),
        (waiting.len(), Tone::Warn, "waiting"),
        (arrived.len(), Tone::Good, "arrived"),
    ];
    let main = html! {
        (visitor.under("/deliveries", "Deliveries"))
        h1 { (count(ids.len() as u64, "selected delivery")) }
        @match visitor.fields.text("done") {
            "canceled" => (Tone::Idle.told(html! { "Now canceled: " (count(canceled, "delivery")) " of these." })),
            "retried" => (Tone::Idle.told("Whatever was waiting is tried now, or as soon as a hold or a rate limit allows.")),
            _ => {},
        }
        section.card {
            (tiles(&kinds.map(|(amount, tone, words)| (amount as u64, tone, words))))
            p.quiet {
                "Each event counts once for a subscription. One that is waiting is tried now, and not sent twice."
                @if *unsendable > 0 {
                    " " (number(*unsendable as u64))
                    " cannot be sent: the subscription is off, or the event was recalled or is no longer kept."
                }
            }
            div.actions {
                @if open > 0 {
                    (button("/resend", html! {
                        (hidden("onlyUndelivered", 1))
                        button.primary {
                            @if undelivered.is_empty() { "Retry " (open) " now" } @else {
                                "Resend " (count(open, "event"))
                            }
                        }
                    }))
                }
                @if all > open {
                    (button("/resend", html! {
                        button { "Send " (count(all, "event")) ", even those that have arrived" }
                    }))
                }
                @if !waiting.is_empty() {
                    (button("/cancel", html! {
                        button.danger { "Cancel " (count(waiting.len() as u64, "waiting delivery")) }
                    }))
                }
            }
        }
        @if open > 0 {
            section.card.flush { (table(&visitor, &[&undelivered[..], waiting].concat(), &Sequels::new(), false)) }
        }
    };
    Ok(Section::Deliveries
        .page("Selected deliveries", main)
        .changing(visitor.fields.text("done") == "retried" && !waiting.is_empty()))
}

pub(crate) fn after_resending(visitor: &Visitor, resent: Resent, if_arrived: &str) -> Redirect {
    match resent {
        Resent::New(id) | Resent::Retried(id) => visitor.go_to(&format!("/deliveries/{id}")),
        Resent::Arrived => visitor.go_to(if_arrived),
    }
}

pub(crate) async fn resend(visitor: Visitor) -> Result<Redirect> {
    let (caller, ids, only_undelivered) =
        (&visitor.caller, ticked(&visitor.fields)?, visitor.fields.has("onlyUndelivered"));
    if let [id] = &ids[..] {
        let (subscription, row) = log::delivery(caller, id).await?;
        let resent = replay::single::resend_or_retry(
            caller,
            subscription,
            &log::event_of(caller, &row).await?,
            only_undelivered,
        )
        .await?;
        return Ok(after_resending(&visitor, resent, &format!("/deliveries/{id}")));
    }
    let picked = replay::picked::sort(caller, &ids).await?;
    let StartedReplays { replays, is_partial } = replay::picked::resend(caller, &picked, only_undelivered).await?;
    if replays.is_empty() {
        return Ok(visitor.go_to(&format!("/selection?{}", naming(&ids).with("done", "retried"))));
    }
    let mut watched = Fields::default().with("retried", picked.waiting.len());
    replays.iter().for_each(|replay| watched.push("id", replay.name()));
    watched.extend(is_partial.then_some(("partly", "1")));
    Ok(visitor.go_to(&format!("/replays?{watched}")))
}

pub(crate) async fn cancel(visitor: Visitor) -> Result<Redirect> {
    let ids = ticked(&visitor.fields)?;
    let picked = replay::picked::sort(&visitor.caller, &ids).await?;
    replay::picked::cancel(&visitor.caller, &picked).await?;
    Ok(visitor.go_to(&match &ids[..] {
        [id] => format!("/deliveries/{id}"),
        _ => {
            // Where a ticked one was being resent, it is the later delivery that was canceled.
            let rows = picked.waiting.iter().chain(&picked.undelivered).chain(&picked.arrived);
            let shown: Vec<_> = rows.map(|row| row.id.clone()).collect();
            format!("/selection?{}", naming(if shown.is_empty() { &ids } else { &shown }).with("done", "canceled"))
        }
    }))
}
