//! The forms of a recall and of a replay across accounts. Each form starts a dry run, whose page then offers to do the
//! work for real.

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

use crate::replay_form::{default_replay_fields, parse_replay, replay_fields};
use crate::shell::form::FormView;
use crate::shell::page::{HtmlPage, Tab};
use crate::shell::refusal::{Mistakes, Refusal, Result};
use crate::shell::session::Operator;

/// Returns the account that the form names, or `None` for every account. Every account takes a ticked box, so that a
/// field left empty by mistake does not select them all.
pub(crate) async fn parse_account(operator: &Operator) -> Result<Option<Account>> {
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

/// Parses the field `eventIds`. Within one `account`, an event can also be named by its alias, or by one of its
/// deliveries or attempts.
async fn parse_event_ids(operator: &Operator, account: Option<&Account>) -> Result<Option<Vec<EventId>>> {
    let names: Vec<&str> = operator.fields.items("eventIds").collect();
    let account = match account {
        Some(account) if (1..=MAX_EVENT_IDS).contains(&names.len()) => account,
        _ => return operator.fields.parsed_items("eventIds"),
    };

    let found = try_join_all(
        names.iter().map(|name| account::search::event_named(&operator.cx, account, name)).collect::<Vec<_>>(),
    );
    let event_id = |(name, found): (&&str, Option<EventId>)| {
        let unknown = || Refusal::at("eventIds", format!("“{name:.100}” names no event of this account"));
        found.or(name.parse().ok()).ok_or_else(unknown)
    };
    names.iter().zip(found.await?).map(event_id).collect::<Result<_>>().map(Some)
}

/// Renders the page around a job's form, which posts to `path`.
fn page(
    operator: &Operator,
    form: &FormView<'_>,
    title: &str,
    path: &str,
    explanation: &str,
    fields: Markup,
) -> Result<HtmlPage> {
    operator.require_write()?;
    let inputs = html! { (fields) button.primary { "Count them" } };
    let main = html! {
        (operator.back_link("/jobs", "Jobs"))
        h1 { (title) }
        div.narrow {
            (form.summary())
            section.card {
                p.quiet { (explanation) " You see the count before anything is done." } (operator.action(path, inputs))
            }
        }
    };
    Ok(Tab::Jobs.page(title, main))
}

fn account_fields(form: &FormView<'_>) -> Markup {
    html! {
        (form.text("account", "Account", "Its id or alias.")) (form.checkbox("everyAccount", "on", "Every account"))
    }
}

fn recall_page(operator: &Operator, form: &FormView<'_>) -> Result<HtmlPage> {
    let fields = html! {
        (account_fields(form))
        div.columns {
            (form.range(operator))
            (form.text("type", "Event type", "Optional. A type, or a prefix such as invoice.*"))
            (form.text("tag", "Tag", "Optional. With it, an empty From means from the beginning."))
        }
        p.quiet.hint {
            "The range ends with the whole day, minute or second under To. If that is empty, it ends when you count."
        }
        (form.textarea(
            "eventIds",
            "Or these event ids",
            "One a line, up to 1,000, of one account. An alias or a delivery's id will do. Leave the times, the type \
                and the tag empty then.",
        ))
        (form.checkbox("erase", "on", "Also erase their data, their tags and the answers to them"))
    };
    page(
        operator,
        form,
        "Recall events",
        "/recalls",
        "A recalled event is never sent or shown again, and what is waiting for it is canceled.",
        fields,
    )
}

fn replay_page(operator: &Operator, form: &FormView<'_>) -> Result<HtmlPage> {
    let fields = html! { (account_fields(form)) (replay_fields(operator, form)) };
    page(operator, form, "Resend for accounts", "/replays", "This resends to every subscription that is on.", fields)
}

/// Redirects to the page of the dry run `job`. If the form was refused, shows it again through `page`.
fn after_starting(
    operator: &Operator,
    job: Result<OperatorJob>,
    page: fn(&Operator, &FormView<'_>) -> Result<HtmlPage>,
) -> Result<Response> {
    match job {
        // A job forgets its tag once it is over, so the address keeps the tag.
        Ok(job) => {
            let tag = job.tag().map(|tag| format!("?tag={tag}")).unwrap_or_default();
            Ok(operator.redirect(&format!("/jobs/{}{tag}", job.name())).into_response())
        }
        Err(refusal) if refusal.is_ours() => Err(refusal),
        Err(refusal) => Ok(page(operator, &FormView::new(&operator.fields, &[refusal]))?.with_status(422)),
    }
}

pub(crate) async fn blank_recall(operator: Operator) -> Result<HtmlPage> {
    recall_page(&operator, &FormView::new(&operator.fields, &[]))
}

/// Starts a dry run of the recall that the form describes.
pub(crate) async fn count_recall(operator: Operator) -> Result<Response> {
    let job = async {
        let fields = &operator.fields;
        let mut mistakes = Mistakes::default();
        let account = mistakes.check(parse_account(&operator).await);
        let (since, until) = mistakes.check(operator.zone.range(fields));
        if !["since", "tag", "eventIds"].iter().any(|name| fields.has(name)) {
            mistakes.add(Refusal::at("since", "is needed, unless you give a tag or event ids"));
        }
        let new = NewRecall {
            event_ids: mistakes.check(parse_event_ids(&operator, account.as_ref()).await),
            account: account.map(|account| account.id),
            since: since.or(fields.has("tag").then_some(Time::MIN)).map(Rfc3339),
            until: until.map(Rfc3339),
            r#type: mistakes.check(fields.parsed("type")),
            tag: mistakes.check(fields.parsed("tag")),
            erase: Some(fields.has("erase")),
            dry_run: Some(true),
        };
        Ok(recall::start_recall(&operator.cx, mistakes.finish(new)?).await?)
    };
    after_starting(&operator, job.await, recall_page)
}

pub(crate) async fn blank_replay(operator: Operator) -> Result<HtmlPage> {
    replay_page(&operator, &FormView::new(&default_replay_fields(&operator, operator.cx.now() - days(1)), &[]))
}

/// Starts a dry run of the replay that the form describes.
pub(crate) async fn count_replay(operator: Operator) -> Result<Response> {
    let job = async {
        let mut mistakes = Mistakes::default();
        let accounts = mistakes.check(parse_account(&operator).await).map(|account| vec![account.id]);
        let new = mistakes.check(parse_replay(&operator, &operator.fields));
        let NewReplay { since, until, r#type, include, event_ids, .. } = mistakes.finish(new)?;
        let new = NewReplayForAll { accounts, since, until, r#type, include, event_ids, dry_run: Some(true) };
        Ok(replay::for_all::start_replay_for_all(&operator.cx, new).await?)
    };
    after_starting(&operator, job.await, replay_page)
}
