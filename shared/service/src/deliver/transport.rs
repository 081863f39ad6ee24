//! How a payload reaches its destination. The sender function implements this for each kind of [`Destination`].

use std::time::Duration;

use async_trait::async_trait;
use surehook_core::delivery::attempt::Outcome;
use surehook_core::render::SignedPayload;
use surehook_core::render::access::Access;
use surehook_core::render::signing::Credentials;
use surehook_core::subscription::Subscription;
use surehook_core::value::time::Time;
use surehook_store::error::Result;
use surehook_store::keyring::Keyring;

use crate::context::Context;

/// Whom an attempt goes to, and what lets it in. What comes of `access` may serve no other subscription.
pub struct Recipient<'a> {
    pub subscription: &'a Subscription,
    pub access: &'a Access,
    /// The log must not show these, should the endpoint's answer repeat them.
    pub credentials: &'a Credentials,
    /// For the whole attempt, with its authorization.
    pub timeout: Duration,
    /// These two are for the OAuth2 token that senders share.
    pub cx: &'a Context,
    pub keyring: &'a Keyring,
}

pub enum Authorization {
    /// The value of the header `Authorization`, if one is needed.
    Ready(Option<String>),
    /// The token server gave no token, which is the attempt's outcome.
    Failed(Outcome),
}

/// What one attempt sends.
pub struct Outgoing {
    pub payload: SignedPayload,
    pub authorization: Option<String>,
    /// How much of the time-out went into getting the authorization.
    pub spent: Duration,
}

/// A destination's failure is an [`Outcome`]. An error is a fault of ours, and means that no attempt was made.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Gets what lets the attempt in, which can take seconds. `now` tells whether a token has expired.
    async fn authorize(&self, to: &Recipient<'_>, now: Time) -> Result<Authorization>;

    async fn send(&self, to: &Recipient<'_>, outgoing: Outgoing) -> Result<Outcome>;
}
