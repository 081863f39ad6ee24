//! Finding a subscription's OAuth2 token in the table, or the turn to ask for one.

use std::time::{Duration, Instant};

use surehook_core::render::token::shared::SharedToken;
use surehook_core::render::token::{Login, NoToken, Token};
use surehook_core::timing::CALL_TIMEOUT;
use surehook_core::value::time::seconds;
use surehook_store::error::{Error, Result};
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::deliver::transport::Recipient;

/// What the sender with the lease has, past its time-out, to store the answer.
const TIME_TO_STORE: Duration = seconds(2);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

pub enum Lookup {
    Found(TokenInUse),
    /// Another sender has just asked in vain.
    Failed(NoToken),
    /// This sender must ask, and then call [`Recipient::share_token`] or [`Recipient::share_failure`].
    Leased(Stored<SharedToken>),
}

#[derive(Clone)]
pub struct TokenInUse {
    /// The value of the header `Authorization`.
    pub authorization: String,
    shared: Stored<SharedToken>,
}

impl Recipient<'_> {
    /// It waits while another sender has the lease. If that one has died, this is a fault of ours, which costs the
    /// delivery no attempt. `timeout` is how long a token server may take.
    pub async fn look_up_token(&self, timeout: Duration) -> Result<Lookup> {
        let table = &self.cx.table;
        let began = Instant::now();
        let mut answers_at_first = None;
        let mut pause = FIRST_PAUSE;
        while began.elapsed() < timeout + TIME_TO_STORE {
            let stored = repo::tokens::get(table, self.subscription).await?;
            let shared = stored.as_deref().cloned().unwrap_or_else(|| SharedToken::new(self.subscription));
            let now = self.cx.now();
            // What was waited for counts even if it is a failure, or a token with no time to live.
            let is_awaited = shared.answers != *answers_at_first.get_or_insert(shared.answers);
            if is_awaited && let Some(failure) = &shared.failure {
                return Ok(Lookup::Failed(failure.clone()));
            }
            if (is_awaited || shared.is_good(now))
                && let Some(stored) = &stored
                && let Some(token) = self.open_token(stored).await
            {
                return Ok(Lookup::Found(token));
            }
            let has_time_to_ask = began.elapsed() < timeout / 2;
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

    pub async fn share_token(&self, lease: Stored<SharedToken>, token: Token, login: Login) -> Result<TokenInUse> {
        let sealed = self.keyring.seal_token(self.subscription, self.access, &token.authorization).await?;
        let shared = self.change_token(lease, |shared| shared.note_token(&token, sealed.clone(), login)).await;
        Ok(TokenInUse { authorization: token.authorization, shared })
    }

    pub async fn share_failure(&self, lease: Stored<SharedToken>, failure: &NoToken) {
        self.change_token(lease, |shared| shared.note_failure(failure.clone())).await;
    }

    /// Tells all senders that the endpoint answered `token` with `status`. A token that was fetched since stays.
    pub async fn share_refusal(&self, token: &mut TokenInUse, status: u16, has_worked: bool) {
        let sealed = token.shared.token.clone();
        let note = |shared: &mut SharedToken| {
            if shared.token == sealed {
                shared.note_refusal(status, has_worked, self.cx.now());
            }
        };
        let changed = self.change_token(token.shared.clone(), note).await;
        if changed.token == sealed {
            token.shared = changed;
        }
    }

    /// `None` also for a token that was sealed for an earlier `auth`, or under a key that has been dropped.
    async fn open_token(&self, shared: &Stored<SharedToken>) -> Option<TokenInUse> {
        let authorization = self.keyring.token(self.subscription, self.access, shared.token.as_ref()?).await.ok()?;
        Some(TokenInUse { authorization, shared: shared.clone() })
    }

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
