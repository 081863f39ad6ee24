//! The setting `OtlpEndpoint`.

use std::str::FromStr;

use surehook_core::subscription::url_rules::pasted_url;
use surehook_core::value::invalid::Invalid;

const TRACES_PATH: &str = "/v1/traces";

/// The address of an OpenTelemetry collector that takes OTLP over HTTP.
#[derive(Debug, Clone)]
pub struct OtlpEndpoint {
    pub traces_url: String,
}

impl FromStr for OtlpEndpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let url = pasted_url(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| Invalid::new("must be an address such as https://otel.example.com:4318"))?;
        let base = url.path().trim_end_matches('/').trim_end_matches(TRACES_PATH).to_owned();
        url.set_path(&(base + TRACES_PATH));
        Ok(Self { traces_url: url.into() })
    }
}
