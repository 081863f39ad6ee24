//! The operator's scoped keys.
//!
//! A token is a prefix, the key's id and a random part. So one read finds the key of a token.

use async_recursion::async_recursion as boxed;
use surehook_core::operator::key::{MAX_OPERATOR_KEYS, OperatorKey, OperatorScope};
use surehook_core::value::ids::Uid;
use surehook_store::fresh::NewIds;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::auth::key::{ID_CHARS, hash, matches_hash};
use crate::context::Context;
use crate::failure::{Failure, Result};

const PREFIX: &str = "sho_";

/// Creates a key, and returns it with its token. Only the token's hash is stored.
#[boxed]
pub async fn create(cx: &Context, scope: OperatorScope) -> Result<(OperatorKey, String)> {
    let NewIds { uid: id, token: random, .. } = cx.ids_for_call();
    // A key that an earlier try at this call stored does not count towards the limit.
    let other_keys = list(cx).await?.iter().filter(|key| key.id != id).count();
    if other_keys >= MAX_OPERATOR_KEYS {
        return Err(Failure::TooManyOperatorKeys { limit: MAX_OPERATOR_KEYS });
    }

    let token = format!("{PREFIX}{id}{random}");
    let key = OperatorKey { id, hash: hash(&token), scope, created_at: cx.now() };
    cx.table.insert(&key).await?;
    Ok((key, token))
}

/// Returns all of the operator's scoped keys, in the order of their ids.
#[boxed]
pub async fn list(cx: &Context) -> Result<Vec<OperatorKey>> {
    Ok(repo::operator_keys::operator_keys(&cx.table).await?.into_iter().map(Stored::into_inner).collect())
}

#[boxed]
pub async fn revoke(cx: &Context, id: Uid) -> Result<()> {
    let existed = repo::operator_keys::delete_operator_key(&cx.table, &id).await?;
    if existed { Ok(()) } else { Err(Failure::NoOperatorKey(id)) }
}

/// Returns the key of `token`, unless the token is unknown or revoked.
#[boxed]
pub async fn find(cx: &Context, token: &str) -> Result<Option<OperatorKey>> {
    let Some(id) = token.strip_prefix(PREFIX).and_then(|rest| rest.get(..ID_CHARS)?.parse().ok()) else {
        return Ok(None);
    };
    let key = repo::operator_keys::operator_key(&cx.table, &id).await?;
    Ok(key.map(Stored::into_inner).filter(|key| matches_hash(token, &key.hash)))
}
