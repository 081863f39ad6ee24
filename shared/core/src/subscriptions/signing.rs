//! Signing secrets, and the signature headers of an attempt.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::Invalid;
pub use crate::brand::Brand;
use crate::headers::CustomHeaders;
use crate::ids::EventId;
use crate::signature::{Algorithm, BASE64};
use crate::stored::{Unchecked, as_stored};
use crate::time::Time;

/// HMAC-SHA256 of `parts`, end to end.
pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    Algorithm::Sha256.mac(key, parts).try_into().expect("is 32 bytes")
}

/// `whsec_` and the base64 of 24 to 64 bytes.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Secret(SecretString);

impl Secret {
    pub fn from_random(bytes: [u8; 32]) -> Self {
        Self(format!("whsec_{}", BASE64.encode(bytes)).into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    fn key(&self) -> Option<Vec<u8>> {
        BASE64.decode(self.expose().strip_prefix("whsec_")?).ok()
    }
}

impl FromStr for Secret {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let secret = Self(text.trim().into());
        let fault = match secret.key().map(|key| key.len()) {
            Some(24..=64) => return Ok(secret),
            Some(length) => format!("holds {length} bytes"),
            None if secret.expose().starts_with("whsec_") => "is not base64 after whsec_".into(),
            None => "does not start with whsec_".into(),
        };
        Err(Invalid(format!("{fault}; send whsec_ and the base64 of 24 to 64 bytes, or leave it out to get one")))
    }
}

impl TryFrom<String> for Secret {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl Unchecked for Secret {
    type Raw = String;

    fn unchecked(raw: Self::Raw) -> Self {
        Self(raw.into())
    }
}

impl Unchecked for (Secret, Time) {
    type Raw = (String, Time);

    fn unchecked(raw: Self::Raw) -> Self {
        (Secret::unchecked(raw.0), raw.1)
    }
}

impl Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.expose())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("whsec_…")
    }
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

impl Credentials {
    /// A repeated rotation keeps the earlier graces, but none outlasts `grace_until`.
    pub fn rotate(&mut self, secret: Secret, grace_until: Time, now: Time) {
        let old = std::mem::replace(&mut self.secret, secret);
        self.retired.insert(0, (old, grace_until));
        self.retired.iter_mut().for_each(|(_, until)| *until = grace_until.min(*until));
        self.retired.retain(|(old, until)| now < *until && old.expose() != self.secret.expose());
        self.retired.truncate(4);
    }

    /// When the last of the old secrets stops signing, if one still signs.
    pub fn old_secret_until(&self, now: Time) -> Option<Time> {
        self.retired.iter().map(|(_, until)| *until).filter(|until| now < *until).max()
    }

    /// The six headers that identify and sign an attempt made at `unix_seconds`.
    pub fn sign(
        &self,
        brand: &Brand,
        id: &EventId,
        body: &[u8],
        unix_seconds: u64,
        now: Time,
    ) -> [(String, String); 6] {
        let time = unix_seconds.to_string();
        let in_grace = self.retired.iter().filter(|(_, until)| now < *until).map(|(secret, _)| secret);
        let (mut standard, mut branded) = (Vec::new(), vec![format!("t={time}")]);
        for secret in std::iter::once(&self.secret).chain(in_grace) {
            let key = secret.key().expect("checked to be base64");
            let mac = hmac_sha256(&key, &[id.as_str().as_bytes(), b".", time.as_bytes(), b".", body]);
            standard.push(format!("v1,{}", BASE64.encode(mac)));
            let mac = hmac_sha256(secret.expose().as_bytes(), &[time.as_bytes(), b".", body]);
            branded.push(format!("v1={}", hex::encode(mac)));
        }
        let [id_header, time_header, signature_header] = brand.header_names();
        [
            ("webhook-id".into(), id.to_string()),
            ("webhook-timestamp".into(), time.clone()),
            ("webhook-signature".into(), standard.join(" ")),
            (id_header, id.to_string()),
            (time_header, time),
            (signature_header, branded.join(",")),
        ]
    }
}
