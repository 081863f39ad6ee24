//! The operator's scoped keys. Each is a prefix, its id and a random token, so one read finds it.

use surehook_core::operator::key::{MAX_OPERATOR_KEYS, OperatorKey, OperatorScope};
use surehook_core::value::ids::Uid;
use surehook_store::fresh::NewIds;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::auth::key::{has_hash, hash};
use crate::context::Context;
use crate::failure::{Failure, Result};

const PREFIX: &str = "sho_";

/// Returns it with its token. Only the hash of that is stored.
pub async fn create(cx: &Context, scope: OperatorScope) -> Result<(OperatorKey, String)> {
    let NewIds { uid: id, token, .. } = cx.new_ids();
    if list(cx).await?.iter().filter(|other| other.id != id).count() >= MAX_OPERATOR_KEYS {
        return Err(Failure::TooManyOperatorKeys { most: MAX_OPERATOR_KEYS });
    }
    let token = format!("{PREFIX}{id}{token}");
    let key = OperatorKey { id, hash: hash(&token), scope, created_at: cx.now() };
    cx.table.insert(&key).await?;
    Ok((key, token))
}

/// In the order of their ids.
pub async fn list(cx: &Context) -> Result<Vec<OperatorKey>> {
    Ok(repo::operator_keys::operator_keys(&cx.table).await?.into_iter().map(Stored::into_inner).collect())
}

pub async fn revoke(cx: &Context, id: Uid) -> Result<()> {
    repo::operator_keys::delete_operator_key(&cx.table, &id).await?.then_some(()).ok_or(Failure::NoOperatorKey(id))
}

/// The key that `token` is, unless it is unknown or revoked.
pub async fn find(cx: &Context, token: &str) -> Result<Option<OperatorKey>> {
    let Some(id) = token.strip_prefix(PREFIX).and_then(|rest| rest.get(..16)?.parse().ok()) else {
        return Ok(None);
    };
    Ok(repo::operator_keys::operator_key(&cx.table, &id)
        .await?
        .filter(|key| has_hash(token, &key.hash))
        .map(Stored::into_inner))
}
