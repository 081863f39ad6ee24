//! Encrypts signing secrets, header values, passwords, tokens, private keys and stored answers with a key that is not in the table.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use surehook_core::render::access::Access;
use surehook_core::render::signing::{Credentials, hmac_sha256};
use surehook_core::subscription::confidential::{Confidential, SealedConfidential};
use surehook_core::subscription::{Sealed, SealedAccess, Subscription};
use surehook_core::value::ids::{Tenant, Uid};

use crate::cipher;
use crate::error::{Error, Result};
use crate::secret_source::{KeyList, SUSPECT_AGE, USUAL_AGE};

/// The first key of the list seals; any of them opens.
#[derive(Clone)]
pub struct Keyring(pub KeyList);

fn key_id(digest: &[u8; 32]) -> String {
    hex::encode(&hmac_sha256(digest, &[b"id"])[..4])
}

fn cipher_key(digest: &[u8; 32]) -> [u8; 32] {
    hmac_sha256(digest, &[b"encrypt"])
}

/// What an admin key is known by in the table. It opens nothing.
pub fn fingerprint(key: &str) -> String {
    fingerprint_of(&Sha256::digest(key))
}

fn fingerprint_of(digest: &[u8]) -> String {
    hex::encode(&hmac_sha256(digest, &[b"fingerprint"])[..8])
}

impl KeyList {
    /// Whether it lists the key with this [`fingerprint`].
    pub async fn has_fingerprint(&self, fingerprint: &str) -> Result<bool> {
        for max_age in [USUAL_AGE, SUSPECT_AGE] {
            if self.digests(max_age).await?.iter().any(|digest| fingerprint_of(digest) == fingerprint) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn token_context(subscription: &Subscription, access: &Access) -> String {
    format!("{}{}token{}", subscription.tenant, subscription.uid, serde_json::json!(access))
}

impl Keyring {
    /// The ciphertext opens only as part of the subscription that it was sealed for.
    pub(crate) async fn seal_credentials(
        &self,
        tenant: &Tenant,
        uid: &Uid,
        credentials: &Credentials,
    ) -> Result<Sealed> {
        self.seal(&format!("{tenant}{uid}"), credentials).await
    }

    pub async fn credentials(&self, subscription: &Subscription) -> Result<Credentials> {
        self.open(&format!("{}{}", subscription.tenant, subscription.uid), &subscription.credentials).await
    }

    pub async fn seal_confidential(
        &self,
        tenant: &Tenant,
        uid: &Uid,
        all: &Confidential,
    ) -> Result<SealedConfidential> {
        let mut access = None;
        if let Some(summary) = all.access.summary() {
            access =
                Some(SealedAccess { summary, sealed: self.seal(&format!("{tenant}{uid}access"), &all.access).await? });
        }
        Ok(SealedConfidential { credentials: self.seal_credentials(tenant, uid, &all.credentials).await?, access })
    }

    pub async fn confidential(&self, subscription: &Subscription) -> Result<Confidential> {
        let Subscription { tenant, uid, .. } = subscription;
        let access = match &subscription.access {
            Some(access) => self.open(&format!("{tenant}{uid}access"), &access.sealed).await?,
            None => Access::default(),
        };
        Ok(Confidential { credentials: self.credentials(subscription).await?, access })
    }

    /// The ciphertext opens only for that subscription, and only while it has the same `access`.
    pub async fn seal_token(&self, subscription: &Subscription, access: &Access, token: &str) -> Result<Sealed> {
        self.seal(&token_context(subscription, access), &token).await
    }

    pub async fn token(&self, subscription: &Subscription, access: &Access, sealed: &Sealed) -> Result<String> {
        self.open(&token_context(subscription, access), sealed).await
    }

    /// The ciphertext opens only with the same `context`.
    pub async fn seal(&self, context: &str, value: &impl Serialize) -> Result<Sealed> {
        let digests = self.0.digests(SUSPECT_AGE).await?;
        let digest = digests.first().ok_or_else(|| Error::new("encrypt", "the encryption key's secret is empty"))?;
        let clear = serde_json::to_vec(value).map_err(Error::during("encrypt"))?;
        Ok(Sealed { key: key_id(digest), bytes: cipher::encrypt(&cipher_key(digest), context, &clear)? })
    }

    pub async fn open<T: DeserializeOwned>(&self, context: &str, sealed: &Sealed) -> Result<T> {
        let damaged = || Error::new("decrypt", "the ciphertext is damaged, or belongs to another item");
        for max_age in [USUAL_AGE, SUSPECT_AGE] {
            if let Some(digest) = self.0.digests(max_age).await?.iter().find(|digest| key_id(digest) == sealed.key) {
                let clear = cipher::decrypt(&cipher_key(digest), context, &sealed.bytes).ok_or_else(damaged)?;
                return serde_json::from_slice(&clear).map_err(|_| damaged());
            }
        }
        Err(Error::new(
            "decrypt",
            format!("the encryption key with id {} is no longer listed; put it back", sealed.key),
        ))
    }
}
