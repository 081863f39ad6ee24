//! A subscription's signing secret: rotating it, showing it, and ending the old one.

use surehook_core::render::secret::Secret;
use surehook_core::render::signing::Credentials;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::change::Rotation;
use surehook_core::subscription::confidential::Confidential;
use surehook_core::value::ids::SubscriptionId;
use surehook_core::value::time::Time;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::subscription;

#[derive(Default)]
pub struct SecretFacts {
    /// When each secret that was rotated out stops signing, the latest secret first.
    pub old_secrets_until: Vec<Time>,
    pub public_key: Option<String>,
}

impl SecretFacts {
    /// When the last of the old secrets stops signing, if one still signs.
    pub fn old_secret_until(&self) -> Option<Time> {
        self.old_secrets_until.iter().copied().max()
    }
}

/// Returns the new secret.
pub async fn rotate(caller: &Caller, id: &SubscriptionId, rotation: Rotation) -> Result<Secret> {
    let rotate = |credentials: &mut Credentials, secret, grace_until, now| {
        credentials.rotate(secret, grace_until, now);
        true
    };
    rotate_by(caller, id, rotation, rotate).await
}

/// The same, but each earlier secret signs to the end of its own grace.
pub async fn rotate_beside_others(caller: &Caller, id: &SubscriptionId, rotation: Rotation) -> Result<Secret> {
    rotate_by(caller, id, rotation, Credentials::rotate_beside).await
}

/// `rotate` says whether there was room for the old secret.
async fn rotate_by(
    caller: &Caller,
    id: &SubscriptionId,
    rotation: Rotation,
    rotate: fn(&mut Credentials, Secret, Time, Time) -> bool,
) -> Result<Secret> {
    let (grace, random) = (rotation.grace()?, caller.cx.new_ids().secret);
    let change = |subscription: &mut Subscription, confidential: &mut Confidential, now: Time| {
        let (credentials, format) = (&mut confidential.credentials, caller.format_for(subscription.format.as_ref()));
        let next = rotation.next_secret(&credentials.secret, &random, format)?;
        rotate(credentials, next, now + grace, now).then_some(()).ok_or(Failure::TooManyOldSecrets)
    };
    Ok(caller.keyring.credentials(&subscription::edit(caller, id, change).await?).await?.secret)
}

/// The caller must have made sure that its key may do more than read.
pub async fn reveal(caller: &Caller, id: &SubscriptionId) -> Result<Credentials> {
    let subscription = caller.subscription(id).await?;
    if !caller.may_read_secrets() {
        return Err(Failure::SecretsHidden);
    }
    Ok(caller.keyring.credentials(&subscription).await?)
}

/// Ends the grace of every secret but the newest.
pub async fn drop_old(caller: &Caller, id: &SubscriptionId) -> Result<()> {
    let drop_them = |_: &mut Subscription, confidential: &mut Confidential, _: Time| {
        confidential.credentials.retired.clear();
        Ok(())
    };
    subscription::edit(caller, id, drop_them).await.map(drop)
}

/// What may be shown of its secrets. That is nothing if they cannot be opened, which must not hide the subscription.
pub async fn facts(caller: &Caller, subscription: &Subscription) -> SecretFacts {
    let Ok(credentials) = caller.keyring.credentials(subscription).await else { return SecretFacts::default() };
    SecretFacts {
        old_secrets_until: credentials.old_secrets(caller.cx.now()).iter().map(|old| old.until.0).collect(),
        public_key: credentials.secret.public_key(),
    }
}
