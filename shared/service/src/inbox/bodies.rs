//! Bodies that fit no message. They are stored, and the message has a link.

use std::time::Duration;

use surehook_core::receiving::inbound::{BodyToken, KeptBody};
use surehook_core::receiving::work::WorkMessage;
use surehook_store::payload;

use crate::failure::{Failure, Result};
use crate::inbox::state::Inbox;

impl Inbox {
    /// `keep` is the time that its source keeps its log.
    pub(crate) async fn keep_body(&self, compressed: &[u8], keep: Duration) -> surehook_store::error::Result<KeptBody> {
        let now = self.clock.now();
        self.table.keep_body(compressed, KeptBody::stored_until(keep, now), now).await
    }

    pub(crate) fn message_with_link(
        &self,
        message: &WorkMessage<'_>,
        body: &KeptBody,
    ) -> surehook_store::error::Result<String> {
        Ok(message.pointing_to(&self.url_of(&format!("/bodies/{}", body.token(self.clock.now())))?))
    }

    /// The body that a link leads to.
    pub async fn open_body(&self, token: &str) -> Result<Vec<u8>> {
        let token = BodyToken::parse(token).ok_or(Failure::NoBody)?;
        let body = self.table.kept_body(&token.body).await?.filter(|body| body.opens_with(&token, self.clock.now()));
        Ok(payload::decompress_body(&self.table.read_body(&body.ok_or(Failure::NoBody)?).await?)?)
    }
}
