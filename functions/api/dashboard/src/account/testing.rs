//! Sending a ping, or a type's example from the catalog, to one subscription.

use axum::response::Redirect;
use maud::html;
use surehook_core::value::ids::{EventType, SubscriptionId};
use surehook_service::publish;
use surehook_service::publish::ping::TestEvent;

use crate::account::subject::path_of;
use crate::catalog::pickable;
use crate::shell::form::Form;
use crate::shell::page::{Page, Section};
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Visitor};

pub(crate) async fn pick(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Page> {
    visitor.require_write()?;
    let (subscription, mut types) = (visitor.caller.subscription(&id).await?, pickable(&visitor).await?);
    types.retain(|one| !one.examples().is_empty());
    types.sort_by_key(|one| !subscription.events.matches(&one.name));
    let options: Vec<_> = types.iter().map(|one| (one.name.as_str(), one.name.as_str())).collect();
    let main = html! {
        (visitor.under(&path_of(&id), &id))
        h1 { "Send a test event" }
        section.card.narrow {
            (visitor.action_on(&subscription, "ping", html! {
                @if options.is_empty() {
                    p { "No event type has an example to send. A ping tests the endpoint too." }
                    button.primary { "Send a ping" }
                } @else {
                    (Form::new(&visitor.fields, &[]).select(
                        "type",
                        "Event type",
                        "One event with this type's example goes to this subscription alone. A header marks it as a test.",
                        &options,
                    ))
                    button.primary { "Send 1 test event" }
                }
            }))
        }
    };
    Ok(Section::Subscriptions.page("Send a test event", main))
}

pub(crate) async fn send(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    visitor.subject(&id).await?;
    let caller = &visitor.caller;
    let row = match visitor.fields.parsed::<EventType>("type")? {
        Some(kind) => {
            publish::ping::send_test(
                caller,
                &id,
                TestEvent { id: None, data: publish::ping::example(caller, &kind, 0).await?, kind },
            )
            .await?
        }
        None => publish::ping::send(caller, &id).await?,
    };
    Ok(visitor.go_to(&format!("/deliveries/{}", row.id)))
}
