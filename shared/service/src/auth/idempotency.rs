//! Calls with an `Idempotency-Key`. A repeat of such a call gets the first successful answer, and does nothing.
//!
//! Each request with the key is a *try* at the call. A try can die after it has acted, and two tries can run at once.
//! So the first try stores the ids for whatever the call creates, and every try uses those ids. No try has to wait for
//! a lock.
//!
//! A key ends with the account that its call was for. For a new account of the same name, the call counts as a new
//! call.

use std::sync::Arc;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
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

/// A request that carries an `Idempotency-Key`.
pub struct KeyedRequest<'a> {
    /// All that tells this call from other calls: who makes it, for whom, on what route, and with which key.
    pub identity: &'a [&'a [u8]],
    /// The request's body. A repeat with a different body is refused.
    pub body: &'a [u8],
    /// How long the key is remembered.
    pub kept_for: Duration,
    /// The id or alias of the account for which the operator makes the call. A call with an account's own key needs
    /// none, since that key ends with the account.
    pub account: Option<&'a str>,
    /// Whether the first try spends a read to record which account `account` names. If it does not, a repeat tells a
    /// new account of that name by its creation time.
    pub notes_account: bool,
}

/// The response that every repeat of a successful call gets.
pub struct StoredAnswer {
    pub status: u16,
    pub body: Vec<u8>,
}

/// What is remembered about a call. It is stored encrypted, in a [`KeyedCall`].
#[derive(Serialize, Deserialize)]
struct CallRecord {
    /// The SHA-256 hash of the request's body, in hex.
    #[serde(rename = "body")]
    body_hash: String,
    ids: NewIds,
    /// The status and body of the successful answer. The body is compressed so that it fits an item, and is in hex.
    answer: Option<(u16, String)>,
    /// The account that the call was for.
    #[serde(default)]
    account: Option<(AccountId, Tenant)>,
}

impl CallRecord {
    /// Returns the id that an account gets if this call creates it through Svix's API.
    fn new_account_id(&self) -> AccountId {
        Ksuid::id(APP_PREFIX, &self.ids.seq)
    }
}

/// What [`begin`] found under a call's key.
pub enum Begun<'a> {
    /// An earlier try succeeded, with this answer.
    Answered(StoredAnswer),
    /// No try has succeeded yet, so the call is to be run.
    Try(Box<KeyedTry<'a>>),
}

/// One try at a call that has no stored answer yet.
pub struct KeyedTry<'a> {
    cx: &'a Context,
    keyring: &'a Keyring,
    stored: Stored<KeyedCall>,
    record: CallRecord,
    /// Whether this try stored the key. If not, an earlier try may have acted already.
    is_first: bool,
}

/// Looks up the call's key, and stores the key if it is new. Refuses a key that was used with a different body.
pub async fn begin<'a>(cx: &'a Context, keyring: &'a Keyring, call: KeyedRequest<'_>) -> Result<Begun<'a>> {
    let hasher = call.identity.iter().fold(Sha256::new(), |hasher, part| hasher.chain_update(Sha256::digest(part)));
    let digest = hex::encode(hasher.finalize());
    let body_hash = hex::encode(Sha256::digest(call.body));

    let mut tries = Tries::to("store an Idempotency-Key");
    loop {
        let earlier = repo::idempotency::get(&cx.table, &digest).await?;
        let now = cx.now();
        if let Some(stored) = &earlier
            && now < stored.until
        {
            let record: CallRecord = keyring.open(&digest, &stored.sealed).await?;
            if !was_for_deleted_account(cx, &record, call.account).await? {
                if record.body_hash != body_hash {
                    return Err(Failure::IdempotencyKeyReused);
                }
                return KeyedTry { cx, keyring, stored: stored.clone(), record, is_first: false }.into_begun();
            }
        }

        // The key is new, has expired, or belonged to an account that has been deleted.
        let account = match call.account {
            Some(name) if call.notes_account => id_and_tenant(cx, name).await?,
            _ => None,
        };
        let record = CallRecord { body_hash: body_hash.clone(), ids: fresh::ids(now), answer: None, account };
        let sealed = keyring.seal_short_lived(&digest, &record).await?;
        let new = KeyedCall { sealed, digest: digest.clone(), until: now + call.kept_for };
        let stored = match &earlier {
            Some(outdated) => cx.table.replace(outdated, &new).await?,
            None => cx.table.insert(&new).await?,
        };
        if let Some(stored) = stored {
            return Ok(Begun::Try(Box::new(KeyedTry { cx, keyring, stored, record, is_first: true })));
        }
        tries.lost().await?;
    }
}

/// Returns the id and tenant of the account whose id or alias is `name`.
async fn id_and_tenant(cx: &Context, name: &str) -> Result<Option<(AccountId, Tenant)>> {
    Ok(alias::find_account(cx, name).await?.map(|account| (account.id, account.tenant)))
}

/// Whether the account that the recorded call was for has been deleted since.
///
/// The stored answer must then not be given: it is about things that are gone, and may hold their secrets.
async fn was_for_deleted_account(cx: &Context, record: &CallRecord, account_name: Option<&str>) -> Result<bool> {
    if let Some((id, tenant)) = &record.account {
        return Ok(repo::accounts::of_tenant(&cx.table, id, tenant).await?.is_none());
    }

    // The first try recorded no account. An account that is younger than that try is a different account of the same
    // name, unless the call itself created it.
    let Some(name) = account_name else { return Ok(false) };
    let Some(account) = alias::find_account(cx, name).await? else { return Ok(false) };
    let is_younger = account.created_at > record.ids.seq.time() + CLOCK_SKEW;
    Ok(is_younger && account.id != record.new_account_id())
}

impl<'a> KeyedTry<'a> {
    /// Returns the stored answer if an earlier try succeeded, or else this try.
    fn into_begun(self) -> Result<Begun<'a>> {
        let Some((status, body)) = &self.record.answer else { return Ok(Begun::Try(Box::new(self))) };
        let body = hex::decode(body).map_err(Error::during("read an answer"))?;
        Ok(Begun::Answered(StoredAnswer { status: *status, body: payload::decompress_body(&body)? }))
    }

    /// Returns the ids that every try at the call uses, for [`Context::pinned_ids`].
    pub fn ids(&self) -> Arc<NewIds> {
        Arc::new(NewIds { is_repeat: !self.is_first, ..self.record.ids.clone() })
    }

    /// Records that the call created or found the account `name`, so that the key ends with that account. The record is
    /// stored with the answer.
    #[boxed]
    pub async fn note_account(&mut self, name: &str) -> Result<()> {
        if self.record.account.is_none() {
            self.record.account = id_and_tenant(self.cx, name).await?;
        }
        Ok(())
    }

    /// Stores `answer` for repeats of the call. If this fails, a repeat runs the call again and finds its work done.
    pub async fn store_answer(mut self, answer: &StoredAnswer) -> Result<()> {
        self.record.answer = Some((answer.status, hex::encode(payload::compress_bytes(&answer.body)?)));
        let sealed = self.keyring.seal_short_lived(&self.stored.digest, &self.record).await?;
        let answered = KeyedCall { sealed, ..(*self.stored).clone() };

        let table = &self.cx.table;
        if table.replace(&self.stored, &answered).await?.is_some() {
            return Ok(());
        }

        // A concurrent try wrote first. If that try was refused and freed the key, this answer must still be stored.
        if let Some(current) = table.reload(&answered).await?
            && current.until < answered.until
        {
            table.replace(&current, &answered).await?;
        }
        Ok(())
    }

    /// Frees the key for a corrected request, unless an earlier try may have acted.
    pub async fn free_key(self) -> Result<()> {
        if self.is_first {
            // Moving the key's end into the past frees it.
            let freed = KeyedCall { until: self.stored.until - days(2), ..(*self.stored).clone() };
            self.cx.table.replace(&self.stored, &freed).await?;
        }
        Ok(())
    }
}
