//! A subscription's secrets through their rotations, and Surehook's own signature headers.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::render::headers::CustomHeaders;
use crate::render::secret::{Secret, TEXT_LENGTHS};
use crate::value::brand::Brand;
use crate::value::ids::EventId;
use crate::value::invalid::InvalidField;
use crate::value::signature::Algorithm;
use crate::value::stored::as_stored;
use crate::value::time::{Rfc3339, Time, days};

pub(crate) const LONGEST_GRACE: Duration = days(30);
const MAX_RETIRED: usize = 4;
/// Through Svix's API, which refuses a further rotation and never drops a secret.
pub const MAX_IN_GRACE: usize = 10;

/// HMAC-SHA256 of `parts`, end to end.
pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    Algorithm::Sha256.mac(key, parts).try_into().expect("is 32 bytes")
}

/// The part of a subscription that is stored encrypted.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    #[serde(deserialize_with = "as_stored")]
    pub secret: Secret,
    /// Secrets that were rotated out, newest first, each with the end of its grace.
    #[serde(deserialize_with = "as_stored")]
    pub retired: Vec<(Secret, Time)>,
    #[serde(deserialize_with = "as_stored")]
    pub headers: CustomHeaders,
}

/// A secret that was rotated out, as an export shows it and an import takes it.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OldSecret {
    #[serde(deserialize_with = "as_stored")]
    pub secret: Secret,
    /// The end of its grace.
    pub until: Rfc3339,
}

impl Credentials {
    fn in_grace(&self, now: Time) -> impl Iterator<Item = &(Secret, Time)> {
        self.retired.iter().filter(move |(_, until)| now < *until)
    }

    /// Those that still sign, newest first.
    pub fn old_secrets(&self, now: Time) -> Vec<OldSecret> {
        self.in_grace(now).map(|(secret, until)| OldSecret { secret: secret.clone(), until: Rfc3339(*until) }).collect()
    }

    /// Goes on with a rotation that began elsewhere.
    pub fn adopt(&mut self, old: Vec<OldSecret>, now: Time) -> Result<(), InvalidField> {
        if old.len() > MAX_IN_GRACE
            || !old.iter().all(|one| TEXT_LENGTHS.contains(&one.secret.expose().chars().count()))
        {
            return Err(InvalidField::new("oldSecrets", "may list up to 10 secrets, each of 8 to 256 characters"));
        }
        self.retired = old.into_iter().map(|one| (one.secret, one.until.0.min(now + LONGEST_GRACE))).collect();
        Ok(())
    }

    /// A repeated rotation keeps the earlier graces, but none outlasts `grace_until`.
    pub fn rotate(&mut self, secret: Secret, grace_until: Time, now: Time) {
        let old = std::mem::replace(&mut self.secret, secret);
        self.retired.insert(0, (old, grace_until));
        self.retired.iter_mut().for_each(|(_, until)| *until = grace_until.min(*until));
        self.retired.retain(|(old, until)| now < *until && old.expose() != self.secret.expose());
        self.retired.truncate(MAX_RETIRED);
    }

    /// A rotation that leaves the earlier graces as they are. False, with nothing done, if too many would sign.
    pub fn rotate_beside(&mut self, secret: Secret, grace_until: Time, now: Time) -> bool {
        let mut retired = [vec![(self.secret.clone(), grace_until)], self.retired.clone()].concat();
        retired.retain(|(old, until)| now < *until && old.expose() != secret.expose());
        let has_room = retired.len() <= MAX_IN_GRACE;
        if has_room {
            (self.secret, self.retired) = (secret, retired);
        }
        has_room
    }

    /// Those that sign at `now`, newest first.
    pub(crate) fn live_secrets(&self, now: Time) -> impl Iterator<Item = &Secret> {
        std::iter::once(&self.secret).chain(self.in_grace(now).map(|(secret, _)| secret))
    }

    /// The six headers that identify and sign an attempt made at `unix_seconds`, in the format `envelope`.
    pub fn sign(
        &self,
        brand: &Brand,
        id: &EventId,
        body: &[u8],
        unix_seconds: u64,
        now: Time,
    ) -> [(String, String); 6] {
        let time = unix_seconds.to_string();
        let mut branded = format!("t={time}");
        for secret in self.live_secrets(now) {
            branded += ",v1=";
            branded += &hex::encode(hmac_sha256(secret.expose().as_bytes(), &[time.as_bytes(), b".", body]));
        }
        let [first, second, third] = self.standard_headers(id, body, &time, now);
        let [id_header, time_header, signature_header] = brand.header_names();
        [first, second, third, (id_header, id.to_string()), (time_header, time), (signature_header, branded)]
    }

    /// Those of Standard Webhooks.
    pub(crate) fn standard_headers(&self, id: &EventId, body: &[u8], time: &str, now: Time) -> [(String, String); 3] {
        let content = [id.as_str().as_bytes(), b".", time.as_bytes(), b".", body];
        let signatures: Vec<String> =
            self.live_secrets(now).map(|secret| secret.standard_signature(&content)).collect();
        [
            ("webhook-id".into(), id.to_string()),
            ("webhook-timestamp".into(), time.into()),
            ("webhook-signature".into(), signatures.join(" ")),
        ]
    }
}
