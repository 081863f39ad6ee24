//! Mail on a laptop: each email is an `.eml` file.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use mail_builder::MessageBuilder;
use surehook_store::clock::Clock;
use surehook_store::error::Result;
use surehook_store::fresh;
use surehook_store::mail::{Email, Mailer};

use crate::folder::write_whole;
use crate::tap::{Call, Tap};

pub(crate) struct Outbox {
    pub folder: PathBuf,
    pub clock: Arc<dyn Clock>,
    pub tap: Arc<Tap>,
}

impl Outbox {
    fn write(&self, email: &Email) -> anyhow::Result<()> {
        let (now, to) = (self.clock.now(), email.to.iter().map(|to| to.as_str()).collect::<Vec<_>>());
        let message = MessageBuilder::new().from(email.from.as_str()).to(to).date(now.unix_seconds());
        let message = message.subject(&email.subject).text_body(&email.text);
        let bytes = email.html.iter().fold(message, MessageBuilder::html_body).write_to_vec()?;
        let path = self.folder.join(format!("{}.eml", fresh::seq(now)));
        std::fs::create_dir_all(&self.folder)?;
        write_whole(&path, &bytes)?;
        tracing::info!("wrote the email \"{}\" to {}", email.subject, path.display());
        Ok(())
    }
}

#[async_trait]
impl Mailer for Outbox {
    async fn send(&self, email: &Email) -> Result<()> {
        let call = Call { function: "sweeper", operation: "SendEmail", body: &email.text };
        self.tap.attempt("send mail", call, || self.write(email)).await
    }
}
