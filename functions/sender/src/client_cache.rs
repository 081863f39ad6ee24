//! What this instance keeps for one subscription alone: its token, and its connections if it has `tls`.

use std::sync::{Arc, Mutex};

use hashlink::LruCache;
use surehook_core::render::access::Access;
use surehook_core::subscription::Subscription;
use surehook_core::value::ids::{Tenant, Uid};
use surehook_store::error::Result;

use crate::http_client::HttpClient;
use crate::tokens::Tokens;

/// A wire of its own takes about 150 KB, and holds sockets.
const MAX_WITH_TLS: usize = 50;
const MAX_WITHOUT_TLS: usize = 1000;

pub(crate) struct SubscriptionClient {
    /// What it was made for.
    access: Access,
    pub http: HttpClient,
    pub tokens: Tokens,
}

type Recent = Mutex<LruCache<(Tenant, Uid), Arc<SubscriptionClient>>>;

pub(crate) struct ClientCache {
    with_tls: Recent,
    without_tls: Recent,
}

impl ClientCache {
    pub(crate) fn new() -> Self {
        Self { with_tls: LruCache::new(MAX_WITH_TLS).into(), without_tls: LruCache::new(MAX_WITHOUT_TLS).into() }
    }

    /// It is made anew whenever `access` has changed. Without `tls` it uses the `shared` wire.
    pub(crate) fn of(
        &self,
        subscription: &Subscription,
        access: &Access,
        shared: &HttpClient,
    ) -> Result<Arc<SubscriptionClient>> {
        let recent = if access.tls.is_some() { &self.with_tls } else { &self.without_tls };
        let (mut recent, key) =
            (recent.lock().expect("never poisoned"), (subscription.tenant.clone(), subscription.uid.clone()));
        if let Some(kept) = recent.get(&key).filter(|kept| kept.access == *access) {
            return Ok(kept.clone());
        }
        let http = access.tls.as_ref().map_or_else(|| Ok(shared.clone()), |tls| shared.with_own(tls))?;
        let made = Arc::new(SubscriptionClient { access: access.clone(), http, tokens: Tokens::default() });
        recent.insert(key, made.clone());
        Ok(made)
    }
}
