//! Notifies an account that the server turned one of its subscriptions off: first by an event, and then by an email.

use serde_json::json;
use surehook_core::account::Account;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::disabled_notice::DisabledNotice;
use surehook_core::value::ids::EventType;
use surehook_core::value::time::Rfc3339;
use surehook_store::error::{Error, Result};
use surehook_store::table::item::Stored;

use crate::notify::{letter, mail};
use crate::publish;
use crate::publish::draft::{Audience, Draft};
use crate::scheduler::sweep::Sweep;

/// Sends those of the subscription's notices that are due.
///
/// A notice stays on the subscription until its email is sent, or until it is too old to try again.
pub(crate) async fn send_due(sweep: &Sweep<'_>, account: &Account, as_read: &Stored<Subscription>) -> Result<()> {
    let table = &sweep.cx.table;
    let now = sweep.cx.now();
    let mut subscription = as_read.clone();
    for notice in as_read.notices.iter().filter(|notice| notice.due_at <= now) {
        if !notice.announced {
            publish_event(sweep, account, &subscription, notice).await?;
        }

        // If sweeps overlap, only the sweep that claims the unchanged notice sends the email.
        let mut won_claim = false;
        let claim = |subscription: &mut Subscription| {
            let unchanged = subscription.notices.iter_mut().find(|stored| *stored == notice);
            won_claim = unchanged.is_some();
            if let Some(unchanged) = unchanged {
                unchanged.claim_mail(now);
            }
        };
        let Some(claimed) = table.modify(&subscription, claim).await? else { return Ok(()) };
        subscription = claimed;
        if !won_claim {
            continue;
        }

        sweep.update_report(|report| report.notices += 1);
        sweep.cx.metrics.count("Disabled", (!notice.announced).into());
        let write = |brand: &str| letter::of_turning_off(&sweep.cx.settings, brand, account, &subscription, notice);
        if let Err(error) = mail::send(sweep, account, write).await {
            let gives_up = notice.is_stale(now);
            let next = if gives_up { "giving up" } else { "it will be tried again" };
            tracing::warn!(account = %account.id, subscription = %subscription.id, %error, "no email was sent; {next}");
            sweep.cx.metrics.count("MailFailed", 1);
            if !gives_up {
                continue;
            }
        }

        let remove_notice =
            |subscription: &mut Subscription| subscription.notices.retain(|stored| stored.epoch != notice.epoch);
        table.modify(&subscription, remove_notice).await?;
    }
    Ok(())
}

/// Publishes the `webhook.disabled` event to the account's other subscriptions. The event's id is fixed, so a repeat
/// publishes nothing new.
async fn publish_event(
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
    publish::publish_one(sweep.cx, account, draft).await.map(drop)
}
