//! The secrets that callers prove themselves with.

use std::fmt;
use std::str::FromStr;

use subtle::ConstantTimeEq;

use crate::domain::Invalid;

const SECRET_BYTES_MIN: usize = 16;

/// Never printed, and compared in constant time.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn generate() -> Self {
        Self(format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

impl FromStr for Secret {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() < SECRET_BYTES_MIN || text.chars().any(char::is_control) {
            return Err(Invalid(format!(
                "must be one line of at least {SECRET_BYTES_MIN} characters; `openssl rand -hex 32` makes a good one"
            )));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

#[derive(Clone, Debug)]
pub struct Keys {
    pub admin: Secret,
    pub api: Secret,
    pub token_secret: Option<Secret>,
}
