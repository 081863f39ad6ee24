//! The HTTP client's resolver. It knows only addresses that the guard has just passed, so DNS
//! cannot give one answer to the check and another to the connection.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use surehook_core::subscription::url_rules::PublicUrl;

/// The client divides its time to connect among the addresses of one family, so it is given only a few.
const ADDRESSES_PER_FAMILY: usize = 2;

#[derive(Default)]
struct PinnedHost {
    addresses: Vec<IpAddr>,
    /// How many attempts at this host are under way.
    attempts: usize,
}

/// The checked addresses of each host that an attempt is under way at.
#[derive(Clone, Default)]
pub(crate) struct Pins(Arc<Mutex<BTreeMap<String, PinnedHost>>>);

/// Keeps a host's addresses known for the length of an attempt.
pub(crate) struct PinGuard<'a> {
    pins: &'a Pins,
    host: &'a str,
}

impl Pins {
    /// Makes the URL's host resolve to the URL's checked addresses, until the returned guard is dropped.
    pub(crate) fn pin<'a>(&'a self, url: &'a PublicUrl) -> PinGuard<'a> {
        let host = url.url().host_str().unwrap_or_default();
        let mut hosts = self.hosts();
        let pinned = hosts.entry(host.to_owned()).or_default();
        let family =
            |v6: bool| url.addresses().iter().filter(move |address| address.is_ipv6() == v6).take(ADDRESSES_PER_FAMILY);
        // IPv4 comes first, since Lambda has no IPv6 route outside a VPC.
        pinned.addresses = family(false).chain(family(true)).copied().collect();
        pinned.attempts += 1;
        PinGuard { pins: self, host }
    }

    fn hosts(&self) -> MutexGuard<'_, BTreeMap<String, PinnedHost>> {
        self.0.lock().expect("never poisoned")
    }
}

impl Drop for PinGuard<'_> {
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
