//! Creating, changing and deleting subscriptions.

use surehook_core::InvalidField;
use surehook_core::editing::{NewSubscription, Rotation, SubscriptionChange};
use surehook_core::headers::CustomHeaders;
use surehook_core::ids::SubscriptionId;
use surehook_core::signing::{Credentials, Secret};
use surehook_core::subscription::Subscription;
use surehook_core::time::Time;
use surehook_core::url_rules::PublicUrl;
use surehook_store::table::Creation;
use surehook_store::{Error, fresh};

use crate::limits::Action;
use crate::{Caller, Failure, Result};

impl Caller {
    /// Returns it with its signing secret.
    pub async fn create_subscription(&self, new: NewSubscription) -> Result<(Subscription, Secret)> {
        let headers = new.headers.clone().unwrap_or_default();
        self.check_headers(&headers)?;
        let url = self.check_url(&new.url).await?;
        let (uid, secret) = (fresh::uid(), new.secret.clone().unwrap_or_else(fresh::secret));
        let credentials = Credentials { secret, retired: Vec::new(), headers };
        let sealed = self.keyring.seal_credentials(&self.account.tenant, &uid, &credentials).await?;
        let subscription = new.build(&self.account, uid, &url, sealed, &self.policy, self.services.now());

        let (slot, most) = (self.spend(Action::Create).await?, self.services.settings.limits.subscriptions);
        let failure = match self.services.table.create_subscription(&subscription, most).await? {
            Creation::Created => return Ok((subscription, credentials.secret)),
            Creation::IdInUse => Failure::SubscriptionIdInUse(subscription.id),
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
        let secret = rotation.secret.unwrap_or_else(fresh::secret);
        let rotate = |_: &mut Subscription, credentials: &mut Credentials, now: Time| {
            credentials.rotate(secret.clone(), now + grace, now);
            Ok(())
        };
        self.edit(id, rotate).await?;
        Ok(secret)
    }

    /// The subscription is gone at once. A job erases its log.
    pub async fn delete_subscription(&self, id: &SubscriptionId) -> Result<()> {
        let existed = self.services.table.delete_subscription_named(&self.account, id, self.services.now()).await?;
        existed.then_some(()).ok_or_else(|| Failure::NoSubscription(id.clone()))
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
            let now = self.services.now();
            new.updated_at = now;
            change(&mut new, &mut credentials, now)?;
            new.credentials = self.keyring.seal_credentials(&new.tenant, &new.uid, &credentials).await?;
            if self.services.table.replace(&old, &new).await?.is_some() {
                return Ok(new);
            }
            old = self.services.table.reload(&*old).await?.ok_or_else(|| Failure::NoSubscription(id.clone()))?;
        }
        Err(Error::new("change a subscription", "other calls kept changing it").into())
    }
}
