//! Stands in for SES: each email is written to a folder as an `.eml` file.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use mail_builder::MessageBuilder;
use surehook_store::clock::Clock;
use surehook_store::error::Result;
use surehook_store::fresh;
use surehook_store::mail::{Email, Mailer};

use crate::folder::write_atomically;
use crate::tap::{Call, Tap};

pub(crate) struct FileMailer {
    pub folder: PathBuf,
    pub clock: Arc<dyn Clock>,
    pub tap: Arc<Tap>,
}

impl FileMailer {
    fn write(&self, email: &Email) -> anyhow::Result<()> {
        let now = self.clock.now();
        let to: Vec<_> = email.to.iter().map(|to| to.as_str()).collect();
        let mut message = MessageBuilder::new()
            .from(email.from.as_str())
            .to(to)
            .date(now.unix_seconds())
            .subject(&email.subject)
            .text_body(&email.text);
        if let Some(html) = &email.html {
            message = message.html_body(html);
        }
        let bytes = message.write_to_vec()?;

        let path = self.folder.join(format!("{}.eml", fresh::seq(now)));
        std::fs::create_dir_all(&self.folder)?;
        write_atomically(&path, &bytes)?;
        tracing::info!("wrote the email \"{}\" to {}", email.subject, path.display());
        Ok(())
    }
}

#[async_trait]
impl Mailer for FileMailer {
    async fn send(&self, email: &Email) -> Result<()> {
        let call = Call { function: "sweeper", operation: "SendEmail", body: &email.text };
        self.tap.intercept_send("send mail", call, || self.write(email)).await
    }
}
