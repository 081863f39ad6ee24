//! Checks a request against a format, as its endpoint would.
//!
//! It is stricter than the receiving side. A request passes only if Surehook would have written its
//! signature the same way, so one that an old sender made proves a format.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use serde::Deserialize;
use serde::de::IgnoredAny;
use subtle::ConstantTimeEq;

use crate::inbound::request::InboundRequest;
use crate::inbound::verifying::{LEAST_MILLISECONDS, Rejection, TOLERANCE_SECONDS};
use crate::render::format::{Format, FormatPreset};
use crate::render::secret::Secret;
use crate::value::ids::{EventId, EventType};
use crate::value::invalid::Invalid;
use crate::value::signature::{BASE64, Content, Signature};
use crate::value::stored::Unchecked;

pub struct FormatCheck {
    format: Format,
    key: CheckingKey,
}

enum CheckingKey {
    Secret(Secret),
    Public(Vec<u8>),
}

#[derive(Deserialize)]
struct Envelope {
    id: String,
    #[serde(rename = "data")]
    _data: IgnoredAny,
}

impl FormatCheck {
    /// `key` is any secret that a subscription can have, or the `whpk_` key of one.
    pub fn new(format: Format, key: &str) -> Result<Self, Invalid> {
        let key = match (key.trim().strip_prefix("whpk_"), key.parse()) {
            (Some(public), _) => {
                let bytes = BASE64.decode(public).ok().filter(|bytes| bytes.len() == 32);
                CheckingKey::Public(
                    bytes.ok_or_else(|| Invalid::new("is not the base64 of 32 bytes after whpk_; paste it again"))?,
                )
            }
            (None, Err(why)) if key.trim().starts_with("whsk_") => return Err(why),
            (None, secret) => CheckingKey::Secret(secret.unwrap_or_else(|_| Secret::unchecked(key.into()))),
        };
        Ok(Self { format, key })
    }

    /// A public key can check only the Standard Webhooks headers.
    fn own_signature(&self) -> Option<(&Signature, &Secret)> {
        let CheckingKey::Secret(secret) = &self.key else { return None };
        Some((self.format.signature.as_ref()?, secret))
    }

    pub fn signs_url(&self) -> bool {
        self.own_signature().is_some_and(|(signature, _)| signature.signs("url"))
    }

    pub fn check(&self, request: &InboundRequest<'_>, unix_seconds: u64) -> Result<(), Rejection> {
        let timestamp = match self.own_signature() {
            Some((signature, secret)) => self.check_own(signature, secret, request)?,
            None => Some(self.check_standard(request)?),
        };
        self.check_the_rest(request)?;
        let Some(timestamp) = timestamp else { return Ok(()) };
        match timestamp.parse::<u64>().ok().filter(|seconds| *seconds < LEAST_MILLISECONDS) {
            None => {
                Err(Rejection::Unlike("its timestamp is not Unix seconds, which is all that a format can send".into()))
            }
            Some(sent) if sent.abs_diff(unix_seconds) > TOLERANCE_SECONDS => {
                Err(Rejection::Stale(sent.abs_diff(unix_seconds)))
            }
            Some(_) => Ok(()),
        }
    }

    /// Gives the timestamp, if the signature has one.
    fn check_own<'r>(
        &self,
        signature: &Signature,
        secret: &Secret,
        request: &InboundRequest<'r>,
    ) -> Result<Option<&'r str>, Rejection> {
        let (name, key) = (signature.header.as_str(), secret.expose().as_bytes());
        let value = header(request, name)?;
        let offered = signature.read(value);
        if offered.signatures.is_empty() {
            return Err(Rejection::OtherForm(name.to_lowercase()));
        }
        let in_header = signature.timestamp_header.as_ref().map(|name| header(request, name.as_str())).transpose()?;
        let timestamp = offered.timestamps.first().copied().or(in_header);
        let id = if signature.signs("id") { self.id_of(request)? } else { String::new() };
        let content =
            Content { body: request.body, timestamp: timestamp.unwrap_or_default(), id: &id, url: request.url };
        if !offered.has(&signature.mac(key, &content)) {
            return Err(Rejection::Mismatch);
        }
        if let Some(ours) = signature.unless_written_as(value, key, &content) {
            return Err(Rejection::Unlike(format!("it would write {name} as `{ours}`, and not as `{value}`")));
        }
        Ok(timestamp)
    }

    fn id_of(&self, request: &InboundRequest<'_>) -> Result<String, Rejection> {
        let Some(name) = &self.format.id_header else {
            let in_body =
                |missing| serde_json::from_slice(request.body).map(|Envelope { id, .. }| id).map_err(|_| missing);
            return self.standard_header(request, "id").map(String::from).or_else(in_body);
        };
        header(request, name.as_str()).map(String::from)
    }

    fn standard_header<'r>(&self, request: &InboundRequest<'r>, part: &str) -> Result<&'r str, Rejection> {
        let prefix = if self.format.preset == FormatPreset::Svix { "svix" } else { "webhook" };
        header(request, &format!("{prefix}-{part}"))
    }

    /// Gives the timestamp.
    fn check_standard<'r>(&self, request: &InboundRequest<'r>) -> Result<&'r str, Rejection> {
        let (id, timestamp) = (self.standard_header(request, "id")?, self.standard_header(request, "timestamp")?);
        let content = [id.as_bytes(), b".", timestamp.as_bytes(), b".", request.body].concat();
        let holds = |entry: &str| match &self.key {
            CheckingKey::Secret(secret) => {
                secret.standard_signature(&[&content]).as_bytes().ct_eq(entry.as_bytes()).into()
            }
            CheckingKey::Public(key) => (entry.strip_prefix("v1a,").and_then(|text| BASE64.decode(text).ok()))
                .is_some_and(|bytes| UnparsedPublicKey::new(&ED25519, key).verify(&content, &bytes).is_ok()),
        };
        self.standard_header(request, "signature")?
            .split(' ')
            .any(holds)
            .then_some(timestamp)
            .ok_or(Rejection::Mismatch)
    }

    fn check_the_rest(&self, request: &InboundRequest<'_>) -> Result<(), Rejection> {
        let Format { preset, id_header, type_header, user_agent, .. } = &self.format;
        let unlike = |why: String| Err(Rejection::Unlike(why));
        if *preset == FormatPreset::Envelope && serde_json::from_slice::<Envelope>(request.body).is_err() {
            return unlike(r#"its body is not in the envelope; set "preset": "bare""#.into());
        }
        let is_id: fn(&str) -> Result<(), Invalid> = |text| text.parse::<EventId>().map(drop);
        let is_type: fn(&str) -> Result<(), Invalid> = |text| text.parse::<EventType>().map(drop);
        for (name, check) in id_header.iter().zip([is_id]).chain(type_header.iter().zip([is_type])) {
            match header(request, name.as_str()).map(check) {
                Err(_) => return unlike(format!("it has no header {name}")),
                Ok(Err(why)) => return unlike(format!("{name} {why}")),
                Ok(Ok(())) => {}
            }
        }
        match (user_agent, header(request, "user-agent")) {
            (Some(ours), Ok(theirs)) if ours.as_str() != theirs => unlike(format!("its User-Agent is {theirs}")),
            _ => Ok(()),
        }
    }
}

fn header<'r>(request: &InboundRequest<'r>, name: &str) -> Result<&'r str, Rejection> {
    let value = request.headers.get(name).and_then(|value| value.to_str().ok());
    value.ok_or_else(|| Rejection::MissingHeader(name.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::signature::Algorithm;

    #[test]
    fn a_right_signature_that_surehook_would_write_otherwise_proves_nothing() {
        let check = |preset: &str, timestamp: &str, write: fn(Vec<u8>) -> String| {
            let signature = r#"{"header": "S", "value": "{timestamp}:{signature}", "content": "{timestamp}{body}"}"#;
            let format = format!(r#"{{"preset": "{preset}", "signature": {signature}}}"#).parse().unwrap();
            let value =
                format!("{timestamp}:{}", write(Algorithm::Sha256.mac(b" key ", &[timestamp.as_bytes(), b"{}"])));
            let headers = [("s".parse().unwrap(), value.parse().unwrap())].into_iter().collect();
            let checked = FormatCheck::new(format, " key ")
                .unwrap()
                .check(&InboundRequest { headers: &headers, body: b"{}", url: "" }, 1_700_000_000);
            checked.err().map(|why| why.to_string()).unwrap_or_default()
        };
        assert_eq!(check("bare", "1700000300", hex::encode), "");
        assert!(check("bare", "1700000301", hex::encode).contains("301 s off"));
        assert!(check("bare", "1700000000000", hex::encode).contains("not Unix seconds"));
        assert!(check("bare", "1700000000", hex::encode_upper).contains("it would write S as"));
        assert!(check("bare", "1700000000", |mac| hex::encode(mac) + ";kid=7").contains("it would write S as"));
        assert!(check("envelope", "1700000000", hex::encode).contains("not in the envelope"));
    }
}
