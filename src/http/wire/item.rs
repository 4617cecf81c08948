//! An item in JSON: as it is created, patched, shown to the shop and shown to buyers.
//!
//! The rules and details come from their one declaration, in `domain/rules.rs`. They are spelt out by
//! a macro, because `#[serde(flatten)]` would accept unknown fields and drop a field's name from errors.

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

// All of it, since the declaration may name any of the domain's types.
use crate::domain::*;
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
            stock: Stock,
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

        impl From<NewItemBody> for NewItem {
            fn from(body: NewItemBody) -> Self {
                Self {
                    id: body.id,
                    stock: body.stock,
                    details: Details { $($detail: body.$detail,)* },
                    rules: Rules { $($rule: body.$rule,)* },
                    store: body.store,
                }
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
            pub id: &'a ItemId,
            available: i64,
            reserved: i64,
            sold: i64,
            $($detail: &'a $detail_type,)*
            $($rule: &'a $rule_type,)*
            store: &'a StoreName,
        }

        impl<'a> ItemView<'a> {
            pub fn new(
                id: &'a ItemId,
                counters: Counters,
                rules: &'a Rules,
                details: &'a Details,
                store: &'a StoreName,
            ) -> Self {
                Self {
                    id,
                    available: counters.available,
                    reserved: counters.reserved,
                    sold: counters.sold,
                    $($detail: &details.$detail,)*
                    $($rule: &rules.$rule,)*
                    store,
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
            /// Where a buyer with a hold goes to pay.
            #[serde(skip_serializing_if = "Option::is_none")]
            checkout_url: Option<&'a str>,
        }

        impl<'a> SaleView<'a> {
            pub fn new(Snapshot { item, details, now, .. }: &'a Snapshot, checkout_url: Option<&'a str>) -> Self {
                Self {
                    id: &item.id,
                    state: SaleState::of(item, *now),
                    available: item.counters.available,
                    $($detail: &details.$detail,)*
                    $($rule: &item.rules.$rule,)*
                    checkout_url,
                }
            }
        }
    };
}

with_item_fields!(define_json);

/// Tells a null from a field that is left out, for which serde does not call this.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl<'a> ItemView<'a> {
    pub fn of(Owned { store, snapshot }: &'a Owned) -> Self {
        Self::new(&snapshot.item.id, snapshot.item.counters, &snapshot.item.rules, &snapshot.details, store.name())
    }
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum SaleState {
    NotStarted,
    Open,
    /// May pass, when a hold runs out or the shop restocks.
    SoldOut,
    Ended,
}

impl SaleState {
    fn of(item: &Item, now: Timestamp) -> Self {
        match item.rules.phase(now) {
            Phase::NotStarted { .. } => Self::NotStarted,
            Phase::Open if item.counters.available == 0 => Self::SoldOut,
            Phase::Open => Self::Open,
            Phase::Ended { .. } => Self::Ended,
        }
    }
}
