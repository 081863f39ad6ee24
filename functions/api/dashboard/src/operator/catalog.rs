//! The operator's pages of the catalog, which can also add, edit and archive event types.

use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::de::DeserializeOwned;
use surehook_catalog::definition::{Definition, NewDefinition, Viewer};
use surehook_core::account::Label;
use surehook_core::value::ids::EventType;
use surehook_core::value::layout::indented;
use surehook_service::catalog::Expecting;
use surehook_service::failure::Failure;

use crate::catalog;
use crate::shell::fields::FormFields;
use crate::shell::form::{FormView, hidden};
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::{Id, Operator};

pub(crate) async fn list(operator: Operator) -> Result<HtmlPage> {
    let add = operator.action_link("/new-type", "primary", "Add an event type");
    catalog::list(&operator, &operator.cx, &Viewer::Operator, add).await
}

pub(crate) async fn show(operator: Operator, Id(name): Id<EventType>) -> Result<HtmlPage> {
    let definition = surehook_service::catalog::get(&operator.cx, &name, &Viewer::Operator).await?;
    let path = catalog::path_of(&name);
    let buttons = html! {
        (operator.action_link(
            &format!("{path}/edit"), "", if definition.archived { "Edit and restore" } else { "Edit" },
        ))
        @if !definition.archived {
            (operator.action(&format!("{path}/archive"), html! { button { "Archive" } }))
        }
    };
    Ok(catalog::show(&operator, &definition, buttons, html! {}))
}

/// Renders the form's page. `name` is `None` for a new type. The hidden field `was` names the version that the form
/// shows.
fn form(operator: &Operator, name: Option<&EventType>, fields: &FormFields, refusals: &[Refusal]) -> Result<HtmlPage> {
    operator.require_write()?;
    let (title, action) = match name {
        Some(name) => (format!("Edit {name}"), format!("{}/edit", catalog::path_of(name))),
        None => ("Add an event type".into(), "/new-type".into()),
    };
    let form = FormView::new(fields, refusals);
    let inputs = html! {
        @if name.is_some() { (hidden("was", fields.text("was"))) } @else {
            (form.text("name", "Name", "Such as invoice.paid"))
        }
        (form.textarea("description", "Description", "Your customers read this."))
        (form.text("group", "Group", "Optional. Types are listed under it."))
        (form.textarea(
            "examples", "Examples", "Optional. A JSON list of the data. The first is what a test event carries.",
        ))
        (form.textarea("schema", "Schema", "Optional. JSON Schema for the data."))
        (form.checkbox("deprecated", "on", "Deprecated"))
        div.actions { button.primary { "Save" } a.button href=(operator.url("/types")) { "Cancel" } }
    };
    let main =
        html! { h1 { (title) } div.narrow { (form.summary()) section.card { (operator.action(&action, inputs)) } } };
    Ok(Tab::Catalog.page(&title, main))
}

/// Shows the form for a new type.
pub(crate) async fn blank(operator: Operator) -> Result<HtmlPage> {
    form(&operator, None, &FormFields::default(), &[])
}

/// Shows the form for a stored type.
pub(crate) async fn filled(operator: Operator, Id(name): Id<EventType>) -> Result<HtmlPage> {
    let stored = surehook_service::catalog::get(&operator.cx, &name, &Viewer::Operator).await?;
    let mut fields = FormFields::default().with("description", &stored.description).with("was", &stored.saved_by);
    if let Some(group) = &stored.group {
        fields.push("group", group.as_str());
    }
    if stored.deprecated {
        fields.push("deprecated", "on");
    }
    if let Some(schema) = stored.schema() {
        fields.push("schema", indented(&schema.to_string()));
    }
    if !stored.examples.is_empty() {
        fields.push("examples", indented(&serde_json::to_string(&stored.examples).expect("is JSON")));
    }
    form(&operator, Some(&name), &fields, &[])
}

/// Parses the field `name` as JSON. `shape` says in the error what the value must be.
fn parse_json<T: DeserializeOwned>(fields: &FormFields, name: &str, shape: &str) -> Result<Option<T>> {
    let refusal = |why: serde_json::Error| {
        Refusal::at(name, format!("must be {shape}; see line {}, column {}", why.line(), why.column()))
    };
    fields.given(name).map(serde_json::from_str).transpose().map_err(refusal)
}

/// Returns `text` as it would come back from a form. A browser changes line ends, and cannot hold a NUL.
fn browser_normalized(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}").trim().to_owned()
}

/// Validates and saves the form, and returns the type's name. `name` is `None` for a new type, whose name is in the
/// form.
async fn save(operator: &Operator, name: Option<&EventType>) -> Result<EventType> {
    let fields = &operator.fields;
    let mut mistakes = Mistakes::default();
    let is_new = name.is_none();
    let expecting = if is_new { Expecting::Nothing } else { Expecting::TheType };
    let name = name.cloned().or_else(|| mistakes.check(fields.parsed("name")));
    if name.is_none() {
        mistakes.add(Refusal::at("name", "is needed"));
    }
    let new = NewDefinition {
        description: browser_normalized(fields.text("description")),
        schema: mistakes.check(parse_json(fields, "schema", "JSON")),
        examples: mistakes.check(parse_json(fields, "examples", r#"a JSON list, such as [{"amount": 4200}]"#)),
        group: mistakes.check(fields.parsed("group")),
        deprecated: Some(fields.has("deprecated")),
    };

    if is_new && let Some(name) = &name {
        let stored = surehook_service::catalog::get(&operator.cx, name, &Viewer::Operator).await;
        if stored.is_ok_and(|stored| !stored.archived && stored.saved_by != operator.cx.ids_for_call().seq) {
            mistakes.add(Failure::EventTypeExists(name.clone()));
        }
    }
    // Skip this check for an edit that has no other mistake. What is stored may be over today's limits, and saving it
    // unchanged must not be refused for that.
    if is_new || !mistakes.is_empty() {
        for mistake in new.to_definition(EventType::ping()).mistakes() {
            mistakes.add(mistake);
        }
    }
    let name = mistakes.finish(name)?.expect("is a mistake otherwise");

    // If the type was saved elsewhere after this form was shown, this form changes nothing. An earlier try of this same
    // form does not count as elsewhere.
    let shown_version = fields.given("was");
    let this_version = operator.cx.ids_for_call().seq;
    let is_as_seen = |stored: &Definition| {
        shown_version.is_none_or(|shown_version| shown_version == stored.saved_by.as_str())
            || stored.saved_by == this_version
    };
    let apply = |stored: &mut Definition| {
        if !is_as_seen(stored) {
            return;
        }
        let old = stored.clone();
        new.apply(stored);

        // Keep the stored texts if only the browser has changed them.
        if browser_normalized(&old.description) == new.description {
            stored.description = old.description;
        }
        let on_one_line = |group: &Label| browser_normalized(group.as_str()).replace('\n', "");
        if old.group.as_ref().map(on_one_line).unwrap_or_default() == fields.text("group") {
            stored.group = old.group;
        }
    };
    let saved = surehook_service::catalog::save(&operator.cx, &name, expecting, apply).await?;
    if is_as_seen(&saved.definition) { Ok(name) } else { Err(Failure::ChangedMeanwhile.into()) }
}

/// Redirects to the saved type's page, or shows the form again with its mistakes.
fn after_saving(operator: &Operator, saved: Result<EventType>, edited: Option<&EventType>) -> Result<Response> {
    match saved {
        Ok(name) => Ok(operator.redirect(&catalog::path_of(&name)).into_response()),
        Err(refusal) if refusal.is_ours() => Err(refusal),
        Err(refusal) => {
            let status = refusal.status();
            Ok(form(operator, edited, &operator.fields, &[refusal])?.with_status(status))
        }
    }
}

pub(crate) async fn create(operator: Operator) -> Result<Response> {
    after_saving(&operator, save(&operator, None).await, None)
}

pub(crate) async fn update(operator: Operator, Id(name): Id<EventType>) -> Result<Response> {
    after_saving(&operator, save(&operator, Some(&name)).await, Some(&name))
}

pub(crate) async fn archive(operator: Operator, Id(name): Id<EventType>) -> Result<Redirect> {
    surehook_service::catalog::delete(&operator.cx, &name, false).await?;
    Ok(operator.redirect(&catalog::path_of(&name)))
}
