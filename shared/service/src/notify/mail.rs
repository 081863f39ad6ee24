//! Sends an email about a subscription to its account's admins, or to the operator if the account names no admin.

use surehook_core::account::{Account, EmailAddress};
use surehook_store::error::{Error, Result};
use surehook_store::mail::Email;

use crate::branding;
use crate::notify::letter;
use crate::notify::letter::Letter;
use crate::scheduler::sweep::Sweep;
use crate::settings::generated::Settings;

/// Returns the sender and the recipients of an email to `account`. Fails if either is not set.
pub(super) fn addresses(settings: &Settings, account: &Account) -> Result<(EmailAddress, Vec<EmailAddress>)> {
    let from =
        settings.mail_from.clone().ok_or_else(|| Error::new("send mail", "no sender address is set (MailFrom)"))?;
    let mut to = account.admin_emails.clone();
    if to.is_empty() {
        let nobody = || Error::new("send mail", "the account has no adminEmails, and no OperatorEmail is set");
        to.push(settings.operator_email.clone().ok_or_else(nobody)?);
    }
    Ok((from, to))
}

/// Sends the letter that `write` makes, given the operator's brand.
pub(super) async fn send(sweep: &Sweep<'_>, account: &Account, write: impl FnOnce(&str) -> Letter) -> Result<()> {
    let settings = &sweep.cx.settings;
    let (from, to) = addresses(settings, account)?;
    let branding = branding::get(sweep.cx).await?;
    let Letter { subject, text } = write(branding.name_or(&settings.brand));
    let html = letter::branded_html(settings, &branding, &text);
    sweep.mailer.send(&Email { from, to, subject, html, text }).await
}
