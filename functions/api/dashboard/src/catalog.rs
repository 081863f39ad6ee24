//! The pages that show the catalog of event types, to an account and to the operator.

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
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{BY_NAME, Tone, empty_card, json_block};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::Result;
use crate::shell::session::{Id, Session, Visitor};

const PAGE_SIZE: usize = 100;
/// The most event types that a form offers to pick from. The names of any others can be typed.
const MAX_PICKABLE: usize = 500;
const MAX_SUMMARY_CHARS: usize = 160;

/// Returns the event types that a form offers to pick from.
pub(crate) async fn pickable_types(visitor: &Visitor) -> Result<Vec<Definition>> {
    let request = PageRequest { past: None, descending: false, limit: MAX_PICKABLE };
    Ok(catalog::list(&visitor.caller.cx, &request, &visitor.caller.viewer(), false).await?.items)
}

pub(crate) fn by_group(types: &[Definition]) -> BTreeMap<Option<&Label>, Vec<&Definition>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for definition in types {
        groups.entry(definition.group.as_ref()).or_default().push(definition);
    }
    groups
}

/// Returns the first line of a description, shortened to fit in a list.
pub(crate) fn first_line(description: &str) -> String {
    let line = description.trim().lines().next().unwrap_or_default();
    if line.chars().count() > MAX_SUMMARY_CHARS { format!("{line:.MAX_SUMMARY_CHARS$}…") } else { line.to_owned() }
}

/// Renders a warning about event types that are not in the catalog, if there are any.
pub(crate) fn unknown_types_notice(unknown: &[Invalid]) -> Markup {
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

/// Renders the list of event types, filtered by the search field `q`. Only the operator's own pages list archived
/// types.
pub(crate) async fn list(session: &Session, cx: &Context, viewer: &Viewer, buttons: Markup) -> Result<HtmlPage> {
    let search_text = session.fields.text("q").to_lowercase();
    let request = PageRequest {
        past: session.fields.cursor(),
        descending: false,
        limit: if search_text.is_empty() { PAGE_SIZE + 1 } else { MAX_TYPES },
    };
    let includes_archived = session.account.is_none();
    let all = catalog::list(cx, &request, viewer, includes_archived).await?.items.into_iter();
    let matches = |definition: &Definition| {
        [definition.name.as_str(), &definition.description]
            .iter()
            .any(|text| text.to_lowercase().contains(&search_text))
    };
    let TwoWayPage { items, next } = TwoWayPage::<_, EventType>::of(all.filter(matches), PAGE_SIZE);
    let main = html! {
        div.heading {
            h1 { "Catalog of event types" } div.actions {
                (session.search_box("/types", "Name or description")) (buttons)
            }
        }
        @if items.is_empty() && !search_text.is_empty() { (empty_card("No event type matches", html! {})) }
        @else if items.is_empty() {
            (empty_card("No event types are described yet", html! {
                p { "A subscription can still ask for any type by its name, or for all events." }
            }))
        }
        @for (group, types) in by_group(&items) {
            section.card.flush {
                @if let Some(group) = group { div.heading { h2 { (group) } } }
                ul.rows {
                    @for definition in types {
                        li {
                            div {
                                a.name href=(session.url(&path_of(&definition.name))) { (definition.name) }
                                p.quiet {
                                    (first_line(&definition.description))
                                }
                            }
                            (badges(definition))
                        }
                    }
                }
            }
        }
        (session.pager(next.and(items.last()).map(|last| &last.name), BY_NAME))
    };
    Ok(Tab::Catalog.page("Catalog", main))
}

/// Renders an event type's page, with `buttons` beside its title and `footer` below its schema.
pub(crate) fn show(session: &Session, definition: &Definition, buttons: Markup, footer: Markup) -> HtmlPage {
    let main = html! {
        (session.back_link("/types", "Catalog"))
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
        (footer)
    };
    Tab::Catalog.page(definition.name.as_str(), main)
}

/// Returns the path of an event type's page, for an account and for the operator.
pub(crate) fn path_of(name: &EventType) -> String {
    format!("/types/{}", name.path_segment())
}

pub(crate) async fn list_for_account(visitor: Visitor) -> Result<HtmlPage> {
    list(&visitor, &visitor.caller.cx, &visitor.caller.viewer(), html! {}).await
}

pub(crate) async fn show_for_account(visitor: Visitor, Id(name): Id<EventType>) -> Result<HtmlPage> {
    let definition = catalog::get(&visitor.caller.cx, &name, &visitor.caller.viewer()).await?;
    let mut subscriptions = Vec::new();
    if visitor.may_write && !definition.archived && !definition.examples().is_empty() {
        subscriptions = visitor.caller.subscriptions().await?;
        subscriptions.retain(|subscription| subscription.is_active());
    }

    let test_buttons = html! {
        @if !subscriptions.is_empty() {
            section.card {
                h2 { "Try it" }
                p.quiet {
                    "One event with the first example goes to that subscription alone. A header marks it as a test."
                }
                div.actions {
                    @for subscription in &subscriptions {
                        (visitor.action(&format!("{}/ping", subscription_path(&subscription.id)), html! {
                            (hidden("type", &name)) button { "Send to " (subscription.id) }
                        }))
                    }
                }
            }
        }
    };
    Ok(show(&visitor, &definition, html! {}, test_buttons))
}
