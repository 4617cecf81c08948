//! A variant in JSON: as it is created, shown to the shop and shown to buyers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Item, Money, NewVariant, Stock, Title, Variant, VariantId};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewVariant)]
pub struct NewVariantBody {
    id: VariantId,
    /// Without it, only the item's capacity bounds the variant.
    stock: Option<Stock>,
    title: Option<Title>,
    /// Without it, the variant follows the item's price.
    price: Option<Money>,
}

impl From<NewVariantBody> for NewVariant {
    fn from(NewVariantBody { id, stock, title, price }: NewVariantBody) -> Self {
        Self { id, stock, title, price }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = SaleVariant)]
pub struct SaleVariantView<'a> {
    id: &'a VariantId,
    title: Option<&'a Title>,
    /// Its own, or else the item's.
    price: Option<Money>,
    /// What could be bought now, within both its own stock and the item's capacity.
    available: i64,
}

impl<'a> SaleVariantView<'a> {
    pub fn new(item: &Item, variant: &'a Variant) -> Self {
        Self {
            id: &variant.id,
            title: variant.title.as_ref(),
            price: item.price_of(variant),
            available: item.available_of(variant),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Variant)]
pub struct VariantView<'a> {
    #[serde(flatten)]
    public: SaleVariantView<'a>,
    reserved: i64,
    sold: i64,
    /// What is left of its own stock. Null if it has none.
    own_available: Option<i64>,
}

impl<'a> VariantView<'a> {
    pub fn new(item: &Item, variant: &'a Variant) -> Self {
        let Variant { reserved, sold, available, .. } = *variant;
        Self { public: SaleVariantView::new(item, variant), reserved, sold, own_available: available }
    }
}
