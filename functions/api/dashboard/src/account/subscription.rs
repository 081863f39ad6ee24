//! One subscription's page.

use std::slice::from_ref;

use maud::{Markup, html};
use surehook_core::delivery::Delivery;
use surehook_core::render::access::AuthType;
use surehook_core::render::format::{Format, FormatPreset};
use surehook_core::subscription::condition::SubscriptionCondition;
use surehook_core::subscription::{Subscription, gap};
use surehook_core::value::ids::SubscriptionId;
use surehook_service::log::DeliveryQuery;
use surehook_service::missing::scan::MissingCounts;
use surehook_service::{catalog, log, subscription};

use crate::account::banners::turned_off_banner;
use crate::account::chart::{MAX_CHARTED, chart};
use crate::account::subscriptions::{condition_badge, types};
use crate::account::{history, missing, secrets};
use crate::catalog::unknown_types_notice;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{Tone, lag_words};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Result, reworded};
use crate::shell::session::{Id, Visitor};

pub(crate) async fn show(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    let caller = &visitor.caller;
    let path = subscription_path(&id);
    let subscription = caller.subscription(&id).await?;
    let query = DeliveryQuery { subscription: Some(id.clone()), limit: MAX_CHARTED, ..DeliveryQuery::default() };
    let log = log::page(caller, &query).await?;
    let condition = subscription.condition(&log.items, &caller.policy, caller.cx.now());
    let (log, sequels) = log::sequel::of_page(caller, log, from_ref(&subscription)).await?;

    let as_of = surehook_service::missing::dismiss::as_of_now(caller, &subscription);
    let missing = surehook_service::missing::count_for(caller, &subscription).await?;
    let has_missing = missing != MissingCounts::NONE;
    let recovery = if has_missing { missing::running_recovery(&visitor, &subscription).await? } else { None };

    // Only a subscription with waiting deliveries can be behind, and those are within its gap.
    let may_be_behind = gap::extent(&subscription, caller.cx.now()).is_some();
    let behind = if may_be_behind { subscription::behind::seconds_of(&caller.cx, &subscription).await? } else { None };
    let secret_facts = subscription::secret::facts(caller, &subscription).await;
    let history = history::card(&visitor, &subscription).await?;
    let unknown_types = catalog::check::unknown_types(&caller.cx, subscription.events.iter(), &caller.viewer()).await?;

    let main = html! {
        (visitor.back_link("", "Subscriptions"))
        div.heading {
            h1 { (id) " " (condition_badge(&condition)) }
            div.actions {
                @if subscription.is_active() {
                    (visitor.action_on(&subscription, "ping", html! { button { "Send a ping" } }))
                    (visitor.action_link(&format!("{path}/test"), "", "Send a test event"))
                    (visitor.action_link(&format!("{path}/pause"), "", "Pause"))
                } @else if condition == SubscriptionCondition::Paused {
                    (visitor.action_on(&subscription, "enable", html! { button.primary { "Re-enable" } }))
                }
                (visitor.action_link(&format!("{path}/edit"), "", "Edit"))
            }
        }
        @match (visitor.fields.text("done"), subscription.is_active()) {
            ("saved", _) => (Tone::Good.notice("Your changes are saved.")),
            ("unchanged", _) => (Tone::Idle.notice(
                "Nothing was saved, since you changed no field. Its settings are below.",
            )),
            ("replaced", _) => (Tone::Warn.notice(
                "The secret that was shown there has been replaced since, by a rotation.",
            )),
            ("enabled", true) => (Tone::Good.notice("It is on again. New events are sent from now on.")),
            ("paused", false) => (Tone::Idle.notice(
                "It is paused. Whatever was waiting is closed, and counted below.",
            )),
            ("stale", _) if secret_facts.old_secret_until().is_some() => {
                (Tone::Warn.notice(
                    "Nothing was done, since it was changed after that page was loaded. Check again below.",
                ))
            }
            ("dropped" | "stale", _) if secret_facts.old_secret_until().is_none() => (Tone::Good.notice(
                "The old secret has stopped signing. The new one stays.",
            )),
            _ => {},
        }
        @if let Some(banner) = turned_off_banner(&visitor, &subscription, None) { (banner) }
        (failing_notice(&visitor, &subscription, &condition, &log.items))
        @if let Some(seconds) = behind {
            (Tone::Warn.notice(html! {
                "Its attempts start " (lag_words(seconds)) " late. Nothing is lost. A higher rate limit or a faster \
                    endpoint lets it catch up sooner."
            }))
        }
        (unknown_types_notice(&unknown_types))
        @if has_missing { (missing::panel(&visitor, &subscription, missing, &as_of, recovery.as_ref())) }
        (secrets::old_secret(&visitor, &subscription, &secret_facts))
        section.card {
            div.heading {
                h2 { "Latest deliveries" }
                div.actions {
                    @if subscription.is_active() { (visitor.action_link(&format!("{path}/replay"), "", "Resend…")) }
                    a.button href=(visitor.url(&format!("/deliveries?webhook={id}"))) { "See all" }
                    a.button href=(visitor.url(&format!("{path}/metrics"))) { "Metrics" }
                }
            }
            @if log.items.is_empty() {
                p.quiet { "The log has nothing for it." @if subscription.is_active() { " A ping tests the endpoint." } }
            }
            (chart(&visitor, &log, &sequels))
        }
        div.columns {
            section.card { h2 { "Settings" } (settings(&visitor, &subscription, &condition)) }
            div {
                (secrets::card(&visitor, &subscription, &secret_facts))
                @if visitor.may_write {
                    section.card {
                        h2 { "Delete" }
                        p.quiet { "Its log goes with it, and what is waiting is never sent." }
                        (visitor.action_link(&format!("{path}/delete"), "danger", "Delete this subscription…"))
                    }
                }
            }
        }
        (history)
    };
    Ok(Tab::Subscriptions.page(id.as_str(), main).changing(recovery.is_some()))
}

/// Renders the notice that the subscription is failing, if it is. `latest` holds its newest deliveries.
fn failing_notice(
    visitor: &Visitor,
    subscription: &Subscription,
    condition: &SubscriptionCondition,
    latest: &[Delivery],
) -> Markup {
    let SubscriptionCondition::Failing(error) = condition else { return html! {} };
    let policy = &visitor.caller.policy;
    let now = visitor.caller.cx.now();
    let last = latest.iter().filter_map(|row| row.attempts.last()).rev().max_by_key(|attempt| attempt.at);
    let url_has_changed = last.is_some_and(|attempt| attempt.url != subscription.url);
    let clock = subscription.failure_clock(policy, now).zip(subscription.turns_off_at(policy, now));
    html! {
        div.notice.bad {
            div {
                strong {
                    @if let Some((clock, _)) = clock {
                        "Failing since " (visitor.zone.to_minute(clock.since))
                    } @else { "Its latest attempt failed" }
                }
                p.sentence { (reworded(error)) "." }
                @if url_has_changed { p { "That was at its earlier URL. A ping tests the new one." } }
                @if let Some((_, end)) = clock {
                    p {
                        "Unless an attempt succeeds first, it can be turned off from " (visitor.zone.to_minute(end))
                        " on."
                    }
                }
            }
            a.button href=(visitor.url(&format!("/deliveries?webhook={}", subscription.id))) { "See its deliveries" }
        }
    }
}

/// Describes the request body that a format's preset sends.
pub(crate) fn describe_preset(preset: FormatPreset) -> &'static str {
    match preset {
        FormatPreset::Envelope => "Envelope: id, type, timestamp and data",
        FormatPreset::Bare => "Bare: the data alone",
        FormatPreset::Svix => "Svix: the data alone, with svix- headers",
    }
}

fn format_summary(format: &Format) -> Markup {
    html! {
        (describe_preset(format.preset))
        @if let Some(signature) = &format.signature {
            p.quiet { "Also signed in " code { (signature.header) } }
        }
        @if let Some(header) = &format.id_header { p.quiet { "The event's id is in " code { (header) } } }
        @if let Some(header) = &format.type_header { p.quiet { "The event's type is in " code { (header) } } }
    }
}

/// Renders the list of the subscription's settings.
fn settings(visitor: &Visitor, subscription: &Subscription, condition: &SubscriptionCondition) -> Markup {
    let access = subscription.access_summary();
    let has_tls_field = |field: &str| access.tls_fields.iter().any(|name| name == field);
    html! {
        dl {
            dt { "URL" } dd { code { (subscription.url) } }
            @if let Some(text) = &subscription.description { dt { "Description" } dd { (text) } }
            dt { "Events" } dd { (types(subscription, usize::MAX)) }
            @if let Some(filter) = &subscription.filter { dt { "Filter" } dd { code { (serde_json::json!(filter)) } } }
            @if !subscription.channels.is_empty() {
                dt { "Channels" } dd { @for channel in subscription.channels.as_slice() { code.chip { (channel) } } }
            }
            dt { "Format" } dd { (format_summary(visitor.caller.format_for(subscription.format.as_ref()))) }
            @if !subscription.header_names.is_empty() { dt { "Headers" } dd { (subscription.header_names.join(", ")) } }
            @if let Some(kind) = access.auth_type {
                dt { "Authentication" }
                dd {
                    @match kind { AuthType::Basic => "User and password", AuthType::Oauth2 => "OAuth2 client" }
                }
            }
            @if has_tls_field("certificate") {
                dt { "Client certificate" }
                dd {
                    "Stored"
                    @if let Some(end) = access.certificate_expires_at { ", valid until " (visitor.zone.to_minute(end)) }
                }
            }
            @if has_tls_field("ca") { dt { "Own authority" } dd { "Stored" } }
            @if let Some(limit) = subscription.rate_limit.or(visitor.caller.account.rate_limit) {
                dt { "Rate limit" }
                dd { (limit.per_second()) " a second" @if subscription.rate_limit.is_none() { ", as for the account" } }
            }
            @if let Some(alias) = &subscription.alias { dt { "Alias" } dd { code { (alias) } } }
            @if let SubscriptionCondition::Healthy(at) = condition {
                dt { "Last delivered" } dd { (visitor.zone.to_second(*at)) }
            }
            dt { "Created" } dd { (visitor.zone.to_second(subscription.created_at)) }
        }
    }
}
