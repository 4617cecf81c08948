//! The address that a request is counted against.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use hyper::HeaderMap;
use hyper::header::HeaderName;
use ipnet::IpNet;

pub static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Each proxy appends the address that it saw, so the list is read from its end, up to the first
/// address that is not a trusted proxy. The client may have made up whatever stands before that.
pub fn client_address(headers: &HeaderMap, peer: IpAddr, trusted: &[IpNet]) -> IpAddr {
    let is_trusted = |address: &IpAddr| trusted.iter().any(|network| network.contains(address));
    let mut client = peer.to_canonical();
    if !is_trusted(&client) {
        return client;
    }
    let lines = headers.get_all(&FORWARDED_FOR).into_iter().rev();
    for hop in lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map_while(parse_hop) {
        client = hop.to_canonical();
        if !is_trusted(&client) {
            break;
        }
    }
    client
}

/// Some load balancers add the port.
fn parse_hop(bytes: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(bytes).ok()?.trim();
    text.parse().or_else(|_| text.parse::<SocketAddr>().map(|address| address.ip())).ok()
}

/// One IPv6 subscriber has a whole /64 to pick addresses from.
pub fn subscriber(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_name_the_client() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        let cases: [(&str, &[&str], &str); 9] = [
            ("192.0.2.1", &["198.51.100.7"], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["203.0.113.9, 198.51.100.7"], "198.51.100.7"),
            ("10.0.0.1", &["198.51.100.7, 10.0.0.2"], "198.51.100.7"),
            ("10.0.0.1", &["203.0.113.9", "198.51.100.7:4711"], "198.51.100.7"),
            ("10.0.0.1", &["203.0.113.9, unknown"], "10.0.0.1"),
            ("10.0.0.1", &["ÿ, 198.51.100.7"], "198.51.100.7"),
            ("::ffff:10.0.0.1", &["::ffff:198.51.100.7"], "198.51.100.7"),
            ("2001:db8:0:1:2:3:4:5", &[], "2001:db8:0:1::"),
        ];
        for (peer, lines, client) in cases {
            let headers =
                lines.iter().map(|line| (FORWARDED_FOR.clone(), line.as_bytes().try_into().unwrap())).collect();
            let found = subscriber(client_address(&headers, peer.parse().unwrap(), &trusted));
            assert_eq!(found.to_string(), client, "from {peer} with {lines:?}");
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn nothing_that_a_client_forwards_changes_its_address(
            invented in fuzz::jumble(&["10.0.0.2", "192.0.2.9", "::1", "[", "]", ":80", ",", " ", "unknown"]),
        ) {
            let trusted = ["10.0.0.0/8".parse().unwrap()];
            let proxy = "10.0.0.1".parse().unwrap();
            let client = |line: &str| {
                let headers = HeaderMap::from_iter([(FORWARDED_FOR.clone(), line.as_bytes().try_into().ok()?)]);
                Some(client_address(&headers, proxy, &trusted).to_string())
            };
            if client(&invented).is_some() {
                prop_assert_eq!(client(&format!("{invented}, 198.51.100.7")).unwrap(), "198.51.100.7");
            }
        }
    }
}
