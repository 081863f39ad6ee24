//! Renders the form that creates or changes a subscription.

use maud::{Markup, html};
use surehook_catalog::definition::Definition;
use surehook_core::render::format::FormatPreset;
use surehook_core::subscription::Subscription;

use crate::account::subject::uid_field;
use crate::account::subscription::describe_preset;
use crate::catalog::{by_group, first_line, pickable_types};
use crate::shell::fields::FormFields;
use crate::shell::form::{FormView, all_hidden};
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::Visitor;

/// The checkbox that confirms a second subscription to the same URL. The form shows the box only after it has refused
/// such a subscription.
pub(crate) const CONFIRM_DUPLICATE: &str = "another";

/// Renders the form's page with the values in `fields`. `stored` is `None` for a new subscription.
pub(crate) async fn form(
    visitor: &Visitor,
    stored: Option<&Subscription>,
    fields: &FormFields,
    refusals: &[Refusal],
) -> Result<HtmlPage> {
    let (title, action, back) = match stored {
        Some(Subscription { id, .. }) => {
            (format!("Edit {id}"), format!("{}/edit", subscription_path(id)), subscription_path(id))
        }
        None => ("Add a subscription".to_owned(), "/new".to_owned(), String::new()),
    };

    let types = pickable_types(visitor).await?;
    // A type that has a checkbox is ticked there. The text field holds the rest.
    let typed: Vec<&str> = fields
        .items("events")
        .filter(|item| types.iter().all(|definition| definition.name.as_str() != *item))
        .collect();
    let values = fields.with("events", typed.join(", "));
    let form = FormView::new(&values, refusals);

    let all_events_hint = if fields.items("events").next().is_none() {
        "With none given, you get all events."
    } else {
        "Type * for all."
    };
    let inputs = html! {
        (all_hidden(&fields.filtered(|name| name.starts_with("was."))))
        @if let Some(stored) = stored { (uid_field(stored)) }
        (form.input("url", "url", "URL", "Where we send your events, such as https://example.com/webhooks"))
        @if fields.pairs().any(|(name, _)| name == CONFIRM_DUPLICATE) {
            (form.checkbox(CONFIRM_DUPLICATE, "on", "Add another subscription to this address"))
        }
        (form.text("description", "Description", ""))
        @if stored.is_none() {
            (form.text("id", "Id", "Optional, and cannot be changed. Letters, digits, _ - and : only."))
        }
        (picker(&FormView::new(fields, &[]), &types))
        @if types.is_empty() {
            (form.text(
                "events",
                "Events",
                &format!("Types such as invoice.paid or invoice.*, apart by commas. {all_events_hint}"),
            ))
        } @else {
            (form.text(
                "events",
                "Other events",
                &format!("Types, or prefixes such as invoice.*, apart by commas. {all_events_hint}"),
            ))
        }
        (filter_section(&form, visitor, stored))
        (access_sections(&form, stored))
        (format_section(&form, visitor, stored.is_none()))
        div.actions { button.primary { "Save" } a.button href=(visitor.url(&back)) { "Cancel" } }
    };
    let main = html! {
        h1 { (title) }
        div.narrow { (form.summary()) section.card { (visitor.action(&action, inputs)) } }
    };
    Ok(Tab::Subscriptions.page(&title, main))
}

/// Renders a checkbox for each event type, by group.
fn picker(form: &FormView<'_>, types: &[Definition]) -> Markup {
    html! {
        @if !types.is_empty() {
            fieldset {
                legend { "Event types" }
                div.picker {
                    @for (group, types) in by_group(types) {
                        @if let Some(group) = group { p { (group) } }
                        @for definition in types {
                            (form.checkbox("events", definition.name.as_str(), html! {
                                code { (definition.name) } " " small {
                                    @if definition.deprecated { "Deprecated. " } (first_line(&definition.description))
                                }
                            }))
                        }
                    }
                }
            }
        }
    }
}

/// Renders the section for the filter, the channels, the rate limit and the headers.
fn filter_section(form: &FormView<'_>, visitor: &Visitor, stored: Option<&Subscription>) -> Markup {
    let names = stored.map_or(&[][..], |stored| &stored.header_names);
    let empty_hint = match visitor.caller.account.rate_limit {
        Some(limit) => format!("While it is empty, your account's limit applies: {} a second.", limit.per_second()),
        None => "Leave it empty for no limit.".into(),
    };
    html! {
        details open[!names.is_empty() || form.concerns(&["filter", "rateLimit", "headers", "channels"])] {
            summary { "Filter, rate limit and headers" }
            (form.textarea(
                "filter", "Filter", r#"What must stand in the event's data, such as {"/currency": ["eur", "usd"]}"#,
            ))
            (form.text("channels", "Channels", "Only events on one of these, apart by commas. Leave it empty for all."))
            (form.text("rateLimit", "Rate limit", &format!("The most attempts a second, up to 1000. {empty_hint}")))
            (form.textarea(
                "headers",
                "Headers",
                "Name: value, one a line. Each replaces a stored one of its name, and the others stay. They are not \
                    shown again.",
            ))
            @for name in names {
                (form.checkbox("removeHeader", name, html! { "Remove the stored header " code { (name) } }))
            }
        }
    }
}

/// Renders the sections for authentication and for certificates.
fn access_sections(form: &FormView<'_>, stored: Option<&Subscription>) -> Markup {
    let summary = stored.map(Subscription::access_summary).unwrap_or_default();
    let has_auth = summary.auth_type.is_some();
    let has_tls = !summary.tls_fields.is_empty();
    let has_tls_field = |field: &str| summary.tls_fields.iter().any(|name| name == field);
    let auth_hint = if has_auth {
        "A field that you leave empty keeps what is stored, unless you pick another kind or token address."
    } else {
        "It is stored encrypted, and not shown again."
    };
    let kinds = [
        ("", if has_auth { "Keep what is stored" } else { "None" }),
        ("basic", "User and password"),
        ("oauth2", "OAuth2 client credentials"),
    ];
    html! {
        details open[has_auth || form.concerns(&["auth"])] {
            summary { "Authentication" }
            (form.select("auth", "We sign in with", auth_hint, &kinds))
            div.basic { (form.text("auth.user", "User", "")) (form.input("password", "auth.password", "Password", "")) }
            div.oauth2 {
                (form.text("auth.tokenUrl", "Token address", ""))
                (form.text("auth.clientId", "Client id", ""))
                (form.input("password", "auth.clientSecret", "Client secret", ""))
                div.columns {
                    (form.text("auth.scope", "Scope", "Optional."))
                    (form.text("auth.audience", "Audience", "Optional."))
                }
                (form.textarea(
                    "auth.params",
                    "Further fields",
                    "Optional. name=value, one a line, such as resource=https://api.example.com",
                ))
            }
            @if has_auth { (form.checkbox("clearAuth", "on", "Remove the stored password or OAuth2 client")) }
        }
        details open[has_tls || form.concerns(&["tls"])] {
            summary { "Certificates" }
            @if has_tls { p.quiet { "A field that you leave empty keeps what is stored." } }
            (form.textarea(
                "tls.ca",
                "Your own authority",
                "In PEM, if your server's certificate is not from a public one.",
            ))
            (form.textarea(
                "tls.certificate",
                "Client certificate",
                "In PEM, with its chain, if your server asks for one.",
            ))
            (form.textarea("tls.key", "Its private key", "In PEM, without a passphrase."))
            @if has_tls_field("ca") { (form.checkbox("removeTls", "ca", "Remove the stored authority")) }
            @if has_tls_field("certificate") {
                (form.checkbox("removeTls", "certificate", "Remove the stored client certificate, with its key"))
            }
        }
    }
}

/// Renders the section for the format and the signature.
fn format_section(form: &FormView<'_>, visitor: &Visitor, is_new: bool) -> Markup {
    let default_label = format!("As usual ({})", describe_preset(visitor.caller.format_for(None).preset));
    let presets = [
        ("", &*default_label),
        ("envelope", describe_preset(FormatPreset::Envelope)),
        ("bare", describe_preset(FormatPreset::Bare)),
        ("svix", describe_preset(FormatPreset::Svix)),
    ];
    html! {
        details open[form.concerns(&["format", "keyType"])] {
            summary { "Format and signature" }
            (form.select(
                "format", "Body", "Picking one replaces the usual format whole, with any headers of its own.", &presets,
            ))
            @if is_new {
                (form.select(
                    "keyType", "Kind of secret", "", &[("", "Shared secret (HMAC)"), ("ed25519", "Key pair (ed25519)")],
                ))
            }
            div.columns {
                (form.text("format.idHeader", "Header for the event's id", ""))
                (form.text("format.typeHeader", "Header for the event's type", ""))
            }
            (form.text("format.userAgent", "User agent", ""))
            (form.text(
                "format.signature.header",
                "Header for a further signature",
                "For an endpoint that verifies an HMAC of its own kind, such as X-Signature.",
            ))
            div.columns {
                (form.text("format.signature.value", "What that header holds", "Such as sha256={signature}"))
                (form.text("format.signature.content", "What is signed", "Such as {timestamp}.{body}"))
                (form.select(
                    "format.signature.algorithm",
                    "Hash",
                    "",
                    &[("", "Default"), ("sha256", "SHA-256"), ("sha1", "SHA-1"), ("sha512", "SHA-512")],
                ))
                (form.select(
                    "format.signature.encoding",
                    "Encoding",
                    "",
                    &[("", "Default"), ("hex", "Hex"), ("base64", "Base64")],
                ))
            }
            (form.text("format.signature.timestampHeader", "Header for the timestamp", ""))
        }
    }
}
