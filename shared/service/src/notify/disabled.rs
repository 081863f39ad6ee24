//! Tells an account that the server turned one of its subscriptions off: an event, then an email.

use serde_json::json;
use surehook_core::account::Account;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::disabled_notice::DisabledNotice;
use surehook_core::value::ids::EventType;
use surehook_core::value::time::Rfc3339;
use surehook_store::error::{Error, Result};
use surehook_store::mail::Email;
use surehook_store::table::item::Stored;

use crate::notify::letter;
use crate::publish::draft::{Audience, Draft};
use crate::scheduler::sweep::Sweep;
use crate::{branding, publish};

pub(crate) async fn send_due(sweep: &Sweep<'_>, account: &Account, read: &Stored<Subscription>) -> Result<()> {
    let (table, now) = (&sweep.cx.table, sweep.cx.now());
    let mut subscription = read.clone();
    for notice in read.notices.iter().filter(|notice| notice.due_at <= now) {
        if !notice.announced {
            announce(sweep, account, &subscription, notice).await?;
        }
        // Of overlapping sweeps, only the one that changes the notice sends the email.
        let mut is_ours = false;
        let claim = |subscription: &mut Subscription| {
            let unchanged = subscription.notices.iter_mut().find(|listed| *listed == notice);
            is_ours = unchanged.map(|listed| listed.claim_mail(now)).is_some();
        };
        let Some(claimed) = table.modify(&subscription, claim).await? else { return Ok(()) };
        subscription = claimed;
        if !is_ours {
            continue;
        }
        sweep.count(|report| report.notices += 1);
        sweep.cx.metrics.count("Disabled", (!notice.announced).into());
        if let Err(error) = mail(sweep, account, &subscription, notice).await {
            let next = if notice.is_stale(now) { "giving up" } else { "it will be tried again" };
            tracing::warn!(account = %account.id, subscription = %subscription.id, %error, "no email was sent; {next}");
            sweep.cx.metrics.count("MailFailed", 1);
            if !notice.is_stale(now) {
                continue;
            }
        }
        let finish =
            |subscription: &mut Subscription| subscription.notices.retain(|listed| listed.epoch != notice.epoch);
        table.modify(&subscription, finish).await?;
    }
    Ok(())
}

async fn announce(
    sweep: &Sweep<'_>,
    account: &Account,
    subscription: &Subscription,
    notice: &DisabledNotice,
) -> Result<()> {
    let data = json!({
        "id": subscription.id,
        "url": notice.url,
        "reason": notice.cause,
        "disabledAt": Rfc3339(notice.at),
        "failingSince": Rfc3339(notice.failing.since),
        "lastError": notice.failing.last_error,
    });
    let data = serde_json::value::to_raw_value(&data).map_err(Error::during("write a notice"))?;
    let id = notice.event_id(&subscription.uid);
    tracing::info!(account = %account.id, subscription = %subscription.id, event = %id, "turned off");
    let audience = Audience::AllBut(subscription.uid.clone());
    let draft = Draft::new(Some(id), EventType::webhook_disabled(), &data, audience);
    publish::one(sweep.cx, account, draft).await.map(drop)
}

async fn mail(
    sweep: &Sweep<'_>,
    account: &Account,
    subscription: &Subscription,
    notice: &DisabledNotice,
) -> Result<()> {
    let settings = &sweep.cx.settings;
    let from =
        settings.mail_from.clone().ok_or_else(|| Error::new("send mail", "no sender address is set (MailFrom)"))?;
    let mut to = account.admin_emails.clone();
    if to.is_empty() {
        let nobody = || Error::new("send mail", "the account has no adminEmails, and no OperatorEmail is set");
        to.push(settings.operator_email.clone().ok_or_else(nobody)?);
    }
    let branding = branding::get(sweep.cx).await?;
    let brand = branding.name_or(&settings.brand);
    let subject = format!("{brand}: the webhook {} was turned off", subscription.id);
    let text = letter::text(settings, brand, account, subscription, notice);
    sweep.mailer.send(&Email { from, to, subject, html: letter::branded(settings, &branding, &text), text }).await
}
