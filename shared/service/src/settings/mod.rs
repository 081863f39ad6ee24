//! The deployment's settings.
//!
//! They are listed once, in `infra/settings/settings.toml`. The [`Settings`] type in [`generated`] is made from that
//! list, and is read from `SUREHOOK_*` variables through [`environment`].

pub mod environment;
pub mod generated;
pub mod otlp_endpoint;
mod settings_url;

use surehook_core::subscription::url_rules::UrlRules;
use surehook_core::subscription::widening::UrlAllowances;

use crate::settings::generated::Settings;

impl Settings {
    /// Returns the rules for which URLs and addresses the guard lets pass.
    pub fn url_rules(&self) -> UrlRules {
        let ports = self.allowed_ports.clone();
        let networks = self.allowed_networks.clone();
        let widening = UrlAllowances { ports, allow_http: self.allow_http, networks };
        UrlRules { allow_loopback: self.allow_loopback, widening: widening.into() }
    }
}
