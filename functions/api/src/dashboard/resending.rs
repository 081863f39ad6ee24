//! Resending one delivery, a selection, or all since a time, and watching that go.

use axum::response::{Redirect, Response};
use maud::html;
use surehook_core::ids::{DeliveryId, SubscriptionId};
use surehook_core::replay::{NewReplay, ReplayStatus};
use surehook_core::time::Rfc3339;

use super::frame::{Section, badge, refreshing};
use super::session::Visitor;
use crate::input::Path;
use crate::views::{ReplayView, replay_id};
use crate::{Problem, Result};

/// A page of the log, and some to spare.
const MAX_SELECTED: usize = 100;

fn watch(replays: &[String], more: &str) -> Redirect {
    Redirect::to(&format!("/portal/replays?id={}{more}", replays.join("&id=")))
}

pub(super) async fn since(Visitor { caller, session }: Visitor, Path(id): Path<SubscriptionId>) -> Result<Redirect> {
    let replay = NewReplay { since: session.fields.time("since")?.map(Rfc3339), ..NewReplay::default() };
    Ok(watch(&[ReplayView::from(caller.start_replay(&id, replay).await?).id], ""))
}

/// Several become one bulk replay for each subscription, so that they use up one of the hourly limit.
pub(super) async fn selection(Visitor { caller, session }: Visitor) -> Result<Redirect> {
    let ids: Vec<DeliveryId> = session.fields.all("did").filter_map(|id| id.parse().ok()).collect();
    if !(1..=MAX_SELECTED).contains(&ids.len()) {
        return Err(Problem::invalid("selection", format!("go back and tick 1 to {MAX_SELECTED} deliveries")));
    }
    if let [id] = &ids[..] {
        let (subscription, row) = caller.delivery(id).await?;
        return Ok(Redirect::to(&format!("/portal/deliveries/{}", caller.redeliver(subscription, &row).await?.id)));
    }
    let mut started = Vec::new();
    for (id, replay) in caller.replays_for(&ids).await? {
        match caller.start_replay(&id, replay).await {
            Ok(replay) => started.push(ReplayView::from(replay).id),
            Err(failure) if started.is_empty() => return Err(failure.into()),
            // An error page would invite sending the whole selection again.
            Err(_) => return Ok(watch(&started, "&partly=1")),
        }
    }
    Ok(watch(&started, ""))
}

pub(super) async fn progress(visitor: Visitor) -> Result<Response> {
    let mut all = Vec::new();
    for id in visitor.session.fields.all("id").take(MAX_SELECTED) {
        all.push(ReplayView::from(visitor.caller.replay(&replay_id(id)?).await?));
    }
    let main = html! {
        h1 { "Resending" }
        @if visitor.session.fields.given("partly").is_some() {
            p.notice.warn.narrow role="alert" { "Only the subscriptions below were started. Select the others' deliveries again later." }
        }
        @for replay in &all {
            section.card.narrow role="status" {
                h2 {
                    (replay.webhook_id) " "
                    (badge(match replay.status {
                        ReplayStatus::Running => ("Running", "warn"),
                        ReplayStatus::Done => ("Done", "good"),
                        ReplayStatus::Failed => ("Stopped", "bad"),
                        ReplayStatus::Canceled => ("Canceled", "bad"),
                    }))
                }
                p { strong { (replay.queued) } @if replay.queued == 1 { " event" } @else { " events" } " queued" }
                @if replay.status == ReplayStatus::Running {
                    progress aria-label="Resending" {}
                    p.quiet { "It starts within a minute, and goes on if you leave this page." }
                }
                @if !replay.not_found.is_empty() { p { (replay.not_found.len()) " could not be resent, being recalled or past retention." } }
                @if let Some(error) = &replay.error { p.sentence { (error) } }
                a.button href={ "/portal/deliveries?webhook=" (replay.webhook_id) } { "See the deliveries" }
            }
        }
    };
    let is_running = all.iter().any(|replay| replay.status == ReplayStatus::Running);
    Ok(refreshing(visitor.page(Section::Deliveries, "Resending", main), is_running))
}
