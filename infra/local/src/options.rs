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
    pub data: PathBuf,
    /// By default, the one that was made with the data folder.
    pub admin_key: Option<String>,
    /// The receiving side's sources, as a JSON file.
    pub sources: Option<PathBuf>,
    /// Where to post work messages.
    pub forward: Option<reqwest::Url>,
    pub settings: Settings,
    pub resolver: Arc<dyn Resolver>,
    pub egress: EgressOptions,
    /// Stops the clock at this time, so that only `/dev/clock` moves it and nothing runs unasked.
    pub frozen_at: Option<Time>,
    pub interference: Option<Arc<dyn Interference>>,
    /// Whether functions of an earlier format may use the table too, as in an upgrade on AWS.
    pub overlaps: bool,
    /// For how long a call to the table is tried.
    pub call_timeout: Duration,
}

impl Options {
    pub fn new(listen: SocketAddr, data: PathBuf, settings: Settings) -> Self {
        let (resolver, egress) = (Arc::new(SystemResolver), EgressOptions::default());
        Self {
            listen,
            data,
            admin_key: None,
            sources: None,
            forward: None,
            settings,
            resolver,
            egress,
            frozen_at: None,
            interference: None,
            overlaps: false,
            call_timeout: CALL_TIMEOUT,
        }
    }
}
