//! Changing the catalog of event types.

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
use crate::shell::fields::Fields;
use crate::shell::form::{Form, hidden};
use crate::shell::page::{Page, Section};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::{Id, Operator};

pub(crate) async fn list(operator: Operator) -> Result<Page> {
    let add = operator.leads_to("/new-type", "primary", "Add an event type");
    catalog::list(&operator, &operator.cx, &Viewer::Operator, add).await
}

pub(crate) async fn show(operator: Operator, Id(name): Id<EventType>) -> Result<Page> {
    let definition = surehook_service::catalog::get(&operator.cx, &name, &Viewer::Operator).await?;
    let path = catalog::path_of(&name);
    let buttons = html! {
        (operator.leads_to(
            &format!("{path}/edit"), "", if definition.archived { "Edit and restore" } else { "Edit" },
        ))
        @if !definition.archived {
            (operator.action(&format!("{path}/archive"), html! { button { "Archive" } }))
        }
    };
    Ok(catalog::show(&operator, &definition, buttons, html! {}))
}

fn form(operator: &Operator, name: Option<&EventType>, fields: &Fields, refusals: &[Refusal]) -> Result<Page> {
    operator.require_write()?;
    let (title, action) = name.map_or(("Add an event type".into(), "/new-type".into()), |name| {
        (format!("Edit {name}"), format!("{}/edit", catalog::path_of(name)))
    });
    let form = Form::new(fields, refusals);
    let inputs = html! {
        @if name.is_some() { (hidden("was", fields.text("was"))) } @else {
            (form.text("name", "Name", "Such as invoice.paid"))
        }
        (form.area("description", "Description", "Your customers read this."))
        (form.text("group", "Group", "Optional. Types are listed under it."))
        (form.area(
            "examples", "Examples", "Optional. A JSON list of the data. The first is what a test event carries.",
        ))
        (form.area("schema", "Schema", "Optional. JSON Schema for the data."))
        (form.check("deprecated", "on", "Deprecated"))
        div.actions { button.primary { "Save" } a.button href=(operator.to("/types")) { "Cancel" } }
    };
    let main =
        html! { h1 { (title) } div.narrow { (form.summary()) section.card { (operator.action(&action, inputs)) } } };
    Ok(Section::Catalog.page(&title, main))
}

pub(crate) async fn blank(operator: Operator) -> Result<Page> {
    form(&operator, None, &Fields::default(), &[])
}

pub(crate) async fn filled(operator: Operator, Id(name): Id<EventType>) -> Result<Page> {
    let stored = surehook_service::catalog::get(&operator.cx, &name, &Viewer::Operator).await?;
    let mut fields = Fields::default().with("description", &stored.description).with("was", &stored.saved_by);
    fields.extend(stored.group.iter().map(|group| ("group", group.as_str())));
    fields.extend(stored.deprecated.then_some(("deprecated", "on")));
    stored.schema().iter().for_each(|schema| fields.push("schema", indented(&schema.to_string())));
    if !stored.examples.is_empty() {
        fields.push("examples", indented(&serde_json::to_string(&stored.examples).expect("is JSON")));
    }
    form(&operator, Some(&name), &fields, &[])
}

/// `shape` is what it must be.
fn json_in<T: DeserializeOwned>(fields: &Fields, name: &str, shape: &str) -> Result<Option<T>> {
    let refusal = |why: serde_json::Error| {
        Refusal::at(name, format!("must be {shape}; see line {}, column {}", why.line(), why.column()))
    };
    fields.given(name).map(serde_json::from_str).transpose().map_err(refusal)
}

/// A browser changes line ends, and cannot hold a NUL.
fn as_typed(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', "\u{fffd}").trim().to_owned()
}

/// `name` is `None` for a new type, whose form has its name.
async fn save(operator: &Operator, name: Option<&EventType>) -> Result<EventType> {
    let (fields, mut mistakes) = (&operator.fields, Mistakes::default());
    let is_new = name.is_none();
    let expecting = if is_new { Expecting::Nothing } else { Expecting::TheType };
    let name = name.cloned().or_else(|| mistakes.kept(fields.parsed("name")));
    if name.is_none() {
        mistakes.add(Refusal::at("name", "is needed"));
    }
    let new = NewDefinition {
        description: as_typed(fields.text("description")),
        schema: mistakes.kept(json_in(fields, "schema", "JSON")),
        examples: mistakes.kept(json_in(fields, "examples", r#"a JSON list, such as [{"amount": 4200}]"#)),
        group: mistakes.kept(fields.parsed("group")),
        deprecated: Some(fields.has("deprecated")),
    };
    if let Some(name) = name.as_ref().filter(|_| is_new) {
        let stored = surehook_service::catalog::get(&operator.cx, name, &Viewer::Operator).await;
        if stored.is_ok_and(|stored| !stored.archived && stored.saved_by != operator.cx.new_ids().seq) {
            mistakes.add(Failure::EventTypeExists(name.clone()));
        }
    }
    // What is stored may be over today's limits, and saving it unchanged must not be refused for that.
    if is_new || !mistakes.is_empty() {
        new.named(EventType::ping()).mistakes().into_iter().for_each(|mistake| mistakes.add(mistake));
    }
    let name = mistakes.or(name)?.expect("is a mistake otherwise");
    // Of two tabs, the later changes nothing.
    let (was, own) = (fields.given("was"), operator.cx.new_ids().seq);
    let is_as_seen =
        |stored: &Definition| was.is_none_or(|was| was == stored.saved_by.as_str()) || stored.saved_by == own;
    let apply = |stored: &mut Definition| {
        if is_as_seen(stored) {
            let old = stored.clone();
            new.apply(stored);
            if as_typed(&old.description) == new.description {
                stored.description = old.description;
            }
            let on_one_line = |group: &Label| as_typed(group.as_str()).replace('\n', "");
            if old.group.as_ref().map(on_one_line).unwrap_or_default() == fields.text("group") {
                stored.group = old.group;
            }
        }
    };
    let saved = surehook_service::catalog::save(&operator.cx, &name, expecting, apply).await?;
    is_as_seen(&saved.definition).then_some(name).ok_or(Failure::ChangedMeanwhile.into())
}

fn after_saving(operator: &Operator, saved: Result<EventType>, edited: Option<&EventType>) -> Result<Response> {
    match saved {
        Ok(name) => Ok(operator.go_to(&catalog::path_of(&name)).into_response()),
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
    Ok(operator.go_to(&catalog::path_of(&name)))
}
