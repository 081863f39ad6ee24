//! How a publisher gets an account and its subscriptions without reading them all for every call.
//!
//! Every publish reads its account. The account holds an etag that is new after each change to its subscriptions, so
//! the subscriptions are read again only when that etag has changed.

use std::sync::Arc;

use surehook_core::account::Account;
use surehook_core::planted::is_bug_planted;
use surehook_core::subscription::Subscription;
use surehook_core::timing::ROUTING_MAX_AGE;
use surehook_core::value::ids::{AccountId, Tenant};
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::cache::{Cache, NO_EXPIRY};
use crate::context::Context;

/// The most subscriptions that an instance caches, over all accounts. A subscription can take some 30 KB.
const MAX_CACHED_SUBSCRIPTIONS: usize = 1000;
const MAX_SHARDED_ACCOUNTS: usize = 1000;

/// All of an account's subscriptions, shared between the cache and the calls that use them.
pub(crate) type Subscriptions = Arc<[Stored<Subscription>]>;

/// Each tenant's subscriptions, with the `subscriptions_etag` that the account had when they were read.
struct SubscriptionCache(Cache<Tenant, (Option<String>, Subscriptions)>);

impl Default for SubscriptionCache {
    fn default() -> Self {
        let max_age = if is_bug_planted("subscriptions are remembered for ever") { NO_EXPIRY } else { ROUTING_MAX_AGE };
        Self(Cache::new(MAX_CACHED_SUBSCRIPTIONS, max_age))
    }
}

/// The accounts that were sharded when this instance last read them. Only a sharded account has a copy.
struct ShardedAccounts(Cache<AccountId, ()>);

impl Default for ShardedAccounts {
    fn default() -> Self {
        Self(Cache::new(MAX_SHARDED_ACCOUNTS, NO_EXPIRY))
    }
}

/// Reads an account. A sharded account is read from its *copy*, an item in a partition of its own.
///
/// A change to the account makes the copy void. This then reads the account itself, and renews the copy.
pub(crate) async fn account_or_copy(cx: &Context, id: &AccountId) -> Result<Option<Account>> {
    let now = cx.now();
    let sharded_ids = &cx.caches.of::<ShardedAccounts>().0;
    let may_have_copy = sharded_ids.get(id, now).is_some();
    let copy = if may_have_copy { repo::account_copies::get(&cx.table, id).await? } else { None };
    if let Some(account) = copy.as_ref().and_then(|copy| copy.account_at(now)) {
        return Ok(Some(account));
    }

    let account = repo::accounts::get(&cx.table, id).await?.map(Stored::into_inner);
    let sharded_account = account.as_ref().filter(|account| account.is_sharded(now));
    match sharded_account {
        None => _ = sharded_ids.remove(id),
        Some(_) if !may_have_copy => sharded_ids.insert(id.clone(), (), now),
        Some(account) => {
            if let Err(error) = repo::account_copies::renew(&cx.table, copy.as_ref(), account, now).await {
                tracing::warn!(%error, "an account's copy was not renewed");
            }
        }
    }
    Ok(account)
}

/// Returns the account's subscriptions, from the cache unless the etag on `account` shows that they have changed.
///
/// The fields that decide whom events go to are as new as `account`. The subscriptions' other fields may be older.
pub(crate) async fn cached_subscriptions(cx: &Context, account: &Account) -> Result<Subscriptions> {
    let now = cx.now();
    let cache = &cx.caches.of::<SubscriptionCache>().0;
    if let Some((etag, subscriptions)) = cache.get(&account.tenant, now)
        && (etag == account.subscriptions_etag || is_bug_planted("subscriptions are remembered past a change"))
    {
        return Ok(subscriptions);
    }

    let subscriptions: Subscriptions = repo::subscriptions::list(&cx.table, &account.tenant).await?.into();
    cache.insert(account.tenant.clone(), (account.subscriptions_etag.clone(), subscriptions.clone()), now);
    cache.shrink_to(MAX_CACHED_SUBSCRIPTIONS, |(_, subscriptions)| subscriptions.len());
    Ok(subscriptions)
}

/// Makes the next publish for `tenant` read its subscriptions again.
pub(crate) fn forget_subscriptions(cx: &Context, tenant: &Tenant) {
    cx.caches.of::<SubscriptionCache>().0.remove(tenant);
}
