//! An order's place in its item's one unique index, which guards the idempotency key.
//!
//! A slot is two integers: the hash of the buyer, and a number in a range. A buyer's first order goes in
//! range 0, and each later one in the range that its key hashes to. An order takes the lowest free slot
//! of its range, so two writers with the same order pick the same slot, and one of them fails.
//!
//! A range holds more than one order only if hashes collide. `decide` compares the names, so a collision
//! costs a lookup and never a wrong answer.

use aws_lc_rs::digest::{Context, SHA256};

use super::{Buyer, Key, OrderId};

/// The SQL files hold this number too.
const SLOTS_PER_RANGE: i64 = 1 << 16;
const HASH_BITS: u32 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub buyer_hash: i64,
    pub number: i64,
}

impl Slot {
    /// The first slot of this one's range.
    pub fn range(self) -> Self {
        Self { number: self.number - self.number % SLOTS_PER_RANGE, ..self }
    }

    /// Whether its order is a buyer's first. The others count in the buyer's [`Standing`].
    pub fn is_for_first_order(self) -> bool {
        self.number < SLOTS_PER_RANGE
    }
}

/// The sums over a buyer's orders after their first, so that nobody's history is ever read. A buyer
/// with one order has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    pub buyer: Buyer,
    /// Units in reserved and confirmed orders.
    pub held: i64,
    /// Orders that were cancelled, expired or refunded.
    pub returned: i64,
}

/// Computes slots. Its results are a stored format, which the migrations compute in SQL too.
#[derive(Clone)]
pub struct SlotHasher {
    /// The deployment's id. Buyers do not know it, so they cannot pick names that collide.
    secret: String,
    bits: u32,
}

impl SlotHasher {
    pub fn new(deployment: &str) -> Self {
        Self { secret: deployment.into(), bits: HASH_BITS }
    }

    /// Keeps only the leading bits of each hash, so that a test meets collisions.
    pub fn cut_to(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// Where the buyer's first order goes.
    pub fn first_range(&self, buyer: &Buyer) -> Slot {
        Slot { buyer_hash: self.hash(buyer.as_str()), number: 0 }
    }

    /// Where a later order with this key goes.
    pub fn key_range(&self, buyer: &Buyer, key: &Key) -> Slot {
        let range = self.hash(key.as_str()) / SLOTS_PER_RANGE + 1;
        Slot { number: range * SLOTS_PER_RANGE, ..self.first_range(buyer) }
    }

    /// What an erasure leaves of a refund's key, so that a retry is still recognized.
    pub fn erased_key(&self, order: OrderId, key: &Key) -> Key {
        let hash = self.hash(&format!("{order}/{}", key.as_str()));
        format!("erased-{hash:x}").parse().expect("it is short and plain")
    }

    /// The first 60 bits of the SHA-256 of the secret and the name.
    pub fn hash(&self, name: &str) -> i64 {
        let mut context = Context::new(&SHA256);
        context.update(self.secret.as_bytes());
        context.update(name.as_bytes());
        let digest = context.finish();
        let leading = u64::from_be_bytes(*digest.as_ref().first_chunk().expect("a digest has 32 bytes"));
        (leading >> (u64::BITS - self.bits) << (HASH_BITS - self.bits)) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The digest of "abc" in FIPS 180-4's examples starts with ba7816bf8f01cfe.
    #[test]
    fn slots_are_cut_from_sha_256() {
        let hasher = SlotHasher::new("ab");
        let slot = hasher.key_range(&"c".parse().unwrap(), &"c".parse().unwrap());
        assert_eq!(slot, Slot { buyer_hash: 0xba7_816b_f8f0_1cfe, number: 0xba7_816b_f8f1_0000 });
        assert_eq!(hasher.cut_to(4).hash("c"), 0xb00_0000_0000_0000);
    }
}
