//! Shares a subscription's OAuth2 token among all senders, through one item in the table.
//!
//! If that item has no usable token, one sender takes a *lease* on the item and asks the token server. The other
//! senders wait, and then use the token or the failure that it stores.

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use surehook_core::render::token::shared::SharedToken;
use surehook_core::render::token::{Login, Token, TokenFailure};
use surehook_core::timing::CALL_TIMEOUT;
use surehook_core::value::time::seconds;
use surehook_store::error::{Error, Result};
use surehook_store::repo;
use surehook_store::table::item::Stored;
use tokio::time::Instant;

use crate::deliver::transport::Recipient;

/// How long the sender with the lease has to store the token server's answer, after the request's time-out.
const TIME_TO_STORE: Duration = seconds(2);
/// A waiting sender reads the token again after a pause, which doubles from this up to [`LONGEST_PAUSE`].
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// The result of looking for a subscription's token in the table.
pub enum Lookup {
    Found(TokenInUse),
    /// Another sender has just asked the token server, and got no token.
    Failed(TokenFailure),
    /// This sender has the lease, and so is the one to ask the token server. The other senders wait for its answer.
    Leased(Stored<SharedToken>),
}

/// A decrypted token, with the stored item that it belongs to.
#[derive(Clone)]
pub struct TokenInUse {
    /// The value of the header `Authorization`.
    pub authorization: String,
    shared: Stored<SharedToken>,
}

impl Recipient<'_> {
    /// Returns the shared token, or else takes the lease to ask for one. `timeout` is how long a token server may take.
    ///
    /// This waits while another sender has the lease. If that sender has died, the result is an error. That is a fault
    /// in Surehook, and costs the delivery no attempt.
    #[boxed]
    pub async fn look_up_token(&self, timeout: Duration) -> Result<Lookup> {
        let table = &self.cx.table;
        let timer = Instant::now();
        let mut first_seen_answers = None;
        let mut pause = FIRST_PAUSE;
        while timer.elapsed() < timeout + TIME_TO_STORE {
            let stored = repo::tokens::get(table, self.subscription).await?;
            let shared = stored.as_deref().cloned().unwrap_or_else(|| SharedToken::new(self.subscription));
            let now = self.cx.now();

            // An answer that came during this wait is used even if it is a failure, or a token with no time to live.
            let answers_at_start = *first_seen_answers.get_or_insert(shared.answers);
            let is_new_answer = shared.answers != answers_at_start;
            if is_new_answer && let Some(failure) = &shared.failure {
                return Ok(Lookup::Failed(failure.clone()));
            }
            if (is_new_answer || shared.is_good(now))
                && let Some(stored) = &stored
                && let Some(token) = self.decrypt_token(stored).await
            {
                return Ok(Lookup::Found(token));
            }

            let has_time_to_ask = timer.elapsed() < timeout / 2;
            if has_time_to_ask && !shared.is_leased(now) {
                let leased = shared.leased(now + timeout + TIME_TO_STORE);
                let won = match &stored {
                    Some(old) => table.replace(old, &leased).await?,
                    None => table.insert(&leased).await?,
                };
                if let Some(lease) = won {
                    return Ok(Lookup::Leased(lease));
                }
            }

            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Err(Error::new("get an OAuth2 token", "the sender that was asking for one stored no answer"))
    }

    /// Stores `token`, encrypted, for all senders, which ends the lease.
    #[boxed]
    pub async fn share_token(&self, lease: Stored<SharedToken>, token: Token, login: Login) -> Result<TokenInUse> {
        let sealed = self.keyring.seal_token(self.subscription, self.access, &token.authorization).await?;
        let shared = self.change_token(lease, |shared| shared.record_token(&token, sealed.clone(), login)).await;
        Ok(TokenInUse { authorization: token.authorization, shared })
    }

    /// Stores for the waiting senders that the token server gave no token, which ends the lease.
    #[boxed]
    pub async fn share_failure(&self, lease: Stored<SharedToken>, failure: &TokenFailure) {
        self.change_token(lease, |shared| shared.record_failure(failure.clone())).await;
    }

    /// Stores for all senders that the endpoint refused `token` with `status`. A newer token is left as it is.
    #[boxed]
    pub async fn share_refusal(&self, token: &mut TokenInUse, status: u16, has_worked: bool) {
        let sealed = token.shared.token.clone();
        let note = |shared: &mut SharedToken| {
            if shared.token == sealed {
                shared.record_refusal(status, has_worked, self.cx.now());
            }
        };
        let changed = self.change_token(token.shared.clone(), note).await;
        if changed.token == sealed {
            token.shared = changed;
        }
    }

    /// Decrypts the shared token. Returns `None` if there is no token, or if it was encrypted for an earlier `auth` or
    /// under a key that has been dropped.
    async fn decrypt_token(&self, shared: &Stored<SharedToken>) -> Option<TokenInUse> {
        let authorization = self.keyring.token(self.subscription, self.access, shared.token.as_ref()?).await.ok()?;
        Some(TokenInUse { authorization, shared: shared.clone() })
    }

    /// Stores `change` to the shared token, and returns the stored item, or `old` if nothing was stored.
    ///
    /// A failure is only logged, since the attempt must go on and be recorded.
    async fn change_token(
        &self,
        old: Stored<SharedToken>,
        change: impl FnMut(&mut SharedToken),
    ) -> Stored<SharedToken> {
        let changed = tokio::time::timeout(CALL_TIMEOUT, self.cx.table.modify(&old, change)).await;
        match changed.map_err(Error::during("store an OAuth2 token")).flatten() {
            Ok(new) => new.unwrap_or(old),
            Err(error) => {
                tracing::warn!(subscription = %self.subscription.id, %error, "other senders will not hear of a token");
                old
            }
        }
    }
}
