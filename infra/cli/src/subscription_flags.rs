//! The flags that set a subscription's fields.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Map, Value, json};
use surehook_core::render::format::Format;

use crate::client::{CommandError, without_nulls};
use crate::files::read_text;

/// The fields that `--clear` can remove.
pub(crate) const CLEARABLE: [&str; 8] =
    ["auth", "description", "events", "filter", "format", "headers", "rateLimit", "tls"];

#[derive(clap::Args)]
pub(crate) struct SubscriptionFlags {
    /// Types or prefixes, such as invoice.*,order.paid
    #[arg(long, value_delimiter = ',', value_name = "TYPES")]
    events: Option<Vec<String>>,
    #[arg(long)]
    description: Option<String>,
    /// Such as '{"/currency":["eur","usd"]}'
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    filter: Option<Value>,
    /// Is sent with each attempt. May be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = header)]
    headers: Option<Vec<(String, String)>>,
    /// The most attempts a second
    #[arg(long, value_name = "N")]
    rate_limit: Option<u32>,
    /// envelope, bare, svix, or JSON with a signature
    #[arg(long)]
    format: Option<Format>,
    /// Such as '{"type":"basic","user":"me","password":"…"}', or the type oauth2
    #[arg(long, value_name = "JSON")]
    auth: Option<String>,
    /// A private authority to trust, in PEM. With the next two it replaces all of `tls`
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A client certificate with its chain, in PEM
    #[arg(long, value_name = "FILE", requires = "certificate_key")]
    certificate: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "certificate")]
    certificate_key: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct SecretFlags {
    /// whsec_ or whsk_ and base64, or plain text under a format with a signature [default: a new one]
    #[arg(long)]
    secret: Option<String>,
    /// The kind of secret
    #[arg(long, value_name = "TYPE", value_parser = ["hmac", "ed25519", "text"])]
    key_type: Option<String>,
}

/// Parses a header that is written as `Name: value`.
pub(crate) fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as 'Name: value'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl SubscriptionFlags {
    /// Adds the fields that were given to the JSON object `body`, and removes its `null` fields.
    pub(crate) fn add_to(self, mut body: Value) -> Result<Value> {
        let Self { events, description, filter, headers, rate_limit, format, auth, ca, certificate, certificate_key } =
            self;
        let events = events.map(|types| types.iter().map(|kind| kind.trim().to_owned()).collect::<Vec<_>>());
        let headers =
            headers.map(|pairs| pairs.into_iter().map(|(name, value)| (name, value.into())).collect::<Map<_, _>>());
        // Parsed here and not by clap, whose error would repeat the password.
        let auth: Option<Value> = auth
            .map(|text| serde_json::from_str(&text))
            .transpose()
            .map_err(|_| CommandError::Usage("--auth must be JSON"))?;
        let read_pem = |path: Option<PathBuf>| path.map(|path| read_text(&path)).transpose();
        let tls = without_nulls(
            json!({"ca": read_pem(ca)?, "certificate": read_pem(certificate)?, "key": read_pem(certificate_key)?}),
        );
        let tls = if tls == json!({}) { Value::Null } else { tls };

        for (name, value) in [
            ("events", json!(events)),
            ("description", json!(description)),
            ("filter", json!(filter)),
            ("headers", json!(headers)),
            ("rateLimit", json!(rate_limit)),
            ("format", json!(format)),
            ("auth", json!(auth)),
            ("tls", tls),
        ] {
            body[name] = value;
        }
        Ok(without_nulls(body))
    }
}

impl SecretFlags {
    /// Adds the secret and its type, if given, to the JSON object `body`, and removes its `null` fields.
    pub(crate) fn add_to(self, mut body: Value) -> Value {
        body["secret"] = self.secret.into();
        body["keyType"] = self.key_type.into();
        without_nulls(body)
    }
}
