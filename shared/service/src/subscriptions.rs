//! Creating, changing and deleting subscriptions.

pub mod mistakes;
pub mod shared_token;

use std::collections::BTreeMap;

use surehook_core::catalog::strictness::Strictness;
use surehook_core::jobs::erasure::Erasure;
use surehook_core::operator::operator_notice::{Change, OperatorNotice};
use surehook_core::requests::access::Auth;
use surehook_core::requests::secret::Secret;
use surehook_core::requests::signing::Credentials;
use surehook_core::subscriptions::amending::Amendment;
use surehook_core::subscriptions::confidential::{Confidential, Reach};
use surehook_core::subscriptions::editing::{NewSubscription, Rotation, SubscriptionChange};
use surehook_core::subscriptions::gap::Gap;
use surehook_core::subscriptions::subscription::Subscription;
use surehook_core::subscriptions::url_rules::PublicUrl;
use surehook_core::values::ids::{Alias, SubscriptionId, Uid};
use surehook_core::values::invalid::InvalidField;
use surehook_core::values::time::Time;
use surehook_store::fresh;
use surehook_store::retry::Tries;
use surehook_store::table::subscriptions::Creation;

use crate::access::limits::Action;
use crate::aliases::stored_unless_lost;
use crate::caller::Caller;
use crate::failure::{Failure, Result};

#[derive(Default)]
pub struct SecretFacts {
    /// When each secret that was rotated out stops signing, the latest secret first.
    pub old_secrets_until: Vec<Time>,
    pub public_key: Option<String>,
}

impl SecretFacts {
    /// When the last of the old secrets stops signing, if one still signs.
    pub fn old_secret_until(&self) -> Option<Time> {
        self.old_secrets_until.iter().copied().max()
    }
}

/// A new subscription that has passed every check, and is yet to be stored.
pub(crate) struct Checked {
    new: NewSubscription,
    url: PublicUrl,
    pub confidential: Confidential,
}

/// Returns it with its signing secret.
pub async fn create(caller: &Caller, mut new: NewSubscription) -> Result<(Subscription, Secret)> {
    let ids = caller.services.new_ids();
    let uid = crate::subscriptions::unless_being_erased(caller, ids.uid).await?;
    // So that a repeat of this call knows the alias for its own.
    new.id = new.id.or(new.alias.as_ref().map(|_| SubscriptionId::generated(&uid)));
    let checked = crate::subscriptions::check_new(caller, new, &ids.secret).await?;
    crate::subscriptions::store_new(caller, checked, uid).await
}

/// `random` is its secret unless it brings one.
pub(crate) async fn check_new(caller: &Caller, new: NewSubscription, random: &Secret) -> Result<Checked> {
    let confidential =
        new.confidential(random, caller.format_for(new.format.as_ref()), &caller.services.settings.brand)?;
    if let Some(events) = &new.events {
        crate::types::strictness::check_patterns(caller, events, None).await?;
    }
    for name in new.id.iter().map(SubscriptionId::as_str).chain(new.alias.iter().map(Alias::as_str)) {
        crate::aliases::check_name_is_free(caller, name, new.id.as_ref()).await?;
    }
    let url = crate::subscriptions::check_url(caller, "url", &new.url).await?;
    crate::subscriptions::check_auth(caller, new.auth.as_ref()).await?;
    Ok(Checked { new, url, confidential })
}

pub(crate) async fn store_new(caller: &Caller, checked: Checked, uid: Uid) -> Result<(Subscription, Secret)> {
    let Checked { new, url, confidential } = checked;
    let sealed = caller.keyring.seal_confidential(&caller.account.tenant, &uid, &confidential).await?;
    let mut subscription = new.build(&caller.account, uid, &url, sealed, &caller.policy, caller.services.now());
    if !crate::missing::trusts_gaps(&caller.services).await? {
        subscription.gap = Gap::Unknown;
    }
    crate::operator::notices::add(&caller.services, Change::Created, &mut subscription);

    let (slot, most) = (caller.spend(Action::Create).await?, caller.services.settings.max_subscriptions);
    let announced = async |made: Subscription| {
        crate::subscriptions::announce(caller).await.map(|()| (made, confidential.credentials.secret))
    };
    let failure =
        match surehook_store::table::subscriptions::create(&caller.services.table, &subscription, most).await? {
            Creation::Created => return announced(subscription).await,
            Creation::IdInUse => match caller.services.table.reload(&subscription).await? {
                // By an earlier try at this very call.
                Some(made) => return announced(made.into_inner()).await,
                None => Failure::SubscriptionIdInUse(subscription.id),
            },
            Creation::AliasInUse => Failure::AliasInUse(subscription.alias.expect("has the alias that is in use")),
            Creation::AccountFull => Failure::TooManySubscriptions { most },
        };
    caller.refund(slot).await?;
    crate::subscriptions::announce_earlier_try(caller).await.and(Err(failure))
}

pub async fn change(caller: &Caller, id: &SubscriptionId, change: &SubscriptionChange) -> Result<Subscription> {
    crate::subscriptions::amend(caller, id, change, &Amendment::default(), |_, _, _| true).await
}

/// `is_expected` gets the subscription before and after the write, and whether that would change its secrets.
pub async fn amend(
    caller: &Caller,
    id: &SubscriptionId,
    change: &SubscriptionChange,
    amendment: &Amendment,
    is_expected: impl Fn(&Subscription, &Subscription, bool) -> bool,
) -> Result<Subscription> {
    change.check(&caller.services.settings.brand)?;
    let events =
        change.events.as_ref().and_then(Option::as_ref).filter(|_| caller.manner.strictness != Strictness::Open);
    if events.is_some() || change.url.is_some() || change.token_url().or(amendment.token_url()).is_some() {
        // First, so that a wrong id uses up no URL check.
        let old = caller.subscription(id).await?;
        if let Some(events) = events {
            crate::types::strictness::check_patterns(caller, events, Some(&old.events)).await?;
        }
    }
    if let Some(Some(alias)) = &change.alias {
        crate::aliases::check_name_is_free(caller, alias.as_str(), Some(id)).await?;
    }
    let mut url = None;
    if let Some(text) = &change.url {
        url = Some(crate::subscriptions::check_url(caller, "url", text).await?);
    }
    crate::subscriptions::check_auth(caller, change.auth.iter().flatten().chain(&amendment.auth).next()).await?;
    let apply = |subscription: &mut Subscription, confidential: &mut Confidential, now: Time| {
        let (old, old_secrets) = (subscription.clone(), confidential.clone());
        let amended = amendment.applied(change, confidential)?;
        InvalidField::first_of(amended.beyond_reach(subscription, confidential, crate::subscriptions::reach(caller)))?;
        let change = amended.change;
        if !amendment.is_empty() {
            change.check(&caller.services.settings.brand)?;
        }
        change.apply(subscription, confidential, url.as_ref(), caller.format_for(None), &caller.policy, now)?;
        is_expected(&old, subscription, *confidential != old_secrets).then_some(()).ok_or(Failure::ChangedMeanwhile)
    };
    let changed = crate::subscriptions::edit(caller, id, apply).await?;
    // Also when nothing has changed, so that repeating a call that died here completes it.
    crate::subscriptions::announce(caller).await.map(|()| changed)
}

/// Sets each of `edits`, or removes it if it has no value. The other headers stay.
pub async fn edit_headers(
    caller: &Caller,
    id: &SubscriptionId,
    edits: &BTreeMap<String, Option<String>>,
) -> Result<()> {
    let amendment = Amendment { headers: edits.clone(), ..Amendment::default() };
    crate::subscriptions::amend(caller, id, &SubscriptionChange::default(), &amendment, |_, _, _| true).await.map(drop)
}

fn reach(caller: &Caller) -> Reach {
    if caller.meter.is_some() { Reach::SameUrl } else { Reach::SameHost }
}

/// Returns the new secret.
pub async fn rotate(caller: &Caller, id: &SubscriptionId, rotation: Rotation) -> Result<Secret> {
    let rotate = |credentials: &mut Credentials, secret, grace_until, now| {
        credentials.rotate(secret, grace_until, now);
        true
    };
    crate::subscriptions::rotate_by(caller, id, rotation, rotate).await
}

/// The same, but each earlier secret signs to the end of its own grace.
pub async fn rotate_beside_others(caller: &Caller, id: &SubscriptionId, rotation: Rotation) -> Result<Secret> {
    crate::subscriptions::rotate_by(caller, id, rotation, Credentials::rotate_beside).await
}

/// `rotate` says whether there was room for the old secret.
async fn rotate_by(
    caller: &Caller,
    id: &SubscriptionId,
    rotation: Rotation,
    rotate: fn(&mut Credentials, Secret, Time, Time) -> bool,
) -> Result<Secret> {
    let (grace, random) = (rotation.grace()?, caller.services.new_ids().secret);
    let change = |subscription: &mut Subscription, confidential: &mut Confidential, now: Time| {
        let (credentials, format) = (&mut confidential.credentials, caller.format_for(subscription.format.as_ref()));
        let next = rotation.next_secret(&credentials.secret, &random, format)?;
        rotate(credentials, next, now + grace, now).then_some(()).ok_or(Failure::TooManyOldSecrets)
    };
    Ok(caller.keyring.credentials(&crate::subscriptions::edit(caller, id, change).await?).await?.secret)
}

/// The caller must have made sure that its key may do more than read.
pub async fn reveal(caller: &Caller, id: &SubscriptionId) -> Result<Credentials> {
    let subscription = caller.subscription(id).await?;
    if !caller.may_read_secrets() {
        return Err(Failure::SecretsHidden);
    }
    Ok(caller.keyring.credentials(&subscription).await?)
}

/// Ends the grace of every secret but the newest.
pub async fn drop_old(caller: &Caller, id: &SubscriptionId) -> Result<()> {
    let drop_them = |_: &mut Subscription, confidential: &mut Confidential, _: Time| {
        confidential.credentials.retired.clear();
        Ok(())
    };
    crate::subscriptions::edit(caller, id, drop_them).await.map(drop)
}

/// What may be shown of its secrets. That is nothing if they cannot be opened, which must not hide the subscription.
pub async fn facts(caller: &Caller, subscription: &Subscription) -> SecretFacts {
    let Ok(credentials) = caller.keyring.credentials(subscription).await else { return SecretFacts::default() };
    SecretFacts {
        old_secrets_until: credentials.old_secrets(caller.services.now()).iter().map(|old| old.until.0).collect(),
        public_key: credentials.secret.public_key(),
    }
}

/// The subscription is gone at once. A job erases its log.
pub async fn delete(caller: &Caller, id: &SubscriptionId) -> Result<()> {
    let Caller { services, account, .. } = caller;
    let notice = crate::operator::notices::new_notice(&services, Some(&account.id), |seq| {
        OperatorNotice::of_deletion(seq, &account.id, id)
    });
    let existed =
        surehook_store::table::subscriptions::delete(&services.table, account, id, notice, services.now()).await?;
    if existed {
        crate::subscriptions::announce(caller).await
    } else {
        crate::subscriptions::announce_earlier_try(caller).await.and(Err(Failure::NoSubscription(id.clone())))
    }
}

/// For a call that finds a subscription made or deleted already. That has changed the account, but the try
/// that did it may have died before the account's copy.
pub(crate) async fn announce_earlier_try(caller: &Caller) -> Result<()> {
    Ok(surehook_store::table::account_copies::announce_account(
        &caller.services.table,
        &caller.account,
        caller.services.now(),
    )
    .await?)
}

pub(crate) async fn announce(caller: &Caller) -> Result<()> {
    let Caller { services, account, .. } = caller;
    Ok(surehook_store::table::account_copies::announce_subscriptions(
        &services.table,
        &account.id,
        &account.tenant,
        services.now(),
    )
    .await?)
}

/// An earlier try may have made a subscription that has been deleted since. Its erasure would take the new log.
async fn unless_being_erased(caller: &Caller, uid: Uid) -> Result<Uid> {
    let erasure = Erasure::new(&caller.account.tenant, Some(&uid), caller.services.now());
    let is_taken = caller.services.pinned_ids.is_some() && caller.services.table.reload(&erasure).await?.is_some();
    Ok(if is_taken { fresh::uid() } else { uid })
}

async fn check_url(caller: &Caller, field: &str, url: &str) -> Result<PublicUrl> {
    caller.spend(Action::UrlCheck).await?;
    let checked = match caller.manner.saves_unresolved_hosts {
        true => caller.guard.check_if_resolved(url).await,
        false => caller.guard.check(url).await,
    };
    checked.map_err(|why| Failure::invalid(field, why))
}

async fn check_auth(caller: &Caller, auth: Option<&Auth>) -> Result<()> {
    if auth.is_some_and(Auth::has_params) {
        crate::services::require_current_format(&caller.services, "auth.params").await?;
    }
    let Some(url) = auth.and_then(Auth::token_url).filter(|url| !url.is_empty()) else { return Ok(()) };
    crate::subscriptions::check_url(caller, "auth.tokenUrl", url).await.map(drop)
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
        let (before, now) = (caller.keyring.confidential(&old).await?, caller.services.now());
        let (mut new, mut confidential) = ((*old).clone(), before.clone());
        change(&mut new, &mut confidential, now)?;
        if new != *old || confidential != before {
            crate::operator::notices::add(&caller.services, Change::Updated, &mut new);
        }
        new.updated_at = now;
        let sealed = caller.keyring.seal_confidential(&new.tenant, &new.uid, &confidential).await?;
        (new.credentials, new.access) = (sealed.credentials, sealed.access);
        if let Some(stored) = stored_unless_lost(
            surehook_store::table::aliases::write(&caller.services.table, Some(&old), &new).await?,
            &new.alias,
        )? {
            return Ok(crate::operator::notices::detach_if_long(&caller.services, stored).await.into_inner());
        }
        tries.lost().await?;
        old = caller.services.table.reload(&*old).await?.ok_or_else(|| Failure::NoSubscription(id.clone()))?;
    }
}
