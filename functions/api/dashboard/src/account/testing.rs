//! Sending a ping, or a type's example from the catalog, to one subscription.

use axum::response::Redirect;
use maud::html;
use surehook_core::value::ids::{EventType, SubscriptionId};
use surehook_service::publish;
use surehook_service::publish::ping::TestEvent;

use crate::catalog::pickable_types;
use crate::shell::form::FormView;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Visitor};

/// Shows the form that picks a type with an example. The types that the subscription asks for come first.
pub(crate) async fn pick(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    visitor.require_write()?;
    let subscription = visitor.caller.subscription(&id).await?;
    let mut types = pickable_types(&visitor).await?;
    types.retain(|definition| !definition.examples().is_empty());
    types.sort_by_key(|definition| !subscription.events.matches(&definition.name));
    let options: Vec<_> = types.iter().map(|definition| (definition.name.as_str(), definition.name.as_str())).collect();

    let main = html! {
        (visitor.back_link(&subscription_path(&id), &id))
        h1 { "Send a test event" }
        section.card.narrow {
            (visitor.action_on(&subscription, "ping", html! {
                @if options.is_empty() {
                    p { "No event type has an example to send. A ping tests the endpoint too." }
                    button.primary { "Send a ping" }
                } @else {
                    (FormView::new(&visitor.fields, &[]).select(
                        "type",
                        "Event type",
                        "One event with this type's example goes to this subscription alone. A header marks it as a \
                            test.",
                        &options,
                    ))
                    button.primary { "Send 1 test event" }
                }
            }))
        }
    };
    Ok(Tab::Subscriptions.page("Send a test event", main))
}

/// Sends the first example of the field `type`, or a ping if the form names no type.
pub(crate) async fn send(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    visitor.subject(&id).await?;
    let caller = &visitor.caller;
    let row = match visitor.fields.parsed::<EventType>("type")? {
        Some(kind) => {
            let data = publish::ping::example(caller, &kind, 0).await?;
            publish::ping::send_test(caller, &id, TestEvent { id: None, data, kind }).await?
        }
        None => publish::ping::send(caller, &id).await?,
    };
    Ok(visitor.redirect(&format!("/deliveries/{}", row.id)))
}
