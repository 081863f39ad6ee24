//! Turning on together the subscriptions that the server turned off.

use axum::response::Redirect;
use maud::html;
use surehook_core::deliveries::health::Health;
use surehook_service::operator::ailing::TurnedOn;

use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::parts::count;
use crate::dashboard::shell::refusal::Result;
use crate::dashboard::shell::session::{Id, Operator};
use crate::views::job_id;

pub(crate) async fn ask(operator: Operator) -> Result<Page> {
    operator.require_write()?;
    let off = count(
        surehook_service::operator::ailing::list(&operator.services, Health::Off, None, 1).await?.total,
        "subscription",
    );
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
    let TurnedOn { amount, is_all } = surehook_service::operator::ailing::turn_on_all(&operator.services, None).await?;
    Ok(operator.go_to(&format!("?turnedOn={amount}{}", if is_all { "" } else { "&partly=1" })))
}

/// Those that a resend has left out. It then counts that resend again, and that count shows any that are still off.
pub(crate) async fn left_out_by(operator: Operator, Id(id): Id<String>) -> Result<Redirect> {
    let job = surehook_service::operator::jobs::get(&operator.services, &job_id(&id)?).await?;
    let TurnedOn { amount, .. } =
        surehook_service::operator::ailing::turn_on_all(&operator.services, Some(&job)).await?;
    Ok(operator.go_to(&format!(
        "/jobs/{}?turnedOn={amount}",
        surehook_service::operator::jobs::count_again(&operator.services, &job).await?.name()
    )))
}
