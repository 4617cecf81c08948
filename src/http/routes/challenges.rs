//! Getting a challenge, and answering it for an order link.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Buyer, ItemId, Refusal, Timestamp};
use crate::http::wire::problem::{Code, Problem};
use crate::http::wire::{input, output, path};
use crate::http::{Api, ApiRequest, Result};
use crate::store::system_time;

#[derive(Serialize, ToSchema)]
struct Challenge {
    /// Send this back with the answer.
    challenge: String,
    /// A sum or a difference, as a PNG in a `data:` URL.
    picture: String,
    expires_at: Timestamp,
}

/// Get a challenge
///
/// Needs a buyer token, an item with `challenge` and an open sale.
#[utoipa::path(post, path = "/v1/sales/{item}/challenges", operation_id = "create_challenge", tag = "challenge",
    params(("item" = ItemId, Path)), responses((status = 201, description = "The challenge", body = Challenge)))]
pub async fn create(api: &Api, item: ItemId, buyer: Option<Buyer>) -> Result {
    let buyer = buyer.ok_or_else(only_buyers)?;
    let sale = api.sales.get(&item).await?.ok_or(Refusal::NoSuchItem)?;
    if !sale.rules().challenge {
        return Err(Problem::invalid("item", "has no challenge; just order it"));
    }
    sale.rules().check_open(sale.now())?;
    let issued = api.challenges.issue(&item, &buyer).await?;
    let picture = format!("data:image/png;base64,{}", STANDARD.encode(issued.png));
    let challenge = Challenge { challenge: issued.challenge, picture, expires_at: issued.expires_at };
    Ok(output::json(StatusCode::CREATED, &challenge))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Solution {
    challenge: String,
    answer: i64,
}

#[derive(Serialize, ToSchema)]
struct OrderLink {
    /// The path to POST the order to, with the same buyer's token.
    url: String,
    expires_at: Timestamp,
}

/// Answer a challenge, for an order link
///
/// A buyer has five answers for an item, and then two a minute.
#[utoipa::path(post, path = "/v1/sales/{item}/links", operation_id = "create_link", tag = "challenge",
    request_body = Solution, params(("item" = ItemId, Path)),
    responses((status = 201, description = "The link", body = OrderLink)))]
pub async fn answer(api: &Api, item: ItemId, buyer: Option<Buyer>, request: ApiRequest<'_>) -> Result {
    let buyer = buyer.ok_or_else(only_buyers)?;
    let Solution { challenge, answer } = input::json(&input::body(request.body, input::ORDER_BYTES_MAX).await?)?;
    api.challenges.check_answer(&item, &buyer, &challenge, answer)?;
    let expires_at = system_time() + api.buyers.link_lifetime;
    let link = api.challenges.link(&item, &buyer, expires_at);
    let url = format!("/v1/items/{}/orders?link={link}", path::segment(&item));
    Ok(output::json(StatusCode::CREATED, &OrderLink { url, expires_at }))
}

fn only_buyers() -> Problem {
    Problem::new(Code::Forbidden, "challenges are for buyer tokens; a key orders without one")
}
