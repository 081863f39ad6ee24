//! The pages that list, create and lift holds.

use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use surehook_catalog::definition::Viewer;
use surehook_core::hold::NewHold;
use surehook_core::value::ids::HoldId;
use surehook_service::failure::Failure;
use surehook_service::hold::HoldBacklog;
use surehook_service::{catalog, hold};

use crate::catalog::unknown_types_notice;
use crate::operator::job_forms::parse_account;
use crate::operator::jobs::title;
use crate::shell::form::FormView;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{Tone, count, held_events, number};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::{Id, Operator};

pub(crate) async fn list(operator: Operator) -> Result<HtmlPage> {
    page(&operator, &[]).await
}

/// Renders the list of holds, and the form for a new hold with its `refusals`.
async fn page(operator: &Operator, refusals: &[Refusal]) -> Result<HtmlPage> {
    let holds = hold::list(&operator.cx).await?;
    let held_types = holds.iter().flat_map(|hold| &hold.kind);
    let unknown = catalog::check::unknown_types(&operator.cx, held_types, &Viewer::Operator).await?;

    let form = FormView::new(&operator.fields, refusals);
    let inputs = html! {
        (form.text("account", "Account", "Its id or alias."))
        (form.text(
            "type", "Event type", "A type such as invoice.paid, or a prefix such as invoice.*. Leave it empty for all.",
        ))
        (form.checkbox("everyAccount", "on", "Hold every account"))
        button.primary { "Hold" }
    };
    let main = html! {
        h1 { "Holds" }
        @if operator.fields.text("done") == "lifted" {
            (Tone::Good.notice(
                "The hold is lifted. Its deliveries start within 3 minutes, unless another hold covers them.",
            ))
        }
        (unknown_types_notice(&unknown))
        (form.summary())
        div.columns {
            section.card.flush {
                div.heading { h2 { "On now" } }
                ul.rows {
                    @for hold in &holds {
                        li {
                            div {
                                strong { (held_events(hold, true)) }
                                p.quiet {
                                    "Since " (operator.zone.to_minute(hold.created_at))
                                }
                            }
                            (operator.action_link(&format!("/holds/{}/lift", hold.id), "", "Lift…"))
                        }
                    }
                    @if holds.is_empty() { li.quiet { "Nothing is on hold." } }
                }
            }
            @if operator.may_write {
                section.card {
                    h2 { "Hold sending" }
                    p.quiet {
                        "Within 5 seconds, no matching attempt starts. Publishing goes on, and no delivery loses an \
                            attempt."
                    }
                    (operator.action("/holds", inputs))
                }
            }
        }
    };
    Ok(Tab::Holds.page("Holds", main))
}

pub(crate) async fn create(operator: Operator) -> Result<Response> {
    let created = async {
        let mut mistakes = Mistakes::default();
        let account = mistakes.check(parse_account(&operator).await).map(|account| account.id);
        let new = NewHold { account, r#type: mistakes.check(operator.fields.parsed("type")) };
        let new = mistakes.finish(new)?;

        // Create no duplicate, which would go on holding once the first hold is lifted.
        let holds = hold::list(&operator.cx).await?;
        let exists = holds.iter().any(|hold| hold.account == new.account && hold.kind == new.r#type);
        if !exists {
            hold::create(&operator.cx, new).await?;
        }
        Result::<()>::Ok(())
    };
    match created.await {
        Ok(()) => Ok(operator.redirect("/holds").into_response()),
        Err(refusal) if refusal.is_ours() => Err(refusal),
        Err(refusal) => Ok(page(&operator, &[refusal]).await?.with_status(422)),
    }
}

/// Shows the page that asks before a hold is lifted, and says how many deliveries would then be sent.
pub(crate) async fn ask_to_lift(operator: Operator, Id(id): Id<HoldId>) -> Result<HtmlPage> {
    operator.require_write()?;
    let hold = hold::list(&operator.cx).await?.into_iter().find(|hold| hold.id == id).ok_or(Failure::NoHold(id))?;
    let HoldBacklog { parked, not_due, is_complete: is_all, recalls } = hold::backlog_of(&operator.cx, &hold).await?;
    let main = html! {
        (operator.back_link("/holds", "Holds"))
        h1 { "Lift this hold?" }
        @for recall in &recalls {
            div.notice.warn.narrow {
                div {
                    strong {
                        a href=(operator.url(&format!("/jobs/{}", recall.name()))) { (title(recall)) }
                        " is still running"
                    }
                    p {
                        "The count below may take in events that it means. Those are not sent, unless you stop that \
                            job."
                    }
                }
            }
        }
        section.card.narrow {
            strong.figure {
                @if !is_all && parked + not_due == 0 { "Too much is waiting to count what it would send" }
                @else { @if !is_all { "At least " } (count(parked + not_due, "delivery")) " to send" }
            }
            p { (held_events(&hold, true)) ", held since " (operator.zone.to_minute(hold.created_at)) "." }
            @if not_due > 0 {
                p { "Waiting for a retry: " (number(not_due)) " of them. Each goes when its retry is due." }
            }
            p.quiet {
                @if parked > 0 { "Those that are held start within 3 minutes. " }
                "If some of those events are wrong, recall them first."
            }
            div.actions {
                (operator.action(&format!("/holds/{}/lift", hold.id), html! { button.primary { "Lift the hold" } }))
                a.button href=(operator.url("/recalls")) { "Recall events…" }
            }
        }
    };
    Ok(Tab::Holds.page("Lift this hold?", main))
}

pub(crate) async fn lift(operator: Operator, Id(id): Id<HoldId>) -> Result<Redirect> {
    match hold::lift(&operator.cx, &id).await {
        Ok(()) | Err(Failure::NoHold(_)) => Ok(operator.redirect("/holds?done=lifted")),
        Err(failure) => Err(failure.into()),
    }
}
