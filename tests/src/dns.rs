//! A resolver that knows only what a test tells it.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Mutex;

use async_trait::async_trait;
use surehook_store::guard::Resolver;

#[derive(Default)]
pub struct Dns(Mutex<HashMap<String, Vec<IpAddr>>>);

impl Dns {
    pub fn set(&self, host: &str, addresses: &[&str]) {
        self.0
            .lock()
            .unwrap()
            .insert(host.to_owned(), addresses.iter().map(|address| address.parse().unwrap()).collect());
    }

    pub fn remove(&self, host: &str) {
        self.0.lock().unwrap().remove(host);
    }
}

#[async_trait]
impl Resolver for Dns {
    async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        self.0.lock().unwrap().get(host).cloned().ok_or(io::ErrorKind::NotFound.into())
    }
}
