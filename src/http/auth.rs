//! Who is calling, and whether they may.

use std::fmt;
use std::str::FromStr;

use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

use super::Result;
use super::problem::{Code, Problem};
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

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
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

/// The least that a route asks of its caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Anyone,
    Shop,
    Admin,
}

impl Keys {
    pub(super) fn admit(&self, headers: &HeaderMap, access: Access) -> Result<()> {
        if access == Access::Anyone {
            return Ok(());
        }
        let offered =
            bearer(headers).ok_or_else(|| Problem::new(Code::Unauthorized, "send `Authorization: Bearer KEY`"))?;
        match access {
            Access::Shop if self.api.matches(offered) => Ok(()),
            _ if self.admin.matches(offered) => Ok(()),
            _ if self.api.matches(offered) => Err(Problem::new(Code::Forbidden, "this route needs the admin key")),
            _ => Err(Problem::new(Code::Unauthorized, "the credential is not valid")),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credential) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| credential.trim_ascii())
}
