//! The inbox as a request reaches it.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use surehook_service::inbound::inbox::Inbox;

/// It knows its own URL. The template cannot tell a function that, since it would be a cycle.
pub(crate) struct Reached(pub Inbox);

impl FromRequestParts<Inbox> for Reached {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, inbox: &Inbox) -> Result<Self, Infallible> {
        let own = || format!("https://{}", parts.headers.get(HOST)?.to_str().ok()?).parse().ok();
        Ok(Self(Inbox { public_url: inbox.public_url.clone().or_else(own), ..inbox.clone() }))
    }
}
