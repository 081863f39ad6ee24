//! The list of subscriptions, and the page of one.

use maud::{Markup, html};
use surehook_core::access::AuthType;
use surehook_core::ids::SubscriptionId;
use surehook_core::subscription::DisabledBy;
use surehook_core::time::days;
use surehook_service::log::LogQuery;

use super::chart::{CHARTED, chart};
use super::fields::to_the_minute;
use super::frame::{Section, badge, moment};
use super::session::Visitor;
use crate::Result;
use crate::input::Path;
use crate::views::{DeliveryView, SubscriptionView, view, whole_view};

pub(super) fn address(id: &SubscriptionId) -> String {
    format!("/portal/webhooks/{id}")
}

fn health(subscription: &SubscriptionView) -> Markup {
    badge(match (subscription.disabled_by, subscription.failing_since) {
        (Some(DisabledBy::Server), _) => ("Turned off", "bad"),
        (Some(DisabledBy::User), _) => ("Paused", "idle"),
        (None, Some(_)) => ("Failing", "warn"),
        (None, None) => ("Healthy", "good"),
    })
}

/// Nothing, unless the server turned it off.
pub(super) fn banner(visitor: &Visitor, subscription: &SubscriptionView) -> Markup {
    let SubscriptionView { id, disabled_by, disabled_at, last_error, .. } = subscription;
    html! {
        @if let (Some(DisabledBy::Server), Some(at)) = (disabled_by, disabled_at) {
            section.notice.bad role="alert" {
                div {
                    strong { a href=(address(id)) { (id) } " was turned off on " (moment(at.0)) }
                    p {
                        @if let Some(error) = last_error { "Last error: " (error) ". " }
                        "Your events are still recorded, and can be resent once it is on again."
                    }
                }
                div.actions {
                    a.button href={ "/portal/deliveries?status=failed&webhook=" (id) } { "See what failed" }
                    (visitor.action(&format!("{}/enable", address(id)), html! { button.primary { "Re-enable" } }))
                }
            }
        }
    }
}

fn types(subscription: &SubscriptionView) -> Markup {
    html! {
        @for pattern in subscription.events.iter() {
            @if pattern.as_str() == "*" { span.chip { "All events" } } @else { code.chip { (pattern) } } " "
        }
    }
}

pub(super) async fn list(visitor: Visitor) -> Result<Markup> {
    let all: Vec<_> = visitor.caller.subscriptions().await?.iter().map(|one| view(&visitor.caller, one)).collect();
    let add = html! { @if visitor.session.may_write { a.button.primary href="/portal/new" { "Add a subscription" } } };
    let main = html! {
        @for subscription in &all { (banner(&visitor, subscription)) }
        div.heading { h1 { "Subscriptions" } @if !all.is_empty() { (add) } }
        @if all.is_empty() {
            section.card.empty {
                h2 { "No subscriptions yet" }
                p { "A subscription is a URL of yours. We send it a signed request for each event, and retry until it answers." }
                (add)
            }
        } @else {
            ul.card.rows {
                @for subscription in &all {
                    li {
                        div {
                            a.name href=(address(&subscription.id)) { (subscription.url) }
                            p.quiet { (subscription.id) @if let Some(text) = &subscription.description { " · " (text) } }
                            p { (types(subscription)) }
                        }
                        (health(subscription))
                    }
                }
            }
        }
    };
    Ok(visitor.page(Section::Subscriptions, "Subscriptions", main))
}

pub(super) async fn show(visitor: Visitor, Path(id): Path<SubscriptionId>) -> Result<Markup> {
    let stored = visitor.caller.subscription(&id).await?;
    let query = LogQuery { subscription: Some(id.clone()), limit: CHARTED, ..LogQuery::default() };
    let newest: Vec<DeliveryView> = visitor.caller.log(&query).await?.rows.iter().map(Into::into).collect();
    let (subscription, here) = (whole_view(&visitor.caller, &stored).await, address(&id));
    let post = |action: &str, content: Markup| visitor.action(&format!("{here}/{action}"), content);
    // Set by the redirect after re-enabling.
    let offered = visitor.session.fields.time("since")?.filter(|_| subscription.active);
    let since = offered.unwrap_or(visitor.caller.services.now() - days(1));
    let resend = post(
        "replay",
        html! {
            div.inline {
                label { "Published since" input type="datetime-local" name="since" value=(to_the_minute(since)) required; }
                button.primary[offered.is_some()] { "Resend failed and missed" }
            }
        },
    );
    let main = html! {
        (banner(&visitor, &subscription))
        @if offered.is_some() {
            section.notice.good role="status" {
                div { strong { "It is on again" } p { "New events are sent from now on. Resend those that it did not get?" } }
                (resend)
            }
        }
        @if let Some(until) = subscription.old_secret_until {
            section.notice.warn {
                div {
                    strong { "The old secret signs until " (moment(until.0)) }
                    @if let Some(header) = subscription.effective_format.header_for_one_secret() {
                        p { "Until then, the new one does not sign " code { (header) } "." }
                    }
                }
                (post("drop-old-secret", html! { button { "Stop using the old secret" } }))
            }
        }
        div.heading {
            h1 { (id) " " (health(&subscription)) }
            div.actions {
                @if subscription.active {
                    (post("ping", html! { button { "Send a ping" } }))
                    (post("pause", html! { button { "Pause" } }))
                } @else if subscription.disabled_by == Some(DisabledBy::User) {
                    (post("enable", html! { button.primary { "Re-enable" } }))
                }
                @if visitor.session.may_write { a.button href={ (here) "/edit" } { "Edit" } }
            }
        }
        section.card { (facts(&subscription)) }
        section.card {
            div.heading { h2 { "Latest deliveries" } a href={ "/portal/deliveries?webhook=" (id) } { "See all" } }
            @if newest.is_empty() { p.quiet { "Nothing has been sent yet. A ping tests the endpoint." } }
            (chart(&newest))
        }
        @if visitor.session.may_write {
            @if subscription.active && offered.is_none() {
                section.card { h2 { "Catch up" } p.quiet { "Each event that failed, or came while this was off, is sent once more." } (resend) }
            }
            section.card {
                details {
                    summary { "Rotate the signing secret" }
                    (post("rotate", html! {
                        label.check { input type="checkbox" name="leaked"; "Stop signing with the old secret now, not in 24 hours" }
                        button { "Rotate" }
                    }))
                }
                details {
                    summary { "Delete this subscription" }
                    p { "Its log goes with it, and what is waiting is never sent." }
                    (post("delete", html! { button.danger { "Delete for good" } }))
                }
            }
        }
    };
    Ok(visitor.page(Section::Subscriptions, id.as_str(), main))
}

fn facts(subscription: &SubscriptionView) -> Markup {
    html! {
        dl {
            dt { "URL" } dd { code { (subscription.url) } }
            @if let Some(text) = &subscription.description { dt { "Description" } dd { (text) } }
            dt { "Events" } dd { (types(subscription)) }
            @if let Some(filter) = &subscription.filter { dt { "Filter" } dd { code { (serde_json::json!(filter)) } } }
            @if !subscription.header_names.is_empty() { dt { "Headers" } dd { (subscription.header_names.join(", ")) } }
            @if let Some(kind) = subscription.auth_type {
                dt { "Authentication" } dd { @match kind { AuthType::Basic => "Basic", AuthType::Oauth2 => "OAuth2" } }
            }
            @if !subscription.tls_fields.is_empty() { dt { "TLS" } dd { (subscription.tls_fields.join(", ")) } }
            @if let Some(key) = &subscription.public_key { dt { "Public key" } dd { code { (key) } } }
            @if !subscription.channels.is_empty() {
                dt { "Channels" } dd { @for channel in subscription.channels.as_slice() { code { (channel) } " " } }
            }
            @if let Some(alias) = &subscription.alias { dt { "Alias" } dd { code { (alias) } } }
            @if let Some(limit) = subscription.rate_limit { dt { "Rate limit" } dd { (limit.per_second()) " a second" } }
            @if let Some(since) = subscription.failing_since { dt { "Failing since" } dd { (moment(since.0)) } }
            @if let Some(error) = &subscription.last_error { dt { "Last error" } dd { (error) } }
            dt { "Created" } dd { (moment(subscription.created_at.0)) }
        }
    }
}
