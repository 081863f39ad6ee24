//! The fields of a bulk replay, which an owner's form and the operator's share.

use maud::{Markup, html};
use surehook_core::event::history::EventResult;
use surehook_core::job::selection::NewReplay;
use surehook_core::value::time::{Rfc3339, Time};

use crate::shell::fields::Fields;
use crate::shell::form::{Form, hidden};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::Session;

const RESULTS: [(&str, EventResult, &str); 4] = [
    ("failed", EventResult::Failed, "Events that failed"),
    ("missed", EventResult::Missed, "Events that came while it was off"),
    ("pending", EventResult::Pending, "Deliveries that wait for a retry, which are tried now"),
    ("delivered", EventResult::Delivered, "All other events that it asks for, even those that have arrived"),
];

pub(crate) fn replay_fields(session: &Session, form: &Form<'_>) -> Markup {
    html! {
        div.columns { (form.range(session)) }
        (form.text("type", "Event type", "Optional. A type such as invoice.paid, or a prefix such as invoice.*"))
        fieldset {
            legend { "Which" } (hidden("hasInclude", 1)) @for (value, _, words) in RESULTS {
                (form.check("include", value, words))
            }
        }
    }
}

pub(crate) fn replay_in(session: &Session, fields: &Fields) -> Result<NewReplay> {
    let mut mistakes = Mistakes::default();
    let (since, until) = mistakes.kept(session.zone.range(fields));
    if !fields.has("since") {
        mistakes.add(Refusal::at("since", "is needed"));
    }
    let kind = mistakes.kept(fields.parsed("type"));
    let has = |value: &str| fields.all("include").any(|own| own == value);
    // Without `pending`, a replay takes a waiting delivery for delivered, and sends it beside its own retry.
    let ticked = RESULTS.iter().filter(|(value, ..)| has(value) || (*value == "pending" && has("delivered")));
    let include = Some(ticked.map(|(_, result, _)| *result).collect::<Vec<_>>()).filter(|all| !all.is_empty());
    if include.is_none() && fields.has("hasInclude") {
        mistakes.add(Refusal::invalid("tick at least one kind of event to resend"));
    }
    let (since, until) = (since.map(Rfc3339), until.map(Rfc3339));
    mistakes.or(NewReplay { since, until, r#type: kind, include, ..NewReplay::default() })
}

/// What the form holds at first.
pub(crate) fn usual_replay(session: &Session, since: Time) -> Fields {
    let mut fields = Fields::default().with("since", session.zone.input(since));
    fields.extend([("include", "failed"), ("include", "missed")]);
    fields
}
