//! Which handler a method and path lead to, and who may call it.

use hyper::Method;
use hyper::header::{ALLOW, HeaderValue};

use super::pages;
use crate::domain::{Buyer, ItemId, OrderId, VariantId};
use crate::http::Result;
use crate::http::access::Access;
use crate::http::wire::path::{buyer_name, item_id, order_id, variant_id};
use crate::http::wire::problem::{Code, Problem};
use crate::http::wire::resource::Resource;

const SEGMENTS_MAX: usize = 6;

/// A variant's name is its label in the metrics.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Route {
    CreateItem,
    ListItems,
    GetItem(ItemId),
    ReviseItem(ItemId),
    DeleteItem(ItemId),
    AddVariant(ItemId),
    ReviseVariant(ItemId, VariantId),
    AdjustStock(ItemId),
    ListAdjustments(ItemId),
    PlaceOrder(ItemId),
    PlaceBatch,
    ListOrders(ItemId),
    GetOrder(ItemId, OrderId),
    ChangeOrder(ItemId, OrderId, Verb),
    FindOrder(OrderId),
    FindOrders,
    ListEvents(ItemId),
    GetSale(ItemId),
    CreateChallenge(ItemId),
    CreateLink(ItemId),
    EraseBuyer(Buyer),
    Overview,
    Page(&'static Resource),
    Health,
    Ready,
    Metrics,
    OpenApi,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    Confirm,
    Cancel,
    Refund,
    Extend,
}

impl Route {
    pub fn of(method: &Method, path: &str) -> Result<Self> {
        // An array saves an allocation. Its spare place keeps a longer path from matching a route.
        let mut segments = [""; SEGMENTS_MAX + 1];
        let mut count = 0;
        for segment in path.split('/').skip(1).take(segments.len()) {
            segments[count] = segment;
            count += 1;
        }
        let segments = &segments[..count];
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        Self::find(method, segments)?.ok_or_else(|| Self::no_route(segments))
    }

    fn find(method: &str, segments: &[&str]) -> Result<Option<Self>> {
        Ok(Some(match (method, segments) {
            ("POST", ["v1", "items", item, "orders"]) => Self::PlaceOrder(item_id(item)?),
            ("POST", ["v1", "items", item, "orders", order, verb]) => match verb.parse() {
                Ok(verb) => Self::ChangeOrder(item_id(item)?, order_id(order)?, verb),
                Err(_) => return Ok(None),
            },
            ("GET", ["v1", "sales", item]) => Self::GetSale(item_id(item)?),
            ("POST", ["v1", "sales", item, "challenges"]) => Self::CreateChallenge(item_id(item)?),
            ("POST", ["v1", "sales", item, "links"]) => Self::CreateLink(item_id(item)?),
            ("POST", ["v1", "order-batches"]) => Self::PlaceBatch,
            ("GET", ["v1", "items", item, "orders"]) => Self::ListOrders(item_id(item)?),
            ("GET", ["v1", "items", item, "orders", order]) => Self::GetOrder(item_id(item)?, order_id(order)?),
            ("GET", ["v1", "orders", order]) => Self::FindOrder(order_id(order)?),
            ("GET", ["v1", "orders"]) => Self::FindOrders,
            ("GET", ["v1", "items", item, "events"]) => Self::ListEvents(item_id(item)?),
            ("POST", ["v1", "items", item, "adjustments"]) => Self::AdjustStock(item_id(item)?),
            ("GET", ["v1", "items", item, "adjustments"]) => Self::ListAdjustments(item_id(item)?),
            ("POST", ["v1", "items", item, "variants"]) => Self::AddVariant(item_id(item)?),
            ("PATCH", ["v1", "items", item, "variants", variant]) => {
                Self::ReviseVariant(item_id(item)?, variant_id(variant)?)
            }
            ("DELETE", ["v1", "items", item]) => Self::DeleteItem(item_id(item)?),
            ("GET", ["v1", "items", item]) => Self::GetItem(item_id(item)?),
            ("PATCH", ["v1", "items", item]) => Self::ReviseItem(item_id(item)?),
            ("GET", ["v1", "items"]) => Self::ListItems,
            ("POST", ["v1", "items"]) => Self::CreateItem,
            ("DELETE", ["v1", "buyers", buyer]) => Self::EraseBuyer(buyer_name(buyer)?),
            ("GET", ["v1", "overview"]) => Self::Overview,
            ("GET", ["sale", _]) => return Ok(pages::file("sale.html").map(Self::Page)),
            ("GET", ["console"]) => return Ok(pages::file("console.html").map(Self::Page)),
            ("GET", ["assets", name]) => return Ok(pages::file(name).map(Self::Page)),
            ("GET", ["healthz"]) => Self::Health,
            ("GET", ["readyz"]) => Self::Ready,
            ("GET", ["metrics"]) => Self::Metrics,
            ("GET", ["openapi.json"]) => Self::OpenApi,
            _ => return Ok(None),
        }))
    }

    /// A 405 if the path takes another method, and otherwise a 404.
    fn no_route(segments: &[&str]) -> Problem {
        let methods = ["GET", "POST", "PATCH", "DELETE"].into_iter();
        let allowed = methods.filter(|method| !matches!(Self::find(method, segments), Ok(None))).collect::<Vec<_>>();
        if allowed.is_empty() {
            return Problem::new(Code::NotFound, "there is no such route; /openapi.json lists them");
        }
        let allowed = allowed.join(", ");
        Problem::new(Code::MethodNotAllowed, format!("this route takes {allowed}"))
            .with_header(ALLOW, HeaderValue::from_str(&allowed).expect("method names are ASCII"))
    }

    pub fn access(&self) -> Access {
        match self {
            Self::Health | Self::Ready => Access::Probe,
            Self::GetSale(_) | Self::Page(_) | Self::OpenApi => Access::Anyone,
            Self::PlaceOrder(_)
            | Self::ListOrders(_)
            | Self::GetOrder(..)
            | Self::FindOrder(_)
            | Self::FindOrders
            | Self::ChangeOrder(_, _, Verb::Cancel)
            | Self::CreateChallenge(_)
            | Self::CreateLink(_) => Access::Buyer,
            Self::CreateItem
            | Self::ReviseItem(_)
            | Self::DeleteItem(_)
            | Self::AddVariant(_)
            | Self::ReviseVariant(..)
            | Self::AdjustStock(_)
            | Self::EraseBuyer(_)
            | Self::Overview => Access::Admin,
            Self::ListItems
            | Self::GetItem(_)
            | Self::ListAdjustments(_)
            | Self::PlaceBatch
            | Self::ChangeOrder(..)
            | Self::ListEvents(_)
            | Self::Metrics => Access::Shop,
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;
    use crate::http::wire::path::location;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn any_path_is_a_route_or_a_client_error(
            start in "|/v1/items/|/v1/items/a/orders/|/v1/sales/|/assets/",
            rest in fuzz::jumble(&["/", "/orders", "/confirm", "/events", "a", "7", "%", "%2F", "%FF", "%00", ".."]),
            method in "GET|HEAD|POST|PATCH|DELETE|PUT",
        ) {
            if let Err(problem) = Route::of(&method.parse().unwrap(), &(start + &rest)) {
                prop_assert!(matches!(problem.status, 400 | 404 | 405));
            }
        }

        #[test]
        fn a_location_leads_back_to_its_order(item in "[a/%.?#+ ]{0,4}\\PC{1,4}", order in 0..i64::MAX) {
            let Ok(item) = item.parse::<ItemId>() else { return Ok(()) };
            let route = Route::of(&Method::GET, location(&item, Some(OrderId(order))).to_str().unwrap());
            prop_assert!(matches!(route, Ok(Route::GetOrder(found, id)) if found == item && id.0 == order));
        }
    }
}
