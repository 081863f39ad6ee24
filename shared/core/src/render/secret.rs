//! Signing secrets. A secret's text shows its kind, and so how it signs.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::render::format::Format;
use crate::value::invalid::{Invalid, InvalidField};
use crate::value::signature::{Algorithm, BASE64};
use crate::value::stored::Unchecked;
use crate::value::time::Time;

const SEED_BYTES: usize = 32;
/// The longest HMAC key that Standard Webhooks allows.
const MAX_STANDARD_KEY_BYTES: usize = 64;
/// The lengths that an HMAC key may have. Svix allows longer keys than Standard Webhooks does.
const HMAC_KEY_BYTES: RangeInclusive<usize> = 24..=75;
/// How many characters a secret of plain text may have.
pub(crate) const TEXT_LENGTHS: RangeInclusive<usize> = 8..=256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum KeyType {
    /// `whsec_` and the base64 of 24 to 64 bytes, or of up to 75 where this type is named.
    Hmac,
    /// `whsk_` and the base64 of a seed, with or without its public key after it.
    Ed25519,
    /// Any other text, as another system made it.
    Text,
}

impl KeyType {
    /// The type that has to be named for a subscription to take `secret`, if its text alone is not enough.
    pub fn needed_for(secret: &str) -> Option<Self> {
        secret.parse().is_ok_and(|secret: Secret| secret.overlong_key_bytes().is_some()).then_some(Self::Hmac)
    }
}

/// A signing secret. Parsing accepts only [`KeyType::Hmac`] and [`KeyType::Ed25519`]. A secret of plain text comes in
/// through `SecretChoice`.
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

    /// The public key, as `whpk_` and base64. `None` unless this is an ed25519 secret.
    pub fn public_key(&self) -> Option<String> {
        Some(format!("whpk_{}", BASE64.encode(self.key_pair()?.public_key())))
    }

    /// The length of the HMAC key, if the key is longer than Standard Webhooks allows.
    fn overlong_key_bytes(&self) -> Option<usize> {
        self.decode_after("whsec_").map(|key| key.len()).filter(|bytes| *bytes > MAX_STANDARD_KEY_BYTES)
    }

    /// Signs `parts`, concatenated, and returns one entry of the header `webhook-signature`.
    pub(crate) fn standard_signature(&self, parts: &[&[u8]]) -> String {
        if let Some(pair) = self.key_pair() {
            return format!("v1a,{}", BASE64.encode(pair.sign(&parts.concat())));
        }
        let key = self.decode_after("whsec_").filter(|key| HMAC_KEY_BYTES.contains(&key.len()));
        let key = key.as_deref().unwrap_or(self.expose().as_bytes());
        format!("v1,{}", BASE64.encode(Algorithm::Sha256.mac(key, parts)))
    }

    /// Decodes the base64 that follows `prefix`. `None` if the secret does not have that form.
    fn decode_after(&self, prefix: &str) -> Option<Vec<u8>> {
        BASE64.decode(self.expose().strip_prefix(prefix)?).ok()
    }

    fn key_pair(&self) -> Option<Ed25519KeyPair> {
        match self.decode_after("whsk_")?.split_at_checked(SEED_BYTES)? {
            (seed, []) => Ed25519KeyPair::from_seed_unchecked(seed).ok(),
            (seed, public) => Ed25519KeyPair::from_seed_and_public_key(seed, public).ok(),
        }
    }

    /// The ed25519 secret whose seed is this secret's key. Panics unless this secret came from
    /// [`from_random`](Self::from_random).
    fn to_ed25519(&self) -> Self {
        let seed = self.decode_after("whsec_").expect("was made from random bytes");
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
        Self(format!("whsk_{}", BASE64.encode([&seed, pair.public_key().as_ref()].concat())).into())
    }
}

impl FromStr for Secret {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let secret = Self(text.trim().into());
        if secret.expose().starts_with("whsk_") {
            let rule = "is no ed25519 key; send whsk_ and the base64 of a 32-byte seed followed by its own public key";
            return Invalid::unless(secret.key_pair().is_some(), rule).map(|()| secret);
        }
        let fault = match secret.decode_after("whsec_").map(|key| key.len()) {
            Some(length) if HMAC_KEY_BYTES.contains(&length) => return Ok(secret),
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
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("whsec_…")
    }
}

/// What a caller asks for as a subscription's secret. The format decides whether the choice is allowed.
#[derive(Clone, Copy)]
pub(crate) struct SecretChoice<'a> {
    pub text: Option<&'a SecretString>,
    pub key_type: Option<KeyType>,
}

impl SecretChoice<'_> {
    /// Checks and returns the secret that the caller brought, if any.
    pub(crate) fn given(self, format: &Format) -> Result<Option<Secret>, InvalidField> {
        let Some(text) = self.text.map(ExposeSecret::expose_secret) else { return Ok(None) };
        let allows_long_key = self.key_type.is_some() || format.signature.is_some();
        let allows_plain_text = self.key_type.map_or(format.signature.is_some(), |kind| kind == KeyType::Text);

        let secret = match text.parse::<Secret>() {
            Ok(secret) => match secret.overlong_key_bytes() {
                Some(bytes) if !allows_long_key => {
                    let why = format!("holds {bytes} bytes; send 24 to 64, or up to 75 with the keyType hmac");
                    return Err(InvalidField::new("secret", why));
                }
                _ => secret,
            },
            Err(_) if allows_plain_text => {
                if !TEXT_LENGTHS.contains(&text.chars().count()) {
                    return Err(InvalidField::new("secret", "must be 8 to 256 characters, or left out to get one"));
                }
                Secret(text.into())
            }
            Err(why) if self.key_type.is_some() => return Err(InvalidField::new("secret", why.0)),
            Err(why) => {
                return Err(InvalidField::new(
                    "secret",
                    format!("{why}. Plain text needs a format with a `signature`"),
                ));
            }
        };

        if self.key_type.is_some_and(|kind| (kind == KeyType::Ed25519) != secret.key_pair().is_some()) {
            return Err(InvalidField::new("keyType", "does not fit the secret; send only one of the two"));
        }
        Ok(Some(secret))
    }

    /// The given secret, or else a secret of the chosen key type that is made from `random`.
    pub(crate) fn or_random(self, random: &Secret, format: &Format) -> Result<Secret, InvalidField> {
        let generated = || if self.key_type == Some(KeyType::Ed25519) { random.to_ed25519() } else { random.clone() };
        Ok(self.given(format)?.unwrap_or_else(generated))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(text: &str, key_type: Option<KeyType>, format: &str) -> Result<String, &'static str> {
        let choice = SecretChoice { text: Some(&text.into()), key_type };
        choice.given(&format.parse().unwrap()).map(|secret| secret.unwrap().expose().into()).map_err(|why| why.field)
    }

    #[test]
    fn plain_text_needs_a_signature_or_its_key_type_and_is_kept_as_it_is() {
        let signed = r#"{"signature": "github"}"#;
        assert_eq!(chosen(" hunter2é\n", None, signed), Ok(" hunter2é\n".into()));
        assert_eq!(chosen("hunter22", Some(KeyType::Text), "bare"), Ok("hunter22".into()));
        for (text, key_type, format) in [
            ("hunter22", None, "bare"),
            ("hunter2", None, signed),
            (&"é".repeat(257), None, signed),
            ("hunter22", Some(KeyType::Ed25519), signed),
        ] {
            assert_eq!(chosen(text, key_type, format), Err("secret"), "{text}");
        }
        assert_eq!(chosen(Secret::from_random([1; 32]).expose(), Some(KeyType::Ed25519), "bare"), Err("keyType"));
    }

    /// The second test of RFC 8032, section 7.1.
    #[test]
    fn an_ed25519_secret_gives_the_published_key_and_signature() {
        let seed = hex::decode("4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb").unwrap();
        let whole = Secret::from_random(seed.clone().try_into().unwrap()).to_ed25519();
        let decoded = |text: &str, prefix| hex::encode(BASE64.decode(text.strip_prefix(prefix).unwrap()).unwrap());
        for text in [whole.expose(), &format!("whsk_{}", BASE64.encode(&seed))] {
            let secret: Secret = text.parse().unwrap();
            assert!(decoded(&secret.public_key().unwrap(), "whpk_").starts_with("3d4017c3e843895a"));
            assert!(decoded(&secret.standard_signature(&[b"r"]), "v1a,").starts_with("92a009a9f0d4cab8"));
        }
        assert!(format!("whsk_{}", BASE64.encode([&seed[..], &[7; 32]].concat())).parse::<Secret>().is_err());
    }
}
