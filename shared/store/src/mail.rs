//! Sending email.

use async_trait::async_trait;
use aws_sdk_sesv2::types::{Body, Content, Destination, EmailContent, Message};
use surehook_core::account::EmailAddress;

use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub struct Email {
    pub from: EmailAddress,
    pub to: Vec<EmailAddress>,
    pub subject: String,
    pub text: String,
    /// The words of `text` as HTML, with the operator's logo and colour.
    pub html: Option<String>,
}

#[async_trait]
pub trait Mailer: Send + Sync {
    async fn send(&self, email: &Email) -> Result<()>;
}

/// Sends through Amazon SES.
pub struct Ses(pub aws_sdk_sesv2::Client);

#[async_trait]
impl Mailer for Ses {
    async fn send(&self, email: &Email) -> Result<()> {
        let content =
            |text: &str| Content::builder().data(text).charset("UTF-8").build().map_err(Error::during("send mail"));
        let html = email.html.as_deref().map(content).transpose()?;
        let body = Body::builder().text(content(&email.text)?).set_html(html).build();
        let message = Message::builder().subject(content(&email.subject)?).body(body).build();
        let to = email.to.iter().map(ToString::to_string).collect();

        self.0
            .send_email()
            .from_email_address(email.from.as_str())
            .destination(Destination::builder().set_to_addresses(Some(to)).build())
            .content(EmailContent::builder().simple(message).build())
            .send()
            .await
            .map_err(Error::during("send mail"))?;
        Ok(())
    }
}
