//! How the types that check their own input are described in OpenAPI.

use serde_json::json;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{OneOfBuilder, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::account::policy::{Overrides, PolicyChoice, Preset};
use crate::account::portal::{Origin, ReturnUrl, ZoneName};
use crate::account::{EmailAddress, Label};
use crate::event::ContentType;
use crate::event::headers::EventHeaders;
use crate::inbound::work::ReceivedId;
use crate::operator::branding::{Color, Logo};
use crate::render::access::{Auth, TokenParams};
use crate::render::format::Format;
use crate::render::headers::CustomHeaders;
use crate::render::secret::Secret;
use crate::subscription::Description;
use crate::subscription::matching::{Filter, TypePattern, TypePatterns};
use crate::subscription::pacing::RateLimit;
use crate::subscription::widening::Networks;
use crate::value::channels::Channels;
use crate::value::ids::{
    AccountId, Alias, DeliveryId, EventId, EventType, HoldId, SourceName, SubscriptionId, Tag, Uid,
};
use crate::value::metadata::Metadata;
use crate::value::signature::Signature;
use crate::value::time::Rfc3339;
use crate::value::trace::TraceParent;

const FORMAT_PRESETS: [&str; 3] = ["envelope", "bare", "svix"];
/// The form of an id that a user may choose.
const CHOSEN_ID_PATTERN: &str = "^[A-Za-z0-9_:-]{1,128}$";
/// The form of an alias or a channel.
const SECOND_NAME_PATTERN: &str = "^[A-Za-z0-9_.:-]{1,256}$";

/// Implements `ToSchema` for each named type, with the JSON Schema that follows its name.
macro_rules! schemas {
    ($($name:ident: $schema:tt)*) => {$(
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                serde_json::from_value(json!($schema)).expect("is a schema")
            }
        }

        impl ToSchema for $name {}
    )*};
}

schemas! {
    AccountId: {"type": "string", "pattern": CHOSEN_ID_PATTERN, "examples": ["acme"]}
    EventId: {"type": "string", "pattern": CHOSEN_ID_PATTERN, "examples": ["inv-1-paid"]}
    SubscriptionId: {"type": "string", "pattern": CHOSEN_ID_PATTERN, "examples": ["shop"]}
    SourceName: {"type": "string", "pattern": CHOSEN_ID_PATTERN, "examples": ["stripe"]}
    ReceivedId: {"type": "string", "minLength": 1, "maxLength": 1024, "description": "An event's id as its vendor gives it."}
    Tag: {"type": "string", "pattern": "^[A-Za-z0-9_.:-]{1,128}$", "examples": ["invoice:4711"]}
    Alias: {"type": "string", "pattern": SECOND_NAME_PATTERN, "examples": ["customer.42"], "description": "A second name, which can be changed. Svix's API calls it uid."}
    Channels: {"type": "array", "items": {"type": "string", "pattern": SECOND_NAME_PATTERN}, "minItems": 1, "maxItems": 10}
    Metadata: {"type": "object", "additionalProperties": {"type": "string"}, "description": "Notes of up to 4,096 bytes of JSON, which are only kept."}
    HoldId: {"type": "string", "examples": ["hld_89ab12cd34ef5601"]}
    DeliveryId: {"type": "string", "examples": ["dlv_019c13636dc05d1f0a7b3e9c2d4189ab12cd34ef5601"]}
    Uid: {"type": "string", "examples": ["89ab12cd34ef5601"]}
    EventType: {"type": "string", "maxLength": 256, "pattern": "^[A-Za-z0-9_-]+(([./]|::?)[A-Za-z0-9_-]+)*$", "examples": ["invoice.paid"]}
    TypePattern: {"type": "string", "pattern": "^([A-Za-z0-9_-]+([./]|::?))*([A-Za-z0-9_-]+|\\*)$", "examples": ["invoice.*"]}
    TypePatterns: {"type": "array", "items": TypePattern::schema(), "minItems": 1, "maxItems": 200}
    TraceParent: {"type": "string", "pattern": "^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$", "examples": ["00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"]}
    Label: {"type": "string", "minLength": 1, "maxLength": 256}
    EmailAddress: {"type": "string", "maxLength": 254, "pattern": "^[^@ ]+@[^@ ]+$", "examples": ["ops@example.com"]}
    Description: {"type": "string", "maxLength": 1000}
    Secret: {"type": "string", "description": "whsec_ and the base64 of 24 to 64 bytes (75 with keyType hmac), or whsk_ and an ed25519 key. Under a format with a signature, any text of 8 to 256 characters."}
    ContentType: {"type": "string", "maxLength": 256, "examples": ["application/xml"]}
    Format: {"oneOf": [
        {"type": "string", "enum": FORMAT_PRESETS},
        {"type": "object", "title": "FormatFields", "additionalProperties": false, "properties": {
            "preset": {"type": "string", "enum": FORMAT_PRESETS},
            "signature": {"oneOf": [
                {"type": "null"},
                {"type": "string", "enum": ["github", "shopify", "slack", "stripe"]},
                {"$ref": "#/components/schemas/Signature"},
            ]},
            "idHeader": {"type": ["string", "null"]},
            "typeHeader": {"type": ["string", "null"]},
            "userAgent": {"type": ["string", "null"], "maxLength": 256},
        }},
    ]}
    Signature: {"type": "object", "additionalProperties": false, "required": ["header"], "properties": {
        "header": {"type": "string"},
        "value": {"type": "string", "description": "Holds {signature}, and may hold {timestamp}."},
        "content": {"type": "string", "description": "Holds {body}, and may hold {timestamp}, {id} and {url}."},
        "algorithm": {"type": "string", "enum": ["sha256", "sha1", "sha512"]},
        "encoding": {"type": "string", "enum": ["hex", "base64"]},
        "timestampHeader": {"type": ["string", "null"]},
    }}
    Auth: {"oneOf": [
        {"type": "object", "title": "BasicAuth", "additionalProperties": false, "required": ["type", "user", "password"], "properties": {
            "type": {"type": "string", "enum": ["basic"]},
            "user": {"type": "string"},
            "password": {"type": "string"},
        }},
        {"type": "object", "title": "OAuth2Auth", "additionalProperties": false, "required": ["type", "tokenUrl", "clientId", "clientSecret"], "properties": {
            "type": {"type": "string", "enum": ["oauth2"]},
            "tokenUrl": {"type": "string"},
            "clientId": {"type": "string"},
            "clientSecret": {"type": "string"},
            "scope": {"type": ["string", "null"]},
            "audience": {"type": ["string", "null"]},
            "params": {"$ref": "#/components/schemas/TokenParams"},
        }},
    ]}
    TokenParams: {"type": "object", "maxProperties": 20, "additionalProperties": {"type": "string"}, "description": "Further fields of the request for a token, such as resource."}
    Networks: {"type": "array", "maxItems": 32, "items": {"type": "string", "examples": ["10.1.0.0/16"]}, "description": "Ranges within 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10 and fc00::/7."}
    RateLimit: {"type": "integer", "minimum": 1, "maximum": 1000, "description": "The most attempts a second."}
    EventHeaders: {"type": "object", "additionalProperties": {"type": "string"}, "description": "Headers for this event alone. A publish may give up to 20, in printable ASCII and with 8,192 bytes in all.", "examples": [{"X-Request-Source": "billing"}]}
    CustomHeaders: {"type": "object", "maxProperties": 20, "additionalProperties": {"type": "string"}}
    Filter: {"type": "object", "maxProperties": 20, "description": "JSON Pointers into data, each with a value or a list of values."}
    ZoneName: {"type": "string", "examples": ["America/Los_Angeles"]}
    ReturnUrl: {"type": "string", "maxLength": 2048, "examples": ["https://app.example.com/settings"]}
    Origin: {"type": "string", "maxLength": 300, "examples": ["https://app.example.com"]}
    Color: {"type": "string", "pattern": "^#([0-9A-Fa-f]{3}){1,2}$", "examples": ["#0b6e4f"]}
    Logo: {"type": "string", "description": "data:image/png;base64, and a PNG of up to 256 KiB and 4,096 pixels a side."}
    Rfc3339: {"type": "string", "format": "date-time", "examples": ["2026-01-31T09:30:00.000Z"]}
}

impl PartialSchema for PolicyChoice {
    fn schema() -> RefOr<Schema> {
        OneOfBuilder::new().item(Preset::schema()).item(Overrides::schema()).into()
    }
}

impl ToSchema for PolicyChoice {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        Overrides::schemas(schemas);
    }
}
