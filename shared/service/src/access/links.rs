//! Links to an account's dashboard and to the operator's pages. Their tokens open those, and no API.

use surehook_core::accounts::account::{Account, AccountKey};
use surehook_core::accounts::portal::{Look, Maker, NewPortalLink, OperatorSignIn};
use surehook_core::values::ids::AccountId;
use surehook_core::values::time::{Time, minutes};
use surehook_store::fresh::NewIds;
use surehook_store::secret_source::KeyList;

use crate::access::keys::{NewKey, SIGN_IN_PREFIX, has_hash, hash};
use crate::failure::{Failure, Result};
use crate::services::Services;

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

impl Services {
    pub async fn create_link(&self, account: AccountId, new: NewPortalLink, maker: Maker) -> Result<Link> {
        let (expires_at, look) = (self.now() + new.lifetime()?, new.look());
        let key = NewKey { user: new.user.or("portal".parse().ok()), scope: new.scope };
        let complete = |key: &mut AccountKey| {
            key.look = look;
            key.made_by = Some(maker);
        };
        let issued = self.issue(account, key, Some(expires_at), complete).await?;
        Ok(Link { token: issued.token, expires_at: issued.key.expires_at.unwrap_or(expires_at) })
    }

    /// The tokens of Svix's API end too, since each of them is a link as well.
    pub async fn end_links(&self, id: &AccountId) -> Result<()> {
        let account = self.table.account(id).await?.ok_or_else(|| Failure::NoAccount(id.clone()))?;
        self.table.modify(&account, |account| account.link_epoch += 1).await?;
        Ok(())
    }

    pub async fn open_account_link(&self, token: &str, admin_keys: &KeyList) -> Result<Opened> {
        let Some(key) = self.even_if_expired(token, SIGN_IN_PREFIX).await? else {
            return Ok(Opened::Nothing(Look::default()));
        };
        Ok(match self.owner_of(&key, admin_keys).await?.filter(|_| Some(self.now()) < key.expires_at) {
            Some(account) => Opened::Account(Box::new(key), Box::new(account)),
            None => Opened::Nothing(key.look),
        })
    }

    pub async fn create_operator_link(&self, new: NewPortalLink, maker: Maker) -> Result<Link> {
        let NewIds { uid: id, token, .. } = self.new_ids();
        let (token, expires_at, look) =
            (format!("{OPERATOR_PREFIX}{id}{token}"), self.now() + new.lifetime()?, new.look());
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
        let earlier =
            if self.table.insert(&sign_in).await?.is_none() { self.table.reload(&sign_in).await? } else { None };
        Ok(Link { token, expires_at: earlier.map_or(expires_at, |earlier| earlier.expires_at) })
    }

    /// A repeat goes on where a call broke off.
    pub async fn end_operator_links(&self) -> Result<()> {
        // An instance whose clock is behind must not go on taking them.
        let end = self.now() - minutes(1);
        let shorten = |sign_in: &mut OperatorSignIn| sign_in.expires_at = sign_in.expires_at.min(end);
        let mut walk = self.table.operator_sign_ins();
        while walk.has_more() {
            let page = walk.page().await?;
            self.table.modify_each(&page, shorten).await?;
        }
        Ok(())
    }

    pub async fn open_operator_link(&self, token: &str, admin_keys: &KeyList) -> Result<Opened> {
        let Some(id) = token.strip_prefix(OPERATOR_PREFIX).and_then(|rest| rest.get(..16)?.parse().ok()) else {
            return Ok(Opened::Nothing(Look::default()));
        };
        let Some(sign_in) = self.table.operator_sign_in(&id).await?.filter(|one| has_hash(token, &one.hash)) else {
            return Ok(Opened::Nothing(Look::default()));
        };
        let sign_in = sign_in.into_inner();
        let has_ended =
            self.now() >= sign_in.expires_at || self.is_revoked(sign_in.made_by.as_ref(), admin_keys).await?;
        Ok(if has_ended { Opened::Nothing(sign_in.look) } else { Opened::Operator(sign_in) })
    }
}
