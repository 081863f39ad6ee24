//! Gives a handler the inbox, with the URL at which the request reached the receiver.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use surehook_service::inbound::inbox::Inbox;

/// The inbox with its public URL, which comes from the request's `Host` header unless it is configured.
///
/// The template cannot pass a function its own URL, since that would be a circular dependency.
pub(crate) struct InboxWithUrl(pub Inbox);

impl FromRequestParts<Inbox> for InboxWithUrl {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, inbox: &Inbox) -> Result<Self, Infallible> {
        let from_host = || format!("https://{}", parts.headers.get(HOST)?.to_str().ok()?).parse().ok();
        Ok(Self(Inbox { public_url: inbox.public_url.clone().or_else(from_host), ..inbox.clone() }))
    }
}
