//! A form acts once. A double click or a reload gets the first result, as with an `Idempotency-Key`.
//!
//! Each showing of a page gives its forms a new key. The same key with other values is another action.
//! So Back must load a page anew, and not restore it with its key. The cookie in `frame` and the script see to that.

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

use crate::shell::page::Page;
use crate::shell::refusal::Result;
use crate::shell::session::Session;

#[derive(Serialize, Deserialize)]
enum Outcome {
    Redirect(String),
    Page(Page),
}

impl Outcome {
    /// `None` unless the form has done its work.
    fn of(response: &Response) -> Option<Self> {
        match response.headers().get(LOCATION) {
            Some(location) => Some(Self::Redirect(location.to_str().ok()?.to_owned())),
            None => response.extensions().get().filter(|_| response.status().is_success()).cloned().map(Self::Page),
        }
    }
}

/// A secret that has been rotated out since must not be offered as the one to deploy.
async fn shown_again(api: &Api, session: &Session, page: Page) -> Result<Response> {
    let Some(((id, shown), account)) = page.secret.as_ref().zip(session.account.clone()) else {
        return Ok(page.into_response());
    };
    let subscription = api.caller(api.cx.clone(), account, None).subscription(id).await?;
    Ok(match api.keyring.credentials(&subscription).await?.secret.expose() == shown.expose() {
        true => page.into_response(),
        false => session.go_to(&format!("/webhooks/{id}?done=replaced")).into_response(),
    })
}

pub(crate) async fn once(State(api): State<Arc<Api>>, mut request: Request, next: Next) -> Result<Response> {
    let session = request.extensions().get::<Session>().filter(|session| session.fields.given("once").is_some());
    let Some(session) = session.filter(|_| request.method() == Method::POST) else {
        return Ok(next.run(request).await);
    };
    // The form holds its key, and a token that only this link's holder has.
    let (path, form) = (session.here.clone(), session.fields.to_string());
    let identity = [b"form".as_slice(), path.as_bytes(), form.as_bytes()];
    // An account's own link ends with the account, but the operator's outlives it.
    let account = session.account.clone().filter(|_| session.site == Site::Operator);
    let account = account.as_ref().map(|account| account.id.as_str());
    let call = KeyedRequest { identity: &identity, body: &[], kept: hours(24), account, notes_account: true };
    let this_try = match auth::idempotency::begin(&api.cx, &api.keyring, call).await? {
        Begun::Try(this_try) => this_try,
        Begun::Answered(StoredAnswer { body, .. }) => {
            return Ok(match serde_json::from_slice(&body).map_err(Error::during("read a form's result"))? {
                Outcome::Redirect(to) => Redirect::to(&to).into_response(),
                Outcome::Page(page) => shown_again(&api, session, page).await?,
            });
        }
    };

    request.extensions_mut().insert(this_try.ids());
    let response = next.run(request).await;
    let stored = match Outcome::of(&response) {
        Some(outcome) => {
            let body = serde_json::to_vec(&outcome).expect("is only text");
            this_try.succeeded(&StoredAnswer { status: response.status().as_u16(), body }).await
        }
        None if response.status().is_client_error() => this_try.was_refused().await,
        None => Ok(()),
    };
    if let Err(error) = stored {
        tracing::warn!(%error, "a form's result was not stored; a repeat will run again, and find its work done");
    }
    Ok(response)
}
