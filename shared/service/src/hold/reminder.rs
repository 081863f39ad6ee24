//! The daily email about holds that have been on for over a day.

use surehook_core::hold::Hold;
use surehook_store::error::{Error, Result};
use surehook_store::mail::Email;

use crate::scheduler::sweep::Sweep;

/// Emails the operator that `holds` are still on, unless `holds` is empty.
///
/// A failure is only logged. An alarm and a notice also report such holds, and another email follows in a day.
pub(crate) async fn send(sweep: &Sweep<'_>, holds: &[Hold]) {
    if !holds.is_empty()
        && let Err(error) = mail_reminder(sweep, holds).await
    {
        tracing::warn!(%error, "a hold has been on for over a day, and no email says so");
        sweep.cx.metrics.count("MailFailed", 1);
    }
}

async fn mail_reminder(sweep: &Sweep<'_>, holds: &[Hold]) -> Result<()> {
    let settings = &sweep.cx.settings;
    let (Some(from), Some(to)) = (settings.mail_from.clone(), settings.operator_email.clone()) else {
        return Err(Error::new("send mail", "MailFrom and OperatorEmail must both be set"));
    };

    let list: String = holds.iter().map(line_about).collect();
    let text = format!(
        "Sending has been on hold for over a day:

{list}
Deliveries wait for as long as their events are stored. To let them go:

  surehook holds lift ID
"
    );
    let subject = format!("{}: sending is still on hold", settings.brand);
    sweep.mailer.send(&Email { from, to: vec![to], subject, text, html: None }).await
}

fn line_about(Hold { id, account, kind, created_at, .. }: &Hold) -> String {
    let events = kind.as_ref().map_or("all events".to_owned(), |kind| format!("{kind} events"));
    let account = account.as_ref().map_or("every account", |id| id.as_str());
    format!("  {id}: {events} of {account}, since {created_at}\n")
}
