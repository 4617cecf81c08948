//! The OpenAPI document, generated from the handlers and their wire types.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hyper::StatusCode;
use strum::VariantArray;
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema, ToSchema};

use super::problem::{self, Code, Problem};
use super::server::Response;
use super::{batches, challenge, events, health, items, orders, output, overview, sales};
use crate::domain::{
    Buyer, Currency, Delta, Description, HoldSeconds, ItemId, Key, Money, Note, OrderId, Quantity, Status, Stock,
    StoreName, Timestamp, Title,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "hotrow"),
    security(("bearer" = [])),
    paths(
        items::create, items::list, items::get, items::revise, items::adjust,
        orders::place, orders::list, orders::get, orders::confirm, orders::cancel, orders::refund, orders::extend,
        batches::place, events::list, sales::get, challenge::create, challenge::answer,
        overview::get, health::alive, health::ready, health::metrics, serve,
    ),
    components(schemas(Problem))
)]
struct Document;

/// The document as JSON.
pub fn document() -> &'static str {
    static TEXT: LazyLock<String> = LazyLock::new(|| {
        let mut document = Document::openapi();
        document.info.license = None;
        let bearer = HttpBuilder::new()
            .scheme(HttpAuthScheme::Bearer)
            .description(Some("The admin key, the API key or a buyer token"));
        document.components.get_or_insert_default().add_security_scheme("bearer", SecurityScheme::Http(bearer.build()));
        add_problems(&mut document);
        document.to_pretty_json().expect("the document always serializes") + "\n"
    });
    &TEXT
}

/// Each error status is described once, by its codes, and every operation refers to it.
fn add_problems(document: &mut utoipa::openapi::OpenApi) {
    let mut codes = BTreeMap::<_, Vec<&str>>::new();
    Code::VARIANTS.iter().for_each(|code| codes.entry(code.status()).or_default().push(code.into()));
    for (status, codes) in codes {
        let body = Content::new(Some(Ref::from_schema_name(Problem::name())));
        let response = ResponseBuilder::new().description(codes.join(", ")).content(problem::MEDIA_TYPE, body);
        let name = format!("Problem{}", status.as_str());
        for path in document.paths.paths.values_mut() {
            let is_a_write_only = matches!(status, StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY);
            let read = path.get.as_mut().filter(|_| !is_a_write_only);
            for operation in [read, path.post.as_mut(), path.patch.as_mut()].into_iter().flatten() {
                operation.responses.responses.insert(status.as_str().into(), Ref::from_response_name(&name).into());
            }
        }
        document.components.get_or_insert_default().responses.insert(name, response.build().into());
    }
}

/// This document
#[utoipa::path(get, path = "/openapi.json", operation_id = "openapi", security(()),
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub(super) fn serve() -> Response {
    output::bytes(StatusCode::OK, output::JSON, document())
}

macro_rules! schemas {
    ($($name:ty => $schema:expr),+ $(,)?) => {$(
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                $schema.into()
            }
        }

        impl ToSchema for $name {}
    )+};
}

schemas! {
    ItemId => line(Self::BYTES),
    Buyer => line(Self::BYTES),
    Key => line(Self::BYTES),
    Note => line(Self::BYTES),
    Title => line(Self::BYTES),
    StoreName => line(Self::BYTES),
    Description => text(Self::BYTES),
    Currency => string().pattern(Some("^[A-Za-z]{3}$")),
    Quantity => integer(Self::RANGE),
    Stock => integer(Self::RANGE),
    Delta => integer(Self::RANGE),
    HoldSeconds => integer(Self::RANGE),
    Money => integer(Self::RANGE).description(Some("In minor units, such as cents")),
    OrderId => string().pattern(Some("^[0-9]+$")).description(Some("64 bits, so a string: JavaScript would round a number")),
    Timestamp => string().format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime))),
    Status => string().enum_values(Some(Self::VARIANTS.iter().map(<&str>::from))),
}

fn string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn text(bytes: std::ops::RangeInclusive<usize>) -> ObjectBuilder {
    let description = format!("At most {} bytes of UTF-8, compared byte for byte", bytes.end());
    string().min_length(Some(*bytes.start())).max_length(Some(*bytes.end())).description(Some(description))
}

fn line(bytes: std::ops::RangeInclusive<usize>) -> ObjectBuilder {
    text(bytes).pattern(Some(r"^[^\x00-\x1f\x7f-\x9f]*$"))
}

fn integer(range: std::ops::RangeInclusive<i64>) -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(*range.start())).maximum(Some(*range.end()))
}
