//! An HMAC signature as data. One description serves for signing a request and for verifying one.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use serde::{Deserialize, Deserializer, Serialize, de};
use subtle::ConstantTimeEq;

use crate::checked_text;
use crate::value::invalid::Invalid;
use crate::value::name_or_fields::NameOrFields;
use crate::value::stored::Unchecked;
use crate::value::template::Template;

pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// What parts the fields of a header, as in `t=1,v1=a,v1=b` or `ts=1;h1=a`.
const SEPARATORS: [char; 3] = [',', ';', ' '];

checked_text!(
    HeaderName,
    |text| text.len() <= 128 && http::HeaderName::try_from(text).is_ok(),
    "must be a header's name, such as X-Signature, without a colon or a space"
);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Algorithm {
    #[default]
    Sha256,
    Sha1,
    Sha512,
}

impl Algorithm {
    /// The HMAC of `parts`, end to end.
    pub(crate) fn mac(self, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        fn mac<H: EagerHash>(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
            let mut mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
            parts.iter().for_each(|part| mac.update(part));
            mac.finalize().into_bytes().to_vec()
        }
        match self {
            Self::Sha256 => mac::<sha2::Sha256>(key, parts),
            Self::Sha1 => mac::<sha1::Sha1>(key, parts),
            Self::Sha512 => mac::<sha2::Sha512>(key, parts),
        }
    }

    fn bytes(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha1 => 20,
            Self::Sha512 => 64,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Encoding {
    #[default]
    Hex,
    Base64,
}

/// The forms that have a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NamedSignature {
    Github,
    Shopify,
    Slack,
    Stripe,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, remote = "Self")]
pub struct Signature {
    pub header: HeaderName,
    #[serde(default = "just_the_signature")]
    pub(crate) value: String,
    #[serde(default = "just_the_body")]
    pub(crate) content: String,
    #[serde(default)]
    pub(crate) algorithm: Algorithm,
    #[serde(default)]
    pub(crate) encoding: Encoding,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timestamp_header: Option<HeaderName>,
}

fn just_the_signature() -> String {
    "{signature}".into()
}

fn just_the_body() -> String {
    "{body}".into()
}

/// What the slots of a signature's `content` stand for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Content<'a> {
    pub body: &'a [u8],
    pub timestamp: &'a str,
    pub id: &'a str,
    pub url: &'a str,
}

/// What a signature's header holds. During a rotation it has several signatures.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Offered<'a> {
    pub timestamps: Vec<&'a str>,
    pub signatures: Vec<Vec<u8>>,
}

impl Offered<'_> {
    /// Compares in constant time.
    pub(crate) fn has(&self, mac: &[u8]) -> bool {
        self.signatures.iter().any(|offered| offered.ct_eq(mac).into())
    }
}

impl From<NamedSignature> for Signature {
    fn from(name: NamedSignature) -> Self {
        match name {
            NamedSignature::Github => Self::of("X-Hub-Signature-256", "sha256={signature}", "{body}"),
            NamedSignature::Shopify => {
                Self { encoding: Encoding::Base64, ..Self::of("X-Shopify-Hmac-Sha256", "{signature}", "{body}") }
            }
            NamedSignature::Slack => Self::of("X-Slack-Signature", "v0={signature}", "v0:{timestamp}:{body}")
                .timed_by("X-Slack-Request-Timestamp"),
            NamedSignature::Stripe => {
                Self::of("Stripe-Signature", "t={timestamp},v1={signature}", "{timestamp}.{body}")
            }
        }
    }
}

impl Signature {
    /// SHA-256, in hex.
    pub(crate) fn of(header: &str, value: &str, content: &str) -> Self {
        let (algorithm, encoding, timestamp_header) = Default::default();
        Self {
            header: HeaderName(header.into()),
            value: value.into(),
            content: content.into(),
            algorithm,
            encoding,
            timestamp_header,
        }
    }

    pub(crate) fn timed_by(self, header: &str) -> Self {
        Self { timestamp_header: Some(HeaderName(header.into())), ..self }
    }

    /// Whether `slot`, such as `timestamp`, is part of what is signed.
    pub(crate) fn signs(&self, slot: &str) -> bool {
        Template(&self.content).holds(slot)
    }

    pub(crate) fn mac(&self, key: &[u8], content: &Content<'_>) -> Vec<u8> {
        let parts = Template(&self.content).fill(|slot| match slot {
            "timestamp" => content.timestamp.as_bytes(),
            "id" => content.id.as_bytes(),
            "url" => content.url.as_bytes(),
            _ => content.body,
        });
        self.algorithm.mac(key, &parts)
    }

    /// The signature as it stands in the header.
    pub(crate) fn text(&self, key: &[u8], content: &Content<'_>) -> String {
        match self.encoding {
            Encoding::Hex => hex::encode(self.mac(key, content)),
            Encoding::Base64 => BASE64.encode(self.mac(key, content)),
        }
    }

    /// The headers that sign a request.
    pub(crate) fn sign(&self, key: &[u8], content: &Content<'_>) -> Vec<(String, String)> {
        self.sign_with_each(&[key], content)
    }

    /// The same during a rotation, with the newest key first. A form that has room for only one signature
    /// takes the oldest key, since that is the one which the endpoint is sure to have.
    pub(crate) fn sign_with_each(&self, keys: &[&[u8]], content: &Content<'_>) -> Vec<(String, String)> {
        let filled = |field: &str, key: &[u8]| field.replace("{signature}", &self.text(key, content));
        let value = match self.repeatable_field() {
            Some((field, separator)) => {
                let fields: Vec<String> = keys.iter().map(|key| filled(field, key)).collect();
                self.value.replacen(field, &fields.join(separator), 1)
            }
            None => filled(&self.value, keys.last().expect("there is a key")),
        };
        let timestamp = self.timestamp_header.iter().map(|name| (name.to_string(), content.timestamp.to_owned()));
        timestamp.chain([(self.header.to_string(), value.replace("{timestamp}", content.timestamp))]).collect()
    }

    /// The header's value as `key` alone would have signed it, if the `found` one is not that.
    /// Other keys' signatures may stand beside it, as during a rotation.
    pub(crate) fn unless_written_as(&self, found: &str, key: &[u8], content: &Content<'_>) -> Option<String> {
        let (_, ours) = self.sign(key, content).pop().expect("has its header");
        let is_same = self.repeatable_field().map_or(found == ours, |(field, separator)| {
            let (name, own) =
                (field.replace("{signature}", ""), field.replace("{signature}", &self.text(key, content)));
            found.split(separator).filter(|field| !field.starts_with(&name) || *field == own).eq(ours.split(separator))
        });
        (!is_same).then_some(ours)
    }

    /// In a list of `name=value` fields such as Stripe's: the signature's field, and what parts it from the next.
    pub(crate) fn repeatable_field(&self) -> Option<(&str, &'static str)> {
        let separator = [", ", "; ", ",", ";"].into_iter().find(|separator| self.value.contains(separator))?;
        let is_named = |field: &str| field.contains('=') && !field.contains(' ');
        let is_signatures = |field: &&str| field.ends_with("={signature}") && !field.contains("{timestamp}");
        let mut fields = self.value.split(separator);
        Some((fields.clone().all(is_named).then(|| fields.find(is_signatures))??, separator))
    }

    /// Reads the header's value field by field. So fields may repeat, come in any order, or be unknown.
    pub(crate) fn read<'a>(&self, value: &'a str) -> Offered<'a> {
        let (mut offered, mut is_whole) = (Offered::default(), true);
        for form in self.value.split(SEPARATORS).filter(|form| !form.is_empty()) {
            let fields: Vec<_> =
                value.split(SEPARATORS).filter_map(|field| Template(form).read(field, "timestamp")).collect();
            is_whole &= !fields.is_empty();
            for (slot, text) in fields.into_iter().flatten() {
                match (slot, self.encoding) {
                    ("timestamp", _) => offered.timestamps.push(text),
                    (_, Encoding::Hex) => offered.signatures.extend(hex::decode(text).ok()),
                    (_, Encoding::Base64) => offered.signatures.extend(BASE64.decode(text).ok()),
                }
            }
        }
        offered.signatures.retain(|signature| is_whole && signature.len() == self.algorithm.bytes());
        offered
    }

    pub(crate) fn has_timestamp_in_value(&self) -> bool {
        Template(&self.value).holds("timestamp")
    }

    fn check(&self) -> Result<(), Invalid> {
        let (value, in_field) = (Template(&self.value), |field| move |why| Invalid(format!("`{field}` {why}")));
        value.check("signature", &["timestamp"]).map_err(in_field("value"))?;
        Template(&self.content).check("body", &["timestamp", "id", "url"]).map_err(in_field("content"))?;
        let is_printable = self.value.bytes().all(|b| b == b' ' || b.is_ascii_graphic());
        Invalid::unless(is_printable, "`value` must be printable ASCII, since it is a header's value")?;
        Invalid::unless(value.is_readable(), "`value` needs some text between {timestamp} and {signature}")?;
        Invalid::unless(
            !self.signs("timestamp") || self.has_timestamp_in_value() || self.timestamp_header.is_some(),
            "`content` holds {timestamp}, so set `timestampHeader`, or put {timestamp} into `value`",
        )?;
        let is_apart = |name: &HeaderName| !name.0.eq_ignore_ascii_case(&self.header.0);
        Invalid::unless(
            self.timestamp_header.iter().all(is_apart),
            "`timestampHeader` is `header`; leave it out, and put {timestamp} into `value`",
        )
    }
}

impl Serialize for Signature {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut names =
            [NamedSignature::Github, NamedSignature::Shopify, NamedSignature::Slack, NamedSignature::Stripe]
                .into_iter();
        match names.find(|name| Self::from(*name) == *self) {
            Some(name) => name.serialize(to),
            None => Self::serialize(self, to),
        }
    }
}

impl<'de> Deserialize<'de> for Signature {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let signature = Self::unchecked(NameOrFields::read(from, r#"a vendor's name, or {"header": NAME, ...}"#)?);
        signature.check().map(|()| signature).map_err(de::Error::custom)
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct UncheckedFields(#[serde(with = "Signature")] Signature);

impl Unchecked for Signature {
    type Raw = NameOrFields<NamedSignature, UncheckedFields>;

    fn unchecked(raw: Self::Raw) -> Self {
        match raw {
            NameOrFields::Name(name) => name.into(),
            NameOrFields::Fields(fields) => fields.0,
        }
    }
}

#[cfg(test)]
mod tests;
