//! Buyer tokens: JWTs that the shop's own login signs, so that hotrow keeps no passwords.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Deserialize;

use super::Secret;
use crate::domain::Buyer;
use crate::http::Result;
use crate::http::wire::problem::{Code, Problem};

const AUDIENCE: &str = "hotrow";
/// How far the login's clock may run ahead of this one without `nbf` refusing a new token.
const SKEW_SECONDS: u64 = 30;

/// A token as the shop's login would issue it.
pub fn mint_token(secret: &Secret, buyer: &Buyer, lifetime: Duration) -> String {
    let expiry = jsonwebtoken::get_current_timestamp().saturating_add(lifetime.as_secs());
    let claims = serde_json::json!({ "sub": buyer, "aud": AUDIENCE, "exp": expiry });
    let key = EncodingKey::from_secret(secret.expose().as_bytes()).expect("a secret is never empty");
    jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key).expect("HS256 takes any key")
}

pub struct Tokens {
    key: DecodingKey,
    validation: Validation,
}

#[derive(Deserialize)]
struct Claims {
    sub: Buyer,
}

impl Tokens {
    pub fn new(secret: &Secret) -> Self {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[AUDIENCE]);
        validation.set_required_spec_claims(&["exp", "aud"]);
        validation.validate_nbf = true;
        // The leeway is meant for `nbf` but applies to `exp` too, so the next line takes it back there.
        validation.leeway = SKEW_SECONDS;
        validation.reject_tokens_expiring_in_less_than = SKEW_SECONDS;
        Self { key: DecodingKey::from_secret(secret.expose().as_bytes()).expect("a secret is never empty"), validation }
    }

    /// Claims are checked after the signature, so only the holder of a genuine token learns what it lacks.
    pub fn verify(&self, token: &[u8]) -> Result<Buyer> {
        let decoded = jsonwebtoken::decode::<Claims>(token, &self.key, &self.validation);
        decoded.map(|token| token.claims.sub).map_err(|error| {
            let detail = match error.kind() {
                ErrorKind::ExpiredSignature => "the token has expired",
                ErrorKind::ImmatureSignature => "the token is not valid yet",
                ErrorKind::InvalidAudience | ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) => {
                    "the token needs `aud` set to `hotrow`, and `exp` in seconds"
                }
                _ => "the credential is neither a key nor a signed HS256 token with a string in `sub`",
            };
            Problem::new(Code::Unauthorized, detail)
        })
    }
}
