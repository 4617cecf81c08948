//! Turns a stretch of the ledger into events as clients see them.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::Cursor;
use crate::domain::{
    Buyer, Delta, Entry, Event, Item, Key, Money, Note, OrderEvent, OrderId, Quantity, Timestamp, VariantId,
};
use crate::store::{self, OrderSummary, Store};

#[derive(Default, Serialize, ToSchema)]
#[schema(as = Event)]
pub struct EventView {
    /// Also a cursor: pass it as `after` to resume after this event.
    #[schema(value_type = String)]
    pub(super) id: Cursor,
    r#type: EventType,
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_id: Option<OrderId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    buyer: Option<Buyer>,
    /// For a refund, the units refunded then.
    #[serde(skip_serializing_if = "Option::is_none")]
    quantity: Option<Quantity>,
    /// The same units by variant, if the item has variants.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<EventLine>,
    /// For a refund, whether its units went back on sale.
    #[serde(skip_serializing_if = "Option::is_none")]
    restock: Option<bool>,
    /// The order's reference as it is now or, if others follow the item too, as it was up to a second ago.
    #[serde(skip_serializing_if = "Option::is_none")]
    reference: Option<Note>,
    /// The adjustment's idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<Delta>,
    /// The variant whose stock was adjusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<VariantId>,
    #[serde(skip)]
    refund: Option<WhichRefund>,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
enum EventType {
    #[serde(rename = "order.reserved")]
    Reserved,
    #[serde(rename = "order.extended")]
    Extended,
    #[serde(rename = "order.confirmed")]
    Confirmed,
    #[serde(rename = "order.cancelled")]
    Cancelled,
    #[serde(rename = "order.expired")]
    Expired,
    #[serde(rename = "order.partly_refunded")]
    PartlyRefunded,
    #[serde(rename = "order.refunded")]
    Refunded,
    #[serde(rename = "stock.adjusted")]
    StockAdjusted,
    #[default]
    #[serde(rename = "item.updated")]
    ItemUpdated,
}

impl From<OrderEvent> for EventType {
    fn from(event: OrderEvent) -> Self {
        match event {
            OrderEvent::Reserved => Self::Reserved,
            OrderEvent::Extended => Self::Extended,
            OrderEvent::Confirmed => Self::Confirmed,
            OrderEvent::Cancelled => Self::Cancelled,
            OrderEvent::Expired => Self::Expired,
            OrderEvent::PartlyRefunded => Self::PartlyRefunded,
            OrderEvent::Refunded => Self::Refunded,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct EventLine {
    variant: VariantId,
    quantity: Quantity,
    unit_price: Option<Money>,
}

#[derive(Clone, Copy)]
enum WhichRefund {
    At(usize),
    Last,
}

impl EventView {
    fn fill_in(&mut self, order: &OrderSummary) {
        let refund = match self.refund {
            Some(WhichRefund::At(position)) => order.refunds.get(position),
            Some(WhichRefund::Last) => order.refunds.last(),
            None => None,
        };
        self.buyer = Some(order.buyer.clone());
        self.quantity = Some(refund.map_or(order.quantity, |refund| refund.quantity));
        self.restock = self.refund.map(|_| refund.is_none_or(|refund| refund.restock));
        self.reference = order.reference.clone();
        for line in &order.lines {
            let quantity = match refund {
                Some(refund) => {
                    refund.lines.iter().find(|units| units.variant == line.variant).map(|units| units.quantity)
                }
                None => Some(line.quantity),
            };
            if let Some(quantity) = quantity {
                self.lines.push(EventLine { variant: line.variant.clone(), quantity, unit_price: line.unit_price });
            }
        }
    }
}

/// `None` if the cursor is no place in this ledger.
pub(super) async fn read(
    store: Arc<Store>,
    item: Item,
    after: Cursor,
    limit: usize,
) -> store::Result<Option<Vec<EventView>>> {
    // The page starts with the cursor's own entry, which may have events left.
    let before_cursor = (after.version - 1).max(0);
    let entries = store.ledger().page(item.number, before_cursor, item.version, after.events + limit).await?;
    let cursor_is_valid = if after.version == 0 {
        after.events == 0
    } else {
        entries.first().is_some_and(|entry| entry.at == after.at && after.events <= entry.event_count())
    };
    if !cursor_is_valid {
        return Ok(None);
    }
    let mut events: Vec<_> = entries.iter().flat_map(views_of_entry).skip(after.events).take(limit).collect();

    // The ledger holds only the orders' ids.
    let orders = store.orders().summaries(&item, events.iter().filter_map(|event| event.order_id).collect()).await?;
    for event in &mut events {
        let Some(id) = event.order_id else { continue };
        let position =
            orders.binary_search_by_key(&id, |order| order.id).expect("every order is found, or the read fails");
        event.fill_in(&orders[position]);
    }
    Ok(Some(events))
}

fn views_of_entry(entry: &Entry) -> impl Iterator<Item = EventView> {
    let views = entry.events.iter().flat_map(|event| views_of_event(event, entry.at));
    views.zip(1..).map(|(view, events)| {
        let cursor = Cursor { version: entry.version, events, at: entry.at };
        EventView { id: cursor, ..view }
    })
}

/// One view for an event of the item itself, or one for each order that the event names.
fn views_of_event(event: &Event, at: Timestamp) -> impl Iterator<Item = EventView> {
    let view = move |r#type| EventView { r#type, at, ..EventView::default() };
    let of_item = match event {
        Event::Orders(..) | Event::PartlyRefunded(..) | Event::Erased(_) => None,
        Event::Adjusted { key, delta, variant, .. } => Some(EventView {
            key: Some(key.clone()),
            delta: Some(*delta),
            variant: variant.clone(),
            ..view(EventType::StockAdjusted)
        }),
        Event::Revised { .. } => Some(view(EventType::ItemUpdated)),
    };
    let refund = match *event {
        Event::PartlyRefunded(_, position) => Some(WhichRefund::At(position)),
        Event::Orders(OrderEvent::Refunded, ..) => Some(WhichRefund::Last),
        _ => None,
    };
    let of_orders = event.orders().map(move |(what, id)| EventView { order_id: Some(id), refund, ..view(what.into()) });
    of_item.into_iter().chain(of_orders)
}
