//! Makes a form act once. A double click or a reload gets the first result, as with an `Idempotency-Key`.
//!
//! Each rendering of a page gives its forms a new key, in the field `once`. The same key with other values is another
//! action. So the browser's Back button must load a page anew, and not restore the page with its old key. The cookie
//! that `frame` sets and the script both ensure that.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::LOCATION;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use surehook_api_base::site::Site;
use surehook_api_base::state::Api;
use surehook_core::value::time::hours;
use surehook_service::auth;
use surehook_service::auth::idempotency::{Begun, KeyedRequest, StoredAnswer};
use surehook_store::error::Error;

use crate::shell::page::HtmlPage;
use crate::shell::paths::subscription_path;
use crate::shell::refusal::Result;
use crate::shell::session::Session;

/// The stored result of a form that has acted.
#[derive(Serialize, Deserialize)]
enum FormOutcome {
    Redirect(String),
    Page(HtmlPage),
}

impl FormOutcome {
    /// Returns the result in `response`, or `None` if the form did not do its work.
    fn of(response: &Response) -> Option<Self> {
        match response.headers().get(LOCATION) {
            Some(location) => Some(Self::Redirect(location.to_str().ok()?.to_owned())),
            None if response.status().is_success() => response.extensions().get().cloned().map(Self::Page),
            None => None,
        }
    }
}

/// Shows a form's stored page again. If the page shows a secret that has been rotated out since, this redirects to the
/// subscription instead, so that nobody deploys the old secret.
async fn show_again(api: &Api, session: &Session, page: HtmlPage) -> Result<Response> {
    let Some(((id, shown), account)) = page.secret.as_ref().zip(session.account.clone()) else {
        return Ok(page.into_response());
    };
    let subscription = api.caller(api.cx.clone(), account, None).subscription(id).await?;
    let is_current = api.keyring.credentials(&subscription).await?.secret.expose() == shown.expose();
    if is_current {
        Ok(page.into_response())
    } else {
        Ok(session.redirect(&format!("{}?done=replaced", subscription_path(id))).into_response())
    }
}

/// Middleware that runs a posted form, unless the same form has acted already. A repeat gets the stored result.
pub(crate) async fn deduplicate_form(
    State(api): State<Arc<Api>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let session = match request.extensions().get::<Session>() {
        Some(session) if request.method() == Method::POST && session.fields.has("once") => session,
        _ => return Ok(next.run(request).await),
    };

    // The form's values identify the call: they include its key, and a token that only this link's holder has.
    let path = session.here.clone();
    let form = session.fields.to_string();
    let identity = [b"form".as_slice(), path.as_bytes(), form.as_bytes()];
    // An account's own link ends with the account. The operator's link outlives it, so tie the key to the account.
    let account = if session.site == Site::Operator { session.account.clone() } else { None };
    let account = account.as_ref().map(|account| account.id.as_str());
    let call = KeyedRequest { identity: &identity, body: &[], kept_for: hours(24), account, notes_account: true };
    let this_try = match auth::idempotency::begin(&api.cx, &api.keyring, call).await? {
        Begun::Try(this_try) => this_try,
        Begun::Answered(StoredAnswer { body, .. }) => {
            return Ok(match serde_json::from_slice(&body).map_err(Error::during("read a form's result"))? {
                FormOutcome::Redirect(to) => Redirect::to(&to).into_response(),
                FormOutcome::Page(page) => show_again(&api, session, page).await?,
            });
        }
    };

    request.extensions_mut().insert(this_try.ids());
    let response = next.run(request).await;
    let stored = match FormOutcome::of(&response) {
        Some(outcome) => {
            let body = serde_json::to_vec(&outcome).expect("is only text");
            this_try.store_answer(&StoredAnswer { status: response.status().as_u16(), body }).await
        }
        None if response.status().is_client_error() => this_try.free_key().await,
        None => Ok(()),
    };
    if let Err(error) = stored {
        tracing::warn!(%error, "a form's result was not stored; a repeat will run again, and find its work done");
    }
    Ok(response)
}
