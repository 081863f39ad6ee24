//! Account keys and sign-ins. Each is a prefix, its tenant, its id and a random token, so one read finds it.

use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use surehook_core::account::portal::Maker;
use surehook_core::account::{Account, AccountKey, Label, Scope};
use surehook_core::value::ids::{AccountId, Uid};
use surehook_core::value::time::Time;
use surehook_store::fresh::NewIds;
use surehook_store::repo;
use surehook_store::secret_source::KeyList;
use surehook_store::table::item::Stored;
use utoipa::ToSchema;

use crate::account;
use crate::context::Context;
use crate::failure::{Failure, Result};

const KEY_PREFIX: &str = "shk_";
pub(crate) const SIGN_IN_PREFIX: &str = "shp_";

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"user": "ana", "scope": "read"})))]
pub struct NewKey {
    /// Keys of one user share the hourly limits.
    pub user: Option<Label>,
    pub scope: Option<Scope>,
}

pub struct Issued {
    pub key: AccountKey,
    /// Only its hash is stored, so this is the one time that it can be shown.
    pub token: String,
}

pub(crate) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

pub(crate) fn has_hash(token: &str, stored: &str) -> bool {
    stored.as_bytes().ct_eq(hash(token).as_bytes()).into()
}

pub async fn create(cx: &Context, account: AccountId, new: NewKey) -> Result<Issued> {
    issue(cx, account, new, None, |_| ()).await
}

/// Up to `most` of an account's keys, in the order of their ids.
pub async fn list(cx: &Context, account: &AccountId, after: Option<&Uid>, most: usize) -> Result<Vec<AccountKey>> {
    let keys = repo::account_keys::list_keys(&cx.table, &account::get(cx, account).await?.tenant, after)
        .in_pages_of(most)
        .take(most)
        .await?;
    Ok(keys.into_iter().map(Stored::into_inner).collect())
}

pub async fn revoke(cx: &Context, account: &AccountId, id: Uid) -> Result<()> {
    let existed = repo::account_keys::delete_key(&cx.table, &account::get(cx, account).await?.tenant, &id).await?;
    existed.then_some(()).ok_or(Failure::NoKey(id))
}

/// The key that `token` is, unless it is unknown or revoked.
pub async fn find(cx: &Context, token: &str) -> Result<Option<AccountKey>> {
    look_up(cx, token, KEY_PREFIX).await
}

/// The sign-in that `token` is, unless it is unknown or has expired.
pub(crate) async fn find_sign_in(cx: &Context, token: &str) -> Result<Option<AccountKey>> {
    look_up(cx, token, SIGN_IN_PREFIX).await
}

/// The account that `key` speaks for, unless it has been deleted or the sign-in has been ended since.
pub async fn owner_of(cx: &Context, key: &AccountKey, admin_keys: &KeyList) -> Result<Option<Account>> {
    if is_revoked(cx, key.made_by.as_ref(), admin_keys).await? {
        return Ok(None);
    }
    let account = repo::accounts::of_tenant(&cx.table, &key.account, &key.tenant).await?;
    Ok(account.map(Stored::into_inner).filter(|account| account.honors(key)))
}

/// Whether the key that made a sign-in is gone. Replacing a leaked key must shut out whoever had it.
pub(crate) async fn is_revoked(cx: &Context, maker: Option<&Maker>, admin_keys: &KeyList) -> Result<bool> {
    Ok(match maker {
        Some(Maker::AdminKey(fingerprint)) => !admin_keys.has_fingerprint(fingerprint).await?,
        Some(Maker::OperatorKey(id)) => repo::operator_keys::operator_key(&cx.table, id).await?.is_none(),
        None => false,
    })
}

async fn look_up(cx: &Context, token: &str, prefix: &str) -> Result<Option<AccountKey>> {
    Ok(find_even_if_expired(cx, token, prefix).await?.filter(|key| key.expires_at.is_none_or(|at| cx.now() < at)))
}

pub(crate) async fn find_even_if_expired(cx: &Context, token: &str, prefix: &str) -> Result<Option<AccountKey>> {
    let place = |rest: &str| Some((rest.get(..24)?.parse().ok()?, rest.get(24..40)?.parse().ok()?));
    let Some((tenant, id)) = token.strip_prefix(prefix).and_then(place) else { return Ok(None) };
    let key = match prefix {
        SIGN_IN_PREFIX => repo::account_keys::sign_in(&cx.table, &tenant, &id).await?,
        _ => repo::account_keys::get_key(&cx.table, &tenant, &id).await?,
    };
    Ok(key.map(Stored::into_inner).filter(|key| has_hash(token, &key.hash)))
}

pub(crate) async fn issue(
    cx: &Context,
    account: AccountId,
    new: NewKey,
    expires_at: Option<Time>,
    complete: impl FnOnce(&mut AccountKey),
) -> Result<Issued> {
    let Account { tenant, link_epoch, .. } = account::get(cx, &account).await?;
    let NewIds { uid: id, token, .. } = cx.new_ids();
    let prefix = if expires_at.is_some() { SIGN_IN_PREFIX } else { KEY_PREFIX };
    let token = format!("{prefix}{tenant}{id}{token}");
    let (scope, created_at) = (new.scope.unwrap_or_default(), cx.now());
    let (is_app_token, session, feature_flags, look) = Default::default();
    let mut key = AccountKey {
        tenant,
        account,
        id,
        hash: hash(&token),
        user: new.user,
        scope,
        created_at,
        expires_at,
        is_app_token,
        session,
        feature_flags,
        link_epoch,
        look,
        made_by: None,
    };
    complete(&mut key);
    // If an earlier try stored it, its end is that one's.
    let earlier = if cx.table.insert(&key).await?.is_none() { cx.table.reload(&key).await? } else { None };
    Ok(Issued { key: earlier.map_or(key, Stored::into_inner), token })
}
