//! Sign-ins that open Svix's API as well as the dashboard, and ending sign-ins early.

use std::time::Duration;

use surehook_core::account::feature_flag::{FeatureFlag, check_flags};
use surehook_core::account::portal::Maker;
use surehook_core::account::{Account, AccountKey, Label, Scope};
use surehook_core::value::time::{Time, minutes};
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::auth::key;
use crate::auth::key::{Issued, NewKey};
use crate::context::Context;
use crate::failure::Result;

pub struct NewAppToken {
    pub scope: Scope,
    pub lifetime: Duration,
    pub session: Option<Label>,
    pub feature_flags: Vec<FeatureFlag>,
    pub made_by: Maker,
}

pub async fn create(cx: &Context, account: &Account, new: NewAppToken) -> Result<Issued> {
    check_flags(&new.feature_flags)?;
    let key = NewKey { user: "portal".parse().ok(), scope: Some(new.scope) };
    let complete = |key: &mut AccountKey| {
        (key.is_app_token, key.session, key.feature_flags) = (true, new.session, new.feature_flags);
        key.made_by = Some(new.made_by);
    };
    key::issue(cx, account.id.clone(), key, Some(cx.now() + new.lifetime), complete).await
}

/// The app token that `token` is, unless it is unknown or has expired.
pub async fn find(cx: &Context, token: &str) -> Result<Option<AccountKey>> {
    Ok(key::find_sign_in(cx, token).await?.filter(|key| key.is_app_token))
}

pub async fn end_sign_in(cx: &Context, key: &AccountKey) -> Result<()> {
    Ok(cx.table.delete(key).await?)
}

/// Ends those with one of `sessions`, or all if it lists none. A repeat goes on where a call broke off.
pub async fn end_sign_ins(cx: &Context, account: &Account, sessions: &[Label], grace: Duration) -> Result<()> {
    // With no grace, an instance whose clock is behind must not go on taking them.
    let end = if grace.is_zero() { cx.now() - minutes(1) } else { cx.now() + grace };
    let shorten = |key: &mut AccountKey| key.expires_at = key.expires_at.map(|at| Time::min(at, end));
    let is_meant = |key: &&Stored<AccountKey>| {
        sessions.is_empty() || key.session.as_ref().is_some_and(|own| sessions.contains(own))
    };
    let mut query = repo::account_keys::sign_ins(&cx.table, &account.tenant);
    while query.has_more() {
        let keys = query.page().await?;
        cx.table.modify_each(keys.iter().filter(is_meant), shorten).await?;
    }
    Ok(())
}
