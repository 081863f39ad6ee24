//! Calls with an `Idempotency-Key`. A repeat gets the first good answer, and does nothing.
//!
//! A try can die after it has acted, and two can run at once. So the first also stores the ids for what
//! the call makes, and every try uses those. There is then no lock to wait for.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use surehook_core::time::days;
use surehook_store::fresh::{self, NewIds};
use surehook_store::keyring::Keyring;
use surehook_store::table::{KeyedCall, Stored};
use surehook_store::{Error, payload};

use crate::{Failure, Result, Services};

pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
}

/// What a [`KeyedCall`] has sealed.
#[derive(Serialize, Deserialize)]
struct Memory {
    /// A hash of the request's.
    body: String,
    ids: NewIds,
    /// The status, and the body: compressed so that it fits an item, in hex.
    answer: Option<(u16, String)>,
}

pub enum Begun<'a> {
    Answered(Answer),
    Try(Box<Try<'a>>),
}

pub struct Try<'a> {
    services: &'a Services,
    keyring: &'a Keyring,
    stored: Stored<KeyedCall>,
    memory: Memory,
    is_first: bool,
}

impl Services {
    /// `call` is all that tells it from other calls: who makes it, for whom, on what route, with which key.
    pub async fn begin_keyed<'a>(
        &'a self,
        keyring: &'a Keyring,
        call: &[&[u8]],
        body: &[u8],
        kept: Duration,
    ) -> Result<Begun<'a>> {
        let digest = call.iter().fold(Sha256::new(), |all, part| all.chain_update(Sha256::digest(part))).finalize();
        let (digest, body) = (hex::encode(digest), hex::encode(Sha256::digest(body)));
        for _ in 0..5 {
            let (earlier, now) = (self.table.keyed_call(&digest).await?, self.now());
            if let Some(stored) = earlier.clone().filter(|earlier| now < earlier.until) {
                let memory: Memory = keyring.open(&digest, &stored.sealed).await?;
                return match &memory.answer {
                    _ if memory.body != body => Err(Failure::KeyUsedOtherwise),
                    Some((status, body)) => {
                        let body = hex::decode(body).map_err(Error::during("read an answer"))?;
                        Ok(Begun::Answered(Answer { status: *status, body: payload::decompress_body(&body)? }))
                    }
                    None => Ok(Begun::Try(Box::new(Try { services: self, keyring, stored, memory, is_first: false }))),
                };
            }
            let memory = Memory { body: body.clone(), ids: fresh::ids(now), answer: None };
            let new =
                KeyedCall { sealed: keyring.seal(&digest, &memory).await?, digest: digest.clone(), until: now + kept };
            let stored = match &earlier {
                Some(expired) => self.table.replace(expired, &new).await?,
                None => self.table.insert(&new).await?,
            };
            if let Some(stored) = stored {
                return Ok(Begun::Try(Box::new(Try { services: self, keyring, stored, memory, is_first: true })));
            }
        }
        Err(Error::new("store an Idempotency-Key", "other calls kept changing it").into())
    }
}

impl Try<'_> {
    /// For [`Services::pinned_ids`].
    pub fn ids(&self) -> Arc<NewIds> {
        Arc::new(NewIds { is_repeat: !self.is_first, ..self.memory.ids.clone() })
    }

    /// If this fails, a repeat runs again and finds its work done.
    pub async fn succeeded(mut self, answer: &Answer) -> Result<()> {
        self.memory.answer = Some((answer.status, hex::encode(payload::compress_bytes(&answer.body)?)));
        let sealed = self.keyring.seal(&self.stored.digest, &self.memory).await?;
        let (table, answered) = (&self.services.table, KeyedCall { sealed, ..(*self.stored).clone() });
        // A try beside this one may have been refused, and freed the key.
        if table.replace(&self.stored, &answered).await?.is_none()
            && let Some(freed) = table.reload(&answered).await?.filter(|call| call.until < answered.until)
        {
            table.replace(&freed, &answered).await?;
        }
        Ok(())
    }

    /// Frees the key for a mended request, unless an earlier try may have acted.
    pub async fn was_refused(self) -> Result<()> {
        if self.is_first {
            self.services
                .table
                .replace(&self.stored, &KeyedCall { until: self.stored.until - days(2), ..(*self.stored).clone() })
                .await?;
        }
        Ok(())
    }
}
