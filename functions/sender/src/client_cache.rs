//! What this instance keeps for a single subscription: its OAuth2 token, and its own connections if it has `tls`.

use std::sync::{Arc, Mutex};

use hashlink::LruCache;
use surehook_core::render::access::Access;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_store::error::Result;

use crate::http_client::HttpClient;
use crate::tokens::Tokens;

/// How many subscriptions with `tls` are cached. Each has an HTTP client of its own, which takes about 150 KB and holds
/// sockets.
const MAX_WITH_TLS: usize = 50;
const MAX_WITHOUT_TLS: usize = 1000;

pub(crate) struct SubscriptionClient {
    /// The access settings that this client was made for.
    access: Access,
    pub http: HttpClient,
    pub tokens: Tokens,
}

type RecentClients = Mutex<LruCache<(Tenant, Uid), Arc<SubscriptionClient>>>;

pub(crate) struct ClientCache {
    with_tls: RecentClients,
    without_tls: RecentClients,
}

impl ClientCache {
    pub(crate) fn new() -> Self {
        Self { with_tls: LruCache::new(MAX_WITH_TLS).into(), without_tls: LruCache::new(MAX_WITHOUT_TLS).into() }
    }

    /// Returns the subscription's client, which is made anew whenever `access` has changed. Without `tls` it uses the
    /// connections of `shared`.
    pub(crate) fn get_or_create(
        &self,
        subscription: &Subscription,
        access: &Access,
        shared: &HttpClient,
    ) -> Result<Arc<SubscriptionClient>> {
        let recent = if access.tls.is_some() { &self.with_tls } else { &self.without_tls };
        let mut recent = recent.lock().expect("never poisoned");
        let key = (subscription.tenant.clone(), subscription.uid.clone());
        if let Some(cached) = recent.get(&key).filter(|cached| cached.access == *access) {
            return Ok(cached.clone());
        }

        let http = match &access.tls {
            Some(tls) => shared.with_tls(tls)?,
            None => shared.clone(),
        };
        let client = Arc::new(SubscriptionClient { access: access.clone(), http, tokens: Tokens::default() });
        recent.insert(key, client.clone());
        Ok(client)
    }
}
