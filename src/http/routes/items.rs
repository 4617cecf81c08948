//! Creating, reading, changing and deleting items.

use hyper::StatusCode;
use hyper::header::LOCATION;
use serde::Deserialize;
use serde::de::IgnoredAny;
use utoipa::IntoParams;

use crate::domain::{Command, ItemId, NewItem};
use crate::http::wire::item::{ItemPatch, ItemView, NewItemBody};
use crate::http::wire::output::{self, list_of};
use crate::http::wire::path::location;
use crate::http::wire::problem::{Code, Problem};
use crate::http::wire::{cursor, input};
use crate::http::{Api, ApiRequest, Result};
use crate::store::{self, StoreError, Wanted, create_items, delete_item};

list_of!(ItemView as ItemList);

/// Create an item
#[utoipa::path(post, path = "/v1/items", operation_id = "create_item", request_body = NewItemBody,
    responses((status = 201, description = "The item", body = ItemView)))]
pub async fn create(api: &Api, request: ApiRequest<'_>) -> Result {
    let body: NewItemBody = input::json(&input::body(request.body, input::ITEM_BYTES_MAX).await?)?;
    let item = NewItem::try_from(body)?;
    let owner = match &item.store {
        Some(name) => api.stores.named(name).map_err(|reason| Problem::invalid("store", reason))?,
        None => api.stores.normal(),
    };

    let stores = api.stores.clone();
    let items = [item.clone()];
    let created = match to_its_end(async move { create_items(&stores, &items).await }).await {
        Ok(created) => created,
        Err(StoreError::Conflict) => {
            return Err(Problem::new(Code::ItemExists, "an item with this id exists, or is still being deleted"));
        }
        Err(error) => return Err(api.failed(Some(&item.id), &error)),
    };
    let view = ItemView::new(&created[0], &item.details, owner.name());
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
    /// Only the items whose ids start with this.
    prefix: Option<String>,
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

/// List the items
///
/// In the byte order of their ids.
#[utoipa::path(get, path = "/v1/items", operation_id = "list_items", params(ItemQuery),
    responses((status = 200, description = "A page of items", body = ItemList)))]
pub async fn list(api: &Api, request: ApiRequest<'_>) -> Result {
    let ItemQuery { prefix, after, limit } = input::query(&request)?;
    let limit = input::page_size(limit)?;
    let after: Option<ItemId> = cursor::decode(after, |place| place.parse().ok())?;
    let prefix = prefix.unwrap_or_default();
    if prefix.contains(char::is_control) {
        return Err(Problem::invalid("prefix", "must not hold a control character"));
    }
    let page = api.stores.items(&prefix, after.as_ref(), limit).await.map_err(|error| api.failed(None, &error))?;
    let data = page.items.iter().map(ItemView::of).collect();
    Ok(output::json(StatusCode::OK, &ItemList { data, next: page.next_after.map(|id| cursor::encode(id.as_str())) }))
}

/// What people try to patch and cannot.
#[derive(Deserialize)]
struct NotPatchable {
    #[serde(alias = "available")]
    stock: Option<IgnoredAny>,
    store: Option<IgnoredAny>,
    variants: Option<IgnoredAny>,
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
        Ok(NotPatchable { variants: Some(_), .. }) => {
            Problem::invalid("variants", "change one by one, under the item's /variants")
        }
        _ => problem,
    })?;
    let success = api.queue.submit(&item, Command::Revise(Box::new(patch.into()))).await?;
    Ok(output::json(StatusCode::OK, &ItemView::of_revision(&success)))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DeleteQuery {
    /// Whether confirmed orders may go with it.
    #[serde(default)]
    with_orders: bool,
}

/// Delete an item
///
/// With its orders, adjustments and events. The answer comes once they are all gone and the id is free again.
#[utoipa::path(delete, path = "/v1/items/{item}", operation_id = "delete_item",
    params(("item" = ItemId, Path), DeleteQuery), responses((status = 204, description = "Deleted")))]
pub async fn delete(api: &Api, item: ItemId, request: ApiRequest<'_>) -> Result {
    let DeleteQuery { with_orders } = input::query(&request)?;
    let stores = api.stores.clone();
    let id = item.clone();
    let deleted = to_its_end(async move { delete_item(&stores, &id, with_orders).await }).await;
    deleted.map_err(|error| api.failed(Some(&item), &error))??;
    Ok(output::no_content())
}

/// On a task of its own, so that a client that leaves does not stop it between two stores.
async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = store::Result<T>> + Send + 'static,
) -> store::Result<T> {
    tokio::spawn(work).await.unwrap_or_else(|panic| Err(StoreError::Unknown(panic.to_string())))
}
