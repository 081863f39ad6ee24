//! The fields of a bulk replay, which an account's form and the operator's form share.

use maud::{Markup, html};
use surehook_core::event::history::EventResult;
use surehook_core::job::selection::NewReplay;
use surehook_core::value::time::{Rfc3339, Time};

use crate::shell::fields::FormFields;
use crate::shell::form::{FormView, hidden};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::Session;

/// The checkboxes that choose what to resend: each one's form value, the events that it selects, and its label.
const INCLUDE_CHOICES: [(&str, EventResult, &str); 4] = [
    ("failed", EventResult::Failed, "Events that failed"),
    ("missed", EventResult::Missed, "Events that came while it was off"),
    ("pending", EventResult::Pending, "Deliveries that wait for a retry, which are tried now"),
    ("delivered", EventResult::Delivered, "All other events that it asks for, even those that have arrived"),
];

/// Renders the fields of a bulk replay.
pub(crate) fn replay_fields(session: &Session, form: &FormView<'_>) -> Markup {
    html! {
        div.columns { (form.range(session)) }
        (form.text("type", "Event type", "Optional. A type such as invoice.paid, or a prefix such as invoice.*"))
        fieldset {
            legend { "Which" } (hidden("hasInclude", 1)) @for (value, _, label) in INCLUDE_CHOICES {
                (form.checkbox("include", value, label))
            }
        }
    }
}

/// Parses the fields of a bulk replay.
pub(crate) fn parse_replay(session: &Session, fields: &FormFields) -> Result<NewReplay> {
    let mut mistakes = Mistakes::default();
    let (since, until) = mistakes.check(session.zone.range(fields));
    if !fields.has("since") {
        mistakes.add(Refusal::at("since", "is needed"));
    }
    let kind = mistakes.check(fields.parsed("type"));

    let is_ticked = |value: &str| fields.all("include").any(|ticked| ticked == value);
    // `delivered` implies `pending`. Otherwise a replay would take a waiting delivery for a delivered one, and send its
    // event a second time beside the retry.
    let is_included = |value: &str| is_ticked(value) || (value == "pending" && is_ticked("delivered"));
    let results: Vec<_> =
        INCLUDE_CHOICES.iter().filter(|(value, ..)| is_included(value)).map(|(_, result, _)| *result).collect();
    let include = if results.is_empty() { None } else { Some(results) };
    if include.is_none() && fields.has("hasInclude") {
        mistakes.add(Refusal::invalid("tick at least one kind of event to resend"));
    }

    mistakes.finish(NewReplay {
        since: since.map(Rfc3339),
        until: until.map(Rfc3339),
        r#type: kind,
        include,
        ..NewReplay::default()
    })
}

/// Returns the values that the form starts with.
pub(crate) fn default_replay_fields(session: &Session, since: Time) -> FormFields {
    let mut fields = FormFields::default().with("since", session.zone.input(since));
    fields.extend([("include", "failed"), ("include", "missed")]);
    fields
}
