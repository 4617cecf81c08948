//! Who is calling, whether they may, and whether they have called too often.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Once;

use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de};

use super::Keys;
use super::address::{FORWARDED_FOR, client_address, subscriber};
use super::limiter::{Limiter, Rate};
use super::tokens::Tokens;
use crate::domain::Buyer;
use crate::http::Result;
use crate::http::wire::problem::{Code, Problem};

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

impl RateLimits {
    fn limiter<Client: Clone + Eq + Hash>(&self, rate: Option<Rate>, refusal: &'static str) -> Option<Limiter<Client>> {
        if !self.enabled {
            return None;
        }
        Some(Limiter::new(rate?, refusal))
    }
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<IpNet>, D::Error> {
    let parse = |text: &String| text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let networks: std::result::Result<_, _> = Vec::deserialize(deserializer)?.iter().map(parse).collect();
    networks.map_err(|_| de::Error::custom("must be addresses or networks, such as \"10.0.0.0/8\""))
}

/// The least that a route asks of its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Never limited, or a crowd could make a load balancer take the instance for dead.
    Probe,
    Anyone,
    Buyer,
    Shop,
    Admin,
}

pub struct Gate {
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
        Self {
            tokens: keys.token_secret.as_ref().map(Tokens::new),
            keys,
            per_address: limits.limiter(Some(limits.per_address), "too many requests from this address"),
            per_buyer: limits.limiter(Some(limits.per_buyer), "too many requests from this buyer"),
            api_key: limits.limiter(limits.api_key, "too many requests with the API key"),
            trusted_proxies: limits.trusted_proxies.clone(),
            proxy_warning: Once::new(),
        }
    }

    /// Returns the buyer, if the caller came with a token and so may act only as that buyer.
    pub fn admit(&self, headers: &HeaderMap, peer: IpAddr, access: Access) -> Result<Option<Buyer>> {
        if access == Access::Probe {
            return Ok(None);
        }
        let credential = bearer(headers);
        if credential.is_some_and(|key| self.keys.api.matches(key)) {
            if access == Access::Admin {
                return Err(Problem::new(Code::Forbidden, "this route needs the admin key"));
            }
            check(&self.api_key, &())?;
            return Ok(None);
        }
        if credential.is_some_and(|key| self.keys.admin.matches(key)) {
            return Ok(None);
        }

        self.limit_address(headers, peer)?;
        if access == Access::Anyone {
            return Ok(None);
        }
        let buyer = match (credential, &self.tokens) {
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
        let client = client_address(headers, peer, &self.trusted_proxies);
        let result = limiter.check(&subscriber(client));
        if result.is_err() {
            self.warn_of_untrusted_proxy(headers, peer);
        }
        result
    }

    fn warn_of_untrusted_proxy(&self, headers: &HeaderMap, peer: IpAddr) {
        if self.trusted_proxies.is_empty() && headers.contains_key(&FORWARDED_FOR) {
            self.proxy_warning.call_once(|| {
                tracing::warn!(%peer, "limiting what looks like a proxy; if it is yours, add it to rate_limits.trusted_proxies");
            });
        }
    }
}

fn check<Client: Clone + Eq + Hash>(limiter: &Option<Limiter<Client>>, client: &Client) -> Result<()> {
    match limiter {
        Some(limiter) => limiter.check(client),
        None => Ok(()),
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credential) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| credential.trim_ascii())
}
