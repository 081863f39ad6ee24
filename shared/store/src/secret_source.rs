//! A secret's text: given outright, or read from Secrets Manager and kept for a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;

use crate::{Error, Result};

/// A change to a secret takes effect everywhere within this long.
pub const USUAL_AGE: Duration = Duration::from_secs(300);
/// The age allowed once something suggests a change, so that a new key works at once.
pub const SUSPECT_AGE: Duration = Duration::from_secs(5);

#[async_trait]
pub trait SecretSource: Send + Sync {
    /// The text as it was at most `max_age` ago.
    async fn text(&self, max_age: Duration) -> Result<SecretString>;
}

#[async_trait]
impl SecretSource for SecretString {
    async fn text(&self, _: Duration) -> Result<SecretString> {
        Ok(self.clone())
    }
}

pub struct ManagedSecret {
    client: aws_sdk_secretsmanager::Client,
    id: String,
    cached: Mutex<Option<(Instant, SecretString)>>,
}

impl ManagedSecret {
    pub fn new(client: aws_sdk_secretsmanager::Client, id: String) -> Self {
        Self { client, id, cached: Mutex::default() }
    }

    async fn fetch(&self) -> Result<SecretString> {
        let reply = self.client.get_secret_value().secret_id(&self.id).send().await;
        let text = reply.map_err(Error::during("read a secret"))?.secret_string;
        text.map(Into::into).ok_or_else(|| Error::new("read a secret", format!("{} is binary, not text", self.id)))
    }
}

#[async_trait]
impl SecretSource for ManagedSecret {
    async fn text(&self, max_age: Duration) -> Result<SecretString> {
        let mut cached = self.cached.lock().await;
        let text = match &*cached {
            Some((at, text)) if at.elapsed() < max_age => return Ok(text.clone()),
            Some((_, stale)) => self.fetch().await.unwrap_or_else(|error| {
                tracing::warn!(%error, "going on with the secret as last read");
                stale.clone()
            }),
            None => self.fetch().await?,
        };
        *cached = Some((Instant::now(), text.clone()));
        Ok(text)
    }
}

/// A secret that lists keys, newest first, apart by white space. Two are listed during a rotation.
#[derive(Clone)]
pub struct KeyList(pub Arc<dyn SecretSource>);

impl KeyList {
    pub fn fixed(keys: &str) -> Self {
        Self(Arc::new(SecretString::from(keys)))
    }

    /// The SHA-256 of each key.
    pub(crate) async fn digests(&self, max_age: Duration) -> Result<Vec<[u8; 32]>> {
        let text = self.0.text(max_age).await?;
        Ok(text.expose_secret().split_whitespace().map(|key| Sha256::digest(key).into()).collect())
    }

    pub async fn holds(&self, key: &str, max_age: Duration) -> Result<bool> {
        let digest: [u8; 32] = Sha256::digest(key).into();
        Ok(self.digests(max_age).await?.iter().any(|listed| listed.ct_eq(&digest).into()))
    }
}
