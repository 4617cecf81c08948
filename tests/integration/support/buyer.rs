//! What the tests of public sales share.

use std::time::Duration;

use hotrow::http::{mint_token, solve_challenge};
use serde_json::{Value, json};

use super::{Client, TOKEN_SECRET};

/// Ten units and two for each buyer, unless `fields` says otherwise.
pub fn public_item(id: &str, mut fields: Value) -> Value {
    let mut item = json!({"id": id, "stock": 10, "public": true, "per_buyer_limit": 2, "hold_seconds": 600});
    item.as_object_mut().unwrap().append(fields.as_object_mut().unwrap());
    item
}

pub fn token(buyer: &str) -> String {
    mint_token(&TOKEN_SECRET.parse().unwrap(), &buyer.parse().unwrap(), Duration::from_secs(600))
}

pub fn solve(item: &str, buyer: &str, challenge: &Value) -> i64 {
    let secret = TOKEN_SECRET.parse().unwrap();
    let challenge = challenge.as_str().unwrap();
    solve_challenge(&secret, &item.parse().unwrap(), &buyer.parse().unwrap(), challenge).unwrap()
}

impl Client {
    pub fn as_buyer(&self, buyer: &str) -> Self {
        self.signed_in(Some(&token(buyer)))
    }
}
