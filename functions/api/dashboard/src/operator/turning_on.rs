//! Turning on, all at once, the subscriptions that the server turned off.

use axum::response::Redirect;
use maud::html;
use surehook_api_base::views::job_id;
use surehook_core::subscription::health::Health;
use surehook_service::subscription::unhealthy::TurnedOn;
use surehook_service::{operator_job, replay, subscription};

use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::count;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Operator};

/// Shows the page that asks before all those subscriptions are turned on.
pub(crate) async fn ask(operator: Operator) -> Result<HtmlPage> {
    operator.require_write()?;
    let total = subscription::unhealthy::list(&operator.cx, Health::Off, None, 1).await?.total;
    let main = html! {
        (operator.back_link("", "Who is failing"))
        h1 { "Turn on " (count(total, "subscription")) "?" }
        section.card.narrow {
            p {
                "These are all that were turned off for failing, in every account. One that its owner has paused \
                    stays so."
            }
            p.quiet {
                "They get new events from then on. Nothing is resent, and one that goes on failing is turned off again."
            }
            div.actions {
                (operator.action("/turn-on", html! { button.primary { "Turn them on" } }))
                a.button href=(operator.url("")) { "Leave them off" }
            }
        }
    };
    Ok(Tab::Failing.page("Turn them on?", main))
}

/// Turns on the subscriptions that the server turned off, in every account.
pub(crate) async fn all(operator: Operator) -> Result<Redirect> {
    let TurnedOn { count: amount, is_complete: is_all } =
        subscription::unhealthy::turn_on_all(&operator.cx, None).await?;
    Ok(operator.redirect(&format!("?turnedOn={amount}{}", if is_all { "" } else { "&partly=1" })))
}

/// Turns on the subscriptions that the resend `id` left out, and starts a new dry run of that resend. The new count
/// shows any subscriptions that are still off.
pub(crate) async fn left_out_by(operator: Operator, Id(id): Id<String>) -> Result<Redirect> {
    let job = operator_job::get(&operator.cx, &job_id(&id)?).await?;
    let TurnedOn { count: amount, .. } = subscription::unhealthy::turn_on_all(&operator.cx, Some(&job)).await?;
    let recount = replay::for_all::count_again(&operator.cx, &job).await?;
    Ok(operator.redirect(&format!("/jobs/{}?turnedOn={amount}", recount.name())))
}
