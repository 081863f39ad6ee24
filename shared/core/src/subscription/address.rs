//! Which IP addresses are public and which private, after IANA's special-purpose registries.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;

/// All of IPv4, and IPv6's global unicast range.
static GLOBAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| networks(&["0.0.0.0/0", "2000::/3"]));

/// The parts of [`GLOBAL`] that are not on the public internet.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "0.0.0.0/8",       // this network
        "10.0.0.0/8",      // private
        "100.64.0.0/10",   // carrier-grade NAT
        "127.0.0.0/8",     // loopback
        "169.254.0.0/16",  // link-local, with cloud metadata
        "172.16.0.0/12",   // private
        "192.0.0.0/24",    // protocol assignments
        "192.0.2.0/24",    // documentation
        "192.88.99.0/24",  // 6to4 relays
        "192.168.0.0/16",  // private
        "198.18.0.0/15",   // benchmarking
        "198.51.100.0/24", // documentation
        "203.0.113.0/24",  // documentation
        "224.0.0.0/4",     // multicast
        "240.0.0.0/4",     // reserved, and broadcast
        "2001::/23",       // protocol assignments, with Teredo
        "2001:db8::/32",   // documentation
        "2002::/16",       // 6to4, which can wrap a private IPv4 address
        "3fff::/20",       // documentation
    ])
});

/// The networks that the operator's settings may open to deliveries.
static PRIVATE: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| networks(&["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"]));

/// The cloud metadata services whose addresses lie within [`PRIVATE`].
static METADATA: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(&[
        "fd00:ec2::/32",          // AWS
        "fd20:ce::254/128",       // Google
        "fd00:c1::a9fe:a9fe/128", // Oracle
        "100.100.100.200/32",     // Alibaba
    ])
});

fn networks(list: &[&str]) -> Vec<IpNet> {
    list.iter().map(|network| network.parse().expect("a valid network")).collect()
}

pub(crate) fn is_public(address: IpAddr) -> bool {
    let within = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
    within(&GLOBAL) && !within(&SPECIAL)
}

/// Whether all of `network` lies within one private network.
pub(crate) fn is_private(network: IpNet) -> bool {
    PRIVATE.iter().any(|private| private.contains(&network))
}

/// Whether all of `network` lies within the addresses of a metadata service in [`METADATA`].
pub(crate) fn is_metadata(network: IpNet) -> bool {
    METADATA.iter().any(|metadata| metadata.contains(&network))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_addresses_are_not_public() {
        let special = "0.1.2.3 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 169.254.169.254 172.16.0.1 \
            172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.0.1 198.19.255.255 198.51.100.1 203.0.113.1 \
            224.0.0.1 255.255.255.255 :: ::1 ::ffff:7f00:1 ::ffff:808:808 64:ff9b::a00:1 2002:7f00:1:: 2001::1 \
            2001:1ff::1 2001:db8::1 3fff:fff::1 fc00::1 fd00:ec2::254 fe80::1 ff02::1";
        for address in special.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
            192.0.1.1 198.17.255.255 198.20.0.0 223.255.255.255 2001:200::1 2003::1 2606:4700::1 3fff:1000::1";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
