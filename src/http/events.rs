//! An item's ledger as a feed: in commit order, with no gap and no repeat.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};

use super::output::{self, List};
use super::problem::{Code, Problem};
use super::server::Request;
use super::{Api, Result, input};
use crate::domain::{Buyer, Delta, Entry, Event, Item, ItemId, Key, Note, Order, OrderId, Quantity, Timestamp};
use crate::store::{self, Store, StoreError, Wanted};

pub(super) const LONG_POLLS_MAX: usize = 2000;
const WAIT_SECONDS_MAX: u64 = 60;
/// Another instance may write the next event, so the only way to learn of it is to look.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A place in the feed: after the first `events` events of ledger entry `version`.
#[derive(Clone, Copy, Default)]
struct Cursor {
    version: i64,
    events: usize,
    /// The entry's time. After a restore a version is used again, and this tells the two apart.
    at: Timestamp,
}

impl Cursor {
    fn parse(text: &str) -> Option<Self> {
        let [version, events, at] = text.split('-').collect::<Vec<_>>()[..] else { return None };
        let events = events.parse::<u16>().ok()?.into();
        Some(Self { version: version.parse().ok()?, events, at: Timestamp(i64::from_str_radix(at, 16).ok()?) })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}-{:x}", self.version, self.events, self.at.0)
    }
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = Event)]
struct EventView {
    /// Also a cursor: pass it as `after` to resume after this event.
    id: String,
    /// `order.reserved`, `order.extended`, `order.confirmed`, `order.cancelled`, `order.expired`,
    /// `order.refunded`, `stock.adjusted` or `item.updated`.
    r#type: &'static str,
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_id: Option<OrderId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    buyer: Option<Buyer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quantity: Option<Quantity>,
    /// The order's reference as it is now.
    #[serde(skip_serializing_if = "Option::is_none")]
    reference: Option<Note>,
    /// The adjustment's idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<Delta>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct EventQuery {
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// If there is no event yet, wait up to this many seconds for one.
    #[param(maximum = 60)]
    wait: Option<u64>,
}

/// Follow an item's events
///
/// In commit order, with no gap and no repeat. Here `next` is never null: it is where to resume.
#[utoipa::path(get, path = "/v1/items/{item}/events", operation_id = "list_events",
    params(("item" = ItemId, Path), EventQuery),
    responses((status = 200, description = "The next events", body = inline(List<EventView>))))]
pub(super) async fn list(api: &Api, item: ItemId, request: Request) -> Result {
    let EventQuery { after, limit, wait } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let after = after.map_or(Some(Cursor::default()), |text| Cursor::parse(&text)).ok_or_else(input::bad_cursor)?;
    let wait = Some(wait.unwrap_or(0)).filter(|seconds| *seconds <= WAIT_SECONDS_MAX);
    let wait = wait.ok_or_else(|| Problem::invalid("wait", format_args!("must be at most {WAIT_SECONDS_MAX}")))?;
    let deadline = Instant::now() + Duration::from_secs(wait);

    loop {
        let page = api.stores.page(&item, |store, item| read(store, item, after, limit));
        let (owned, events) = api.found(&item, page.await)?;
        let version = owned.snapshot.item.version;
        let data = events.ok_or_else(|| {
            let cause = "the store may have been restored from a backup, so reconcile and read from the start";
            Problem::invalid(
                "after",
                format_args!("is beyond the ledger's end (version {version}), or not in it; {cause}"),
            )
        })?;
        if !data.is_empty() || wait == 0 || !await_write(api, &item, version, deadline).await? {
            let next = data.last().map_or_else(|| after.to_string(), |event| event.id.clone());
            return Ok(output::json(StatusCode::OK, &List { data, next: Some(next) }));
        }
    }
}

/// Whether the item got past `version` in time.
async fn await_write(api: &Api, item: &ItemId, version: i64, deadline: Instant) -> Result<bool> {
    let crowded = |_| Problem::new(Code::Overloaded, format!("{LONG_POLLS_MAX} long polls are open already"));
    let _permit = api.long_polls.try_acquire().map_err(crowded)?;
    while Instant::now() < deadline && !api.shutdown.is_cancelled() {
        tokio::time::sleep_until(deadline.min(Instant::now() + LOOK_EVERY)).await;
        if api.found(item, api.stores.read(item, &Wanted::item()).await)?.snapshot.item.version != version {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `None` if the cursor is no place in this ledger.
async fn read(store: Arc<Store>, item: Item, after: Cursor, limit: usize) -> store::Result<Option<Vec<EventView>>> {
    let entries =
        store.ledger().page(item.number, (after.version - 1).max(0), item.version, after.events + limit).await?;
    let is_there = match entries.first() {
        _ if after.version == 0 => after.events == 0,
        Some(entry) => entry.at == after.at && after.events <= entry.event_count(),
        None => false,
    };
    if !is_there {
        return Ok(None);
    }
    let mut events: Vec<_> = entries.iter().flat_map(views).skip(after.events).take(limit).collect();

    let wanted = Wanted::orders(events.iter().filter_map(|event| event.order_id).collect());
    if !wanted.orders.is_empty() {
        let orders = store.read(&item.id, &wanted).await?.map(|snapshot| snapshot.orders).unwrap_or_default();
        let orders: HashMap<_, &Order> = orders.iter().map(|order| (order.id, &**order)).collect();
        for event in &mut events {
            let Some(id) = event.order_id else { continue };
            let order = orders.get(&id).ok_or_else(|| StoreError::Corrupt(format!("order {id} has no row")))?;
            (event.buyer, event.quantity) = (Some(order.buyer.clone()), Some(order.quantity));
            event.reference = order.reference().cloned();
        }
    }
    Ok(Some(events))
}

fn views(entry: &Entry) -> impl Iterator<Item = EventView> {
    let view = |r#type| EventView { r#type, at: entry.at, ..EventView::default() };
    let expand = move |event: &Event| {
        let of_item = match event {
            Event::Orders(..) => None,
            Event::Adjusted { key, delta } => {
                Some(EventView { key: Some(key.clone()), delta: Some(*delta), ..view("stock.adjusted") })
            }
            Event::Revised { .. } => Some(view("item.updated")),
        };
        let of_orders = event.orders().map(move |(what, id)| EventView { order_id: Some(id), ..view(what.into()) });
        of_item.into_iter().chain(of_orders)
    };
    let named =
        |(view, events)| EventView { id: Cursor { version: entry.version, events, at: entry.at }.to_string(), ..view };
    entry.events.iter().flat_map(expand).zip(1..).map(named)
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn a_cursor_is_in_range_and_survives_printing(
            text in prop_oneof![fuzz::jumble(&["-", "1", "+", "f"]), "\\+?[0-9]{1,20}-[0-9]{1,6}-[0-9a-f]{1,17}"],
        ) {
            if let Some(cursor) = Cursor::parse(&text) {
                prop_assert!(cursor.version >= 0 && cursor.at.0 >= 0);
                let again = Cursor::parse(&cursor.to_string()).unwrap();
                prop_assert_eq!((again.version, again.events, again.at), (cursor.version, cursor.events, cursor.at));
            }
        }
    }
}
