//! An item in JSON: as it is created, patched, shown to the shop and shown to buyers.
//!
//! The rules and details come from their one declaration, in `domain/rules.rs`. They are spelt out by
//! a macro, because `#[serde(flatten)]` would accept unknown fields and drop a field's name from errors.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::present;
use super::variant::{NewVariantBody, SaleVariantView, VariantView};
// All of it, since the declaration may name any of the domain's types.
use crate::domain::*;
use crate::queue::Success;
use crate::store::Owned;

macro_rules! define_json {
    (
        details { $($(#[doc = $detail_doc:literal])* $detail:ident: $detail_type:ty,)* }
        rules { $($(#[doc = $rule_doc:literal])* $(#[not_in_sale_view = $why:literal])? $rule:ident: $rule_type:ty,)* }
    ) => {
        #[derive(Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        #[schema(as = NewItem)]
        pub struct NewItemBody {
            id: ItemId,
            /// Required without `variants`. With them it is a capacity that they share, if there is one.
            stock: Option<Stock>,
            /// Sizes, colours or ticket types. An item that starts without any cannot get them later.
            #[schema(min_items = 1, max_items = 200)]
            variants: Option<Vec<NewVariantBody>>,
            $(
                $(#[doc = $detail_doc])*
                #[serde(default)]
                $detail: $detail_type,
            )*
            $(
                $(#[doc = $rule_doc])*
                #[serde(default)]
                $rule: $rule_type,
            )*
            /// `normal` if left out.
            store: Option<StoreName>,
        }

        impl TryFrom<NewItemBody> for NewItem {
            type Error = InvalidField;

            fn try_from(body: NewItemBody) -> Result<Self, InvalidField> {
                if body.variants.as_ref().is_some_and(Vec::is_empty) {
                    return Err(InvalidField::new("variants", "must not be empty; leave it out for an item without any"));
                }
                let item = Self {
                    id: body.id,
                    stock: body.stock,
                    variants: body.variants.into_iter().flatten().map(NewVariant::from).collect(),
                    details: Details { $($detail: body.$detail,)* },
                    rules: Rules { $($rule: body.$rule,)* },
                    store: body.store,
                };
                item.check()?;
                Ok(item)
            }
        }

        /// A field that is left out stays as it is. Null clears it.
        #[derive(Default, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct ItemPatch {
            $(
                #[serde(deserialize_with = "present")]
                #[schema(value_type = $detail_type)]
                $detail: Option<$detail_type>,
            )*
            $(
                #[serde(deserialize_with = "present")]
                #[schema(value_type = $rule_type)]
                $rule: Option<$rule_type>,
            )*
        }

        impl From<ItemPatch> for Patch {
            fn from(body: ItemPatch) -> Self {
                Self {
                    $($detail: body.$detail,)*
                    $($rule: body.$rule,)*
                }
            }
        }

        #[derive(Serialize, ToSchema)]
        #[schema(as = Item)]
        pub struct ItemView<'a> {
            id: &'a ItemId,
            /// What could be bought now, of all variants together.
            available: i64,
            reserved: i64,
            sold: i64,
            /// What is left of the item's own stock or capacity. Null if only its variants have stock.
            own_available: Option<i64>,
            $($detail: &'a $detail_type,)*
            $($rule: &'a $rule_type,)*
            /// How many digits of a price stand after the decimal point. Null if ISO 4217 does not say.
            minor_digits: Option<u16>,
            store: &'a StoreName,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            variants: Vec<VariantView<'a>>,
        }

        impl<'a> ItemView<'a> {
            pub fn new(item: &'a Item, details: &'a Details, store: &'a StoreName) -> Self {
                Self {
                    id: &item.id,
                    available: item.available(),
                    reserved: item.counters.reserved,
                    sold: item.counters.sold,
                    own_available: item.own_available(),
                    $($detail: &details.$detail,)*
                    $($rule: &item.rules.$rule,)*
                    minor_digits: item.rules.currency.as_ref().and_then(Currency::minor_digits),
                    store,
                    variants: item.variants.iter().map(|variant| VariantView::new(item, variant)).collect(),
                }
            }
        }

        /// Holds no clock, so that its ETag lasts until something changes. The `Date` header tells the time.
        #[derive(Serialize, ToSchema)]
        #[schema(as = Sale)]
        pub struct SaleView<'a> {
            id: &'a ItemId,
            state: SaleState,
            available: i64,
            $($detail: &'a $detail_type,)*
            $(
                $(#[serde(skip)] #[allow(dead_code, reason = $why)])?
                $rule: &'a $rule_type,
            )*
            /// How many digits of a price stand after the decimal point. Null if ISO 4217 does not say.
            minor_digits: Option<u16>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            variants: Vec<SaleVariantView<'a>>,
            /// Where a buyer with a hold goes to pay.
            #[serde(skip_serializing_if = "Option::is_none")]
            checkout_url: Option<&'a str>,
        }

        impl<'a> SaleView<'a> {
            pub fn new(Snapshot { item, details, now, .. }: &'a Snapshot, checkout_url: Option<&'a str>) -> Self {
                Self {
                    id: &item.id,
                    state: SaleState::of(item, *now),
                    available: item.available(),
                    $($detail: &details.$detail,)*
                    $($rule: &item.rules.$rule,)*
                    minor_digits: item.rules.currency.as_ref().and_then(Currency::minor_digits),
                    variants: item.variants.iter().map(|variant| SaleVariantView::new(item, variant)).collect(),
                    checkout_url,
                }
            }
        }
    };
}

with_item_fields!(define_json);

impl<'a> ItemView<'a> {
    pub fn of(Owned { store, snapshot }: &'a Owned) -> Self {
        Self::new(&snapshot.item, &snapshot.details, store.name())
    }

    pub fn of_revision(success: &'a Success) -> Self {
        let Outcome::Revised(revised) = &success.outcome else { unreachable!("a revision yields an item") };
        let (item, details) = &**revised;
        Self::new(item, details, &success.store)
    }
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SaleState {
    NotStarted,
    Open,
    /// May pass, when a hold runs out or the shop restocks.
    SoldOut,
    Paused,
    Ended,
}

impl SaleState {
    fn of(item: &Item, now: Timestamp) -> Self {
        match item.rules.phase(now) {
            Phase::NotStarted { .. } => Self::NotStarted,
            Phase::Open if item.available() == 0 => Self::SoldOut,
            Phase::Open => Self::Open,
            Phase::Paused => Self::Paused,
            Phase::Ended { .. } => Self::Ended,
        }
    }
}
