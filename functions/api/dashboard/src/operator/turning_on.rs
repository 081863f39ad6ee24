//! Turning on together the subscriptions that the server turned off.

use axum::response::Redirect;
use maud::html;
use surehook_api_base::views::job_id;
use surehook_core::subscription::health::Health;
use surehook_service::subscription::unhealthy::TurnedOn;
use surehook_service::{operator_job, replay, subscription};

use crate::shell::page::{Page, Section};
use crate::shell::parts::count;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Operator};

pub(crate) async fn ask(operator: Operator) -> Result<Page> {
    operator.require_write()?;
    let off = count(subscription::unhealthy::list(&operator.cx, Health::Off, None, 1).await?.total, "subscription");
    let main = html! {
        (operator.under("", "Who is failing"))
        h1 { "Turn on " (off) "?" }
        section.card.narrow {
            p { "These are all that were turned off for failing, in every account. One that its owner has paused stays so." }
            p.quiet { "They get new events from then on. Nothing is resent, and one that goes on failing is turned off again." }
            div.actions {
                (operator.action("/turn-on", html! { button.primary { "Turn them on" } }))
                a.button href=(operator.to("")) { "Leave them off" }
            }
        }
    };
    Ok(Section::Failing.page("Turn them on?", main))
}

pub(crate) async fn all(operator: Operator) -> Result<Redirect> {
    let TurnedOn { amount, is_all } = subscription::unhealthy::turn_on_all(&operator.cx, None).await?;
    Ok(operator.go_to(&format!("?turnedOn={amount}{}", if is_all { "" } else { "&partly=1" })))
}

/// Those that a resend has left out. It then counts that resend again, and that count shows any that are still off.
pub(crate) async fn left_out_by(operator: Operator, Id(id): Id<String>) -> Result<Redirect> {
    let job = operator_job::get(&operator.cx, &job_id(&id)?).await?;
    let TurnedOn { amount, .. } = subscription::unhealthy::turn_on_all(&operator.cx, Some(&job)).await?;
    Ok(operator
        .go_to(&format!("/jobs/{}?turnedOn={amount}", replay::for_all::count_again(&operator.cx, &job).await?.name())))
}
