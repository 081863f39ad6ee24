//! A request to replace a subscription's secret.

use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::render::format::Format;
use crate::render::secret::{KeyType, Secret, SecretChoice};
use crate::render::signing::MAX_GRACE;
use crate::value::invalid::InvalidField;
use crate::value::time::{hours, seconds};

/// How long the old secret goes on signing after a rotation that names no `graceSeconds`.
const DEFAULT_GRACE: Duration = hours(24);

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"graceSeconds": 3600})))]
pub struct Rotation {
    #[schema(value_type = Option<Secret>)]
    pub secret: Option<SecretString>,
    /// Of a secret that is made. By default, an ed25519 secret is followed by another.
    pub key_type: Option<KeyType>,
    /// How long the old secret goes on signing: 24 hours by default, at most 30 days.
    pub grace_seconds: Option<u64>,
}

impl Rotation {
    /// The secret that replaces `current`: the request's own, or else one that is made from `random`.
    pub fn next_secret(&self, current: &Secret, random: &Secret, format: &Format) -> Result<Secret, InvalidField> {
        let kept_type = (self.secret.is_none() && current.public_key().is_some()).then_some(KeyType::Ed25519);
        SecretChoice { text: self.secret.as_ref(), key_type: self.key_type.or(kept_type) }.or_random(random, format)
    }

    /// How long the old secret goes on signing.
    pub fn grace(&self) -> Result<Duration, InvalidField> {
        let grace = self.grace_seconds.map_or(DEFAULT_GRACE, seconds);
        if grace > MAX_GRACE {
            return Err(InvalidField::new("graceSeconds", "must be from 0 to 2592000, which is 30 days"));
        }
        Ok(grace)
    }
}
