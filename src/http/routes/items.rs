//! Creating, reading and changing items.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::StatusCode;
use hyper::header::LOCATION;
use serde::Deserialize;
use serde::de::IgnoredAny;
use utoipa::IntoParams;

use crate::domain::{Command, Counters, ItemId, NewItem, Outcome};
use crate::http::wire::input;
use crate::http::wire::item::{ItemPatch, ItemView, NewItemBody};
use crate::http::wire::output::{self, List};
use crate::http::wire::path::location;
use crate::http::wire::problem::{Code, Problem};
use crate::http::{Api, ApiRequest, Result};
use crate::store::{StoreError, Wanted, create_items};

/// Create an item
#[utoipa::path(post, path = "/v1/items", operation_id = "create_item", request_body = NewItemBody,
    responses((status = 201, description = "The item", body = ItemView)))]
pub async fn create(api: &Api, request: ApiRequest<'_>) -> Result {
    let body: NewItemBody = input::json(&input::body(request.body, input::ITEM_BYTES_MAX).await?)?;
    let item = NewItem::from(body);
    item.rules.check()?;
    let owner = match &item.store {
        Some(name) => api.stores.named(name).map_err(|reason| Problem::invalid("store", reason))?,
        None => api.stores.normal(),
    };

    // On a task of its own, so that a client that leaves does not stop it between two stores.
    let stores = api.stores.clone();
    let items = [item.clone()];
    match tokio::spawn(async move { create_items(&stores, &items).await }).await {
        Ok(Ok(())) => {}
        Ok(Err(StoreError::Conflict)) => return Err(Problem::new(Code::ItemExists, "an item with this id exists")),
        Ok(Err(error)) => return Err(api.failed(Some(&item.id), &error)),
        Err(panic) => return Err(api.failed(Some(&item.id), &StoreError::Unknown(panic.to_string()))),
    }
    let counters = Counters::available(item.stock.get());
    let view = ItemView::new(&item.id, counters, &item.rules, &item.details, owner.name());
    let mut response = output::json(StatusCode::CREATED, &view);
    response.headers_mut().insert(LOCATION, location(&item.id, None));
    Ok(response)
}

/// Read an item
///
/// Exact, and never cached.
#[utoipa::path(get, path = "/v1/items/{item}", operation_id = "get_item", params(("item" = ItemId, Path)),
    responses((status = 200, description = "The item", body = ItemView)))]
pub async fn get(api: &Api, item: ItemId) -> Result {
    let owned = api.found(&item, api.stores.read(&item, &Wanted::details()).await)?;
    Ok(output::json(StatusCode::OK, &ItemView::of(&owned)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ItemQuery {
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// List the items
///
/// In the byte order of their ids.
#[utoipa::path(get, path = "/v1/items", operation_id = "list_items", params(ItemQuery),
    responses((status = 200, description = "A page of items", body = inline(List<ItemView>))))]
pub async fn list(api: &Api, request: ApiRequest<'_>) -> Result {
    let ItemQuery { after, limit } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let after = match after {
        Some(cursor) => Some(item_of_cursor(&cursor).ok_or_else(input::bad_cursor)?),
        None => None,
    };
    let items = api.stores.items(after.as_ref(), limit + 1).await.map_err(|error| api.failed(None, &error))?;
    let views = items.iter().map(ItemView::of).collect();
    Ok(output::json(StatusCode::OK, &List::page(views, limit, |view| cursor_of_item(view.id))))
}

fn cursor_of_item(item: &ItemId) -> String {
    URL_SAFE_NO_PAD.encode(item.as_str())
}

fn item_of_cursor(cursor: &str) -> Option<ItemId> {
    let bytes = URL_SAFE_NO_PAD.decode(cursor).ok()?;
    str::from_utf8(&bytes).ok()?.parse().ok()
}

/// What people try to patch and cannot.
#[derive(Deserialize)]
struct NotPatchable {
    #[serde(alias = "available")]
    stock: Option<IgnoredAny>,
    store: Option<IgnoredAny>,
}

/// Change an item's rules
///
/// Orders that exist keep their price and their deadline.
#[utoipa::path(patch, path = "/v1/items/{item}", operation_id = "revise_item", params(("item" = ItemId, Path)),
    request_body = ItemPatch, responses((status = 200, description = "The item", body = ItemView)))]
pub async fn revise(api: &Api, item: ItemId, request: ApiRequest<'_>) -> Result {
    let body = input::body(request.body, input::ITEM_BYTES_MAX).await?;
    let patch: ItemPatch = input::json(&body).map_err(|problem| match input::json(&body) {
        Ok(NotPatchable { stock: Some(_), .. }) => {
            Problem::invalid("stock", "changes only by a POST to the item's adjustments")
        }
        Ok(NotPatchable { store: Some(_), .. }) => Problem::invalid("store", "changes only by `hotspot-migrator move`"),
        _ => problem,
    })?;
    let success = api.queue.submit(&item, Command::Revise(Box::new(patch.into()))).await?;
    let Outcome::Revised(revised) = &success.outcome else { unreachable!("a revision yields an item") };
    let (item, details) = &**revised;
    Ok(output::json(StatusCode::OK, &ItemView::new(&item.id, item.counters, &item.rules, details, &success.store)))
}
