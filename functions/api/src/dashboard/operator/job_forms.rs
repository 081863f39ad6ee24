//! The forms of a recall and of a replay across accounts.
//! Each starts a dry run, and the job's page then offers the real thing.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use surehook_core::ids::AccountId;
use surehook_core::operator_job::OperatorJob;
use surehook_core::recall::NewRecall;
use surehook_core::replay::NewReplay;
use surehook_core::replay_for_all::NewReplayForAll;
use surehook_core::time::{Rfc3339, Time, days};

use crate::dashboard::replay_form::{replay_fields, replay_in, usual_replay};
use crate::dashboard::shell::fields::Fields;
use crate::dashboard::shell::form::Form;
use crate::dashboard::shell::page::{Page, Section};
use crate::dashboard::shell::refusal::{Refusal, Result};
use crate::dashboard::shell::session::Operator;

/// `None` for every account. That takes a tick, so that a field left empty by mistake does not mean it.
pub(super) fn account_in(fields: &Fields) -> Result<Option<AccountId>> {
    match (fields.parsed("account")?, fields.has("everyAccount")) {
        (None, false) => Err(Refusal::at("account", "is needed, unless you tick every account")),
        (Some(_), true) => Err(Refusal::at("account", "must be empty if you tick every account")),
        (account, _) => Ok(account),
    }
}

fn page(
    operator: &Operator,
    form: &Form<'_>,
    (title, path): (&str, &str),
    about: &str,
    fields: Markup,
) -> Result<Page> {
    operator.require_write()?;
    let inputs = html! { (fields) button.primary { "Count them" } };
    let main = html! {
        (operator.under("/jobs", "Jobs"))
        h1 { (title) }
        div.narrow {
            (form.summary())
            section.card {
                p.quiet { (about) " You see the count before anything is done." } (operator.action(path, inputs))
            }
        }
    };
    Ok(Section::Jobs.page(title, main))
}

fn accounts(form: &Form<'_>) -> Markup {
    html! { (form.text("account", "Account", "Its id.")) (form.check("everyAccount", "on", "Every account")) }
}

fn recall_page(operator: &Operator, form: &Form<'_>) -> Result<Page> {
    let fields = html! {
        (accounts(form))
        div.columns {
            (form.range(operator))
            (form.text("type", "Event type", "Optional. A type, or a prefix such as invoice.*"))
            (form.text("tag", "Tag", "Optional. With it, an empty From means from the beginning."))
        }
        (form.area(
            "eventIds",
            "Or these event ids",
            "One a line, up to 1,000, of one account. Leave the times, the type and the tag empty then.",
        ))
        (form.check("erase", "on", "Also erase their data, their tags and the answers to them"))
    };
    page(
        operator,
        form,
        ("Recall events", "/recalls"),
        "A recalled event is never sent or shown again, and what is waiting for it is canceled.",
        fields,
    )
}

fn replay_page(operator: &Operator, form: &Form<'_>) -> Result<Page> {
    let fields = html! { (accounts(form)) (replay_fields(operator, form)) };
    page(operator, form, ("Resend for accounts", "/replays"), "This resends to every subscription that is on.", fields)
}

/// Leads to the dry run's page, or shows the form again.
fn counting(
    operator: &Operator,
    job: Result<OperatorJob>,
    page: fn(&Operator, &Form<'_>) -> Result<Page>,
) -> Result<Response> {
    match job {
        // A job forgets its tag once it is over, so the address keeps that.
        Ok(job) => {
            let tag = job.tag().map(|tag| format!("?tag={tag}")).unwrap_or_default();
            Ok(operator.go_to(&format!("/jobs/{}{tag}", job.name())).into_response())
        }
        Err(refusal) if refusal.is_ours() => Err(refusal),
        Err(refusal) => Ok(page(operator, &Form::new(&operator.fields, &[refusal]))?.with_status(422)),
    }
}

pub(super) async fn blank_recall(operator: Operator) -> Result<Page> {
    recall_page(&operator, &Form::new(&Fields::default(), &[]))
}

pub(super) async fn count_recall(operator: Operator) -> Result<Response> {
    let job = async {
        let (fields, (since, until)) = (&operator.fields, operator.zone.range(&operator.fields)?);
        let new = NewRecall {
            account: account_in(fields)?,
            since: since.or(fields.has("tag").then_some(Time::MIN)).map(Rfc3339),
            until: until.map(Rfc3339),
            r#type: fields.parsed("type")?,
            tag: fields.parsed("tag")?,
            event_ids: fields.parsed_items("eventIds")?,
            erase: Some(fields.has("erase")),
            dry_run: Some(true),
        };
        Ok(operator.services.start_recall(new).await?)
    };
    counting(&operator, job.await, recall_page)
}

pub(super) async fn blank_replay(operator: Operator) -> Result<Page> {
    replay_page(&operator, &Form::new(&usual_replay(&operator, operator.services.now() - days(1)), &[]))
}

pub(super) async fn count_replay(operator: Operator) -> Result<Response> {
    let job = async {
        let accounts = account_in(&operator.fields)?.map(|one| vec![one]);
        let NewReplay { since, until, r#type, include, event_ids, .. } = replay_in(&operator, &operator.fields)?;
        let new = NewReplayForAll { accounts, since, until, r#type, include, event_ids, dry_run: Some(true) };
        Ok(operator.services.start_replay_for_all(new).await?)
    };
    counting(&operator, job.await, replay_page)
}
