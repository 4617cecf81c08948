//! An order in JSON.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::output::list_of;
use super::problem::Problem;
use crate::domain::{
    Buyer, Currency, ItemId, Line, Money, Note, Order, OrderId, Outcome, Quantity, Refusal, Status, Timestamp,
    VariantId, VariantUnits,
};
use crate::http::Result;
use crate::queue::Success;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewLine)]
pub struct LineBody {
    variant: VariantId,
    /// 1 if left out.
    #[serde(default = "default_quantity")]
    quantity: Quantity,
}

fn default_quantity() -> Quantity {
    Quantity::ONE
}

/// The units that a body asks for: by variant if it names any, and in all.
pub fn units(
    variant: Option<VariantId>,
    quantity: Option<Quantity>,
    lines: Option<Vec<LineBody>>,
) -> Result<(Vec<VariantUnits>, Quantity)> {
    let Some(lines) = lines else {
        let quantity = quantity.unwrap_or_else(default_quantity);
        return Ok((Vec::from_iter(variant.map(|variant| VariantUnits { variant, quantity })), quantity));
    };
    if variant.is_some() || quantity.is_some() {
        return Err(Problem::invalid("lines", "cannot stand beside `variant` or `quantity`"));
    }
    let lines = lines.into_iter().map(|LineBody { variant, quantity }| VariantUnits { variant, quantity });
    Ok(VariantUnits::merge(lines.collect())?)
}

#[derive(Serialize, ToSchema)]
#[schema(as = Line)]
struct LineView<'a> {
    variant: &'a VariantId,
    quantity: Quantity,
    /// The variant's price when the order was placed.
    unit_price: Option<Money>,
    refunded: i64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderView<'a> {
    pub id: OrderId,
    item: &'a ItemId,
    buyer: &'a Buyer,
    quantity: Quantity,
    /// In units. The order stays `confirmed` until all are.
    refunded: i64,
    /// Only for an item with variants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<LineView<'a>>,
    /// The price when the order was placed. Null also if its lines have different ones.
    unit_price: Option<Money>,
    currency: Option<&'a Currency>,
    reference: Option<&'a Note>,
    status: Status,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// When the hold ends, or ended. Null unless the order is reserved or expired.
    expires_at: Option<Timestamp>,
}

list_of!(OrderView as OrderList);

impl<'a> OrderView<'a> {
    pub fn new(item: &'a ItemId, order: &'a Order) -> Self {
        let line = |(line, refunded): (&'a Line, i64)| LineView {
            variant: &line.variant,
            quantity: line.quantity,
            unit_price: line.unit_price,
            refunded,
        };
        Self {
            id: order.id,
            item,
            buyer: &order.buyer,
            quantity: order.quantity,
            refunded: order.refunded(),
            lines: order.lines_and_refunded().map(line).collect(),
            unit_price: order.common_price(),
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

    /// The answer to a purchase. A replay of an order that has given its units back must not pass for a sale.
    pub fn of_purchase(item: &'a ItemId, success: &'a Success) -> Result<Self> {
        let order = Self::of(item, success);
        if !order.status.holds_units() {
            return Err(Problem::from(Refusal::OrderIs(order.status)).with_order(&order));
        }
        Ok(order)
    }
}
