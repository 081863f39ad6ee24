//! The token that all senders of one subscription use. Token servers bill or limit each token that they issue.
//!
//! One sender takes a *lease* and asks the server. The others wait for its answer, be that a token or a failure.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::render::token::{Login, MAX_LIFETIME, Token, TokenFailure};
use crate::subscription::{Sealed, Subscription};
use crate::value::ids::{Tenant, Uid};
use crate::value::time::{Time, hours};

/// How many new tokens an endpoint that refuses every token gets at once. After those, it gets one in each
/// [`RENEWAL_INTERVAL`].
const RENEWAL_BURST: u32 = 10;
const RENEWAL_INTERVAL: Duration = hours(1);

/// A subscription's current token or failure, and the lease on asking for the next token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SharedToken {
    pub tenant: Tenant,
    pub subscription: Uid,
    /// The way of logging in that worked last.
    pub login: Login,
    /// How many answers the token server has given, so that a waiting sender can tell that a new answer has come.
    pub answers: u64,
    /// The value of the header `Authorization`, if the last answer was a token.
    pub token: Option<Sealed>,
    /// Why the last answer was not a token, if it was not.
    pub failure: Option<TokenFailure>,
    /// When the item expires.
    pub stored_until: Time,
    /// When to stop using the token.
    good_until: Time,
    /// Whether the server said how long the token lasts.
    has_lifetime: bool,
    leased_until: Time,
    /// The state of the rate limit on renewals: the time at which the whole burst is available again. Each limited
    /// renewal moves this time on by one interval.
    renewals_paid_at: Time,
}

impl SharedToken {
    pub fn new(subscription: &Subscription) -> Self {
        Self {
            tenant: subscription.tenant.clone(),
            subscription: subscription.uid.clone(),
            login: Login::default(),
            answers: 0,
            token: None,
            failure: None,
            stored_until: Time::MIN,
            good_until: Time::MIN,
            has_lifetime: false,
            leased_until: Time::MIN,
            renewals_paid_at: Time::MIN,
        }
    }

    pub fn is_good(&self, now: Time) -> bool {
        now < self.good_until
    }

    pub fn is_leased(&self, now: Time) -> bool {
        now < self.leased_until
    }

    /// A copy whose lease is taken up to `until`.
    pub fn leased(&self, until: Time) -> Self {
        Self { leased_until: until, stored_until: until + MAX_LIFETIME, ..self.clone() }
    }

    /// Records a new token and ends the lease. `sealed` is the token's `authorization`, encrypted.
    pub fn record_token(&mut self, token: &Token, sealed: Sealed, login: Login) {
        self.end_lease();
        self.token = Some(sealed);
        self.login = login;
        self.has_lifetime = token.good_until.is_some();
        self.good_until = token.good_until.unwrap_or(self.stored_until);
    }

    /// Records that the server gave no token, and ends the lease.
    pub fn record_failure(&mut self, failure: TokenFailure) {
        self.end_lease();
        self.failure = Some(failure);
    }

    /// Counts a new answer, releases the lease, and forgets the previous answer.
    fn end_lease(&mut self) {
        self.answers += 1;
        self.leased_until = Time::MIN;
        self.good_until = Time::MIN;
        self.token = None;
        self.failure = None;
    }

    /// Stops using the token if the endpoint's `status` may mean that the token has expired.
    ///
    /// `has_worked` is whether the endpoint took this token earlier. Only a 401 or 403 after that proves an expiry, so
    /// other renewals are rate-limited.
    pub fn record_refusal(&mut self, status: u16, has_worked: bool, now: Time) {
        let is_unauthorized = matches!(status, 401 | 403);
        let is_overloaded = matches!(status, 429 | 502..=504);
        // Endpoints answer an expired token with all kinds of statuses. If the token has no known lifetime, that answer
        // is the only sign of its expiry.
        let may_have_expired = is_unauthorized || !(self.has_lifetime || is_overloaded);
        if is_unauthorized && has_worked {
            self.good_until = Time::MIN;
        } else if may_have_expired {
            self.expire_within_rate_limit(now);
        }
    }

    /// Lets the token expire as soon as the rate limit allows a renewal.
    fn expire_within_rate_limit(&mut self, now: Time) {
        let earliest = self.renewals_paid_at - RENEWAL_INTERVAL * (RENEWAL_BURST - 1);
        if earliest.max(now) < self.good_until {
            // `Time::MIN` and not `now`, which a sender with a slower clock has yet to reach.
            self.good_until = if earliest <= now { Time::MIN } else { earliest };
            self.renewals_paid_at = self.renewals_paid_at.max(now) + RENEWAL_INTERVAL;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{at, subscription};

    fn renew(shared: &mut SharedToken, good_until: Option<Time>, now: Time) {
        *shared = shared.leased(now);
        let token = Token { authorization: String::new(), good_until };
        shared.record_token(&token, Sealed { key: String::new(), bytes: Vec::new() }, Login::InBody);
    }

    #[test]
    fn a_token_with_a_lifetime_outlasts_failures_that_are_not_about_it() {
        let ended_by = |good_until: Option<Time>| -> Vec<u16> {
            let ends = |status: &u16| {
                let mut shared = SharedToken::new(&subscription());
                renew(&mut shared, good_until, at(0));
                shared.record_refusal(*status, false, at(1));
                !shared.is_good(at(0))
            };
            [302, 400, 401, 403, 429, 500, 503].into_iter().filter(ends).collect()
        };
        assert_eq!(ended_by(Some(at(3600))), [401, 403]);
        assert_eq!(ended_by(None), [302, 400, 401, 403, 500]);
    }

    #[test]
    fn renewals_are_rationed_unless_the_token_had_worked() {
        let tokens_in_a_day = |has_worked: bool| {
            let mut shared = SharedToken::new(&subscription());
            for now in (0..24 * 60).map(|minute| at(minute * 60)) {
                if !shared.is_good(now) {
                    renew(&mut shared, None, now);
                }
                shared.record_refusal(401, has_worked, now);
            }
            shared.answers
        };
        assert_eq!(tokens_in_a_day(false), 1 + 10 + 23);
        assert_eq!(tokens_in_a_day(true), 24 * 60);
    }
}
