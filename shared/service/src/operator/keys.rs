//! The operator's scoped keys. Each is a prefix, its id and a random token, so one read finds it.

use surehook_core::operator::operator_key::{MAX_OPERATOR_KEYS, OperatorKey, OperatorScope};
use surehook_core::values::ids::Uid;
use surehook_store::fresh::NewIds;
use surehook_store::table::item::Stored;

use crate::access::keys::{has_hash, hash};
use crate::failure::{Failure, Result};
use crate::services::Services;

const PREFIX: &str = "sho_";

/// Returns it with its token. Only the hash of that is stored.
pub async fn create(cx: &Services, scope: OperatorScope) -> Result<(OperatorKey, String)> {
    let NewIds { uid: id, token, .. } = cx.new_ids();
    if crate::operator::keys::list(cx).await?.iter().filter(|other| other.id != id).count() >= MAX_OPERATOR_KEYS {
        return Err(Failure::TooManyOperatorKeys { most: MAX_OPERATOR_KEYS });
    }
    let token = format!("{PREFIX}{id}{token}");
    let key = OperatorKey { id, hash: hash(&token), scope, created_at: cx.now() };
    cx.table.insert(&key).await?;
    Ok((key, token))
}

/// In the order of their ids.
pub async fn list(cx: &Services) -> Result<Vec<OperatorKey>> {
    Ok(surehook_store::table::operator::operator_keys(&cx.table).await?.into_iter().map(Stored::into_inner).collect())
}

pub async fn revoke(cx: &Services, id: Uid) -> Result<()> {
    surehook_store::table::operator::delete_operator_key(&cx.table, &id)
        .await?
        .then_some(())
        .ok_or(Failure::NoOperatorKey(id))
}

/// The key that `token` is, unless it is unknown or revoked.
pub async fn find(cx: &Services, token: &str) -> Result<Option<OperatorKey>> {
    let Some(id) = token.strip_prefix(PREFIX).and_then(|rest| rest.get(..16)?.parse().ok()) else {
        return Ok(None);
    };
    Ok(surehook_store::table::operator::operator_key(&cx.table, &id)
        .await?
        .filter(|key| has_hash(token, &key.hash))
        .map(Stored::into_inner))
}
