//! The buttons on a subscription's page.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::editing::{Rotation, SubscriptionChange};
use surehook_core::ids::SubscriptionId;
use surehook_core::policy::MAX_WAIT;
use surehook_core::signature::HeaderName;
use surehook_core::signing::Secret;

use super::fields::to_the_minute;
use super::frame::Section;
use super::session::Visitor;
use super::subscriptions::address;
use crate::Result;
use crate::input::Path;
use crate::views::view;

type Id = Path<SubscriptionId>;

fn turning(active: bool) -> SubscriptionChange {
    SubscriptionChange { active: Some(active), ..SubscriptionChange::default() }
}

pub(super) async fn pause(visitor: Visitor, Path(id): Id) -> Result<Redirect> {
    visitor.caller.change_subscription(&id, &turning(false)).await?;
    Ok(Redirect::to(&address(&id)))
}

/// Leads to the offer of a replay.
pub(super) async fn enable(Visitor { caller, .. }: Visitor, Path(id): Id) -> Result<Redirect> {
    let off = view(&caller, &*caller.subscription(&id).await?);
    // Nothing that was waiting when the trouble began can be older.
    let since = off.failing_since.or(off.disabled_at).map_or(caller.services.now(), |at| at.0) - MAX_WAIT;
    caller.change_subscription(&id, &turning(true)).await?;
    Ok(Redirect::to(&format!("{}?since={}", address(&id), to_the_minute(since))))
}

pub(super) async fn ping(visitor: Visitor, Path(id): Id) -> Result<Redirect> {
    Ok(Redirect::to(&format!("/portal/deliveries/{}", visitor.caller.ping(&id).await?.id)))
}

pub(super) async fn delete(visitor: Visitor, Path(id): Id) -> Result<Redirect> {
    visitor.caller.delete_subscription(&id).await?;
    Ok(Redirect::to("/portal"))
}

pub(super) async fn rotate(visitor: Visitor, Path(id): Id) -> Result<Markup> {
    let rotation = Rotation { grace_seconds: visitor.session.fields.given("leaked").map(|_| 0), ..Rotation::default() };
    let (stored, has_grace) = (visitor.caller.subscription(&id).await?, rotation.grace_seconds.is_none());
    let header = visitor.caller.format_for(stored.format.as_ref()).header_for_one_secret().filter(|_| has_grace);
    Ok(secret_page(&visitor, &id, &visitor.caller.rotate_secret(&id, rotation).await?, header))
}

pub(super) async fn drop_old_secret(visitor: Visitor, Path(id): Id) -> Result<Redirect> {
    visitor.caller.drop_old_secrets(&id).await?;
    Ok(Redirect::to(&address(&id)))
}

/// `lagging` is a header that the new secret does not sign yet.
pub(super) fn secret_page(
    visitor: &Visitor,
    id: &SubscriptionId,
    secret: &Secret,
    lagging: Option<&HeaderName>,
) -> Markup {
    let main = html! {
        h1 { "The signing secret of " (id) }
        @if let Some(header) = lagging {
            section.notice.warn role="status" {
                div {
                    strong { "Keep accepting the old secret for now" }
                    p {
                        "The header " code { (header) } " has room for one signature, so the old secret signs it for 24 more hours. "
                        "Let your endpoint accept both. Then you can stop the old one sooner, on the subscription's page."
                    }
                }
            }
        }
        section.card.narrow {
            @if let Some(public_key) = secret.public_key() {
                p { "We sign with ed25519. Verify our requests with this public key." }
                pre.secret tabindex="0" { (public_key) }
                details { summary { "The private key, which only an HMAC header needs" } pre.secret tabindex="0" { (secret.expose()) } }
            } @else {
                p { "Copy it now: " strong { "it is not shown again" } ". Any Standard Webhooks library verifies our requests with it." }
                pre.secret tabindex="0" { (secret.expose()) }
            }
            a.button.primary href=(address(id)) { "I have saved it" }
        }
    };
    visitor.page(Section::Subscriptions, "Signing secret", main)
}
