//! The HTTP client that reaches endpoints and token servers. Each request passes the URL guard first.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Client, ClientBuilder, Response};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::sign::SingleCertAndKey;
use surehook_core::render::tls::Tls;
use surehook_http::explaining::explain;
use surehook_store::error::{Error, Result};
use surehook_store::guard::{Guard, GuardRefusal};
use tokio::time::{Instant, timeout_at};

use crate::pins::Pins;
use crate::trust::Trust;

/// Under the five seconds after which common servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Its clones share one pool of connections.
#[derive(Clone)]
pub(crate) struct HttpClient {
    client: Client,
    base: Arc<Base>,
}

/// What every wire has in common.
struct Base {
    guard: Guard,
    pins: Pins,
    connect_timeout: Duration,
    extra_roots: Vec<u8>,
}

/// When an attempt must be over, and how long it was given.
#[derive(Clone, Copy)]
pub(crate) struct AttemptDeadline {
    pub at: Instant,
    pub timeout: Duration,
}

/// In words for the server's owner.
pub(crate) enum NoAnswer {
    PastDeadline,
    TimedOut(String),
    Unreachable(String),
}

impl Base {
    fn configure(&self, client: ClientBuilder) -> ClientBuilder {
        let client = client.dns_resolver(self.pins.clone()).http1_only().http1_title_case_headers();
        client.connect_timeout(self.connect_timeout).pool_idle_timeout(IDLE_TIMEOUT)
    }
}

impl HttpClient {
    pub(crate) fn new(guard: Guard, connect_timeout: Duration, extra_roots: &[u8]) -> Result<Self> {
        let base = Base { guard, pins: Pins::default(), connect_timeout, extra_roots: extra_roots.to_vec() };
        Ok(Self {
            client: surehook_http::client::build(extra_roots, |client| base.configure(client))?,
            base: base.into(),
        })
    }

    /// A wire that shares no connection and no TLS session with any other.
    pub(crate) fn with_own(&self, tls: &Tls) -> Result<Self> {
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().map_err(Error::during("set up TLS"))?;
        let config =
            config.dangerous().with_custom_certificate_verifier(Arc::new(Trust::new(tls, &self.base.extra_roots)?));
        let mut config = match tls.identity().map_err(Error::during("read `tls`"))? {
            Some(identity) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => config.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"http/1.1".into()];
        let client =
            surehook_http::client::build(&[], |client| self.base.configure(client).tls_backend_preconfigured(config))?;
        Ok(Self { client, base: self.base.clone() })
    }

    /// Of two headers with one name, the later counts.
    pub(crate) async fn post(
        &self,
        url: &str,
        headers: Vec<(String, String)>,
        body: String,
        deadline: AttemptDeadline,
    ) -> Result<Response, NoAnswer> {
        let posting = async {
            // Checked here and not in the client's resolver, which pooled connections and IP literals skip.
            let url = self.base.guard.check(url).await.map_err(|refusal| match refusal {
                GuardRefusal::DnsTimedOut(_) => NoAnswer::TimedOut(refusal.to_string()),
                GuardRefusal::NotAllowed(why) => NoAnswer::Unreachable(format!("the URL was refused: {why}")),
                GuardRefusal::Unresolved(_) => NoAnswer::Unreachable(refusal.to_string()),
            })?;
            let (_pin, mut map) = (self.base.pins.pin(&url), HeaderMap::new());
            for (name, value) in headers {
                map.insert(HeaderName::try_from(name).expect("checked"), value.try_into().expect("checked"));
            }
            self.client.post(url.url().clone()).headers(map).body(body).send().await.map_err(|error| {
                match error.is_timeout() {
                    true => NoAnswer::TimedOut(explain(&error)),
                    false => NoAnswer::Unreachable(explain(&error)),
                }
            })
        };
        timeout_at(deadline.at, posting).await.unwrap_or(Err(NoAnswer::PastDeadline))
    }
}

/// Up to `most` bytes of the body, or what has come by `deadline`.
pub(crate) async fn start_of(response: &mut Response, most: usize, deadline: Instant) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < most
        && let Ok(Ok(Some(chunk))) = timeout_at(deadline, response.chunk()).await
    {
        bytes.extend(chunk.iter().take(most - bytes.len()));
    }
    bytes
}
