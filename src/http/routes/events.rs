//! An item's ledger as a feed: in commit order, with no gap and no repeat.

use std::time::Duration;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};
use utoipa::{IntoParams, ToSchema};

use crate::domain::ItemId;
use crate::http::feed::{Cursor, EventView, Feed, FeedPage, POLL_EVERY};
use crate::http::wire::input;
use crate::http::wire::output;
use crate::http::wire::problem::{Code, Problem};
use crate::http::{Api, ApiRequest, Result};

pub const LONG_POLLS_MAX: usize = 2000;
const WAIT_SECONDS_MAX: u64 = 60;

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

#[derive(Serialize, ToSchema)]
struct EventList {
    data: Vec<EventView>,
    /// Where to resume: pass it as `after`.
    next: String,
}

/// Follow an item's events
///
/// In commit order, with no gap and no repeat.
#[utoipa::path(get, path = "/v1/items/{item}/events", operation_id = "list_events",
    params(("item" = ItemId, Path), EventQuery),
    responses((status = 200, description = "The next events", body = EventList)))]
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
    let arrived = Instant::now();
    let deadline = arrived + Duration::from_secs(wait);

    let feed = api.feeds.join(&item);
    // A client that waits gets what comes next anyway, and can share a read from just before it arrived.
    let mut complete_as_of = if wait == 0 { arrived } else { arrived - POLL_EVERY };
    loop {
        let version = match api.found(&item, feed.page(&api.stores, after, limit, complete_as_of).await)? {
            FeedPage::Events(json) => return Ok(output::bytes(StatusCode::OK, output::JSON, json)),
            FeedPage::Empty { version } => version,
            FeedPage::LostCursor { version } => return Err(lost_cursor(version)),
        };
        let written = if wait == 0 { None } else { await_write(api, &item, &feed, version, deadline).await? };
        let Some(seen_at) = written else {
            return Ok(output::json(StatusCode::OK, &EventList { data: vec![], next: after.to_string() }));
        };
        complete_as_of = seen_at;
    }
}

/// When the item was seen at another version, if that happened in time.
async fn await_write(
    api: &Api,
    item: &ItemId,
    feed: &Feed,
    version: i64,
    deadline: Instant,
) -> Result<Option<Instant>> {
    let too_many = |_| Problem::new(Code::Overloaded, format!("{LONG_POLLS_MAX} long polls are open already"));
    let _permit = api.long_polls.try_acquire().map_err(too_many)?;
    let mut look_at = Instant::now() + POLL_EVERY;
    while Instant::now() < deadline && !api.shutdown.is_cancelled() {
        sleep_until(deadline.min(look_at)).await;
        let (latest, read_at) = api.found(item, feed.version(&api.stores).await)?;
        if latest != version {
            return Ok(Some(read_at));
        }
        look_at = read_at + POLL_EVERY;
    }
    Ok(None)
}

fn lost_cursor(version: i64) -> Problem {
    let cause = "the item may have been created anew, or its store restored from a backup, so reconcile and read from the start";
    Problem::invalid("after", format_args!("is beyond the ledger's end (version {version}), or not in it; {cause}"))
}
