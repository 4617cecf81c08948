//! An order in JSON.

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{Buyer, Currency, ItemId, Money, Note, Order, OrderId, Outcome, Quantity, Status, Timestamp};
use crate::queue::Success;

pub fn default_quantity() -> Quantity {
    Quantity::ONE
}

#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderView<'a> {
    pub id: OrderId,
    item: &'a ItemId,
    buyer: &'a Buyer,
    quantity: Quantity,
    /// The item's price when the order was placed.
    unit_price: Option<Money>,
    currency: Option<&'a Currency>,
    reference: Option<&'a Note>,
    status: Status,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// When the hold ends, or ended. Null unless the order is reserved or expired.
    expires_at: Option<Timestamp>,
}

impl<'a> OrderView<'a> {
    pub fn new(item: &'a ItemId, order: &'a Order) -> Self {
        Self {
            id: order.id,
            item,
            buyer: &order.buyer,
            quantity: order.quantity,
            unit_price: order.unit_price,
            currency: order.currency.as_ref(),
            reference: order.reference(),
            status: order.status,
            created_at: order.created_at,
            updated_at: order.updated_at,
            expires_at: order.expires_at,
        }
    }

    pub fn of(item: &'a ItemId, success: &'a Success) -> Self {
        let Outcome::Order(order) = &success.outcome else { unreachable!("a command on an order yields an order") };
        Self::new(item, order)
    }
}
