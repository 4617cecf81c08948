//! The challenge, and the order link that solving it earns. Nobody can hold a link before the sale
//! opens, so a script cannot prepare its order in advance. Both expire by the instances' clocks, as tokens do.

mod picture;
mod seal;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::Quota;
use tokio::sync::Semaphore;

use super::Secret;
use super::limiter::Limiter;
use crate::domain::{Buyer, ItemId, Timestamp};
use crate::http::Result;
use crate::http::wire::problem::{Code, Problem};
use crate::queue::Failure;
use crate::store::system_time;
use seal::Seal;

const CHALLENGE_LIFETIME: Duration = Duration::from_secs(120);
const GUESSES_AT_ONCE: NonZeroU32 = NonZeroU32::new(5).unwrap();
const GUESSES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(2).unwrap();
/// How long a picture may wait for its turn to be drawn.
const DRAWING_WAIT: Duration = Duration::from_secs(3);

pub struct IssuedChallenge {
    pub challenge: String,
    pub png: Vec<u8>,
    pub expires_at: Timestamp,
}

pub struct Challenges {
    seal: Seal,
    /// By buyer, not by challenge, so that asking for a new picture earns no new guesses.
    guesses: Limiter<(ItemId, Buyer)>,
    /// Drawing gets at most half of the cores. The rest are for those who have their link.
    drawing_permits: Arc<Semaphore>,
}

impl Challenges {
    /// Without a token secret no buyer gets this far, so any key will do.
    pub fn new(token_secret: Option<&Secret>) -> Self {
        let guesses = Quota::per_minute(GUESSES_PER_MINUTE).allow_burst(GUESSES_AT_ONCE);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            seal: Seal::new(token_secret.unwrap_or(&Secret::generate())),
            guesses: Limiter::new(guesses, "too many answers from this buyer"),
            drawing_permits: Arc::new(Semaphore::new(cores.div_ceil(2))),
        }
    }

    /// Whether an order came through a valid link. A bad one is no error, since a replay needs none.
    pub fn passed(&self, item: &ItemId, buyer: &Buyer, query: Option<&str>) -> bool {
        let link = query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("link=")));
        link.is_some_and(|link| self.seal.is_link(link, (item, buyer), system_time()))
    }

    pub async fn issue(&self, item: &ItemId, buyer: &Buyer) -> Result<IssuedChallenge> {
        let expires_at = system_time() + CHALLENGE_LIFETIME;
        let (challenge, puzzle) = self.seal.challenge((item, buyer), expires_at);
        let png = self.draw(puzzle.question()).await.ok_or(Failure::Overloaded)?;
        Ok(IssuedChallenge { challenge, png, expires_at })
    }

    /// Each call for a valid challenge uses up one of the buyer's guesses.
    pub fn check_answer(&self, item: &ItemId, buyer: &Buyer, challenge: &str, answer: i64) -> Result<()> {
        let Some(puzzle) = self.seal.puzzle_of(challenge, (item, buyer), system_time()) else {
            return Err(Problem::new(
                Code::ChallengeRequired,
                "the challenge has expired or is not yours; get a new one",
            ));
        };
        self.guesses.check(&(item.clone(), buyer.clone()))?;
        if answer != puzzle.answer {
            return Err(Problem::new(Code::WrongAnswer, "that is not the answer"));
        }
        Ok(())
    }

    /// What [`Self::passed`] takes as `link`.
    pub fn link(&self, item: &ItemId, buyer: &Buyer, expires_at: Timestamp) -> String {
        self.seal.link((item, buyer), expires_at)
    }

    async fn draw(&self, question: String) -> Option<Vec<u8>> {
        let permit = self.drawing_permits.clone().acquire_owned();
        let permit = tokio::time::timeout(DRAWING_WAIT, permit).await.ok()?.ok()?;
        let drawing = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            picture::draw(&question)
        });
        drawing.await.ok()
    }
}

/// The answer to a challenge, for a test that holds the token secret and cannot read a picture.
pub fn solve_challenge(token_secret: &Secret, item: &ItemId, buyer: &Buyer, challenge: &str) -> Option<i64> {
    Seal::new(token_secret).puzzle_of(challenge, (item, buyer), system_time()).map(|puzzle| puzzle.answer)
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
            let challenges = Challenges::new(None);
            let item = "a".parse().unwrap();
            let buyer = "b".parse().unwrap();
            let link = challenges.seal.link((&item, &buyer), Timestamp(i64::MAX));
            let passes = |query: &str| challenges.passed(&item, &buyer, Some(query));
            let whole = format!("link={link}&{noise}");
            let spliced = format!("link={}!{noise}", &link[..cut]);
            prop_assert!(passes(&whole) && !passes(&spliced) && !passes(&noise));
        }
    }
}
