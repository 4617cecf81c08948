//! The challenge, and the order link that solving it earns. Nobody can hold a link before the sale
//! opens, so a script cannot lie in wait with its order ready. Both expire by the instances' clocks, as tokens do.

mod picture;
mod seal;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use governor::Quota;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use utoipa::ToSchema;

use super::limiter::Limiter;
use super::problem::{Code, Problem};
use super::server::Request;
use super::{Api, Result, Secret, input, output, route};
use crate::domain::{Buyer, ItemId, Phase, Refusal, Timestamp};
use crate::queue::Failure;
use crate::store::system_time;
use seal::Seal;

const CHALLENGE_LIFETIME: Duration = Duration::from_secs(120);
const GUESSES_AT_ONCE: NonZeroU32 = NonZeroU32::new(5).unwrap();
const GUESSES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(2).unwrap();
const EASEL_WAIT: Duration = Duration::from_secs(3);

pub(super) struct Challenges {
    seal: Seal,
    /// By buyer, not by challenge, so that asking for a new picture earns no new guesses.
    guesses: Limiter<(ItemId, Buyer)>,
    /// Drawing gets at most half of the cores. The rest are for those who have their link.
    easels: Arc<Semaphore>,
}

impl Challenges {
    /// Without a token secret no buyer gets this far, so any key will do.
    pub fn new(token_secret: Option<&Secret>) -> Self {
        let guesses = Quota::per_minute(GUESSES_PER_MINUTE).allow_burst(GUESSES_AT_ONCE);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            seal: Seal::new(token_secret.unwrap_or(&Secret::generate())),
            guesses: Limiter::new(guesses, "too many answers from this buyer"),
            easels: Arc::new(Semaphore::new(cores.div_ceil(2))),
        }
    }

    /// Whether an order came through a valid link. A bad one is no error, since a replay needs none.
    pub fn passed(&self, item: &ItemId, buyer: &Buyer, query: Option<&str>) -> bool {
        let link = query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("link=")));
        link.is_some_and(|link| self.seal.is_link(link, (item, buyer), system_time()))
    }

    async fn draw(&self, question: String) -> Option<Vec<u8>> {
        let easel = tokio::time::timeout(EASEL_WAIT, self.easels.clone().acquire_owned()).await.ok()?.ok()?;
        let drawing = tokio::task::spawn_blocking(move || {
            let _easel = easel;
            picture::draw(&question)
        });
        drawing.await.ok()
    }
}

/// The answer to a challenge, for a test that holds the token secret and cannot read a picture.
pub fn solve_challenge(token_secret: &Secret, item: &ItemId, buyer: &Buyer, challenge: &str) -> Option<i64> {
    Seal::new(token_secret).puzzle_of(challenge, (item, buyer), system_time()).map(|puzzle| puzzle.answer)
}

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
#[utoipa::path(post, path = "/v1/sales/{item}/challenges", operation_id = "create_challenge",
    params(("item" = ItemId, Path)), responses((status = 201, description = "The challenge", body = Challenge)))]
pub(super) async fn create(api: &Arc<Api>, item: ItemId, buyer: Option<Buyer>) -> Result {
    let buyer = buyer.ok_or_else(only_buyers)?;
    let sale = api.sale(&item).await?.ok_or(Refusal::NoSuchItem)?;
    match sale.rules().phase(sale.now()) {
        _ if !sale.rules().challenge => return Err(Problem::invalid("item", "has no challenge; just order it")),
        Phase::NotStarted { starts_at } => return Err(Refusal::NotStarted { starts_at }.into()),
        Phase::Ended { ends_at } => return Err(Refusal::Ended { ends_at }.into()),
        Phase::Open => {}
    }
    let expires_at = system_time() + CHALLENGE_LIFETIME;
    let (challenge, puzzle) = api.challenges.seal.challenge((&item, &buyer), expires_at);
    let png = api.challenges.draw(puzzle.question()).await.ok_or(Failure::Overloaded)?;
    let picture = format!("data:image/png;base64,{}", STANDARD.encode(png));
    Ok(output::json(StatusCode::CREATED, &Challenge { challenge, picture, expires_at }))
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
#[utoipa::path(post, path = "/v1/sales/{item}/links", operation_id = "create_link", request_body = Solution,
    params(("item" = ItemId, Path)), responses((status = 201, description = "The link", body = OrderLink)))]
pub(super) async fn answer(api: &Api, item: ItemId, buyer: Option<Buyer>, request: Request) -> Result {
    let (buyer, Challenges { seal, guesses, .. }) = (buyer.ok_or_else(only_buyers)?, &api.challenges);
    let Solution { challenge, answer } = input::json(&input::body(request.into_body(), input::ORDER_BYTES_MAX).await?)?;
    let (holder, now) = ((&item, &buyer), system_time());
    let expired = || Problem::new(Code::ChallengeRequired, "the challenge has expired or is not yours; get a new one");
    let puzzle = seal.puzzle_of(&challenge, holder, now).ok_or_else(expired)?;
    guesses.check(&(item.clone(), buyer.clone()))?;
    if answer != puzzle.answer {
        return Err(Problem::new(Code::WrongAnswer, "that is not the answer"));
    }
    let expires_at = now + api.buyers.link_lifetime;
    let url = format!("/v1/items/{}/orders?link={}", route::segment(&item), seal.link(holder, expires_at));
    Ok(output::json(StatusCode::CREATED, &OrderLink { url, expires_at }))
}

fn only_buyers() -> Problem {
    Problem::new(Code::Forbidden, "challenges are for buyer tokens; a key orders without one")
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn only_a_whole_link_passes(noise in fuzz::jumble(&["link=", "&", "=", "AAAA", "-_", "%"]), cut in 0..64_usize) {
            let (challenges, item, buyer) = (Challenges::new(None), "a".parse().unwrap(), "b".parse().unwrap());
            let link = challenges.seal.link((&item, &buyer), Timestamp(i64::MAX));
            let passes = |query: &str| challenges.passed(&item, &buyer, Some(query));
            let (whole, spliced) = (format!("link={link}&{noise}"), format!("link={}!{noise}", &link[..cut]));
            prop_assert!(passes(&whole) && !passes(&spliced) && !passes(&noise));
        }
    }
}
