//! Refusals in the pages' own words. The API's name routes and fields that a reader of the pages never sees.

use axum::response::{IntoResponse, Response};
use surehook_core::InvalidField;
use surehook_service::Failure;

use super::site::Site;
use crate::Problem;

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

/// How the API's reasons speak of JSON and of its fields, and what a page says instead.
const REWORDED: [(&str, &str); 14] = [
    ("set by `auth`", "set by the authentication below"),
    ("redeliver it", "resend it"),
    (", or be null", ""),
    (r#"; ["*"] takes every event"#, ""),
    (", or leave `auth` out", ""),
    ("send the file's", "paste the file's"),
    ("send it once", "give it once"),
    ("is before since; swap them", "is before the start"),
    ("; use since for more", ""),
    ("is missing; send either since or eventIds", "is needed, unless you give a tag or event ids"),
    ("goes without since, until, type and tag", "go without times, a type and a tag"),
    ("the subscription's `tls`", "the subscription's certificates"),
    ("`tls.ca`", "the subscription's certificates"),
    ("`tls`", "the subscription's certificates"),
];

/// For a reason or an attempt's error that was written for the API.
pub fn reworded(why: &str) -> String {
    REWORDED.iter().fold(why.to_owned(), |why, (api, page)| why.replace(api, page)).replace('`', "")
}

pub(super) fn title_of(status: u16) -> &'static str {
    match status {
        401 => "Signed out",
        403 => "Not allowed",
        404 | 405 => "Not found",
        429 => "Too many at once",
        500.. => "Something went wrong on our side",
        _ => "That did not work",
    }
}

pub struct Refusal {
    problem: Box<Problem>,
    /// The name of the field that is at fault.
    pub field: Option<String>,
}

impl Refusal {
    fn saying(mut problem: Problem, words: impl Into<String>) -> Self {
        problem.detail = words.into();
        problem.into()
    }

    /// `why` goes on from the field's label: "must be …".
    pub fn at(field: &str, why: impl ToString) -> Self {
        Self { field: Some(field.to_owned()), ..Self::invalid(&reworded(&why.to_string())) }
    }

    pub fn invalid(words: &str) -> Self {
        Self::saying(Problem::invalid("", ""), words)
    }

    pub fn no_such_page() -> Self {
        Problem::not_found("there is no such page").into()
    }

    pub fn wrong_method() -> Self {
        Self::saying(Problem::method_not_allowed(), "this address belongs to a button, so opening it does nothing")
    }

    pub(super) fn read_only() -> Self {
        Problem::forbidden("this link can only read, since its scope is read; ask for one that can make changes").into()
    }

    pub(super) fn foreign_form() -> Self {
        Problem::forbidden("this form is from another site or an earlier sign-in; load the page again").into()
    }

    pub(super) fn signed_out(site: Site) -> Self {
        let remedy = match site {
            Site::Account => "load your provider's webhooks page again to get a new one",
            Site::Operator => "the command surehook portal makes a new one",
        };
        Problem::unauthorized(&format!(
            "this link has expired or was ended, or was opened in another browser; {remedy}"
        ))
        .into()
    }

    pub fn status(&self) -> u16 {
        self.problem.status
    }

    pub fn words(&self) -> &str {
        &self.problem.detail
    }

    /// Whether the fault is not the reader's, so that the same may work later.
    pub fn is_ours(&self) -> bool {
        self.problem.is_ours()
    }
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem: Box::new(problem), field: None }
    }
}

impl From<InvalidField> for Refusal {
    fn from(invalid: InvalidField) -> Self {
        Failure::from(invalid).into()
    }
}

impl From<surehook_store::Error> for Refusal {
    fn from(error: surehook_store::Error) -> Self {
        Failure::from(error).into()
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let (field, words) = match &failure {
            Failure::Invalid { field, why } if why.contains("new host") => {
                return Self::at(
                    field,
                    "must be entered again or removed, since what is stored is not sent to a new host",
                );
            }
            Failure::Invalid { field, why } => return Self::at(field, why),
            Failure::SubscriptionIdInUse(_) | Failure::AliasInUse(_) => {
                (Some("id"), "is taken by another subscription; pick another".into())
            }
            Failure::NoAccount(id) => (Some("account"), format!("there is no account {id}")),
            Failure::EventTypeExists(_) => (Some("name"), "is taken; edit that type, or pick another name".into()),
            Failure::NoSubscription(id) => (None, format!("there is no subscription {id}; it may have been deleted")),
            Failure::NoEvent(id) => (None, format!("there is no event {id}, or it is no longer kept")),
            Failure::NoDelivery(_) => {
                (None, "this delivery is no longer in the log; search for its event instead".into())
            }
            Failure::NoReplay | Failure::NoJob => (None, "there is no such job, or it is over 30 days old".into()),
            Failure::ChangedMeanwhile => {
                (None, "somebody has changed it while you were editing; copy what you typed, and open it again".into())
            }
            Failure::JobOver => (None, "it was over before it could be stopped".into()),
            Failure::SubscriptionOff(id) => {
                (None, format!("the subscription {id} is off, so nothing can be sent to it; re-enable it first"))
            }
            Failure::DeliveryFinished(_) => (None, "this delivery has finished meanwhile".into()),
            Failure::RateLimited { limit, wait_seconds } => {
                let wait = super::parts::count(wait_seconds.div_ceil(60), "minute");
                (None, format!("the limit is {limit}; try again in {wait}"))
            }
            Failure::Fault(_) => {
                (None, "it could not be finished; load the page again in a moment, which does nothing twice".into())
            }
            other => (None, reworded(&other.to_string())),
        };
        Self { field: field.map(str::to_owned), ..Self::saying(failure.into(), words) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.problem.into_response()
    }
}
