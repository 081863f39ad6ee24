//! Creating, changing and deleting subscriptions.
//!
//! A change is checked, then written together with its notice for the operator, and then *announced* on the account.
//! Publishers cache an account's subscriptions, and the announcement makes them read the subscriptions again. A
//! subscription's *confidential* part, which is its signing secrets, header values, `auth` and `tls`, is stored
//! encrypted.
//!
//! [`secret`] rotates and shows signing secrets, [`mistakes`] lists all that is wrong in a form, and [`unhealthy`]
//! lists the subscriptions that are failing or off.

pub mod behind;
pub mod mistakes;
pub mod secret;
pub mod unhealthy;

use std::collections::BTreeMap;

use async_recursion::async_recursion as boxed;
use surehook_catalog::strictness::Strictness;
use surehook_core::audit::NewEntry;
use surehook_core::audit::action::Action;
use surehook_core::audit::changes::Changes;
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
use surehook_store::repo::subscriptions::CreateOutcome;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;
use surehook_store::{fresh, repo};

use crate::alias::stored_unless_lost;
use crate::audit;
use crate::auth::limit::LimitedAction;
use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::{alias, catalog, notify, upgrade};

/// A new subscription that has passed every check, and is yet to be stored.
pub(crate) struct CheckedSubscription {
    new: NewSubscription,
    url: PublicUrl,
    pub confidential: Confidential,
}

/// Creates a subscription, and returns it with its signing secret.
#[boxed]
pub async fn create(caller: &Caller, mut new: NewSubscription) -> Result<(Subscription, Secret)> {
    let ids = caller.cx.ids_for_call();
    let uid = usable_uid(caller, ids.uid).await?;
    // Fix the id before the checks, so that a repeat of this call sees that the alias belongs to its own subscription.
    if new.id.is_none() && new.alias.is_some() {
        new.id = Some(SubscriptionId::generated(&uid));
    }

    let checked = check_new(caller, new, &ids.secret).await?;
    store_new(caller, checked, uid).await
}

/// Runs every check on a new subscription. `random_secret` becomes its signing secret, unless `new` brings a secret.
pub(crate) async fn check_new(
    caller: &Caller,
    new: NewSubscription,
    random_secret: &Secret,
) -> Result<CheckedSubscription> {
    let format = caller.format_for(new.format.as_ref());
    let confidential = new.confidential(random_secret, format, &caller.cx.settings.brand)?;
    if let Some(events) = &new.events {
        catalog::check::check_patterns(caller, events, None).await?;
    }
    for name in new.id.iter().map(SubscriptionId::as_str).chain(new.alias.iter().map(Alias::as_str)) {
        alias::check_name_is_free(caller, name, new.id.as_ref()).await?;
    }
    let url = check_url(caller, "url", &new.url).await?;
    check_auth(caller, new.auth.as_ref()).await?;
    Ok(CheckedSubscription { new, url, confidential })
}

/// Stores and announces a checked subscription, and returns it with its signing secret. If an earlier try at this call
/// stored the subscription, it returns that try's subscription.
pub(crate) async fn store_new(
    caller: &Caller,
    checked: CheckedSubscription,
    uid: Uid,
) -> Result<(Subscription, Secret)> {
    let CheckedSubscription { new, url, confidential } = checked;
    let sealed = caller.keyring.seal_confidential(&caller.account.tenant, &uid, &confidential).await?;
    let mut subscription = new.build(&caller.account, uid, &url, sealed, &caller.policy, caller.cx.now());
    if !upgrade::trusts_gaps(&caller.cx).await? {
        subscription.gap = Gap::Unknown;
    }
    notify::outbox::add(&caller.cx, SubscriptionNews::Created, &mut subscription);

    let quota_use = caller.spend(LimitedAction::Create).await?;
    let limit = caller.cx.settings.max_subscriptions;
    let changes = Changes::of_subscription(None, &subscription).and(Changes::of_confidential(None, &confidential));
    let entry = NewEntry::of_subscription(Action::SubscriptionCreated, &subscription).with(changes);
    let table = audit::recording(&caller.cx, entry)?.table;
    let created = match repo::subscriptions::create(&table, &subscription, limit).await? {
        CreateOutcome::Created => Ok(subscription),
        CreateOutcome::IdInUse => match caller.cx.table.reload(&subscription).await? {
            // An earlier try at this same call created the subscription.
            Some(earlier) => Ok(earlier.into_inner()),
            None => Err(Failure::SubscriptionIdInUse(subscription.id)),
        },
        CreateOutcome::AliasInUse => {
            Err(Failure::AliasInUse(subscription.alias.expect("has the alias that is in use")))
        }
        CreateOutcome::AccountFull => Err(Failure::TooManySubscriptions { limit }),
    };

    match created {
        Ok(subscription) => {
            announce(caller).await?;
            Ok((subscription, confidential.credentials.secret))
        }
        Err(failure) => {
            caller.refund(quota_use).await?;
            announce_earlier_try(caller).await?;
            Err(failure)
        }
    }
}

/// Applies `change` to a subscription, and returns the subscription as it is then stored.
#[boxed]
pub async fn change(caller: &Caller, id: &SubscriptionId, change: &SubscriptionChange) -> Result<Subscription> {
    amend(caller, id, change, &Amendment::default(), |_, _, _| true).await
}

/// Applies `change`, together with an `amendment` that edits parts of the stored headers, `auth` and `tls`.
///
/// `is_expected` gets the subscription before and after the change, and whether its confidential part would change. If
/// it returns false, nothing is written and the call fails with [`Failure::ChangedMeanwhile`].
pub async fn amend(
    caller: &Caller,
    id: &SubscriptionId,
    change: &SubscriptionChange,
    amendment: &Amendment,
    is_expected: impl Fn(&Subscription, &Subscription, bool) -> bool,
) -> Result<Subscription> {
    change.check(&caller.cx.settings.brand)?;
    let events = match &change.events {
        Some(Some(events)) if caller.validation.strictness != Strictness::Open => Some(events),
        _ => None,
    };
    let has_url_to_check = change.url.is_some() || change.token_url().or(amendment.token_url()).is_some();
    if events.is_some() || has_url_to_check {
        // The subscription is read first, so that a wrong id uses up no URL check.
        let old = caller.subscription(id).await?;
        if let Some(events) = events {
            catalog::check::check_patterns(caller, events, Some(&old.events)).await?;
        }
    }
    if let Some(Some(alias)) = &change.alias {
        alias::check_name_is_free(caller, alias.as_str(), Some(id)).await?;
    }
    let url = match &change.url {
        Some(text) => Some(check_url(caller, "url", text).await?),
        None => None,
    };
    let auth = change.auth.as_ref().and_then(Option::as_ref).or(amendment.auth.as_ref());
    check_auth(caller, auth).await?;

    let apply = |subscription: &mut Subscription, confidential: &mut Confidential, now: Time| {
        let old = subscription.clone();
        let old_confidential = confidential.clone();
        let amended = amendment.merge(change, confidential)?;
        InvalidField::first_of(amended.credential_leaks(subscription, confidential, reach(caller)))?;
        let change = amended.change;
        if !amendment.is_empty() {
            change.check(&caller.cx.settings.brand)?;
        }
        change.apply(subscription, confidential, url.as_ref(), caller.format_for(None), &caller.policy, now)?;

        let changes_confidential = *confidential != old_confidential;
        if is_expected(&old, subscription, changes_confidential) { Ok(()) } else { Err(Failure::ChangedMeanwhile) }
    };
    let changed = edit(caller, id, Action::SubscriptionUpdated, apply).await?;

    // Announce even if nothing has changed, so that repeating a call that died here completes it.
    announce(caller).await?;
    Ok(changed)
}

/// Sets each header in `edits`, or removes the header if its value is `None`. The other headers stay.
#[boxed]
pub async fn edit_headers(
    caller: &Caller,
    id: &SubscriptionId,
    edits: &BTreeMap<String, Option<String>>,
) -> Result<()> {
    let amendment = Amendment { headers: edits.clone(), ..Amendment::default() };
    amend(caller, id, &SubscriptionChange::default(), &amendment, |_, _, _| true).await.map(drop)
}

/// Deletes a subscription. The subscription is gone at once, and a job erases its log later.
#[boxed]
pub async fn delete(caller: &Caller, id: &SubscriptionId) -> Result<()> {
    let Caller { cx, account, .. } = caller;
    let notice =
        notify::outbox::new_notice(cx, Some(&account.id), |seq| OperatorNotice::of_deletion(seq, &account.id, id));
    let table = audit::recording(cx, NewEntry::in_account(Action::SubscriptionDeleted, account).on(id))?.table;
    let existed = repo::subscriptions::delete(&table, account, id, notice, cx.now()).await?;
    if !existed {
        announce_earlier_try(caller).await?;
        return Err(Failure::NoSubscription(id.clone()));
    }
    announce(caller).await
}

/// Returns `subscription`, or fails if it is off.
pub(crate) fn require_active(subscription: Stored<Subscription>) -> Result<Stored<Subscription>> {
    if subscription.is_active() { Ok(subscription) } else { Err(Failure::SubscriptionOff(subscription.id.clone())) }
}

/// Voids the copy that a sharded account has, for a call that finds its subscription created or deleted already.
///
/// The earlier try that did so has changed the account itself, but may have died before it voided the copy.
pub(crate) async fn announce_earlier_try(caller: &Caller) -> Result<()> {
    Ok(repo::account_copies::invalidate_copy(&caller.cx.table, &caller.account, caller.cx.now()).await?)
}

/// Makes publishers read the account's subscriptions again.
pub(crate) async fn announce(caller: &Caller) -> Result<()> {
    let Caller { cx, account, .. } = caller;
    Ok(repo::account_copies::announce_subscriptions(&cx.table, &account.id, &account.tenant, cx.now()).await?)
}

/// Returns `uid`, or a fresh uid if the log of `uid` is being erased.
///
/// An earlier try at this call may have created a subscription with `uid` that has been deleted since. The erasure of
/// that subscription would remove the new subscription's log too.
async fn usable_uid(caller: &Caller, uid: Uid) -> Result<Uid> {
    let erasure = Erasure::new(&caller.account.tenant, Some(&uid), caller.cx.now());
    let is_being_erased = caller.cx.pinned_ids.is_some() && caller.cx.table.reload(&erasure).await?.is_some();
    Ok(if is_being_erased { fresh::uid() } else { uid })
}

/// Returns how far stored headers, `auth` and `tls` may follow a change of the URL. The operator may move them within
/// the host, and an account may not move them at all.
fn reach(caller: &Caller) -> Reach {
    let is_operator = caller.limiter.is_none();
    if is_operator { Reach::SameHost } else { Reach::SameUrl }
}

/// Has the guard check `url`, which counts towards the caller's hourly limit. A refusal names `field`.
async fn check_url(caller: &Caller, field: &str, url: &str) -> Result<PublicUrl> {
    caller.spend(LimitedAction::UrlCheck).await?;
    let guard = caller.guard.opened_to(&caller.policy.allowed_networks);
    let checked = if caller.validation.saves_unresolved_hosts {
        guard.check_if_resolved(url).await
    } else {
        guard.check(url).await
    };
    checked.map_err(|why| Failure::invalid(field, why))
}

/// Refuses an `auth` that a running function could not use, or whose token URL the guard does not pass.
async fn check_auth(caller: &Caller, auth: Option<&Auth>) -> Result<()> {
    if auth.is_some_and(Auth::has_params) {
        upgrade::require_current_format(&caller.cx, "auth.params").await?;
    }
    let Some(url) = auth.and_then(Auth::token_url).filter(|url| !url.is_empty()) else { return Ok(()) };
    check_url(caller, "auth.tokenUrl", url).await.map(drop)
}

/// Applies `change` to a subscription and to its confidential part, and stores both. It starts again after each lost
/// race. The confidential part is encrypted anew, with the current key. The audit log calls the change `action`.
async fn edit(
    caller: &Caller,
    id: &SubscriptionId,
    action: Action,
    change: impl Fn(&mut Subscription, &mut Confidential, Time) -> Result<()>,
) -> Result<Subscription> {
    let mut old = caller.subscription(id).await?;
    let mut tries = Tries::to("change a subscription");
    loop {
        let old_confidential = caller.keyring.confidential(&old).await?;
        let now = caller.cx.now();
        let mut new = (*old).clone();
        let mut confidential = old_confidential.clone();
        change(&mut new, &mut confidential, now)?;
        let mut entry = None;
        if new != *old || confidential != old_confidential {
            let changes = Changes::of_subscription(Some(&old), &new)
                .and(Changes::of_confidential(Some(&old_confidential), &confidential));
            entry = Some(NewEntry::of_subscription(action, &new).with(changes));
            notify::outbox::add(&caller.cx, SubscriptionNews::Updated, &mut new);
        }
        new.updated_at = now;

        let sealed = caller.keyring.seal_confidential(&new.tenant, &new.uid, &confidential).await?;
        new.credentials = sealed.credentials;
        new.access = sealed.access;
        let written = repo::aliases::write(&audit::recording(&caller.cx, entry)?.table, Some(&old), &new).await?;
        if let Some(stored) = stored_unless_lost(written, &new.alias)? {
            return Ok(notify::outbox::detach_if_long(&caller.cx, stored).await.into_inner());
        }

        tries.lost().await?;
        old = caller.cx.table.reload(&*old).await?.ok_or_else(|| Failure::NoSubscription(id.clone()))?;
    }
}
