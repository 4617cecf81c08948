//! Who is calling, whether they may, and whether they have called too often.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Once;

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de};

use super::limiter::{Limiter, Rate};
use super::problem::{Code, Problem};
use super::tokens::Tokens;
use super::{Keys, Result};
use crate::domain::Buyer;

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimits {
    pub enabled: bool,
    pub per_address: Rate,
    pub per_buyer: Rate,
    pub api_key: Option<Rate>,
    #[serde(deserialize_with = "networks")]
    pub trusted_proxies: Vec<IpNet>,
}

impl Default for RateLimits {
    fn default() -> Self {
        let rate = |per_second, burst| {
            let positive = |number| NonZeroU32::new(number).expect("the defaults are positive");
            Rate { per_second: positive(per_second), burst: positive(burst) }
        };
        Self {
            enabled: true,
            // A campus or a mobile carrier puts thousands of people behind one address.
            per_address: rate(2000, 10_000),
            per_buyer: rate(10, 50),
            api_key: None,
            trusted_proxies: vec![],
        }
    }
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<IpNet>, D::Error> {
    let parse = |text: &String| text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let networks: std::result::Result<_, _> = Vec::deserialize(deserializer)?.iter().map(parse).collect();
    networks.map_err(|_| de::Error::custom("must be addresses or networks, such as \"10.0.0.0/8\""))
}

/// The least that a route asks of its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Never limited, or a crowd could make a load balancer take the instance for dead.
    Probe,
    Anyone,
    Buyer,
    Shop,
    Admin,
}

pub(super) struct Gate {
    keys: Keys,
    tokens: Option<Tokens>,
    per_address: Option<Limiter<IpAddr>>,
    per_buyer: Option<Limiter<Buyer>>,
    api_key: Option<Limiter<()>>,
    trusted_proxies: Vec<IpNet>,
    proxy_warning: Once,
}

impl Gate {
    pub fn new(keys: Keys, limits: &RateLimits) -> Self {
        let RateLimits { enabled, per_address, per_buyer, api_key, .. } = *limits;
        Self {
            tokens: keys.token_secret.as_ref().map(Tokens::new),
            keys,
            per_address: enabled.then(|| Limiter::new(per_address, "too many requests from this address")),
            per_buyer: enabled.then(|| Limiter::new(per_buyer, "too many requests from this buyer")),
            api_key: api_key.filter(|_| enabled).map(|rate| Limiter::new(rate, "too many requests with the API key")),
            trusted_proxies: limits.trusted_proxies.clone(),
            proxy_warning: Once::new(),
        }
    }

    /// Returns the buyer, if the caller came with a token and so may act only as that buyer.
    pub fn admit(&self, headers: &HeaderMap, peer: IpAddr, access: Access) -> Result<Option<Buyer>> {
        let credential = bearer(headers);
        match credential {
            _ if access == Access::Probe => return Ok(None),
            Some(key) if self.keys.api.matches(key) => {
                if access == Access::Admin {
                    return Err(Problem::new(Code::Forbidden, "this route needs the admin key"));
                }
                return check(&self.api_key, &()).map(|()| None);
            }
            Some(key) if self.keys.admin.matches(key) => return Ok(None),
            _ => self.limit_address(headers, peer)?,
        }
        let buyer = match (credential, &self.tokens) {
            _ if access == Access::Anyone => return Ok(None),
            (Some(token), Some(tokens)) => tokens.verify(token)?,
            (Some(_), None) => return Err(Problem::new(Code::Unauthorized, "the credential is not valid")),
            (None, _) => return Err(Problem::new(Code::Unauthorized, "send `Authorization: Bearer` and a credential")),
        };
        check(&self.per_buyer, &buyer)?;
        if access != Access::Buyer {
            return Err(Problem::new(Code::Forbidden, "this route needs a key, not a buyer token"));
        }
        Ok(Some(buyer))
    }

    fn limit_address(&self, headers: &HeaderMap, peer: IpAddr) -> Result<()> {
        let Some(limiter) = &self.per_address else { return Ok(()) };
        limiter.check(&subscriber(client_address(headers, peer, &self.trusted_proxies))).inspect_err(|_| {
            if self.trusted_proxies.is_empty() && headers.contains_key(&FORWARDED_FOR) {
                self.proxy_warning.call_once(|| {
                    tracing::warn!(%peer, "limiting what looks like a proxy; if it is yours, add it to rate_limits.trusted_proxies");
                });
            }
        })
    }
}

fn check<Client: Clone + Eq + std::hash::Hash>(limiter: &Option<Limiter<Client>>, client: &Client) -> Result<()> {
    limiter.as_ref().map_or(Ok(()), |limiter| limiter.check(client))
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credential) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| credential.trim_ascii())
}

/// Each proxy appends the address that it saw, so the list is believed from its end, and only for as
/// long as the one who speaks is trusted. The rest is the client's own invention.
fn client_address(headers: &HeaderMap, peer: IpAddr, trusted: &[IpNet]) -> IpAddr {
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
fn subscriber(address: IpAddr) -> IpAddr {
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
            let (trusted, proxy) = (["10.0.0.0/8".parse().unwrap()], "10.0.0.1".parse().unwrap());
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
