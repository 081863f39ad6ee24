//! How the form looks that creates or changes a subscription.

use maud::{Markup, html};
use surehook_catalog::definition::Definition;
use surehook_core::render::format::FormatPreset;
use surehook_core::subscription::Subscription;

use crate::account::subject::{naming, path_of};
use crate::account::subscription::body_of;
use crate::catalog::{first_line, grouped, pickable};
use crate::shell::fields::Fields;
use crate::shell::form::{Form, all_hidden};
use crate::shell::page::{Page, Section};
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::Visitor;

/// Set by the refusal of a second subscription to one URL.
pub(crate) const ANOTHER: &str = "another";

pub(crate) async fn form(
    visitor: &Visitor,
    stored: Option<&Subscription>,
    fields: &Fields,
    refusals: &[Refusal],
) -> Result<Page> {
    let (title, action, back) = match stored {
        Some(Subscription { id, .. }) => (format!("Edit {id}"), format!("{}/edit", path_of(id)), path_of(id)),
        None => ("Add a subscription".to_owned(), "/new".to_owned(), String::new()),
    };
    let types = pickable(visitor).await?;
    // The types that have a box are ticked there. The text field has the rest.
    let typed: Vec<&str> =
        fields.items("events").filter(|item| types.iter().all(|one| one.name.as_str() != *item)).collect();
    let values = fields.with("events", typed.join(", "));
    let form = Form::new(&values, refusals);
    let for_all = if fields.items("events").next().is_none() {
        "With none given, you get all events."
    } else {
        "Type * for all."
    };
    let inputs = html! {
        (all_hidden(&fields.only(|name| name.starts_with("was."))))
        @if let Some(stored) = stored { (naming(stored)) }
        (form.input("url", "url", "URL", "Where we send your events, such as https://example.com/webhooks"))
        @if fields.pairs().any(|(name, _)| name == ANOTHER) {
            (form.check(ANOTHER, "on", "Add another subscription to this address"))
        }
        (form.text("description", "Description", ""))
        @if stored.is_none() {
            (form.text("id", "Id", "Optional, and cannot be changed. Letters, digits, _ - and : only."))
        }
        (picker(&Form::new(fields, &[]), &types))
        @if types.is_empty() {
            (form.text(
                "events", "Events", &format!("Types such as invoice.paid or invoice.*, apart by commas. {for_all}"),
            ))
        }
        @else {
            (form.text(
                "events", "Other events", &format!("Types, or prefixes such as invoice.*, apart by commas. {for_all}"),
            ))
        }
        (narrowing(&form, visitor, stored))
        (access(&form, stored))
        (formats(&form, visitor, stored.is_none()))
        div.actions { button.primary { "Save" } a.button href=(visitor.to(&back)) { "Cancel" } }
    };
    let main = html! {
        h1 { (title) }
        div.narrow { (form.summary()) section.card { (visitor.action(&action, inputs)) } }
    };
    Ok(Section::Subscriptions.page(&title, main))
}

fn picker(form: &Form<'_>, types: &[Definition]) -> Markup {
    html! {
        @if !types.is_empty() {
            fieldset {
                legend { "Event types" }
                div.picker {
                    @for (group, types) in grouped(types) {
                        @if let Some(group) = group { p { (group) } }
                        @for one in types {
                            (form.check("events", one.name.as_str(), html! {
                                code { (one.name) } " " small {
                                    @if one.deprecated { "Deprecated. " } (first_line(&one.description))
                                }
                            }))
                        }
                    }
                }
            }
        }
    }
}

fn narrowing(form: &Form<'_>, visitor: &Visitor, stored: Option<&Subscription>) -> Markup {
    let names = stored.map_or(&[][..], |stored| &stored.header_names);
    let if_empty = match visitor.caller.account.rate_limit {
        Some(limit) => format!("While it is empty, your account's limit applies: {} a second.", limit.per_second()),
        None => "Leave it empty for no limit.".into(),
    };
    html! {
        details open[!names.is_empty() || form.concerns(&["filter", "rateLimit", "headers", "channels"])] {
            summary { "Filter, rate limit and headers" }
            (form.area(
                "filter", "Filter", r#"What must stand in the event's data, such as {"/currency": ["eur", "usd"]}"#,
            ))
            (form.text("channels", "Channels", "Only events on one of these, apart by commas. Leave it empty for all."))
            (form.text("rateLimit", "Rate limit", &format!("The most attempts a second, up to 1000. {if_empty}")))
            (form.area(
                "headers",
                "Headers",
                "Name: value, one a line. Each replaces a stored one of its name, and the others stay. They are not shown again.",
            ))
            @for name in names { (form.check("removeHeader", name, html! { "Remove the stored header " code { (name) } })) }
        }
    }
}

fn access(form: &Form<'_>, stored: Option<&Subscription>) -> Markup {
    let summary = stored.map(Subscription::access_summary).unwrap_or_default();
    let (has_auth, has_tls) = (summary.auth_type.is_some(), !summary.tls_fields.is_empty());
    let has = |field: &str| summary.tls_fields.iter().any(|own| own == field);
    let about_auth = match has_auth {
        true => "A field that you leave empty keeps what is stored, unless you pick another kind or token address.",
        false => "It is stored encrypted, and not shown again.",
    };
    let kinds = [
        ("", if has_auth { "Keep what is stored" } else { "None" }),
        ("basic", "User and password"),
        ("oauth2", "OAuth2 client credentials"),
    ];
    html! {
        details open[has_auth || form.concerns(&["auth"])] {
            summary { "Authentication" }
            (form.select("auth", "We sign in with", about_auth, &kinds))
            div.basic { (form.text("auth.user", "User", "")) (form.input("password", "auth.password", "Password", "")) }
            div.oauth2 {
                (form.text("auth.tokenUrl", "Token address", ""))
                (form.text("auth.clientId", "Client id", ""))
                (form.input("password", "auth.clientSecret", "Client secret", ""))
                div.columns {
                    (form.text("auth.scope", "Scope", "Optional."))
                    (form.text("auth.audience", "Audience", "Optional."))
                }
                (form.area("auth.params", "Further fields", "Optional. name=value, one a line, such as resource=https://api.example.com"))
            }
            @if has_auth { (form.check("clearAuth", "on", "Remove the stored password or OAuth2 client")) }
        }
        details open[has_tls || form.concerns(&["tls"])] {
            summary { "Certificates" }
            @if has_tls { p.quiet { "A field that you leave empty keeps what is stored." } }
            (form.area("tls.ca", "Your own authority", "In PEM, if your server's certificate is not from a public one."))
            (form.area("tls.certificate", "Client certificate", "In PEM, with its chain, if your server asks for one."))
            (form.area("tls.key", "Its private key", "In PEM, without a passphrase."))
            @if has("ca") { (form.check("removeTls", "ca", "Remove the stored authority")) }
            @if has("certificate") {
                (form.check("removeTls", "certificate", "Remove the stored client certificate, with its key"))
            }
        }
    }
}

fn formats(form: &Form<'_>, visitor: &Visitor, is_new: bool) -> Markup {
    let usual = format!("As usual ({})", body_of(visitor.caller.format_for(None).preset));
    let presets = [
        ("", &*usual),
        ("envelope", body_of(FormatPreset::Envelope)),
        ("bare", body_of(FormatPreset::Bare)),
        ("svix", body_of(FormatPreset::Svix)),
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
