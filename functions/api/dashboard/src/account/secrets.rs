//! A subscription's signing secret: showing it, rotating it, and dropping the old secrets.

use axum::response::Redirect;
use maud::{Markup, html};
use surehook_core::render::secret::Secret;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::rotation::Rotation;
use surehook_core::value::ids::SubscriptionId;
use surehook_service::subscription;
use surehook_service::subscription::secret::SecretFacts;

use crate::account::edit_values::revision_of;
use crate::shell::form::hidden;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::code_block;
use crate::shell::paths::subscription_path;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Visitor};

/// Renders the card about the secret, for the subscription's page.
pub(crate) fn card(visitor: &Visitor, subscription: &Subscription, facts: &SecretFacts) -> Markup {
    html! {
        section.card {
            h2 { "Signing secret" }
            p.quiet { "Every request is signed by Standard Webhooks, so that you can tell it is ours." }
            @if let Some(key) = &facts.public_key {
                p { "Verify with this public key:" } (code_block("Public key", key))
            }
            @if visitor.caller.may_read_secrets() {
                (visitor.action_on(subscription, "reveal", html! { button { "Show the secret" } }))
            }
            @if visitor.may_write {
                details {
                    summary { "Rotate the signing secret" }
                    (visitor.action_on(subscription, "rotate", html! {
                        p { "You get a new secret. The old one goes on signing for 24 hours, while you deploy." }
                        label.check {
                            input type="checkbox" name="leaked" value="on";
                            span { "It has leaked: stop signing with it now" }
                        }
                        button { "Rotate" }
                    }))
                }
            }
        }
    }
}

/// Renders when each old secret stops signing, if there are several.
fn old_secret_ends(visitor: &Visitor, facts: &SecretFacts) -> Markup {
    html! {
        @if facts.old_secrets_until.len() > 1 {
            @for (index, until) in facts.old_secrets_until.iter().enumerate() {
                p {
                    @if index == 0 { "The secret before the current one" } @else { "The one before that" }
                    " signs until " (visitor.zone.to_second(*until)) "."
                }
            }
        }
    }
}

/// Renders the notice that an old secret still signs, with the button that drops it.
pub(crate) fn old_secret(visitor: &Visitor, subscription: &Subscription, facts: &SecretFacts) -> Markup {
    let Some(until) = facts.old_secret_until() else { return html! {} };
    let amount = facts.old_secrets_until.len();
    html! {
        div.notice.warn {
            div {
                strong {
                    @if amount > 1 { (amount) " old secrets still sign" }
                    @else { "The old secret signs until " (visitor.zone.to_minute(until)) }
                }
                (old_secret_ends(visitor, facts))
                @if let Some(header) = visitor.caller.format_for(subscription.format.as_ref()).single_signature_header() {
                    p { "Until then, the new one does not sign " code { (header) } "." }
                }
                p { "Stop it sooner once your endpoint has the new one, or if it has leaked. The new one stays." }
            }
            (visitor.action_on(subscription, "drop-old-secret", html! {
                (hidden("seen", revision_of(subscription)))
                button { "Stop using the old secret" @if amount > 1 { "s" } }
            }))
        }
    }
}

pub(crate) async fn rotate(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    let caller = &visitor.caller;
    let grace_seconds = if visitor.fields.has("leaked") { Some(0) } else { None };
    visitor.subject(&id).await?;
    let secret = subscription::secret::rotate(caller, &id, Rotation { grace_seconds, ..Rotation::default() }).await?;

    let stored = caller.subscription(&id).await?;
    // A header with room for only one signature is signed by the old secret until that expires.
    let lagging_header = caller.format_for(stored.format.as_ref()).single_signature_header();
    let facts = subscription::secret::facts(caller, &stored).await;
    let old_secret_notice = html! {
        @if let Some(until) = facts.old_secret_until() {
            div.notice.warn.narrow {
                div {
                    strong {
                        @if lagging_header.is_some() {
                            "Keep accepting the old secret for now"
                        } @else { "The old secret still signs" }
                    }
                    p {
                        @if let Some(header) = lagging_header {
                            "The header " code { (header) } " has room for one signature, so the old secret signs it"
                        } @else { "Requests carry both signatures" }
                        " until " (visitor.zone.to_minute(until))
                        ". You can stop the old one sooner, on the subscription's page."
                    }
                    (old_secret_ends(&visitor, &facts))
                }
            }
        } @else { p.notice.idle.narrow { "The old secret has stopped signing." } }
    };
    Ok(secret_page(&visitor, &id, &secret, old_secret_notice))
}

pub(crate) async fn reveal(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    visitor.subject(&id).await?;
    let credentials = subscription::secret::reveal(&visitor.caller, &id).await?;
    Ok(secret_page(&visitor, &id, &credentials.secret, html! {}))
}

pub(crate) async fn drop_old(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<Redirect> {
    // Do nothing if the page is out of date. After a further rotation, the old secret is the one that the page called
    // new.
    let stored = visitor.subject(&id).await?;
    if visitor.fields.given("seen").is_some_and(|seen| seen != revision_of(&stored)) {
        return Ok(visitor.redirect(&format!("{}?done=stale", subscription_path(&id))));
    }
    subscription::secret::drop_old(&visitor.caller, &id).await?;
    Ok(visitor.redirect(&format!("{}?done=dropped", subscription_path(&id))))
}

/// Renders the page that shows `secret`, with `notice` above it.
pub(crate) fn secret_page(visitor: &Visitor, id: &SubscriptionId, secret: &Secret, notice: Markup) -> HtmlPage {
    let main = html! {
        h1 { "The signing secret of " (id) }
        (notice)
        section.card.narrow {
            @if let Some(public_key) = secret.public_key() {
                p { "We sign with ed25519. Verify our requests with this public key." }
                (code_block("Public key", &public_key))
                details {
                    summary { "The private key, which only an HMAC header needs" }
                    (code_block("Secret", secret.expose()))
                }
            } @else {
                p {
                    @if !visitor.caller.may_read_secrets() { "Copy it now: " strong { "it is not shown again" } ". " }
                    "Any Standard Webhooks library verifies our requests with it."
                }
                (code_block("Secret", secret.expose()))
            }
            p.quiet {
                "This is the secret as of " (visitor.zone.to_second(visitor.caller.cx.now()))
                ". A later rotation replaces it."
            }
            a.button.primary href=(visitor.url(&subscription_path(id))) { "I have saved it" }
        }
    };
    Tab::Subscriptions.page("Signing secret", main).showing_secret(id, secret)
}
