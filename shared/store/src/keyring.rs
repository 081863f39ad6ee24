//! Encrypts signing secrets, header values, passwords, tokens, private keys and stored answers, with a key that is not
//! in the table.
//!
//! To *seal* a value is to encrypt it for a *context*, a string that says where the value belongs. The ciphertext
//! *opens* only with that context, so it is useless if it is copied to another item.

use std::time::Duration;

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
use crate::secret_source::{KeyList, MAX_CACHE_AGE, RECHECK_CACHE_AGE};

/// The encryption keys. The first key of the list seals, and any listed key opens what it has sealed.
#[derive(Clone)]
pub struct Keyring(pub KeyList);

impl Keyring {
    /// Encrypts `credentials`, so that they open only as part of the subscription `uid`.
    pub(crate) async fn seal_credentials(
        &self,
        tenant: &Tenant,
        uid: &Uid,
        credentials: &Credentials,
    ) -> Result<Sealed> {
        self.seal(&format!("{tenant}{uid}"), credentials).await
    }

    /// Decrypts the subscription's credentials.
    pub async fn credentials(&self, subscription: &Subscription) -> Result<Credentials> {
        self.open(&format!("{}{}", subscription.tenant, subscription.uid), &subscription.credentials).await
    }

    /// Encrypts a subscription's credentials and its access settings, each apart.
    pub async fn seal_confidential(
        &self,
        tenant: &Tenant,
        uid: &Uid,
        confidential: &Confidential,
    ) -> Result<SealedConfidential> {
        let mut access = None;
        if let Some(summary) = confidential.access.summary() {
            let sealed = self.seal(&format!("{tenant}{uid}access"), &confidential.access).await?;
            access = Some(SealedAccess { summary, sealed });
        }
        let credentials = self.seal_credentials(tenant, uid, &confidential.credentials).await?;
        Ok(SealedConfidential { credentials, access })
    }

    /// Decrypts the subscription's credentials and its access settings.
    pub async fn confidential(&self, subscription: &Subscription) -> Result<Confidential> {
        let Subscription { tenant, uid, .. } = subscription;
        let access = match &subscription.access {
            Some(access) => self.open(&format!("{tenant}{uid}access"), &access.sealed).await?,
            None => Access::default(),
        };
        Ok(Confidential { credentials: self.credentials(subscription).await?, access })
    }

    /// Encrypts an OAuth2 token, so that it opens only for `subscription`, and only while that has the same `access`.
    pub async fn seal_token(&self, subscription: &Subscription, access: &Access, token: &str) -> Result<Sealed> {
        self.seal(&token_context(subscription, access), &token).await
    }

    /// Decrypts an OAuth2 token.
    pub async fn token(&self, subscription: &Subscription, access: &Access, sealed: &Sealed) -> Result<String> {
        self.open(&token_context(subscription, access), sealed).await
    }

    /// Encrypts `value` with the newest key, so that it opens only with the same `context`.
    pub async fn seal(&self, context: &str, value: &impl Serialize) -> Result<Sealed> {
        self.seal_with_keys_of_age(RECHECK_CACHE_AGE, context, value).await
    }

    /// Like [`seal`](Self::seal), for a value that expires before a rotation drops the old key. It may take the key that
    /// was newest some minutes ago, which spares each call a billed read of the secret.
    pub async fn seal_short_lived(&self, context: &str, value: &impl Serialize) -> Result<Sealed> {
        self.seal_with_keys_of_age(MAX_CACHE_AGE, context, value).await
    }

    async fn seal_with_keys_of_age(&self, max_age: Duration, context: &str, value: &impl Serialize) -> Result<Sealed> {
        let digests = self.0.digests(max_age).await?;
        let digest = digests.first().ok_or_else(|| Error::new("encrypt", "the encryption key's secret is empty"))?;
        let plaintext = serde_json::to_vec(value).map_err(Error::during("encrypt"))?;
        Ok(Sealed { key: key_id(digest), bytes: cipher::encrypt(&cipher_key(digest), context, &plaintext)? })
    }

    /// Decrypts `sealed`. Fails if it was sealed for another context, or with a key that is no longer listed.
    pub async fn open<T: DeserializeOwned>(&self, context: &str, sealed: &Sealed) -> Result<T> {
        let damaged = || Error::new("decrypt", "the ciphertext is damaged, or belongs to another item");
        // An unknown key may have just been added, so the second round takes a fresher list.
        for max_age in [MAX_CACHE_AGE, RECHECK_CACHE_AGE] {
            let digests = self.0.digests(max_age).await?;
            if let Some(digest) = digests.iter().find(|digest| key_id(digest) == sealed.key) {
                let plaintext = cipher::decrypt(&cipher_key(digest), context, &sealed.bytes).ok_or_else(damaged)?;
                return serde_json::from_slice(&plaintext).map_err(|_| damaged());
            }
        }
        Err(Error::new(
            "decrypt",
            format!("the encryption key with id {} is no longer listed; put it back", sealed.key),
        ))
    }
}

impl KeyList {
    /// Whether the list has the key with this [`fingerprint`].
    pub async fn has_fingerprint(&self, fingerprint: &str) -> Result<bool> {
        for max_age in [MAX_CACHE_AGE, RECHECK_CACHE_AGE] {
            if self.digests(max_age).await?.iter().any(|digest| fingerprint_of(digest) == fingerprint) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns the name that stands for an admin key in the table. A fingerprint gives no access.
pub fn fingerprint(key: &str) -> String {
    fingerprint_of(&Sha256::digest(key))
}

fn fingerprint_of(digest: &[u8]) -> String {
    hex::encode(&hmac_sha256(digest, &[b"fingerprint"])[..8])
}

/// Returns the id that is stored with a ciphertext, to say which of the listed keys sealed it.
fn key_id(digest: &[u8; 32]) -> String {
    hex::encode(&hmac_sha256(digest, &[b"id"])[..4])
}

/// Derives the cipher's key from the digest of a listed key.
fn cipher_key(digest: &[u8; 32]) -> [u8; 32] {
    hmac_sha256(digest, &[b"encrypt"])
}

fn token_context(subscription: &Subscription, access: &Access) -> String {
    format!("{}{}token{}", subscription.tenant, subscription.uid, serde_json::json!(access))
}
