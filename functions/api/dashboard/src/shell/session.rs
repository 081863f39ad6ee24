//! A request that has been signed in, and the extractors by which a page says whom it serves.

use std::collections::HashMap;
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
use surehook_core::account::portal::Look;
use surehook_core::value::time::Time;
use surehook_http::parsing::read_body;
use surehook_service::caller::Caller;
use surehook_service::context::Context;

use crate::shell::fields::Fields;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::zone::Zone;

#[derive(Clone)]
pub(crate) struct Session {
    pub site: Site,
    pub look: Look,
    pub zone: Zone,
    pub ends_at: Time,
    pub may_write: bool,
    /// Whose pages these are. The operator's own have none.
    pub account: Option<Arc<Account>>,
    /// How this link's addresses begin, without and with the zone.
    pub(crate) link_path: String,
    pub(crate) root: String,
    /// The request's own address, after `root`.
    pub(crate) here: String,
    /// Whether neither the link nor the address names a zone.
    pub(crate) lacks_zone: bool,
    /// Each form carries it. Another site can send the cookie, but cannot read this.
    pub(crate) form_token: String,
    /// What the forms on this showing of the page are known by.
    pub(crate) once: String,
    /// The form of a `POST`, or else the query string.
    pub fields: Fields,
}

/// What a route's path has named.
type Named = HashMap<String, String>;

pub(crate) async fn named_in(parts: &mut Parts) -> Named {
    Path::from_request_parts(parts, &()).await.map(|Path(named)| named).unwrap_or_default()
}

impl Session {
    /// The address of a page of the account, or of the operator if there is no account.
    pub(crate) fn to(&self, path: &str) -> String {
        match self.account.as_ref().filter(|_| self.site == Site::Operator) {
            Some(account) => format!("{}/accounts/{}{path}", self.root, account.id),
            None => format!("{}{path}", self.root),
        }
    }

    /// This page's address, with another `query`.
    pub(crate) fn with_query(&self, query: &Fields) -> String {
        format!("{}{}?{query}", self.root, self.here.split('?').next().unwrap_or_default())
    }

    pub(crate) fn go_to(&self, path: &str) -> Redirect {
        Redirect::to(&self.to(path))
    }

    /// Spares someone filling in a form that they could not send.
    pub(crate) fn require_write(&self) -> Result<()> {
        self.may_write.then_some(()).ok_or_else(Refusal::read_only)
    }

    pub(crate) async fn read_form(&mut self, body: Body) -> Result<()> {
        self.fields = Fields::parse(
            &read_body(body, MAX_FORM_BYTES, "the form holds over 512 KiB; go back and shorten it").await?,
        );
        if !bool::from(self.fields.text("formToken").as_bytes().ct_eq(self.form_token.as_bytes())) {
            return Err(Refusal::foreign_form());
        }
        self.require_write()
    }
}

/// Someone on an account's pages: its owner, or the operator.
pub(crate) struct Visitor {
    pub caller: Caller,
    session: Session,
}

/// The operator, on the pages across accounts.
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

/// The `{id}` in a page's path.
pub(crate) struct Id<T>(pub T);

impl<T: std::str::FromStr, S: Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        named_in(parts).await.get("id").and_then(|id| id.parse().ok()).map(Self).ok_or_else(Refusal::no_such_page)
    }
}

const MAX_FORM_BYTES: usize = 512 * 1024;
