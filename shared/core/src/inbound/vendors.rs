//! What a vendor's webhooks look like: their signature, and where their id and their event's name are.

use serde::Deserialize;

use crate::value::brand::Brand;
use crate::value::signature::{Encoding, NamedSignature, Signature};

/// How a source signs its webhooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Scheme {
    /// Standard Webhooks, under its own header names or Svix's.
    Standard,
    /// Surehook's own signature, in the headers that are named after a brand.
    Branded,
    Stripe,
    Github,
    Shopify,
    Slack,
    /// Any other vendor, whose signature the source's settings describe.
    Hmac,
}

/// A vendor's check of the URL, which has to be answered and is not an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Challenge {
    Slack,
    Zoom,
}

/// Where a request may hold a value.
#[derive(Debug, Clone)]
pub(crate) enum ValuePlace {
    Header(String),
    /// A JSON Pointer into the body.
    Body(String),
    /// A field of a form.
    Field(&'static str),
    /// A JSON Pointer into a form's field `payload`.
    Payload(&'static str),
}

/// What one vendor's webhooks look like.
pub(crate) struct Vendor {
    pub signature: Signature,
    /// Where the event's id may be. The first place that holds a value counts.
    pub id: Vec<ValuePlace>,
    /// Where the event's type may be. The first place that holds a value counts.
    pub kind: Vec<ValuePlace>,
    /// An unsigned header that repeats the id, and must not contradict it.
    pub id_copy_header: Option<String>,
    /// The headers that are passed on to the consumer, in lower case.
    pub passed_headers: Vec<String>,
    /// The usual prefix of the vendor's header names, and another prefix that may stand in its place.
    pub other_prefix: Option<(&'static str, &'static str)>,
    pub challenge: Option<Challenge>,
}

impl Vendor {
    pub(crate) fn new(signature: impl Into<Signature>, id: Vec<ValuePlace>, kind: Vec<ValuePlace>) -> Self {
        Self {
            signature: signature.into(),
            id,
            kind,
            id_copy_header: None,
            passed_headers: Vec::new(),
            other_prefix: None,
            challenge: None,
        }
    }

    /// The vendor of a built-in scheme. `None` for [`Scheme::Hmac`].
    pub(crate) fn built_in(scheme: Scheme, brand: &Brand) -> Option<Self> {
        Some(match scheme {
            Scheme::Standard => {
                let form = Signature::new("webhook-signature", "v1,{signature}", "{id}.{timestamp}.{body}");
                let signature =
                    Signature { encoding: Encoding::Base64, ..form.with_timestamp_header("webhook-timestamp") };
                Self {
                    other_prefix: Some(("webhook-", "svix-")),
                    ..Self::new(signature, header("webhook-id"), body("/type"))
                }
            }
            Scheme::Branded => {
                let [id_header, _, signature_header] = brand.header_names();
                let signature = Signature {
                    header: signature_header.parse().expect("a brand fits"),
                    ..NamedSignature::Stripe.into()
                };
                Self { id_copy_header: Some(id_header), ..Self::new(signature, body("/id"), body("/type")) }
            }
            Scheme::Stripe => Self::new(NamedSignature::Stripe, body("/id"), body("/type")),
            Scheme::Github => Self {
                passed_headers: prefixed(
                    "x-github-",
                    &["event", "hook-id", "hook-installation-target-type", "hook-installation-target-id"],
                ),
                ..Self::new(NamedSignature::Github, header("x-github-delivery"), header("x-github-event"))
            },
            Scheme::Shopify => Self {
                passed_headers: prefixed(
                    "x-shopify-",
                    &["topic", "sub-topic", "action", "shop-domain", "api-version", "event-id", "triggered-at"],
                ),
                other_prefix: Some(("x-shopify-", "shopify-")),
                ..Self::new(NamedSignature::Shopify, header("x-shopify-webhook-id"), header("x-shopify-topic"))
            },
            Scheme::Slack => {
                let kind = [
                    body("/event/type"),
                    body("/type"),
                    vec![ValuePlace::Field("command"), ValuePlace::Payload("/type")],
                ];
                Self {
                    challenge: Some(Challenge::Slack),
                    ..Self::new(NamedSignature::Slack, body("/event_id"), kind.concat())
                }
            }
            Scheme::Hmac => return None,
        })
    }

    /// The names that a header may have, in lower case.
    pub(crate) fn names_for(&self, name: &str) -> impl Iterator<Item = String> {
        let name = name.to_lowercase();
        let other = self.other_prefix.and_then(|(usual, other)| Some(format!("{other}{}", name.strip_prefix(usual)?)));
        [name].into_iter().chain(other)
    }

    /// Whether a header is sure to be a signature or a credential.
    pub(crate) fn is_secret(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        ["authorization", "proxy-authorization", "cookie"].contains(&name.as_str())
            || self.names_for(self.signature.header.as_str()).any(|signature_header| signature_header == name)
    }

    /// Whether a header is a signature or a credential, or has a name that suggests so.
    pub(crate) fn may_be_secret(&self, name: &str) -> bool {
        const SECRET_PARTS: [&str; 10] = [
            "accesskey",
            "apikey",
            "authorization",
            "cookie",
            "credential",
            "hmac",
            "password",
            "secret",
            "signature",
            "token",
        ];
        let name = name.to_lowercase();
        let joined = name.replace(['-', '_'], "");
        let mut words = name.split(['-', '_']);
        self.is_secret(&name)
            || SECRET_PARTS.iter().any(|part| joined.contains(part))
            || words.any(|word| ["auth", "jwt", "sig"].contains(&word))
    }
}

fn header(name: &str) -> Vec<ValuePlace> {
    vec![ValuePlace::Header(name.into())]
}

fn body(pointer: &str) -> Vec<ValuePlace> {
    vec![ValuePlace::Body(pointer.into())]
}

fn prefixed(prefix: &str, names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("{prefix}{name}")).collect()
}
