//! Bodies that fit no message. They are stored, and the message has a link.

use std::time::Duration;

use surehook_core::inbound::log::{BodyToken, KeptBody};
use surehook_core::inbound::work::WorkMessage;
use surehook_store::{payload, repo};

use crate::failure::{Failure, Result};
use crate::inbound::inbox::Inbox;

/// `keep` is the time that its source keeps its log.
pub(crate) async fn keep(inbox: &Inbox, compressed: &[u8], keep: Duration) -> surehook_store::error::Result<KeptBody> {
    let now = inbox.clock.now();
    repo::bodies::store(&inbox.table, compressed, KeptBody::stored_until(keep, now), now).await
}

pub(crate) fn message_with_link(
    inbox: &Inbox,
    message: &WorkMessage<'_>,
    body: &KeptBody,
) -> surehook_store::error::Result<String> {
    Ok(message.pointing_to(&inbox.url_of(&format!("/bodies/{}", body.token(inbox.clock.now())))?))
}

/// The body that a link leads to.
pub async fn open(inbox: &Inbox, token: &str) -> Result<Vec<u8>> {
    let token = BodyToken::parse(token).ok_or(Failure::NoBody)?;
    let body =
        repo::bodies::get(&inbox.table, &token.body).await?.filter(|body| body.opens_with(&token, inbox.clock.now()));
    Ok(payload::decompress_body(&repo::bodies::read(&inbox.table, &body.ok_or(Failure::NoBody)?).await?)?)
}
