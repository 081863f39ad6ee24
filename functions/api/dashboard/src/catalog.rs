//! Reading the catalog of event types, as an account and as the operator.

use std::collections::BTreeMap;

use maud::{Markup, html};
use surehook_catalog::definition::{Definition, MAX_TYPES, Viewer};
use surehook_core::account::Label;
use surehook_core::value::ids::EventType;
use surehook_core::value::invalid::Invalid;
use surehook_service::catalog;
use surehook_service::context::Context;
use surehook_service::paging::{PageRequest, TwoWayPage};

use crate::shell::form::hidden;
use crate::shell::page::{Page, Section};
use crate::shell::parts::{BY_NAME, Tone, empty, json_block};
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Session, Visitor};

const LISTED: usize = 100;
/// The others can be typed.
const PICKABLE: usize = 500;

pub(crate) async fn pickable(visitor: &Visitor) -> Result<Vec<Definition>> {
    let request = PageRequest { past: None, descending: false, limit: PICKABLE };
    Ok(catalog::list(&visitor.caller.cx, &request, &visitor.caller.viewer(), false).await?.items)
}

pub(crate) fn grouped(types: &[Definition]) -> BTreeMap<Option<&Label>, Vec<&Definition>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    types.iter().for_each(|one| groups.entry(one.group.as_ref()).or_default().push(one));
    groups
}

pub(crate) fn first_line(description: &str) -> String {
    let line = description.trim().lines().next().unwrap_or_default();
    if line.chars().count() > 160 { format!("{line:.160}…") } else { line.to_owned() }
}

pub(crate) fn misspelt(unknown: &[Invalid]) -> Markup {
    html! {
        @if !unknown.is_empty() {
            div.notice.warn { div { strong { "Check the event types" } @for why in unknown { p { (why) } } } }
        }
    }
}

fn badges(definition: &Definition) -> Markup {
    html! {
        @if definition.archived { (Tone::Idle.badge("Archived")) } @else if definition.deprecated {
            (Tone::Warn.badge("Deprecated"))
        }
    }
}

/// Only the operator's own pages list archived types.
pub(crate) async fn list(session: &Session, cx: &Context, viewer: &Viewer, buttons: Markup) -> Result<Page> {
    let words = session.fields.text("q").to_lowercase();
    let request = PageRequest {
        past: session.fields.cursor(),
        descending: false,
        limit: if words.is_empty() { LISTED + 1 } else { MAX_TYPES },
    };
    let all = catalog::list(cx, &request, viewer, session.account.is_none()).await?.items.into_iter();
    let matches = |one: &Definition| {
        [one.name.as_str(), &one.description].iter().any(|text| text.to_lowercase().contains(&words))
    };
    let TwoWayPage { items, next } = TwoWayPage::<_, EventType>::of(all.filter(matches), LISTED);
    let main = html! {
        div.heading {
            h1 { "Catalog of event types" } div.actions {
                (session.search_box("/types", "Name or description")) (buttons)
            }
        }
        @if items.is_empty() && !words.is_empty() { (empty("No event type matches", html! {})) }
        @else if items.is_empty() {
            (empty("No event types are described yet", html! {
                p { "A subscription can still ask for any type by its name, or for all events." }
            }))
        }
        @for (group, types) in grouped(&items) {
            section.card.flush {
                @if let Some(group) = group { div.heading { h2 { (group) } } }
                ul.rows {
                    @for one in types {
                        li {
                            div {
                                a.name href=(session.to(&path_of(&one.name))) { (one.name) }
                                p.quiet {
                                    (first_line(&one.description))
                                }
                            }
                            (badges(one))
                        }
                    }
                }
            }
        }
        (session.pager(next.and(items.last()).map(|last| &last.name), BY_NAME))
    };
    Ok(Section::Catalog.page("Catalog", main))
}

pub(crate) fn show(session: &Session, definition: &Definition, buttons: Markup, more: Markup) -> Page {
    let main = html! {
        (session.under("/types", "Catalog"))
        div.heading { h1 { (definition.name) " " (badges(definition)) } div.actions { (buttons) } }
        @if !definition.description.trim().is_empty() { section.card { p.prose { (definition.description) } } }
        div.columns {
            section.card {
                h2 { "Examples of its data" }
                @for example in definition.examples() { (json_block("Example", &example.to_string())) }
                @if definition.examples().is_empty() { p.quiet { "It has no example." } }
            }
            section.card {
                h2 { "Schema" }
                @for (version, schema) in &definition.schemas.0 {
                    @if definition.schemas.0.len() > 1 { p { "Version " (version) } }
                    (json_block("Schema", &schema.to_string()))
                }
                @if definition.schemas.0.is_empty() { p.quiet { "It has no schema." } }
            }
        }
        (more)
    };
    Section::Catalog.page(definition.name.as_str(), main)
}

/// The address of a type's page, for an account and for the operator.
pub(crate) fn path_of(name: &EventType) -> String {
    format!("/types/{}", name.path_segment())
}

pub(crate) async fn list_for_account(visitor: Visitor) -> Result<Page> {
    list(&visitor, &visitor.caller.cx, &visitor.caller.viewer(), html! {}).await
}

pub(crate) async fn show_for_account(visitor: Visitor, Id(name): Id<EventType>) -> Result<Page> {
    let definition = catalog::get(&visitor.caller.cx, &name, &visitor.caller.viewer()).await?;
    let mut subscriptions = Vec::new();
    if visitor.may_write && !definition.archived && !definition.examples().is_empty() {
        subscriptions = visitor.caller.subscriptions().await?;
        subscriptions.retain(|one| one.is_active());
    }
    let tests = html! {
        @if !subscriptions.is_empty() {
            section.card {
                h2 { "Try it" }
                p.quiet {
                    "One event with the first example goes to that subscription alone. A header marks it as a test."
                }
                div.actions {
                    @for one in &subscriptions {
                        (visitor.action(&format!("/webhooks/{}/ping", one.id), html! {
                            (hidden("type", &name)) button { "Send to " (one.id) }
                        }))
                    }
                }
            }
        }
    };
    Ok(show(&visitor, &definition, html! {}, tests))
}
