//! Deliveries as the rows of a table.

use std::collections::BTreeMap;

use maud::{Markup, html};
use surehook_core::delivery::{Delivery, Status, Trigger};
use surehook_core::value::ids::DeliveryId;
use surehook_service::log::sequel::LaterDelivery;

use crate::shell::parts::Tone;
use crate::shell::refusal::reworded;
use crate::shell::session::Session;

/// For each delivery that did not arrive itself, the later delivery of its event that has arrived or is waiting.
pub(crate) type Sequels = BTreeMap<DeliveryId, LaterDelivery>;

/// A delivery's status as the chart and the filters count it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ChartStatus {
    Delivered,
    /// The delivery failed, but its event has arrived since by a later delivery.
    Recovered,
    Pending,
    Failed,
}

impl ChartStatus {
    pub(crate) fn of(row: &Delivery, sequels: &Sequels) -> Self {
        match (row.status(), sequels.get(&row.id)) {
            (Status::Delivered, _) => Self::Delivered,
            (Status::Pending, _) => Self::Pending,
            (Status::Failed, Some(LaterDelivery::Arrived(_))) => Self::Recovered,
            (Status::Failed, _) => Self::Failed,
        }
    }
}

pub(crate) fn status_badge(row: &Delivery, sequel: Option<&LaterDelivery>) -> Markup {
    match (row.status(), sequel) {
        (Status::Delivered, _) => Tone::Good.badge("Delivered"),
        (Status::Failed, Some(LaterDelivery::Arrived(_))) => Tone::Good.badge("Recovered"),
        (Status::Failed, Some(LaterDelivery::Waiting(_))) => Tone::Warn.badge("Being resent"),
        (Status::Failed, None) if row.is_canceled() => Tone::Idle.badge("Canceled"),
        (Status::Failed, None) => Tone::Bad.badge("Failed"),
        (Status::Pending, _) if row.held_by().is_some() => Tone::Warn.badge("On hold"),
        (Status::Pending, _) if row.attempts.is_empty() => Tone::Warn.badge("Pending"),
        (Status::Pending, _) => Tone::Warn.badge("Retrying"),
    }
}

/// Returns the last attempt's HTTP status, or else the cause with which its error starts.
fn answer(row: &Delivery) -> String {
    let Some(last) = row.attempts.last() else { return "Not sent".into() };
    if let Some(status) = last.status {
        return status.to_string();
    }
    let cause = last.error.as_deref().and_then(|error| error.split(';').next());
    reworded(cause.unwrap_or_default())
}

/// Renders `rows` as a table. With `may_select`, each row has a checkbox.
pub(crate) fn table(session: &Session, rows: &[Delivery], sequels: &Sequels, may_select: bool) -> Markup {
    let all_ids: Vec<String> = rows.iter().map(|row| row.id.to_string()).collect();
    html! {
        table {
            thead { tr {
                @if may_select {
                    th.pick {
                        label {
                            input type="checkbox" name="all" value=(all_ids.join(","));
                            span.unseen { "Select all" }
                        }
                    }
                }
                th { "Status" } th { "Event" } th { "Subscription" } th { "Answer" } th { "Created" }
            } }
            tbody {
                @for row in rows {
                    tr {
                        @if may_select {
                            td.pick {
                                input type="checkbox" name="did" value=(row.id) aria-label={ "Select " (row.event) };
                            }
                        }
                        td.status { (status_badge(row, sequels.get(&row.id))) }
                        td.event {
                            a.name href=(session.url(&format!("/deliveries/{}", row.id))) { (row.kind) }
                            @if row.trigger == Trigger::Replay { span.quiet { " · resent" } }
                            code.quiet { (row.event) }
                        }
                        td.target { (row.subscription) }
                        td.answer.sentence title=[row.error().map(reworded)] {
                            (answer(row))
                            @if row.attempts_made() > 1 { span.quiet { " · " (row.attempts_made()) " attempts" } }
                        }
                        td.when { (session.zone.to_second(row.created_at())) }
                    }
                }
            }
        }
    }
}
