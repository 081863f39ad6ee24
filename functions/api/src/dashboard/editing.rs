//! The form that creates or changes a subscription.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde_json::json;
use surehook_core::editing::{NewSubscription, SubscriptionChange};
use surehook_core::headers::CustomHeaders;
use surehook_core::ids::SubscriptionId;
use surehook_core::matching::{Filter, TypePattern, TypePatterns};
use surehook_core::pacing::RateLimit;

use super::actions::secret_page;
use super::fields::Fields;
use super::frame::Section;
use super::session::Visitor;
use super::subscriptions::address;
use crate::input::Path;
use crate::{Problem, Result};

fn events(text: &str) -> Result<TypePatterns> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    let pattern =
        |(index, word): (usize, &str)| word.parse().map_err(|why| Problem::invalid(&format!("events[{index}]"), why));
    let patterns: Vec<TypePattern> = words.enumerate().map(pattern).collect::<Result<_>>()?;
    patterns.try_into().map_err(|why| Problem::invalid("events", why))
}

fn filter(text: &str) -> Result<Option<Filter>> {
    serde_json::from_str(text).map_err(|why| {
        Problem::invalid("filter", if why.is_data() { why.to_string() } else { format!("is not JSON ({why})") })
    })
}

fn headers(text: &str) -> Result<CustomHeaders> {
    let header = |line: &str| line.split_once(':').map(|(name, value)| (name.trim().into(), value.trim().into()));
    let headers: Option<BTreeMap<_, _>> = text.lines().filter(|line| !line.trim().is_empty()).map(header).collect();
    let headers = headers.ok_or_else(|| Problem::invalid("headers", "write each on its own line, as Name: value"))?;
    headers.try_into().map_err(|why| Problem::invalid("headers", why))
}

/// All that the form says.
fn filled_in(fields: &Fields) -> Result<NewSubscription> {
    Ok(NewSubscription {
        url: fields.text("url").to_owned(),
        id: fields.parsed("id")?,
        description: fields.parsed("description")?,
        events: fields.given("events").map(events).transpose()?,
        filter: fields.given("filter").map(filter).transpose()?.flatten(),
        rate_limit: fields.parsed("rateLimit")?,
        headers: fields.given("headers").map(headers).transpose()?,
        ..NewSubscription::default()
    })
}

fn change(fields: &Fields, stored_url: &str) -> Result<SubscriptionChange> {
    let NewSubscription { url, description, events, filter, rate_limit, headers, .. } = filled_in(fields)?;
    Ok(SubscriptionChange {
        // A URL that is sent uses up a check, and must resolve.
        url: Some(url).filter(|url| url != stored_url),
        description: Some(description),
        events: Some(events),
        filter: Some(filter),
        rate_limit: Some(rate_limit),
        // Stored headers are never shown, so an empty box keeps them.
        headers: (headers.is_some() || fields.given("clearHeaders").is_some()).then_some(headers),
        auth: fields.given("clearAuth").map(|_| None),
        tls: fields.given("clearTls").map(|_| None),
        ..SubscriptionChange::default()
    })
}

fn form(visitor: &Visitor, id: Option<&SubscriptionId>, fields: &Fields, problem: Option<&Problem>) -> Markup {
    let (title, action, back) = match id {
        Some(id) => (format!("Edit {id}"), format!("{}/edit", address(id)), address(id)),
        None => ("Add a subscription".to_owned(), "/portal/new".to_owned(), "/portal".to_owned()),
    };
    let value = |name: &str| fields.text(name);
    let has_more = ["filter", "rateLimit", "headers", "headerNames", "hasAuth", "hasTls"]
        .iter()
        .any(|name| fields.given(name).is_some());
    let inputs = html! {
        label { "URL" input type="url" name="url" value=(value("url")) placeholder="https://example.com/webhooks" required autofocus; }
        @if id.is_none() {
            label { "Id" input name="id" value=(value("id")); small { "Optional. Letters, digits, _ - and : only." } }
        }
        label { "Description" input name="description" value=(value("description")); }
        label {
            "Events" input name="events" value=(value("events"));
            small { "Types such as invoice.paid or invoice.*, apart by commas. Empty for all." }
        }
        details open[has_more] {
            summary { "Filter, rate limit and headers" }
            label {
                "Filter" textarea name="filter" rows="2" { (value("filter")) }
                small { "What must stand in the event's data, such as " code { r#"{"/currency": ["eur", "usd"]}"# } }
            }
            label {
                "Rate limit" input type="number" name="rateLimit" min="1" max="1000" value=(value("rateLimit"));
                small { "The most attempts a second. Empty for no limit." }
            }
            label {
                "Headers" textarea name="headers" rows="2" autocomplete="off" { (value("headers")) }
                small { "Name: value, one a line. They replace the stored ones, and are not shown again." }
            }
            @if let Some(names) = fields.given("headerNames") {
                input type="hidden" name="headerNames" value=(names);
                label.check { input type="checkbox" name="clearHeaders" checked[fields.given("clearHeaders").is_some()]; "Remove the stored headers: " (names) }
            }
            @for (has, clear, what) in [("hasAuth", "clearAuth", "password or OAuth2 client"), ("hasTls", "clearTls", "certificates")] {
                @if fields.given(has).is_some() {
                    input type="hidden" name=(has) value="1";
                    label.check { input type="checkbox" name=(clear) checked[fields.given(clear).is_some()]; "Remove the stored " (what) }
                }
            }
        }
        div.actions { button.primary { "Save" } a.button href=(back) { "Cancel" } }
    };
    let main = html! {
        h1 { (title) }
        @if let Some(problem) = problem { p.notice.bad.narrow role="alert" { (problem.detail) } }
        section.card.narrow { (visitor.form(&action, inputs)) }
    };
    visitor.page(Section::Subscriptions, &title, main)
}

/// The form again, with what was typed.
fn refused(visitor: &Visitor, id: Option<&SubscriptionId>, problem: &Problem) -> Response {
    let status = StatusCode::from_u16(problem.status).expect("made from a status");
    (status, form(visitor, id, &visitor.session.fields, Some(problem))).into_response()
}

/// Spares someone filling in a form that they could not save.
fn require_write(visitor: &Visitor) -> Result<()> {
    let detail = "this link can only read; ask your provider for one that can make changes";
    visitor.session.may_write.then_some(()).ok_or_else(|| Problem::forbidden(detail))
}

pub(super) async fn blank(visitor: Visitor) -> Result<Markup> {
    require_write(&visitor)?;
    Ok(form(&visitor, None, &Fields::default(), None))
}

pub(super) async fn filled(visitor: Visitor, Path(id): Path<SubscriptionId>) -> Result<Markup> {
    require_write(&visitor)?;
    let stored = visitor.caller.subscription(&id).await?;
    let (access, flag) = (stored.access_summary(), |is_set: bool| "1".repeat(is_set.into()));
    let fields = Fields::of([
        ("url", stored.url.clone()),
        ("description", stored.description.iter().map(ToString::to_string).collect()),
        ("events", stored.events.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
        ("filter", stored.filter.iter().map(|filter| json!(filter).to_string()).collect()),
        (
            "rateLimit",
            stored.rate_limit.iter().map(|limit| limit.per_second().min(RateLimit::MOST).to_string()).collect(),
        ),
        ("headerNames", stored.header_names.join(", ")),
        ("hasAuth", flag(access.auth_type.is_some())),
        ("hasTls", flag(!access.tls_fields.is_empty())),
    ]);
    Ok(form(&visitor, Some(&id), &fields, None))
}

pub(super) async fn create(visitor: Visitor) -> Response {
    let created = async { Ok(visitor.caller.create_subscription(filled_in(&visitor.session.fields)?).await?) };
    match created.await {
        Ok((subscription, secret)) => secret_page(&visitor, &subscription.id, &secret, None).into_response(),
        Err(problem) => refused(&visitor, None, &problem),
    }
}

pub(super) async fn update(visitor: Visitor, Path(id): Path<SubscriptionId>) -> Result<Response> {
    let stored = visitor.caller.subscription(&id).await?;
    let updated =
        async { Ok(visitor.caller.change_subscription(&id, &change(&visitor.session.fields, &stored.url)?).await?) };
    Ok(match updated.await {
        Ok(_) => Redirect::to(&address(&id)).into_response(),
        Err(problem) => refused(&visitor, Some(&id), &problem),
    })
}
