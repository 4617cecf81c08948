//! Taking a buyer's name, keys and references out of their orders.

use super::{Buyer, Order, OrderId, Refund, Refusal, SlotHasher, Standing, Status};

/// One write to one item.
#[derive(Debug, PartialEq, Eq)]
pub struct Erasure {
    pub orders: Vec<ErasedOrder>,
    /// What these orders had added to the buyer's standing.
    pub standing: Standing,
    /// Whether the buyer's first order is among them. It goes last, since their standing is found through it.
    pub is_last: bool,
}

/// It becomes the first and only order of a buyer of its own, whose name is its key too.
#[derive(Debug, PartialEq, Eq)]
pub struct ErasedOrder {
    pub id: OrderId,
    pub revision: i64,
    pub buyer_hash: i64,
    pub buyer: Buyer,
    pub refunds: Vec<Refund>,
}

impl Erasure {
    /// `orders` are the buyer's, and `are_all` says whether the item has no others of theirs.
    pub fn of(
        buyer: &Buyer,
        orders: &[Order],
        are_all: bool,
        hasher: &SlotHasher,
        mut random: impl FnMut() -> u128,
    ) -> Result<Self, Refusal> {
        let standing = Standing { buyer: buyer.clone(), held: 0, returned: 0 };
        let mut erasure = Self { orders: vec![], standing, is_last: are_all };
        for order in orders {
            if order.status == Status::Reserved {
                return Err(Refusal::OrderIs(Status::Reserved));
            }
            if !order.slot.is_for_first_order() {
                erasure.standing.held += order.units_held();
                erasure.standing.returned += i64::from(!order.status.holds_units());
            } else if !are_all {
                continue;
            }
            let erase_key = |refund: &Refund| Refund {
                key: refund.key.as_ref().map(|key| hasher.erased_key(order.id, key)),
                ..refund.clone()
            };
            let name = format!("erased-{:032x}", random());
            erasure.orders.push(ErasedOrder {
                id: order.id,
                revision: order.revision,
                buyer_hash: hasher.hash(&name),
                buyer: name.parse().expect("the name is short and plain"),
                refunds: order.refunds.iter().map(erase_key).collect(),
            });
        }
        Ok(erasure)
    }
}
