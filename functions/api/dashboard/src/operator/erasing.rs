//! Erasing one event, from its page.

use axum::response::Redirect;
use maud::html;
use surehook_core::value::ids::EventId;
use surehook_service::recall;

use crate::shell::page::{HtmlPage, Tab};
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Visitor};

/// Shows the page that asks before an event is erased.
pub(crate) async fn ask(visitor: Visitor, Id(id): Id<EventId>) -> Result<HtmlPage> {
    visitor.require_write()?;
    let event = visitor.caller.retained_event(&id).await?;
    let path = format!("/events/{id}");
    let main = html! {
        (visitor.back_link(&path, &id))
        h1 { "Erase this event?" }
        section.card.narrow {
            dl {
                dt { "Event" } dd { code { (event.id) } }
                dt { "Type" } dd { code { (event.kind) } }
                dt { "Published" } dd { (visitor.zone.to_second(event.accepted_at())) }
            }
            p {
                "Its data, its tags and the answers to it are removed. It is never sent or shown again, and what is "
                "waiting for it is canceled. This cannot be undone."
            }
            div.actions {
                (visitor.action(&format!("{path}/erase"), html! { button.danger { "Erase" } }))
                a.button href=(visitor.url(&path)) { "Keep it" }
            }
        }
    };
    Ok(Tab::Events.page("Erase this event?", main))
}

pub(crate) async fn erase(visitor: Visitor, Id(id): Id<EventId>) -> Result<Redirect> {
    recall::erase_event(&visitor.caller.cx, &visitor.caller.account, &id).await?;
    Ok(visitor.redirect(&format!("/events/{id}")))
}
