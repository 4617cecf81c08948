//! An item's ledger as a feed: in commit order, with no gap and no repeat.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};

use crate::domain::{Buyer, Delta, Entry, Event, Item, ItemId, Key, Note, OrderId, Quantity, Timestamp};
use crate::http::wire::input;
use crate::http::wire::output::{self, List};
use crate::http::wire::problem::{Code, Problem};
use crate::http::{Api, ApiRequest, Result};
use crate::store::{self, Store, Wanted};

pub const LONG_POLLS_MAX: usize = 2000;
const WAIT_SECONDS_MAX: u64 = 60;
/// Another instance may write the next event, so the only way to learn of it is to look.
const POLL_EVERY: Duration = Duration::from_millis(100);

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
pub async fn list(api: &Api, item: ItemId, request: ApiRequest<'_>) -> Result {
    let EventQuery { after, limit, wait } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let after = match after {
        Some(text) => Cursor::parse(&text).ok_or_else(input::bad_cursor)?,
        None => Cursor::default(),
    };
    let wait = wait.unwrap_or(0);
    if wait > WAIT_SECONDS_MAX {
        return Err(Problem::invalid("wait", format_args!("must be at most {WAIT_SECONDS_MAX}")));
    }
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
        let should_wait = data.is_empty() && wait > 0;
        if should_wait && await_write(api, &item, version, deadline).await? {
            continue;
        }
        let next = data.last().map_or_else(|| after.to_string(), |event| event.id.clone());
        return Ok(output::json(StatusCode::OK, &List { data, next: Some(next) }));
    }
}

/// Whether the item got past `version` in time.
async fn await_write(api: &Api, item: &ItemId, version: i64, deadline: Instant) -> Result<bool> {
    let too_many = |_| Problem::new(Code::Overloaded, format!("{LONG_POLLS_MAX} long polls are open already"));
    let _permit = api.long_polls.try_acquire().map_err(too_many)?;
    while Instant::now() < deadline && !api.shutdown.is_cancelled() {
        tokio::time::sleep_until(deadline.min(Instant::now() + POLL_EVERY)).await;
        let owned = api.found(item, api.stores.read(item, &Wanted::item()).await)?;
        if owned.snapshot.item.version != version {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `None` if the cursor is no place in this ledger.
async fn read(store: Arc<Store>, item: Item, after: Cursor, limit: usize) -> store::Result<Option<Vec<EventView>>> {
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
    let orders = store.orders().by_id(&item, events.iter().filter_map(|event| event.order_id).collect()).await?;
    for event in &mut events {
        let Some(id) = event.order_id else { continue };
        let position = orders.binary_search_by_key(&id, |order| order.id).expect("`by_id` finds every order or fails");
        let order = &orders[position];
        event.buyer = Some(order.buyer.clone());
        event.quantity = Some(order.quantity);
        event.reference = order.reference().cloned();
    }
    Ok(Some(events))
}

fn views_of_entry(entry: &Entry) -> impl Iterator<Item = EventView> {
    let views = entry.events.iter().flat_map(|event| views_of_event(event, entry.at));
    views.zip(1..).map(|(view, events)| {
        let cursor = Cursor { version: entry.version, events, at: entry.at };
        EventView { id: cursor.to_string(), ..view }
    })
}

/// One view for an event of the item itself, or one for each order that the event names.
fn views_of_event(event: &Event, at: Timestamp) -> impl Iterator<Item = EventView> {
    let view = move |r#type| EventView { r#type, at, ..EventView::default() };
    let of_item = match event {
        Event::Orders(..) => None,
        Event::Adjusted { key, delta } => {
            Some(EventView { key: Some(key.clone()), delta: Some(*delta), ..view("stock.adjusted") })
        }
        Event::Revised { .. } => Some(view("item.updated")),
    };
    let of_orders = event.orders().map(move |(what, id)| EventView { order_id: Some(id), ..view(what.into()) });
    of_item.into_iter().chain(of_orders)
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
