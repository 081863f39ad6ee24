//! The HTTP client's resolver. It knows only addresses that the guard has just passed, so DNS
//! cannot give one answer to the check and another to the connection.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use surehook_core::subscription::url_rules::PublicUrl;

#[derive(Default)]
struct Pinned {
    addresses: Vec<IpAddr>,
    attempts: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Pins(Arc<Mutex<HashMap<String, Pinned>>>);

/// Keeps a host's addresses known for the length of an attempt.
pub(crate) struct Pin<'a> {
    pins: &'a Pins,
    host: &'a str,
}

impl Pins {
    pub(crate) fn pin<'a>(&'a self, url: &'a PublicUrl) -> Pin<'a> {
        let host = url.url().host_str().unwrap_or_default();
        let mut hosts = self.hosts();
        let pinned = hosts.entry(host.to_owned()).or_default();
        // The client divides its time to connect among a family's addresses, so it gets only two.
        let family = |v6: bool| url.addresses().iter().filter(move |address| address.is_ipv6() == v6).take(2);
        // Lambda has no IPv6 route outside a VPC.
        pinned.addresses = family(false).chain(family(true)).copied().collect();
        pinned.attempts += 1;
        Pin { pins: self, host }
    }

    fn hosts(&self) -> MutexGuard<'_, HashMap<String, Pinned>> {
        self.0.lock().expect("never poisoned")
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        let mut hosts = self.pins.hosts();
        let pinned = hosts.get_mut(self.host).expect("pinned until now");
        pinned.attempts -= 1;
        if pinned.attempts == 0 {
            hosts.remove(self.host);
        }
    }
}

impl Resolve for Pins {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = self.hosts().get(name.as_str()).map(|pinned| pinned.addresses.clone());
        Box::pin(async move {
            let addresses = addresses.ok_or("the host has not passed the URL guard")?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}
