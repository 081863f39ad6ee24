//! Links to an account's dashboard and to the operator's pages. Their tokens open those, and no API.

use surehook_core::account::portal::{Look, Maker, NewPortalLink, OperatorSignIn};
use surehook_core::account::{Account, AccountKey};
use surehook_core::value::ids::AccountId;
use surehook_core::value::time::{Time, minutes};
use surehook_store::fresh::NewIds;
use surehook_store::repo;
use surehook_store::secret_source::KeyList;

use crate::auth::key;
use crate::auth::key::{NewKey, SIGN_IN_PREFIX, has_hash, hash};
use crate::context::Context;
use crate::failure::{Failure, Result};

const OPERATOR_PREFIX: &str = "shq_";

pub struct Link {
    /// Only its hash is stored, so this is the one time that it can be shown.
    pub token: String,
    pub expires_at: Time,
}

/// What a link's token opens.
pub enum Opened {
    Account(Box<AccountKey>, Box<Account>),
    Operator(OperatorSignIn),
    /// It has expired, was ended, or never was one. The look is that of the link, if it is still known.
    Nothing(Look),
}

pub async fn create(cx: &Context, account: AccountId, new: NewPortalLink, maker: Maker) -> Result<Link> {
    let (expires_at, look) = (cx.now() + new.lifetime()?, new.look());
    let key = NewKey { user: new.user.or("portal".parse().ok()), scope: new.scope };
    let complete = |key: &mut AccountKey| {
        key.look = look;
        key.made_by = Some(maker);
    };
    let issued = key::issue(cx, account, key, Some(expires_at), complete).await?;
    Ok(Link { token: issued.token, expires_at: issued.key.expires_at.unwrap_or(expires_at) })
}

/// The tokens of Svix's API end too, since each of them is a link as well.
pub async fn end_all(cx: &Context, id: &AccountId) -> Result<()> {
    let account = repo::accounts::get(&cx.table, id).await?.ok_or_else(|| Failure::NoAccount(id.clone()))?;
    cx.table.modify(&account, |account| account.link_epoch += 1).await?;
    Ok(())
}

pub async fn open(cx: &Context, token: &str, admin_keys: &KeyList) -> Result<Opened> {
    let Some(key) = key::find_even_if_expired(cx, token, SIGN_IN_PREFIX).await? else {
        return Ok(Opened::Nothing(Look::default()));
    };
    Ok(match key::owner_of(cx, &key, admin_keys).await?.filter(|_| Some(cx.now()) < key.expires_at) {
        Some(account) => Opened::Account(Box::new(key), Box::new(account)),
        None => Opened::Nothing(key.look),
    })
}

pub async fn create_for_operator(cx: &Context, new: NewPortalLink, maker: Maker) -> Result<Link> {
    let NewIds { uid: id, token, .. } = cx.new_ids();
    let (token, expires_at, look) = (format!("{OPERATOR_PREFIX}{id}{token}"), cx.now() + new.lifetime()?, new.look());
    let sign_in = OperatorSignIn {
        id,
        hash: hash(&token),
        user: new.user,
        scope: new.scope.unwrap_or_default(),
        expires_at,
        look,
        made_by: Some(maker),
    };
    // If an earlier try stored it, its end is that one's.
    let earlier = if cx.table.insert(&sign_in).await?.is_none() { cx.table.reload(&sign_in).await? } else { None };
    Ok(Link { token, expires_at: earlier.map_or(expires_at, |earlier| earlier.expires_at) })
}

/// A repeat goes on where a call broke off.
pub async fn end_all_for_operator(cx: &Context) -> Result<()> {
    // An instance whose clock is behind must not go on taking them.
    let end = cx.now() - minutes(1);
    let shorten = |sign_in: &mut OperatorSignIn| sign_in.expires_at = sign_in.expires_at.min(end);
    let mut query = repo::operator_keys::operator_sign_ins(&cx.table);
    while query.has_more() {
        let page = query.page().await?;
        cx.table.modify_each(&page, shorten).await?;
    }
    Ok(())
}

pub async fn open_for_operator(cx: &Context, token: &str, admin_keys: &KeyList) -> Result<Opened> {
    let Some(id) = token.strip_prefix(OPERATOR_PREFIX).and_then(|rest| rest.get(..16)?.parse().ok()) else {
        return Ok(Opened::Nothing(Look::default()));
    };
    let Some(sign_in) =
        repo::operator_keys::operator_sign_in(&cx.table, &id).await?.filter(|one| has_hash(token, &one.hash))
    else {
        return Ok(Opened::Nothing(Look::default()));
    };
    let sign_in = sign_in.into_inner();
    let has_ended = cx.now() >= sign_in.expires_at || key::is_revoked(cx, sign_in.made_by.as_ref(), admin_keys).await?;
    Ok(if has_ended { Opened::Nothing(sign_in.look) } else { Opened::Operator(sign_in) })
}
