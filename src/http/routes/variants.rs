//! Adding and changing an item's variants.

use hyper::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::domain::{Command, ItemId, Money, Title, VariantEdit, VariantId};
use crate::http::wire::item::ItemView;
use crate::http::wire::variant::NewVariantBody;
use crate::http::wire::{input, output};
use crate::http::{Api, ApiRequest, Result};

/// A field that is left out stays as it is. Null clears it. Stock changes only by an adjustment.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct VariantPatch {
    #[serde(deserialize_with = "input::present")]
    #[schema(value_type = Option<Title>)]
    title: Option<Option<Title>>,
    /// Null makes it follow the item's price.
    #[serde(deserialize_with = "input::present")]
    #[schema(value_type = Option<Money>)]
    price: Option<Option<Money>>,
}

/// Add a variant
///
/// Only to an item that has variants. It comes last among them.
#[utoipa::path(post, path = "/v1/items/{item}/variants", operation_id = "add_variant", tag = "items",
    params(("item" = ItemId, Path)), request_body = NewVariantBody,
    responses((status = 201, description = "The item", body = ItemView)))]
pub async fn add(api: &Api, item: ItemId, request: ApiRequest<'_>) -> Result {
    let body: NewVariantBody = input::json(&input::body(request.body, input::ITEM_BYTES_MAX).await?)?;
    edit(api, &item, VariantEdit::Add(body.into()), StatusCode::CREATED).await
}

/// Change a variant's title or price
///
/// Orders that exist keep their price.
#[utoipa::path(patch, path = "/v1/items/{item}/variants/{variant}", operation_id = "revise_variant", tag = "items",
    params(("item" = ItemId, Path), ("variant" = VariantId, Path)), request_body = VariantPatch,
    responses((status = 200, description = "The item", body = ItemView)))]
pub async fn revise(api: &Api, item: ItemId, id: VariantId, request: ApiRequest<'_>) -> Result {
    let VariantPatch { title, price } = input::json(&input::body(request.body, input::ITEM_BYTES_MAX).await?)?;
    edit(api, &item, VariantEdit::Revise { id, title, price }, StatusCode::OK).await
}

async fn edit(api: &Api, item: &ItemId, edit: VariantEdit, status: StatusCode) -> Result {
    let success = api.queue.submit(item, Command::EditVariant(Box::new(edit))).await?;
    Ok(output::json(status, &ItemView::of_revision(&success)))
}
