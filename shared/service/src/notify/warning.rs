//! Emails an account the warnings about one of its subscriptions.

use surehook_core::account::Account;
use surehook_core::subscription::Subscription;
use surehook_store::error::Result;
use surehook_store::table::item::Stored;

use crate::notify::{letter, mail};
use crate::scheduler::sweep::Sweep;

/// Sends those of the subscription's warnings that are due. A warning stays on the subscription until its email is sent,
/// or is too old to try again. A deployment that sends no mail drops it.
pub(crate) async fn send_due(sweep: &Sweep<'_>, account: &Account, as_read: &Stored<Subscription>) -> Result<()> {
    let table = &sweep.cx.table;
    let settings = &sweep.cx.settings;
    let now = sweep.cx.now();
    for warning in as_read.warnings.unsent.iter().filter(|warning| warning.due_at <= now) {
        // If sweeps overlap, only the sweep that claims the unchanged warning sends the email.
        let mut won_claim = false;
        let claim = |subscription: &mut Subscription| {
            let unchanged = subscription.warnings.unsent.iter_mut().find(|stored| *stored == warning);
            won_claim = unchanged.map(|unchanged| unchanged.claim_mail(now)).is_some();
        };
        let Some(claimed) = table.modify(as_read, claim).await?.filter(|_| won_claim) else { continue };

        let write = |brand: &str| letter::of_warning(settings, brand, account, &claimed, warning.cause);
        if mail::addresses(settings, account).is_ok()
            && let Err(error) = mail::send(sweep, account, write).await
        {
            tracing::warn!(account = %account.id, subscription = %claimed.id, %error, "a warning's email was not sent");
            sweep.cx.metrics.count("MailFailed", 1);
            if !warning.is_stale(now) {
                continue;
            }
        }

        let remove = |subscription: &mut Subscription| {
            subscription.warnings.unsent.retain(|stored| stored.cause != warning.cause);
        };
        table.modify(&claimed, remove).await?;
    }
    Ok(())
}
