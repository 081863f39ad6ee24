//! A received request, and the values that a vendor puts into it.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use http::HeaderMap;
use serde_json::{Value, json};

use crate::inbound::vendors::{Challenge, ValuePlace, Vendor};
use crate::inbound::work::text_at;
use crate::value::document::Document;
use crate::value::signature::Algorithm;

/// The length to which the value of a passed header is cut.
const MAX_HEADER_BYTES: usize = 2048;

pub struct InboundRequest<'a> {
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    /// The URL that the request was posted to, for a vendor that signs the URL.
    pub url: &'a str,
}

/// Finds values in a request. The body is parsed only when a value in it is needed.
pub(crate) struct RequestReader<'a> {
    vendor: &'a Vendor,
    pub request: &'a InboundRequest<'a>,
    json: OnceCell<Option<Document<'a>>>,
}

impl<'a> RequestReader<'a> {
    pub(crate) fn new(vendor: &'a Vendor, request: &'a InboundRequest<'a>) -> Self {
        Self { vendor, request, json: OnceCell::new() }
    }

    /// The value of the header `name`, under any name that the vendor uses for it. An empty value counts as missing.
    pub(crate) fn header(&self, name: &str) -> Option<&'a str> {
        let values = self.vendor.names_for(name).filter_map(|name| self.request.headers.get(name));
        values.filter_map(|value| str::from_utf8(value.as_bytes()).ok()).find(|value| !value.is_empty())
    }

    /// The parsed body. `None` if the body is not JSON.
    pub(crate) fn json(&self) -> Option<&Document<'a>> {
        let body = self.request.body;
        self.json
            .get_or_init(|| serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)).ok())
            .as_ref()
    }

    fn in_body(&self, pointer: &str) -> Option<String> {
        text_at(self.json()?, pointer)
    }

    /// The value at the first of `places` that holds a value.
    pub(crate) fn first_of(&self, places: &[ValuePlace]) -> Option<String> {
        let field = |wanted: &str| url::form_urlencoded::parse(self.request.body).find(|(name, _)| name == wanted);
        places.iter().find_map(|place| match place {
            ValuePlace::Header(name) => self.header(name).map(String::from),
            ValuePlace::Body(pointer) => self.in_body(pointer),
            ValuePlace::Field(name) => field(name).map(|(_, value)| value.into_owned()),
            ValuePlace::Payload(pointer) => text_at(&serde_json::from_str(&field("payload")?.1).ok()?, pointer),
        })
    }

    /// The headers that go to the consumer: the vendor's chosen headers and `content-type`.
    pub(crate) fn passed_headers(&self) -> BTreeMap<String, String> {
        let names = self.vendor.passed_headers.iter().map(String::as_str).chain(["content-type"]);
        let with_value = |name: String| {
            let values: Vec<&[u8]> = self.request.headers.get_all(&name).iter().map(|value| value.as_bytes()).collect();
            let mut value = String::from_utf8_lossy(&values.join(&b", "[..])).into_owned();
            value.truncate(value.floor_char_boundary(MAX_HEADER_BYTES));
            (!values.is_empty()).then_some((name, value))
        };
        names.flat_map(|name| self.vendor.names_for(name)).filter_map(with_value).collect()
    }

    /// The answer to the vendor's check of the URL. `None` if the request is not such a check.
    pub(crate) fn answer_challenge(&self, challenge: Challenge, key: &[u8]) -> Option<Value> {
        match challenge {
            Challenge::Slack if self.in_body("/type")? == "url_verification" => {
                Some(json!({"challenge": self.in_body("/challenge").unwrap_or_default()}))
            }
            Challenge::Zoom if self.in_body("/event")? == "endpoint.url_validation" => {
                let token = self.in_body("/payload/plainToken")?;
                let signature = hex::encode(Algorithm::Sha256.mac(key, &[token.as_bytes()]));
                Some(json!({"encryptedToken": signature, "plainToken": token}))
            }
            Challenge::Slack | Challenge::Zoom => None,
        }
    }
}
