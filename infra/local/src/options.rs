//! What a local Surehook is started with.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use surehook_core::timing::CALL_TIMEOUT;
use surehook_core::value::time::Time;
use surehook_sender::egress::EgressOptions;
use surehook_service::settings::generated::Settings;
use surehook_store::guard::{Resolver, SystemResolver};

use crate::tap::Interference;

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    pub listen: SocketAddr,
    /// The data folder.
    pub data: PathBuf,
    /// Replaces the admin key that was made with the data folder.
    pub admin_key: Option<String>,
    /// The receiving side's sources, as a JSON file.
    pub sources: Option<PathBuf>,
    /// Where to post work messages.
    pub forward: Option<reqwest::Url>,
    pub settings: Settings,
    pub resolver: Arc<dyn Resolver>,
    pub egress: EgressOptions,
    /// Stops the clock at this time. Then only `/dev/clock` moves it, and no sweep or poll runs by itself.
    pub frozen_at: Option<Time>,
    /// A test's hooks for watching calls and injecting faults.
    pub interference: Option<Arc<dyn Interference>>,
    /// Whether functions of an earlier format may use the table too, as during an upgrade on AWS. If so, the upgrade
    /// gate is not raised at the start.
    pub allows_earlier_format: bool,
    /// For how long a call to the table is tried.
    pub call_timeout: Duration,
}

impl Options {
    pub fn new(listen: SocketAddr, data: PathBuf, settings: Settings) -> Self {
        Self {
            listen,
            data,
            admin_key: None,
            sources: None,
            forward: None,
            settings,
            resolver: Arc::new(SystemResolver),
            egress: EgressOptions::default(),
            frozen_at: None,
            interference: None,
            allows_earlier_format: false,
            call_timeout: CALL_TIMEOUT,
        }
    }
}
