//! One subscription's OAuth2 token, as this instance gets it: from the table, or else from the token server.

use std::sync::{Arc, Mutex};

use surehook_core::render::access::Oauth2;
use surehook_core::render::token::{Login, MAX_ANSWER_BYTES, NoToken, Token, TokenRequest, may_want_other_login};
use surehook_core::value::time::Time;
use surehook_service::deliver::token::{Lookup, TokenInUse};
use surehook_service::deliver::transport::Recipient;
use surehook_store::error::Result;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::http_client::{AttemptDeadline, HttpClient, NoAnswer, start_of};

/// The value of the header `Authorization`, unless the token server gave none.
type Obtained = Result<String, NoToken>;

#[derive(Default)]
pub(crate) struct Tokens {
    /// The attempts that start together share one lookup. Later ones look again, since another sender may have
    /// found the token expired.
    lookup: Mutex<Arc<OnceCell<Result<Obtained>>>>,
    latest: tokio::sync::Mutex<LatestToken>,
}

#[derive(Default)]
struct LatestToken {
    in_use: Option<TokenInUse>,
    /// The `Authorization` of the last attempt that was delivered.
    worked: Option<String>,
}

impl Tokens {
    pub(crate) async fn authorization(
        &self,
        to: &Recipient<'_>,
        client: &Oauth2,
        http: &HttpClient,
        deadline: AttemptDeadline,
        now: Time,
    ) -> Result<Obtained> {
        let lookup = {
            let mut lookup = self.lookup.lock().expect("never poisoned");
            if lookup.initialized() {
                *lookup = Arc::default();
            }
            lookup.clone()
        };
        lookup.get_or_init(|| self.obtain(to, client, http, deadline, now)).await.clone()
    }

    async fn obtain(
        &self,
        to: &Recipient<'_>,
        client: &Oauth2,
        http: &HttpClient,
        deadline: AttemptDeadline,
        now: Time,
    ) -> Result<Obtained> {
        let token = match to.look_up_token(deadline.timeout).await? {
            Lookup::Found(token) => token,
            Lookup::Failed(failure) => return Ok(Err(failure)),
            Lookup::Leased(lease) => match fetch(client, lease.login, http, deadline, now).await {
                Ok((token, login)) => to.share_token(lease, token, login).await?,
                Err(failure) => {
                    to.share_failure(lease, &failure).await;
                    return Ok(Err(failure));
                }
            },
        };
        let authorization = token.authorization.clone();
        self.latest.lock().await.in_use = Some(token);
        Ok(Ok(authorization))
    }

    /// The endpoint has answered an attempt that had `authorization`.
    pub(crate) async fn note_answer(&self, to: &Recipient<'_>, authorization: String, status: u16) {
        let mut latest = self.latest.lock().await;
        let has_worked = latest.worked.as_ref() == Some(&authorization);
        let Some(token) = latest.in_use.as_mut().filter(|token| token.authorization == authorization) else { return };
        match status {
            200..=299 => latest.worked = Some(authorization),
            _ => to.share_refusal(token, status, has_worked).await,
        }
    }
}

/// Tries each way of logging in, from the one that worked `last`, and returns the way that worked with the token.
async fn fetch(
    client: &Oauth2,
    last: Login,
    http: &HttpClient,
    deadline: AttemptDeadline,
    now: Time,
) -> Result<(Token, Login), NoToken> {
    let mut why = String::new();
    for (login, request) in client.token_requests(last) {
        let answer = ask(&client.token_url, request, http, deadline).await;
        let (status, body) = answer.map_err(|no_answer| unanswered(no_answer, deadline))?;
        match Token::from_answer(status, &body, now) {
            Ok(token) => return Ok((token, login)),
            Err(refusal) => why = refusal,
        }
        if !may_want_other_login(status, &body) {
            break;
        }
    }
    Err(NoToken { why, timed_out: false })
}

async fn ask(
    url: &str,
    request: TokenRequest,
    http: &HttpClient,
    deadline: AttemptDeadline,
) -> Result<(u16, Vec<u8>), NoAnswer> {
    let mut response = http.post(url, request.headers, request.form, deadline).await?;
    let body = start_of(&mut response, MAX_ANSWER_BYTES, deadline.at).await;
    if Instant::now() >= deadline.at { Err(NoAnswer::PastDeadline) } else { Ok((response.status().as_u16(), body)) }
}

fn unanswered(no_answer: NoAnswer, AttemptDeadline { timeout, .. }: AttemptDeadline) -> NoToken {
    match no_answer {
        NoAnswer::Unreachable(why) => NoToken { why, timed_out: false },
        NoAnswer::TimedOut(why) => NoToken { why, timed_out: true },
        NoAnswer::PastDeadline => {
            NoToken { why: format!("timed out: no answer within {timeout:?}; check that it is up"), timed_out: true }
        }
    }
}
