//! The `[buyers]` section of the configuration.

use std::time::Duration;

use hyper::Uri;
use serde::{Deserialize, Deserializer, de};

use super::cors::Origin;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BuyerSettings {
    pub cors_origins: Vec<Origin>,
    #[serde(deserialize_with = "web_address")]
    pub checkout_url: Option<String>,
    #[serde(with = "humantime_serde")]
    pub link_lifetime: Duration,
}

impl Default for BuyerSettings {
    fn default() -> Self {
        Self { cors_origins: vec![], checkout_url: None, link_lifetime: Duration::from_secs(60) }
    }
}

fn web_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let valid = text.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    if !valid {
        return Err(de::Error::custom("must be a URL such as \"https://shop.example/pay\""));
    }
    Ok(Some(text))
}
