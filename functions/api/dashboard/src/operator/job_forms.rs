//! The forms of a recall and of a replay across accounts.
//! Each starts a dry run, and the job's page then offers the real thing.

use axum::response::{IntoResponse, Response};
use futures::future::try_join_all;
use maud::{Markup, html};
use surehook_core::account::Account;
use surehook_core::job::operator_job::OperatorJob;
use surehook_core::job::replay_for_all::NewReplayForAll;
use surehook_core::job::selection::{MAX_EVENT_IDS, NewReplay};
use surehook_core::recall::NewRecall;
use surehook_core::value::ids::EventId;
use surehook_core::value::time::{Rfc3339, Time, days};
use surehook_service::{account, alias, recall, replay};

use crate::replay_form::{replay_fields, replay_in, usual_replay};
use crate::shell::form::Form;
use crate::shell::page::{Page, Section};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::Operator;

/// `None` for every account. That takes a tick, so that a field left empty by mistake does not mean it.
pub(crate) async fn account_in(operator: &Operator) -> Result<Option<Account>> {
    match (operator.fields.given("account"), operator.fields.has("everyAccount")) {
        (None, true) => Ok(None),
        (None, false) => Err(Refusal::at("account", "is needed, unless you tick every account")),
        (Some(_), true) => Err(Refusal::at("account", "must be empty if you tick every account")),
        (Some(name), false) => {
            let unknown = || Refusal::at("account", format!("there is no account {name:.128}"));
            alias::find_account(&operator.cx, name).await?.ok_or_else(unknown).map(Some)
        }
    }
}

/// An event can also be named by its alias, or by one of its deliveries or attempts.
async fn event_ids_in(operator: &Operator, account: Option<&Account>) -> Result<Option<Vec<EventId>>> {
    let names: Vec<&str> = operator.fields.items("eventIds").collect();
    let Some(account) = account.filter(|_| (1..=MAX_EVENT_IDS).contains(&names.len())) else {
        return operator.fields.parsed_items("eventIds");
    };
    let found = try_join_all(
        names.iter().map(|name| account::search::event_named(&operator.cx, account, name)).collect::<Vec<_>>(),
    );
    let id = |(name, found): (&&str, Option<EventId>)| {
        let unknown = || Refusal::at("eventIds", format!("“{name:.100}” names no event of this account"));
        found.or(name.parse().ok()).ok_or_else(unknown)
    };
    names.iter().zip(found.await?).map(id).collect::<Result<_>>().map(Some)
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
    html! { (form.text("account", "Account", "Its id or alias.")) (form.check("everyAccount", "on", "Every account")) }
}

fn recall_page(operator: &Operator, form: &Form<'_>) -> Result<Page> {
    let fields = html! {
        (accounts(form))
        div.columns {
            (form.range(operator))
            (form.text("type", "Event type", "Optional. A type, or a prefix such as invoice.*"))
            (form.text("tag", "Tag", "Optional. With it, an empty From means from the beginning."))
        }
        p.quiet.hint { "The range ends with the whole day, minute or second under To. If that is empty, it ends when you count." }
        (form.area(
            "eventIds",
            "Or these event ids",
            "One a line, up to 1,000, of one account. An alias or a delivery's id will do. Leave the times, the type and the tag empty then.",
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

pub(crate) async fn blank_recall(operator: Operator) -> Result<Page> {
    recall_page(&operator, &Form::new(&operator.fields, &[]))
}

pub(crate) async fn count_recall(operator: Operator) -> Result<Response> {
    let job = async {
        let (fields, mut mistakes) = (&operator.fields, Mistakes::default());
        let account = mistakes.kept(account_in(&operator).await);
        let (since, until) = mistakes.kept(operator.zone.range(fields));
        if !["since", "tag", "eventIds"].iter().any(|name| fields.has(name)) {
            mistakes.add(Refusal::at("since", "is needed, unless you give a tag or event ids"));
        }
        let new = NewRecall {
            event_ids: mistakes.kept(event_ids_in(&operator, account.as_ref()).await),
            account: account.map(|account| account.id),
            since: since.or(fields.has("tag").then_some(Time::MIN)).map(Rfc3339),
            until: until.map(Rfc3339),
            r#type: mistakes.kept(fields.parsed("type")),
            tag: mistakes.kept(fields.parsed("tag")),
            erase: Some(fields.has("erase")),
            dry_run: Some(true),
        };
        Ok(recall::start_recall(&operator.cx, mistakes.or(new)?).await?)
    };
    counting(&operator, job.await, recall_page)
}

pub(crate) async fn blank_replay(operator: Operator) -> Result<Page> {
    replay_page(&operator, &Form::new(&usual_replay(&operator, operator.cx.now() - days(1)), &[]))
}

pub(crate) async fn count_replay(operator: Operator) -> Result<Response> {
    let job = async {
        let mut mistakes = Mistakes::default();
        let accounts = mistakes.kept(account_in(&operator).await).map(|account| vec![account.id]);
        let new = mistakes.kept(replay_in(&operator, &operator.fields));
        let NewReplay { since, until, r#type, include, event_ids, .. } = mistakes.or(new)?;
        let new = NewReplayForAll { accounts, since, until, r#type, include, event_ids, dry_run: Some(true) };
        Ok(replay::for_all::start_replay_for_all(&operator.cx, new).await?)
    };
    counting(&operator, job.await, replay_page)
}
