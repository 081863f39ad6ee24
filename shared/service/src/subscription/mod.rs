//! Creating, changing and deleting subscriptions.

pub mod mistakes;
pub mod secret;
pub mod unhealthy;

use std::collections::BTreeMap;

use surehook_catalog::strictness::Strictness;
use surehook_core::job::erasure::Erasure;
use surehook_core::operator::notice::{OperatorNotice, SubscriptionNews};
use surehook_core::render::access::Auth;
use surehook_core::render::secret::Secret;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::amendment::Amendment;
use surehook_core::subscription::change::{NewSubscription, SubscriptionChange};
use surehook_core::subscription::confidential::{Confidential, Reach};
use surehook_core::subscription::gap::Gap;
use surehook_core::subscription::url_rules::PublicUrl;
use surehook_core::value::ids::{Alias, SubscriptionId, Uid};
use surehook_core::value::invalid::InvalidField;
use surehook_core::value::time::Time;
use surehook_store::repo::subscriptions::Creation;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;
use surehook_store::{fresh, repo};

use crate::alias::stored_unless_lost;
use crate::auth::limit::Action;
use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::{alias, catalog, notify, upgrade};

/// A new subscription that has passed every check, and is yet to be stored.
pub(crate) struct Checked {
    new: NewSubscription,
    url: PublicUrl,
    pub confidential: Confidential,
}

/// Returns it with its signing secret.
pub async fn create(caller: &Caller, mut new: NewSubscription) -> Result<(Subscription, Secret)> {
    let ids = caller.cx.new_ids();
    let uid = unless_being_erased(caller, ids.uid).await?;
    // So that a repeat of this call knows the alias for its own.
    new.id = new.id.or(new.alias.as_ref().map(|_| SubscriptionId::generated(&uid)));
    let checked = check_new(caller, new, &ids.secret).await?;
    store_new(caller, checked, uid).await
}

/// `random` is its secret unless it brings one.
pub(crate) async fn check_new(caller: &Caller, new: NewSubscription, random: &Secret) -> Result<Checked> {
    let confidential = new.confidential(random, caller.format_for(new.format.as_ref()), &caller.cx.settings.brand)?;
    if let Some(events) = &new.events {
        catalog::check::check_patterns(caller, events, None).await?;
    }
    for name in new.id.iter().map(SubscriptionId::as_str).chain(new.alias.iter().map(Alias::as_str)) {
        alias::check_name_is_free(caller, name, new.id.as_ref()).await?;
    }
    let url = check_url(caller, "url", &new.url).await?;
    check_auth(caller, new.auth.as_ref()).await?;
    Ok(Checked { new, url, confidential })
}

pub(crate) async fn store_new(caller: &Caller, checked: Checked, uid: Uid) -> Result<(Subscription, Secret)> {
    let Checked { new, url, confidential } = checked;
    let sealed = caller.keyring.seal_confidential(&caller.account.tenant, &uid, &confidential).await?;
    let mut subscription = new.build(&caller.account, uid, &url, sealed, &caller.policy, caller.cx.now());
    if !upgrade::trusts_gaps(&caller.cx).await? {
        subscription.gap = Gap::Unknown;
    }
    notify::outbox::add(&caller.cx, SubscriptionNews::Created, &mut subscription);

    let (slot, most) = (caller.spend(Action::Create).await?, caller.cx.settings.max_subscriptions);
    let announced = async |made: Subscription| announce(caller).await.map(|()| (made, confidential.credentials.secret));
    let failure = match repo::subscriptions::create(&caller.cx.table, &subscription, most).await? {
        Creation::Created => return announced(subscription).await,
        Creation::IdInUse => match caller.cx.table.reload(&subscription).await? {
            // By an earlier try at this very call.
            Some(made) => return announced(made.into_inner()).await,
            None => Failure::SubscriptionIdInUse(subscription.id),
        },
        Creation::AliasInUse => Failure::AliasInUse(subscription.alias.expect("has the alias that is in use")),
        Creation::AccountFull => Failure::TooManySubscriptions { most },
    };
    caller.refund(slot).await?;
    announce_earlier_try(caller).await.and(Err(failure))
}

pub async fn change(caller: &Caller, id: &SubscriptionId, change: &SubscriptionChange) -> Result<Subscription> {
    amend(caller, id, change, &Amendment::default(), |_, _, _| true).await
}

/// `is_expected` gets the subscription before and after the write, and whether that would change its secrets.
pub async fn amend(
    caller: &Caller,
    id: &SubscriptionId,
    change: &SubscriptionChange,
    amendment: &Amendment,
    is_expected: impl Fn(&Subscription, &Subscription, bool) -> bool,
) -> Result<Subscription> {
    change.check(&caller.cx.settings.brand)?;
    let events =
        change.events.as_ref().and_then(Option::as_ref).filter(|_| caller.validation.strictness != Strictness::Open);
    if events.is_some() || change.url.is_some() || change.token_url().or(amendment.token_url()).is_some() {
        // First, so that a wrong id uses up no URL check.
        let old = caller.subscription(id).await?;
        if let Some(events) = events {
            catalog::check::check_patterns(caller, events, Some(&old.events)).await?;
        }
    }
    if let Some(Some(alias)) = &change.alias {
        alias::check_name_is_free(caller, alias.as_str(), Some(id)).await?;
    }
    let mut url = None;
    if let Some(text) = &change.url {
        url = Some(check_url(caller, "url", text).await?);
    }
    check_auth(caller, change.auth.iter().flatten().chain(&amendment.auth).next()).await?;
    let apply = |subscription: &mut Subscription, confidential: &mut Confidential, now: Time| {
        let (old, old_secrets) = (subscription.clone(), confidential.clone());
        let amended = amendment.applied(change, confidential)?;
        InvalidField::first_of(amended.beyond_reach(subscription, confidential, reach(caller)))?;
        let change = amended.change;
        if !amendment.is_empty() {
            change.check(&caller.cx.settings.brand)?;
        }
        change.apply(subscription, confidential, url.as_ref(), caller.format_for(None), &caller.policy, now)?;
        is_expected(&old, subscription, *confidential != old_secrets).then_some(()).ok_or(Failure::ChangedMeanwhile)
    };
    let changed = edit(caller, id, apply).await?;
    // Also when nothing has changed, so that repeating a call that died here completes it.
    announce(caller).await.map(|()| changed)
}

/// Sets each of `edits`, or removes it if it has no value. The other headers stay.
pub async fn edit_headers(
    caller: &Caller,
    id: &SubscriptionId,
    edits: &BTreeMap<String, Option<String>>,
) -> Result<()> {
    let amendment = Amendment { headers: edits.clone(), ..Amendment::default() };
    amend(caller, id, &SubscriptionChange::default(), &amendment, |_, _, _| true).await.map(drop)
}

fn reach(caller: &Caller) -> Reach {
    if caller.meter.is_some() { Reach::SameUrl } else { Reach::SameHost }
}

/// The subscription is gone at once. A job erases its log.
pub async fn delete(caller: &Caller, id: &SubscriptionId) -> Result<()> {
    let Caller { cx, account, .. } = caller;
    let notice =
        notify::outbox::new_notice(cx, Some(&account.id), |seq| OperatorNotice::of_deletion(seq, &account.id, id));
    let existed = repo::subscriptions::delete(&cx.table, account, id, notice, cx.now()).await?;
    if existed {
        announce(caller).await
    } else {
        announce_earlier_try(caller).await.and(Err(Failure::NoSubscription(id.clone())))
    }
}

/// For a call that finds a subscription made or deleted already. That has changed the account, but the try
/// that did it may have died before the account's copy.
pub(crate) async fn announce_earlier_try(caller: &Caller) -> Result<()> {
    Ok(repo::account_copies::announce_account(&caller.cx.table, &caller.account, caller.cx.now()).await?)
}

pub(crate) async fn announce(caller: &Caller) -> Result<()> {
    let Caller { cx, account, .. } = caller;
    Ok(repo::account_copies::announce_subscriptions(&cx.table, &account.id, &account.tenant, cx.now()).await?)
}

/// An earlier try may have made a subscription that has been deleted since. Its erasure would take the new log.
async fn unless_being_erased(caller: &Caller, uid: Uid) -> Result<Uid> {
    let erasure = Erasure::new(&caller.account.tenant, Some(&uid), caller.cx.now());
    let is_taken = caller.cx.pinned_ids.is_some() && caller.cx.table.reload(&erasure).await?.is_some();
    Ok(if is_taken { fresh::uid() } else { uid })
}

async fn check_url(caller: &Caller, field: &str, url: &str) -> Result<PublicUrl> {
    caller.spend(Action::UrlCheck).await?;
    let checked = match caller.validation.saves_unresolved_hosts {
        true => caller.guard.check_if_resolved(url).await,
        false => caller.guard.check(url).await,
    };
    checked.map_err(|why| Failure::invalid(field, why))
}

async fn check_auth(caller: &Caller, auth: Option<&Auth>) -> Result<()> {
    if auth.is_some_and(Auth::has_params) {
        upgrade::require_current_format(&caller.cx, "auth.params").await?;
    }
    let Some(url) = auth.and_then(Auth::token_url).filter(|url| !url.is_empty()) else { return Ok(()) };
    check_url(caller, "auth.tokenUrl", url).await.map(drop)
}

/// Changes a subscription together with what is confidential, which is sealed anew with the current key.
async fn edit(
    caller: &Caller,
    id: &SubscriptionId,
    change: impl Fn(&mut Subscription, &mut Confidential, Time) -> Result<()>,
) -> Result<Subscription> {
    let mut old = caller.subscription(id).await?;
    let mut tries = Tries::to("change a subscription");
    loop {
        let (before, now) = (caller.keyring.confidential(&old).await?, caller.cx.now());
        let (mut new, mut confidential) = ((*old).clone(), before.clone());
        change(&mut new, &mut confidential, now)?;
        if new != *old || confidential != before {
            notify::outbox::add(&caller.cx, SubscriptionNews::Updated, &mut new);
        }
        new.updated_at = now;
        let sealed = caller.keyring.seal_confidential(&new.tenant, &new.uid, &confidential).await?;
        (new.credentials, new.access) = (sealed.credentials, sealed.access);
        if let Some(stored) =
            stored_unless_lost(repo::aliases::write(&caller.cx.table, Some(&old), &new).await?, &new.alias)?
        {
            return Ok(notify::outbox::detach_if_long(&caller.cx, stored).await.into_inner());
        }
        tries.lost().await?;
        old = caller.cx.table.reload(&*old).await?.ok_or_else(|| Failure::NoSubscription(id.clone()))?;
    }
}

pub(crate) fn require_active(subscription: Stored<Subscription>) -> Result<Stored<Subscription>> {
    if subscription.is_active() { Ok(subscription) } else { Err(Failure::SubscriptionOff(subscription.id.clone())) }
}
