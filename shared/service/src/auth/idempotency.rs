//! Calls with an `Idempotency-Key`. A repeat gets the first good answer, and does nothing.
//!
//! A try can die after it has acted, and two can run at once. So the first also stores the ids for what
//! the call makes, and every try uses those. There is then no lock to wait for.
//!
//! A key ends with the account that its call was for. For a new account of the same name, the call is a new one.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use surehook_core::account::Account;
use surehook_core::timing::CLOCK_SKEW;
use surehook_core::value::ids::{APP_PREFIX, AccountId, Tenant};
use surehook_core::value::ksuid::Ksuid;
use surehook_core::value::time::days;
use surehook_store::error::Error;
use surehook_store::fresh::NewIds;
use surehook_store::keyring::Keyring;
use surehook_store::repo::idempotency::KeyedCall;
use surehook_store::retry::Tries;
use surehook_store::table::item::Stored;
use surehook_store::{fresh, payload, repo};

use crate::alias;
use crate::context::Context;
use crate::failure::{Failure, Result};

pub struct KeyedRequest<'a> {
    /// All that tells it from other calls: who makes it, for whom, on what route, with which key.
    pub identity: &'a [&'a [u8]],
    /// A repeat with another is refused.
    pub body: &'a [u8],
    pub kept: Duration,
    /// The id or alias of the account that the operator makes it for. An account's own key ends with the account.
    pub account: Option<&'a str>,
    /// Whether the first try spends a read to note which account that is. Otherwise a repeat goes by the account's age.
    pub notes_account: bool,
}

pub struct StoredAnswer {
    pub status: u16,
    pub body: Vec<u8>,
}

/// What a [`KeyedCall`] has sealed.
#[derive(Serialize, Deserialize)]
struct CallRecord {
    /// A hash of the request's.
    body: String,
    ids: NewIds,
    /// The status, and the body: compressed so that it fits an item, in hex.
    answer: Option<(u16, String)>,
    /// The account that the call was for.
    #[serde(default)]
    account: Option<(AccountId, Tenant)>,
}

impl CallRecord {
    /// The id that an account gets if this call makes it, through Svix's API.
    fn new_account_id(&self) -> AccountId {
        Ksuid::id(APP_PREFIX, &self.ids.seq)
    }
}

pub enum Begun<'a> {
    Answered(StoredAnswer),
    Try(Box<Try<'a>>),
}

pub struct Try<'a> {
    cx: &'a Context,
    keyring: &'a Keyring,
    stored: Stored<KeyedCall>,
    memory: CallRecord,
    is_first: bool,
}

pub async fn begin<'a>(cx: &'a Context, keyring: &'a Keyring, call: KeyedRequest<'_>) -> Result<Begun<'a>> {
    let digest = call.identity.iter().fold(Sha256::new(), |all, part| all.chain_update(Sha256::digest(part)));
    let digest = hex::encode(digest.finalize());
    let body = hex::encode(Sha256::digest(call.body));
    let mut tries = Tries::to("store an Idempotency-Key");
    loop {
        let (earlier, now) = (repo::idempotency::get(&cx.table, &digest).await?, cx.now());
        if let Some(stored) = earlier.clone().filter(|earlier| now < earlier.until) {
            let memory: CallRecord = keyring.open(&digest, &stored.sealed).await?;
            if !was_for_deleted_account(cx, &memory, call.account).await? {
                if memory.body != body {
                    return Err(Failure::KeyUsedOtherwise);
                }
                return Try { cx, keyring, stored, memory, is_first: false }.unless_answered();
            }
        }
        let account = id_and_tenant(cx, call.account.filter(|_| call.notes_account)).await?;
        let memory = CallRecord { body: body.clone(), ids: fresh::ids(now), answer: None, account };
        let sealed = keyring.seal(&digest, &memory).await?;
        let new = KeyedCall { sealed, digest: digest.clone(), until: now + call.kept };
        let stored = match &earlier {
            Some(outdated) => cx.table.replace(outdated, &new).await?,
            None => cx.table.insert(&new).await?,
        };
        if let Some(stored) = stored {
            return Ok(Begun::Try(Box::new(Try { cx, keyring, stored, memory, is_first: true })));
        }
        tries.lost().await?;
    }
}

async fn id_and_tenant(cx: &Context, name: Option<&str>) -> Result<Option<(AccountId, Tenant)>> {
    let Some(name) = name else { return Ok(None) };
    Ok(alias::find_account(cx, name).await?.map(|account| (account.id, account.tenant)))
}

/// If so, the first answer is about things that are gone, and may hold their secrets.
async fn was_for_deleted_account(cx: &Context, memory: &CallRecord, name: Option<&str>) -> Result<bool> {
    if let Some((id, tenant)) = &memory.account {
        return Ok(repo::accounts::of_tenant(&cx.table, id, tenant).await?.is_none());
    }
    let Some(name) = name else { return Ok(false) };
    // The first try noted no account. One that is younger than that try is another, unless the call made it.
    let is_another = |account: Account| {
        account.created_at > memory.ids.seq.time() + CLOCK_SKEW && account.id != memory.new_account_id()
    };
    Ok(alias::find_account(cx, name).await?.is_some_and(is_another))
}

impl<'a> Try<'a> {
    fn unless_answered(self) -> Result<Begun<'a>> {
        let Some((status, body)) = &self.memory.answer else { return Ok(Begun::Try(Box::new(self))) };
        let body = hex::decode(body).map_err(Error::during("read an answer"))?;
        Ok(Begun::Answered(StoredAnswer { status: *status, body: payload::decompress_body(&body)? }))
    }

    /// For [`Context::pinned_ids`].
    pub fn ids(&self) -> Arc<NewIds> {
        Arc::new(NewIds { is_repeat: !self.is_first, ..self.memory.ids.clone() })
    }

    /// For a call that has made or found an account: its key then ends with that account.
    pub async fn note_account(&mut self, name: &str) -> Result<()> {
        if self.memory.account.is_none() {
            self.memory.account = id_and_tenant(self.cx, Some(name)).await?;
        }
        Ok(())
    }

    /// If this fails, a repeat runs again and finds its work done.
    pub async fn succeeded(mut self, answer: &StoredAnswer) -> Result<()> {
        self.memory.answer = Some((answer.status, hex::encode(payload::compress_bytes(&answer.body)?)));
        let sealed = self.keyring.seal(&self.stored.digest, &self.memory).await?;
        let (table, answered) = (&self.cx.table, KeyedCall { sealed, ..(*self.stored).clone() });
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
            self.cx
                .table
                .replace(&self.stored, &KeyedCall { until: self.stored.until - days(2), ..(*self.stored).clone() })
                .await?;
        }
        Ok(())
    }
}
