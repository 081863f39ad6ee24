//! Creating, changing and deleting subscriptions.

use serde_json::json;
use surehook_core::InvalidField;
use surehook_core::editing::{NewSubscription, Rotation, SubscriptionChange};
use surehook_core::headers::CustomHeaders;
use surehook_core::ids::{SubscriptionId, Uid};
use surehook_core::operator_notice::{Change, OperatorNotice};
use surehook_core::signing::{Credentials, Secret};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_core::url_rules::PublicUrl;
use surehook_store::table::{Creation, Erasure};
use surehook_store::{Error, fresh};

use crate::limits::Action;
use crate::{Caller, Failure, Result};

impl Caller {
    /// Returns it with its signing secret.
    pub async fn create_subscription(&self, new: NewSubscription) -> Result<(Subscription, Secret)> {
        let headers = new.headers.clone().unwrap_or_default();
        self.check_headers(&headers)?;
        let url = self.check_url(&new.url).await?;
        let ids = self.services.new_ids();
        let (uid, secret) = (self.unless_being_erased(ids.uid).await?, new.secret.clone().unwrap_or(ids.secret));
        let credentials = Credentials { secret, retired: Vec::new(), headers };
        let sealed = self.keyring.seal_credentials(&self.account.tenant, &uid, &credentials).await?;
        let mut subscription = new.build(&self.account, uid, &url, sealed, &self.policy, self.services.now());
        self.services.note(Change::Created, &mut subscription);

        let (slot, most) = (self.spend(Action::Create).await?, self.services.settings.limits.subscriptions);
        let failure = match self.services.table.create_subscription(&subscription, most).await? {
            Creation::Created => return Ok((subscription, credentials.secret)),
            Creation::IdInUse => match self.services.table.reload(&subscription).await? {
                // By an earlier try at this very call.
                Some(made) => return Ok((made.into_inner(), credentials.secret)),
                None => Failure::SubscriptionIdInUse(subscription.id),
            },
            Creation::AccountFull => Failure::TooManySubscriptions { most },
        };
        self.refund(slot).await?;
        Err(failure)
    }

    pub async fn change_subscription(&self, id: &SubscriptionId, change: &SubscriptionChange) -> Result<Subscription> {
        change.headers.iter().flatten().try_for_each(|headers| self.check_headers(headers))?;
        let mut url = None;
        if let Some(text) = &change.url {
            // First, so that a wrong id uses up no URL check.
            self.subscription(id).await?;
            url = Some(self.check_url(text).await?);
        }
        let apply = |subscription: &mut Subscription, credentials: &mut Credentials, now: Time| {
            change.apply(subscription, credentials, url.as_ref(), &self.policy, now)
        };
        self.edit(id, apply).await
    }

    /// Returns the new secret.
    pub async fn rotate_secret(&self, id: &SubscriptionId, rotation: Rotation) -> Result<Secret> {
        let grace = rotation.grace()?;
        let secret = rotation.secret.unwrap_or_else(|| self.services.new_ids().secret);
        let rotate = |_: &mut Subscription, credentials: &mut Credentials, now: Time| {
            credentials.rotate(secret.clone(), now + grace, now);
            Ok(())
        };
        self.edit(id, rotate).await?;
        Ok(secret)
    }

    /// Ends the grace of every secret but the newest.
    pub async fn drop_old_secrets(&self, id: &SubscriptionId) -> Result<()> {
        let drop_them = |_: &mut Subscription, credentials: &mut Credentials, _: Time| {
            credentials.retired.clear();
            Ok(())
        };
        self.edit(id, drop_them).await.map(drop)
    }

    /// `None` also if its secrets cannot be opened, since that must not hide the subscription.
    pub async fn old_secret_until(&self, subscription: &Subscription) -> Option<Time> {
        self.keyring.credentials(subscription).await.ok()?.old_secret_until(self.services.now())
    }

    /// The subscription is gone at once. A job erases its log.
    pub async fn delete_subscription(&self, id: &SubscriptionId) -> Result<()> {
        let Self { services, account, .. } = self;
        let notice = services.notice(Some(&account.id), |seq| OperatorNotice::of_deletion(seq, &account.id, id));
        let existed = services.table.delete_subscription_named(account, id, notice, services.now()).await?;
        existed.then_some(()).ok_or_else(|| Failure::NoSubscription(id.clone()))
    }

    /// An earlier try may have made a subscription that has been deleted since. Its erasure would take the new log.
    async fn unless_being_erased(&self, uid: Uid) -> Result<Uid> {
        let erasure = Erasure::new(&self.account.tenant, Some(&uid), self.services.now());
        let is_taken = self.services.pinned_ids.is_some() && self.services.table.reload(&erasure).await?.is_some();
        Ok(if is_taken { fresh::uid() } else { uid })
    }

    async fn check_url(&self, url: &str) -> Result<PublicUrl> {
        self.spend(Action::UrlCheck).await?;
        self.guard.check(url).await.map_err(|why| Failure::invalid("url", why))
    }

    fn check_headers(&self, headers: &CustomHeaders) -> Result<()> {
        headers.refuse_reserved(&self.services.settings.brand).map_err(|why| Failure::invalid("headers", why))
    }

    /// Changes a subscription together with its credentials, which are sealed anew with the current key.
    async fn edit(
        &self,
        id: &SubscriptionId,
        change: impl Fn(&mut Subscription, &mut Credentials, Time) -> Result<(), InvalidField>,
    ) -> Result<Subscription> {
        let mut old = self.subscription(id).await?;
        for _ in 0..20 {
            let (mut new, mut credentials) = ((*old).clone(), self.keyring.credentials(&old).await?);
            let (now, old_credentials) = (self.services.now(), json!(credentials));
            change(&mut new, &mut credentials, now)?;
            if new != *old || json!(credentials) != old_credentials {
                self.services.note(Change::Updated, &mut new);
            }
            new.updated_at = now;
            new.credentials = self.keyring.seal_credentials(&new.tenant, &new.uid, &credentials).await?;
            if let Some(stored) = self.services.table.replace(&old, &new).await? {
                return Ok(self.services.with_few_untold(stored).await.into_inner());
            }
            old = self.services.table.reload(&*old).await?.ok_or_else(|| Failure::NoSubscription(id.clone()))?;
        }
        Err(Error::new("change a subscription", "other calls kept changing it").into())
    }
}
