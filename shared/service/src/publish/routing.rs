//! How a publisher gets an account and its subscriptions without reading them all for every call.
//!
//! Every publish reads its account. The account holds an etag that is new after each change to its subscriptions, so
//! the subscriptions are read again only when that etag has changed.

use std::sync::Arc;

use surehook_core::account::Account;
use surehook_core::subscription::Subscription;
use surehook_core::timing::ROUTING_MAX_AGE;
use surehook_core::value::ids::{AccountId, Tenant};
use surehook_store::error::Result;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::cache::{Cache, NO_EXPIRY};
use crate::context::Context;

/// Of all accounts together. Each can take some 30 KB.
const MAX_SUBSCRIPTIONS: usize = 1000;
const MAX_SHARDED_ACCOUNTS: usize = 1000;

pub(crate) type Subscriptions = Arc<[Stored<Subscription>]>;

/// Each tenant's subscriptions, with the etag that its account had for them.
struct KnownSubscriptions(Cache<Tenant, (Option<String>, Subscriptions)>);

impl Default for KnownSubscriptions {
    fn default() -> Self {
        Self(Cache::new(MAX_SUBSCRIPTIONS, ROUTING_MAX_AGE))
    }
}

/// The accounts that were sharded when this instance last read them. Only those have a copy.
struct ShardedAccounts(Cache<AccountId, ()>);

impl Default for ShardedAccounts {
    fn default() -> Self {
        Self(Cache::new(MAX_SHARDED_ACCOUNTS, NO_EXPIRY))
    }
}

/// Reads a sharded account from its copy, which has a partition of its own, and renews that copy when it is void.
pub(crate) async fn account_or_copy(cx: &Context, id: &AccountId) -> Result<Option<Account>> {
    let now = cx.now();
    let sharded = &cx.caches.of::<ShardedAccounts>().0;
    let may_have_copy = sharded.get(id, now).is_some();
    let copy = if may_have_copy { repo::account_copies::get(&cx.table, id).await? } else { None };
    if let Some(account) = copy.as_ref().and_then(|copy| copy.account_at(now)) {
        return Ok(Some(account));
    }
    let account = repo::accounts::get(&cx.table, id).await?.map(Stored::into_inner);
    match account.as_ref().filter(|account| account.is_sharded(now)) {
        None => _ = sharded.remove(id),
        Some(_) if !may_have_copy => sharded.insert(id.clone(), (), now),
        Some(account) => {
            if let Err(error) = repo::account_copies::renew(&cx.table, copy.as_ref(), account, now).await {
                tracing::warn!(%error, "an account's copy was not renewed");
            }
        }
    }
    Ok(account)
}

/// The fields that say whom events go to are as new as `account`. The subscriptions' other fields may be older.
pub(crate) async fn recent_subscriptions(cx: &Context, account: &Account) -> Result<Subscriptions> {
    let now = cx.now();
    let cache = &cx.caches.of::<KnownSubscriptions>().0;
    if let Some((etag, subscriptions)) = cache.get(&account.tenant, now)
        && etag == account.subscriptions_etag
    {
        return Ok(subscriptions);
    }
    let subscriptions: Subscriptions = repo::subscriptions::list(&cx.table, &account.tenant).await?.into();
    cache.insert(account.tenant.clone(), (account.subscriptions_etag.clone(), subscriptions.clone()), now);
    cache.shrink_to(MAX_SUBSCRIPTIONS, |(_, subscriptions)| subscriptions.len());
    Ok(subscriptions)
}

/// Makes the next publish for `tenant` read its subscriptions again.
pub(crate) fn forget_subscriptions(cx: &Context, tenant: &Tenant) {
    cx.caches.of::<KnownSubscriptions>().0.remove(tenant);
}
