//! Forms, and their fields with what was typed and what is wrong with it.

use std::cell::RefCell;

use maud::{Markup, html};

use crate::shell::fields::Fields;
use crate::shell::refusal::Refusal;
use crate::shell::session::Session;

pub(crate) fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

pub(crate) fn all_hidden(fields: &Fields) -> Markup {
    html! { @for (name, value) in fields.pairs() { (hidden(name, value)) } }
}

impl Session {
    /// A form that acts. It is left out for someone who may only read.
    pub(crate) fn action(&self, path: &str, content: Markup) -> Markup {
        html! {
            @if self.may_write {
                // Otherwise a browser that loads the page anew after Back puts earlier choices into it.
                form method="post" action=(self.to(path)) autocomplete="off" {
                    (hidden("formToken", &self.form_token)) (hidden("once", &self.once)) (self.way_back())
                    (content)
                }
            }
        }
    }

    /// It sends the field `q`.
    pub(crate) fn search_box(&self, path: &str, label: &str) -> Markup {
        html! {
            form.search role="search" action=(self.to(path)) {
                input type="search" name="q" value=(self.fields.text("q")) placeholder=(label) aria-label=(label);
                button { "Find" }
            }
        }
    }

    /// For a form, so that its refusal can lead back here.
    pub(crate) fn way_back(&self) -> Markup {
        hidden("from", &self.here)
    }

    /// A link to a page that acts. It is left out likewise.
    pub(crate) fn leads_to(&self, path: &str, class: &str, words: &str) -> Markup {
        html! { @if self.may_write { a class={ "button " (class) } href=(self.to(path)) { (words) } } }
    }
}

pub(crate) struct Form<'a> {
    pub values: &'a Fields,
    refusals: Vec<&'a Refusal>,
    /// The name, the label and the refusal of each field so far that is at fault.
    marked: RefCell<Vec<(String, String, String)>>,
}

/// What a field's control needs.
struct Control<'a> {
    name: &'a str,
    value: &'a str,
    is_invalid: Option<&'static str>,
    described_by: Option<String>,
    has_focus: bool,
}

impl<'a> Form<'a> {
    pub(crate) fn new(values: &'a Fields, refusals: &'a [Refusal]) -> Self {
        Self { values, refusals: refusals.iter().flat_map(Refusal::each).collect(), marked: RefCell::default() }
    }

    /// Whether any field whose name starts with one of `names` is filled in or at fault.
    pub(crate) fn concerns(&self, names: &[&str]) -> bool {
        let filled = self.values.pairs().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name);
        let mut all = filled.chain(self.refusals.iter().filter_map(|refusal| refusal.field.as_deref()));
        all.any(|name| names.iter().any(|start| name.starts_with(start)))
    }

    /// All that is wrong. Call it after the fields, and show it before them.
    pub(crate) fn summary(&self) -> Markup {
        let marked = self.marked.borrow();
        let is_marked = |refusal: &Refusal| marked.iter().any(|(name, ..)| Some(name) == refusal.field.as_ref());
        html! {
            @if !self.refusals.is_empty() {
                div.notice.bad role="alert" {
                    div {
                        @for refusal in self.refusals.iter().filter(|refusal| !is_marked(refusal)) {
                            p.sentence { (refusal.words()) }
                        }
                        @for (name, label, words) in marked.iter() {
                            p { a href={ "#" (name) } { (label) } ": " (words) }
                        }
                    }
                }
            }
        }
    }

    fn field(&self, name: &str, label: &str, hint: &str, control: impl FnOnce(Control<'_>) -> Markup) -> Markup {
        let refusal = self.refusals.iter().find(|refusal| refusal.field.as_deref() == Some(name));
        let has_focus = refusal.is_some() && self.marked.borrow().is_empty();
        self.marked.borrow_mut().extend(refusal.map(|refusal| (name.into(), label.into(), refusal.words().into())));
        let described_by = (refusal.is_some() || !hint.is_empty()).then(|| format!("{name}-note"));
        let (value, is_invalid) = (self.values.untrimmed(name), refusal.map(|_| "true"));
        html! {
            div.field {
                label for=(name) { (label) }
                (control(Control { name, value, is_invalid, described_by: described_by.clone(), has_focus }))
                @if let Some(id) = described_by {
                    div id=(id) {
                        @if let Some(refusal) = refusal {
                            p.fault.sentence[!refusal.words().starts_with('“')] { (refusal.words()) }
                        }
                        @if !hint.is_empty() { small { (hint) } }
                    }
                }
            }
        }
    }

    /// `kind` is the input's type.
    pub(crate) fn input(&self, kind: &str, name: &str, label: &str, hint: &str) -> Markup {
        let autocomplete = if kind == "password" { "new-password" } else { "off" };
        self.field(name, label, hint, |Control { name, value, is_invalid, described_by, has_focus }| {
            html! {
                input type=(kind) id=(name) name=(name) value=(value) autocomplete=(autocomplete) spellcheck="false"
                    aria-invalid=[is_invalid] aria-describedby=[described_by] autofocus[has_focus];
            }
        })
    }

    pub(crate) fn text(&self, name: &str, label: &str, hint: &str) -> Markup {
        self.input("text", name, label, hint)
    }

    pub(crate) fn area(&self, name: &str, label: &str, hint: &str) -> Markup {
        self.field(name, label, hint, |Control { name, value, is_invalid, described_by, has_focus }| {
            html! {
                textarea id=(name) name=(name) rows=(value.lines().count().clamp(3, 16)) autocomplete="off"
                spellcheck="false"
                    aria-invalid=[is_invalid] aria-describedby=[described_by] autofocus[has_focus] { (value) }
            }
        })
    }

    /// Each of `options` is a value and its words.
    pub(crate) fn select(&self, name: &str, label: &str, hint: &str, options: &[(&str, &str)]) -> Markup {
        self.field(name, label, hint, |Control { name, value, is_invalid, described_by, has_focus }| {
            html! {
                select id=(name) name=(name)
                aria-invalid=[is_invalid] aria-describedby=[described_by] autofocus[has_focus] {
                    @for (own, words) in options { option value=(own) selected[*own == value] { (words) } }
                }
            }
        })
    }

    pub(crate) fn check(&self, name: &str, value: &str, words: impl maud::Render) -> Markup {
        html! {
            label.check {
                input type="checkbox" name=(name) value=(value) checked[self.values.items(name).any(|own| own == value)]; span { (words) }
            }
        }
    }

    /// The fields that [`Zone::range`](super::zone::Zone::range) reads. A browser's own control for times takes no
    /// date alone, and drops the seconds of 15:14:00, which then stands for the whole minute.
    pub(crate) fn range(&self, session: &Session) -> Markup {
        let time = |name: &str, label: &str| {
            self.field(name, label, "", |Control { name, value, is_invalid, described_by, has_focus }| {
                html! {
                    input.time type="text" id=(name) name=(name) value=(value) placeholder="YYYY-MM-DD hh:mm:ss"
                        autocomplete="off" spellcheck="false"
                        aria-invalid=[is_invalid] aria-describedby=[described_by] autofocus[has_focus];
                }
            })
        };
        html! { (time("since", &format!("From ({})", session.zone.name))) (time("until", "To")) }
    }
}
