//! A request that has been signed in, and the extractors by which a handler says whom it serves.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::response::Redirect;
use subtle::ConstantTimeEq;
use surehook_api_base::auth::{ForAccount, context_for};
use surehook_api_base::site::Site;
use surehook_api_base::state::Api;
use surehook_core::account::Account;
use surehook_core::account::portal::LinkAppearance;
use surehook_core::value::time::Time;
use surehook_http::parsing::read_body;
use surehook_service::caller::Caller;
use surehook_service::context::Context;

use crate::shell::fields::FormFields;
use crate::shell::paths::account_path;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::zone::Zone;

const MAX_FORM_BYTES: usize = 512 * 1024;

/// One request that has been signed in by a link.
#[derive(Clone)]
pub(crate) struct Session {
    pub site: Site,
    /// How the link asks for its pages to be shown.
    pub look: LinkAppearance,
    pub zone: Zone,
    /// When the link expires.
    pub ends_at: Time,
    pub may_write: bool,
    /// The account whose pages these are, or `None` on the operator's pages across accounts.
    pub account: Option<Arc<Account>>,
    /// How this link's addresses begin, without the zone.
    pub(crate) link_path: String,
    /// How this link's addresses begin, with the zone.
    pub(crate) root: String,
    /// The request's own path and query string, after `root`.
    pub(crate) here: String,
    /// Whether neither the link nor the address names a zone.
    pub(crate) lacks_zone: bool,
    /// The CSRF token, which each form carries. Another site can make a browser send the cookie, but cannot read this
    /// token.
    pub(crate) form_token: String,
    /// The random key of the forms on this rendering of the page, by which a repeat of a form is recognized.
    pub(crate) form_key: String,
    /// The form of a `POST`, or else the query string.
    pub fields: FormFields,
}

/// Returns the parameters of the request's path, by name.
pub(crate) async fn path_params(parts: &mut Parts) -> BTreeMap<String, String> {
    Path::from_request_parts(parts, &()).await.map(|Path(params)| params).unwrap_or_default()
}

impl Session {
    /// Returns the address of `path`: among the account's pages, or among the operator's if the session has no account.
    pub(crate) fn url(&self, path: &str) -> String {
        match (self.site, &self.account) {
            (Site::Operator, Some(account)) => format!("{}{}{path}", self.root, account_path(&account.id)),
            _ => format!("{}{path}", self.root),
        }
    }

    /// Returns this page's address with another query string.
    pub(crate) fn with_query(&self, query: &FormFields) -> String {
        format!("{}{}?{query}", self.root, self.here.split('?').next().unwrap_or_default())
    }

    pub(crate) fn redirect(&self, path: &str) -> Redirect {
        Redirect::to(&self.url(path))
    }

    /// Refuses a link that may only read. A page with a form uses this so that nobody fills in a form that they could
    /// not send.
    pub(crate) fn require_write(&self) -> Result<()> {
        if self.may_write { Ok(()) } else { Err(Refusal::read_only()) }
    }

    /// Reads a posted form into `fields`. Refuses the form if its CSRF token is wrong, or if the link may only read.
    pub(crate) async fn read_form(&mut self, body: Body) -> Result<()> {
        let body = read_body(body, MAX_FORM_BYTES, "the form holds over 512 KiB; go back and shorten it").await?;
        self.fields = FormFields::parse(&body);

        let token_matches = bool::from(self.fields.text("formToken").as_bytes().ct_eq(self.form_token.as_bytes()));
        if !token_matches {
            return Err(Refusal::foreign_form());
        }
        self.require_write()
    }
}

/// Admits someone on an account's pages: the account's owner, or the operator.
pub(crate) struct Visitor {
    pub caller: Caller,
    session: Session,
}

/// Admits the operator, on the pages across accounts.
pub(crate) struct Operator {
    pub cx: Context,
    session: Session,
}

impl Deref for Visitor {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Deref for Operator {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl FromRequestParts<Arc<Api>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let session: Session = parts.extensions.remove().ok_or_else(Refusal::no_such_page)?;
        let caller = match (session.site, &session.account) {
            (Site::Operator, Some(account)) => api.caller(context_for(parts, api), account.clone(), None),
            _ => ForAccount::from_request_parts(parts, api).await?.0,
        };
        Ok(Self { caller, session })
    }
}

impl FromRequestParts<Arc<Api>> for Operator {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let session = parts.extensions.remove().filter(|session: &Session| session.site == Site::Operator);
        Ok(Self { session: session.ok_or_else(Refusal::no_such_page)?, cx: context_for(parts, api) })
    }
}

/// Extracts the `{id}` in a page's path. An id that does not parse gives a 404.
pub(crate) struct Id<T>(pub T);

impl<T: std::str::FromStr, S: Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        path_params(parts).await.get("id").and_then(|id| id.parse().ok()).map(Self).ok_or_else(Refusal::no_such_page)
    }
}
