//! One subscription's OAuth2 token. It is kept in this instance's memory, and nowhere else.

use std::sync::{Arc, Mutex, MutexGuard};

use surehook_core::access::Oauth2;
use surehook_core::attempt::Outcome;
use surehook_core::time::Time;
use surehook_core::token::{Login, MAX_ANSWER_BYTES, Token, TokenRequest, may_want_other_login};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::wire::{Deadline, NoAnswer, Wire, start_of};

/// The attempts that need a token while it is being fetched share that fetch, and its failure too.
type Fetch = Arc<OnceCell<Result<Token, Outcome>>>;

#[derive(Default)]
pub(crate) struct Tokens(Mutex<Fetch>);

impl Tokens {
    /// The value of the header `Authorization`, or else the attempt's outcome.
    pub async fn authorization(
        &self,
        client: &Oauth2,
        wire: &Wire,
        deadline: Deadline,
        now: Time,
    ) -> Result<String, Outcome> {
        let current = {
            let mut latest = self.latest();
            if latest.get().is_some_and(|fetched| !fetched.as_ref().is_ok_and(|token| token.is_good(now))) {
                *latest = Fetch::default();
            }
            latest.clone()
        };
        current.get_or_init(|| fetch(client, wire, deadline, now)).await.clone().map(|token| token.authorization)
    }

    /// After a 401. A token that has been fetched since stays.
    pub fn forget(&self, authorization: &str) {
        let mut latest = self.latest();
        if matches!(latest.get(), Some(Ok(token)) if token.authorization == authorization) {
            *latest = Fetch::default();
        }
    }

    fn latest(&self) -> MutexGuard<'_, Fetch> {
        self.0.lock().expect("never poisoned")
    }
}

async fn fetch(client: &Oauth2, wire: &Wire, deadline: Deadline, now: Time) -> Result<Token, Outcome> {
    let ask = async |login: Login| {
        let TokenRequest { headers, form } = client.token_request(login);
        let mut response = wire.post(&client.token_url, headers, form, deadline).await?;
        let body = start_of(&mut response, MAX_ANSWER_BYTES, deadline.at).await;
        if Instant::now() >= deadline.at { Err(NoAnswer::PastDeadline) } else { Ok((response.status().as_u16(), body)) }
    };
    let answer = match ask(Login::InHeader).await {
        Ok((status, _)) if may_want_other_login(status) => ask(Login::InBody).await,
        answer => answer,
    };
    let (why, timed_out) = match answer.map(|(status, body)| Token::from_answer(status, &body, now)) {
        Ok(Ok(token)) => return Ok(token),
        Ok(Err(why)) | Err(NoAnswer::Unreachable(why)) => (why, false),
        Err(NoAnswer::TimedOut(why)) => (why, true),
        Err(NoAnswer::PastDeadline) => {
            (format!("timed out: no answer within {:?}; check that it is up", deadline.timeout), true)
        }
    };
    Err(Outcome::NoToken { why, timed_out })
}
