//! Renders forms, and their fields with what was typed and what is wrong with it.

use std::cell::RefCell;

use maud::{Markup, html};

use crate::shell::fields::FormFields;
use crate::shell::refusal::Refusal;
use crate::shell::session::Session;

pub(crate) fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

pub(crate) fn all_hidden(fields: &FormFields) -> Markup {
    html! { @for (name, value) in fields.pairs() { (hidden(name, value)) } }
}

impl Session {
    /// Renders a form that posts to `path`. Renders nothing for a link that may only read.
    pub(crate) fn action(&self, path: &str, content: Markup) -> Markup {
        html! {
            @if self.may_write {
                // Without `autocomplete="off"`, a browser that reloads the page after Back restores earlier choices.
                form method="post" action=(self.url(path)) autocomplete="off" {
                    (hidden("formToken", &self.form_token)) (hidden("once", &self.form_key)) (self.origin_field())
                    (content)
                }
            }
        }
    }

    /// Renders a search form that sends the field `q` to `path`.
    pub(crate) fn search_box(&self, path: &str, label: &str) -> Markup {
        html! {
            form.search role="search" action=(self.url(path)) {
                input type="search" name="q" value=(self.fields.text("q")) placeholder=(label) aria-label=(label);
                button { "Find" }
            }
        }
    }

    /// Renders the hidden field `from`, by which the page of a form's refusal can link back to this page.
    pub(crate) fn origin_field(&self) -> Markup {
        hidden("from", &self.here)
    }

    /// Renders a button that links to a page for making a change. Renders nothing for a link that may only read.
    pub(crate) fn action_link(&self, path: &str, class: &str, label: &str) -> Markup {
        html! { @if self.may_write { a class={ "button " (class) } href=(self.url(path)) { (label) } } }
    }
}

/// Renders the fields of one form, each with its value and its mistake.
pub(crate) struct FormView<'a> {
    pub values: &'a FormFields,
    refusals: Vec<&'a Refusal>,
    /// The fields rendered so far that have a mistake.
    invalid_inputs: RefCell<Vec<InvalidInput>>,
}

/// A rendered field that has a mistake.
struct InvalidInput {
    name: String,
    label: String,
    message: String,
}

/// The attributes of a field's `input`, `textarea` or `select` element.
struct Control<'a> {
    name: &'a str,
    value: &'a str,
    aria_invalid: Option<&'static str>,
    described_by: Option<String>,
    has_focus: bool,
}

impl<'a> FormView<'a> {
    pub(crate) fn new(values: &'a FormFields, refusals: &'a [Refusal]) -> Self {
        Self {
            values,
            refusals: refusals.iter().flat_map(Refusal::with_others).collect(),
            invalid_inputs: RefCell::default(),
        }
    }

    /// Whether any field whose name starts with one of `prefixes` is filled in or has a mistake.
    pub(crate) fn concerns(&self, prefixes: &[&str]) -> bool {
        let filled = self.values.pairs().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name);
        let mut all = filled.chain(self.refusals.iter().filter_map(|refusal| refusal.field.as_deref()));
        all.any(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    /// Renders the list of all the form's mistakes. A mistake gets a label and a link to its field only if that field
    /// has been rendered already.
    pub(crate) fn summary(&self) -> Markup {
        let invalid_inputs = self.invalid_inputs.borrow();
        let is_rendered =
            |refusal: &Refusal| invalid_inputs.iter().any(|input| Some(&input.name) == refusal.field.as_ref());
        html! {
            @if !self.refusals.is_empty() {
                div.notice.bad role="alert" {
                    div {
                        @for refusal in self.refusals.iter().filter(|refusal| !is_rendered(refusal)) {
                            p.sentence { (refusal.message()) }
                        }
                        @for InvalidInput { name, label, message } in invalid_inputs.iter() {
                            p { a href={ "#" (name) } { (label) } ": " (message) }
                        }
                    }
                }
            }
        }
    }

    /// Renders a field with its label, its hint and its mistake. The first field with a mistake gets the focus.
    fn field(&self, name: &str, label: &str, hint: &str, control: impl FnOnce(Control<'_>) -> Markup) -> Markup {
        let refusal = self.refusals.iter().find(|refusal| refusal.field.as_deref() == Some(name));
        let has_focus = refusal.is_some() && self.invalid_inputs.borrow().is_empty();
        if let Some(refusal) = refusal {
            let input = InvalidInput { name: name.into(), label: label.into(), message: refusal.message().into() };
            self.invalid_inputs.borrow_mut().push(input);
        }

        let described_by = (refusal.is_some() || !hint.is_empty()).then(|| format!("{name}-note"));
        let value = self.values.untrimmed(name);
        let aria_invalid = refusal.map(|_| "true");
        html! {
            div.field {
                label for=(name) { (label) }
                (control(Control { name, value, aria_invalid, described_by: described_by.clone(), has_focus }))
                @if let Some(id) = described_by {
                    div id=(id) {
                        @if let Some(refusal) = refusal {
                            p.fault.sentence[!refusal.message().starts_with('“')] { (refusal.message()) }
                        }
                        @if !hint.is_empty() { small { (hint) } }
                    }
                }
            }
        }
    }

    /// Renders a field whose `input` element has the type `kind`.
    pub(crate) fn input(&self, kind: &str, name: &str, label: &str, hint: &str) -> Markup {
        let autocomplete = if kind == "password" { "new-password" } else { "off" };
        self.field(name, label, hint, |Control { name, value, aria_invalid, described_by, has_focus }| {
            html! {
                input type=(kind) id=(name) name=(name) value=(value) autocomplete=(autocomplete) spellcheck="false"
                    aria-invalid=[aria_invalid] aria-describedby=[described_by] autofocus[has_focus];
            }
        })
    }

    pub(crate) fn text(&self, name: &str, label: &str, hint: &str) -> Markup {
        self.input("text", name, label, hint)
    }

    pub(crate) fn textarea(&self, name: &str, label: &str, hint: &str) -> Markup {
        self.field(name, label, hint, |Control { name, value, aria_invalid, described_by, has_focus }| {
            html! {
                textarea id=(name) name=(name) rows=(value.lines().count().clamp(3, 16)) autocomplete="off"
                    spellcheck="false"
                    aria-invalid=[aria_invalid] aria-describedby=[described_by] autofocus[has_focus] { (value) }
            }
        })
    }

    /// Renders a drop-down. Each of `options` is a value and its label.
    pub(crate) fn select(&self, name: &str, label: &str, hint: &str, options: &[(&str, &str)]) -> Markup {
        self.field(name, label, hint, |Control { name, value, aria_invalid, described_by, has_focus }| {
            html! {
                select id=(name) name=(name)
                    aria-invalid=[aria_invalid] aria-describedby=[described_by] autofocus[has_focus] {
                    @for (option, text) in options { option value=(option) selected[*option == value] { (text) } }
                }
            }
        })
    }

    pub(crate) fn checkbox(&self, name: &str, value: &str, label: impl maud::Render) -> Markup {
        let is_checked = self.values.items(name).any(|ticked| ticked == value);
        html! {
            label.check {
                input type="checkbox" name=(name) value=(value) checked[is_checked]; span { (label) }
            }
        }
    }

    /// Renders the fields that [`Zone::range`](super::zone::Zone::range) parses. They are text fields, because a
    /// browser's own control for times accepts no date alone. That control also drops the seconds of 15:14:00, which
    /// would then stand for the whole minute.
    pub(crate) fn range(&self, session: &Session) -> Markup {
        let time = |name: &str, label: &str| {
            self.field(name, label, "", |Control { name, value, aria_invalid, described_by, has_focus }| {
                html! {
                    input.time type="text" id=(name) name=(name) value=(value) placeholder="YYYY-MM-DD hh:mm:ss"
                        autocomplete="off" spellcheck="false"
                        aria-invalid=[aria_invalid] aria-describedby=[described_by] autofocus[has_focus];
                }
            })
        };
        html! { (time("since", &format!("From ({})", session.zone.name))) (time("until", "To")) }
    }
}
