//! Challenges and order links that any instance can check, with nothing stored.
//!
//! Each is a stamp: an expiry, a random number and a MAC over both with the purpose, the item and the
//! buyer. A challenge's puzzle comes from a second MAC of its stamp, which is never sent.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::domain::{Buyer, ItemId, Timestamp};
use crate::http::Secret;

/// An expiry and a random number, eight bytes each.
type Terms = [u8; 16];

#[derive(Clone, Copy)]
enum Purpose {
    Challenge,
    Puzzle,
    Link,
}

/// Whose stamp it is, and for which item.
pub type Holder<'a> = (&'a ItemId, &'a Buyer);

/// A sum or a difference. Its answer is drawn first, so that no guess is better than another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Puzzle {
    pub answer: i64,
    step: i64,
}

impl Puzzle {
    pub fn question(self) -> String {
        format!("{}{:+}", self.answer - self.step, self.step)
    }
}

pub struct Seal(hmac::Key);

impl Seal {
    /// The key is derived, so that no stamp can pass for a token's signature or the other way round.
    pub fn new(token_secret: &Secret) -> Self {
        let root = hmac::Key::new(hmac::HMAC_SHA256, token_secret.expose().as_bytes());
        Self(hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, b"hotrow challenges and links").as_ref()))
    }

    pub fn challenge(&self, holder: Holder, expires_at: Timestamp) -> (String, Puzzle) {
        let (stamp, terms) = self.stamp(Purpose::Challenge, holder, expires_at);
        (stamp, self.puzzle(holder, &terms))
    }

    /// The puzzle of a challenge that is this holder's and has not expired.
    pub fn puzzle_of(&self, challenge: &str, holder: Holder, now: Timestamp) -> Option<Puzzle> {
        self.open(Purpose::Challenge, challenge, holder, now).map(|terms| self.puzzle(holder, &terms))
    }

    pub fn link(&self, holder: Holder, expires_at: Timestamp) -> String {
        self.stamp(Purpose::Link, holder, expires_at).0
    }

    pub fn is_link(&self, link: &str, holder: Holder, now: Timestamp) -> bool {
        self.open(Purpose::Link, link, holder, now).is_some()
    }

    fn stamp(&self, purpose: Purpose, holder: Holder, expires_at: Timestamp) -> (String, Terms) {
        let mut terms: Terms = rand::random();
        terms[..8].copy_from_slice(&expires_at.0.to_be_bytes());
        let mac = hmac::sign(&self.0, &message(purpose, holder, &terms));
        (URL_SAFE_NO_PAD.encode([&terms, mac.as_ref()].concat()), terms)
    }

    fn open(&self, purpose: Purpose, stamp: &str, holder: Holder, now: Timestamp) -> Option<Terms> {
        let bytes = URL_SAFE_NO_PAD.decode(stamp).ok()?;
        let (terms, mac) = bytes.split_first_chunk()?;
        hmac::verify(&self.0, &message(purpose, holder, terms), mac).ok()?;
        let expires_at = Timestamp(i64::from_be_bytes(*terms.first_chunk()?));
        if now < expires_at { Some(*terms) } else { None }
    }

    fn puzzle(&self, holder: Holder, terms: &Terms) -> Puzzle {
        let mac = hmac::sign(&self.0, &message(Purpose::Puzzle, holder, terms));
        let draw = |index: usize| i64::from(u32::from_be_bytes(mac.as_ref().as_chunks().0[index]));
        let sign = if draw(0) % 2 == 0 { 1 } else { -1 };
        Puzzle { answer: 120 + draw(1) % 860, step: sign * (2 + draw(2) % 18) }
    }
}

/// Neither name can hold a control character, so the zero between them is unambiguous.
fn message(purpose: Purpose, (item, buyer): Holder, terms: &Terms) -> Vec<u8> {
    [&[purpose as u8][..], terms, item.as_str().as_bytes(), &[0], buyer.as_str().as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const EXPIRY: Timestamp = Timestamp(1000);

    fn names(item: &str, buyer: &str) -> (ItemId, Buyer) {
        (item.parse().unwrap(), buyer.parse().unwrap())
    }

    #[test]
    fn a_link_works_for_its_holder_until_it_expires() {
        let secret = Secret::generate();
        let (item, buyer) = names("ab", "c");
        let holder = (&item, &buyer);
        let link = Seal::new(&secret).link(holder, EXPIRY);
        let elsewhere = Seal::new(&secret);
        assert!(elsewhere.is_link(&link, holder, Timestamp(999)));
        assert!(!elsewhere.is_link(&link, holder, EXPIRY));
        assert!(!Seal::new(&Secret::generate()).is_link(&link, holder, Timestamp(0)));
        for (item, buyer) in [names("ab", "d"), names("b", "c"), names("a", "bc")] {
            assert!(!elsewhere.is_link(&link, (&item, &buyer), Timestamp(0)));
        }
        for position in 0..link.len() {
            let mut forged = link.clone();
            forged.replace_range(position..=position, if link[position..].starts_with('A') { "B" } else { "A" });
            assert!(!elsewhere.is_link(&forged, holder, Timestamp(0)));
            assert!(!elsewhere.is_link(&link[..position], holder, Timestamp(0)));
        }
    }

    #[test]
    fn a_challenge_is_no_link_and_its_answers_are_spread() {
        let seal = Seal::new(&Secret::generate());
        let (item, buyer) = names("a", "b");
        let mut answers = HashSet::new();
        for _ in 0..5000 {
            let (challenge, puzzle) = seal.challenge((&item, &buyer), EXPIRY);
            assert_eq!(seal.puzzle_of(&challenge, (&item, &buyer), Timestamp(0)), Some(puzzle));
            assert_eq!(seal.puzzle_of(&challenge, (&item, &buyer), EXPIRY), None);
            assert!(!seal.is_link(&challenge, (&item, &buyer), Timestamp(0)));
            let question = puzzle.question();
            let (left, right) = question.split_at(3);
            assert_eq!(left.parse::<i64>().unwrap() + right.parse::<i64>().unwrap(), puzzle.answer);
            answers.insert(puzzle.answer);
        }
        assert!(answers.len() > 800, "only {} different answers", answers.len());
    }
}
