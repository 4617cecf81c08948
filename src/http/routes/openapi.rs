//! The OpenAPI document, generated from the handlers and their wire types.
//!
//! An operation's tag is the name of its handler's module, unless the handler gives another.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hyper::StatusCode;
use strum::VariantArray;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};

use super::{
    adjustments, batches, buyers, challenges, events, health, items, order_changes, orders, overview, sales, search,
    variants,
};
use crate::http::server::Response;
use crate::http::wire::output;
use crate::http::wire::problem::{self, Code, Problem};

#[derive(OpenApi)]
#[openapi(
    info(title = "hotrow"),
    security(("bearer" = [])),
    paths(
        items::create, items::list, items::get, items::revise, items::delete, variants::add, variants::revise,
        adjustments::create, adjustments::list,
        orders::place, orders::list, orders::get, search::list, search::get, buyers::erase,
        order_changes::confirm, order_changes::cancel, order_changes::refund, order_changes::extend,
        batches::place, events::list, sales::get, challenges::create, challenges::answer,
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
        mark_optional_bodies(&mut document);
        document.to_pretty_json().expect("the document always serializes") + "\n"
    });
    &TEXT
}

/// Each error status is described once, by its codes, and every operation refers to it.
fn add_problems(document: &mut utoipa::openapi::OpenApi) {
    let mut codes = BTreeMap::<_, Vec<&str>>::new();
    for code in Code::VARIANTS {
        codes.entry(code.status()).or_default().push(code.into());
    }
    for (status, codes) in codes {
        let body = Content::new(Some(Ref::from_schema_name(Problem::name())));
        let response = ResponseBuilder::new().description(codes.join(", ")).content(problem::MEDIA_TYPE, body);
        let name = format!("Problem{}", status.as_str());
        let only_writes_get_it = matches!(status, StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY);
        for path in document.paths.paths.values_mut() {
            let read = if only_writes_get_it { None } else { path.get.as_mut() };
            for operation in [read, path.post.as_mut(), path.patch.as_mut(), path.delete.as_mut()].into_iter().flatten()
            {
                operation.responses.responses.insert(status.as_str().into(), Ref::from_response_name(&name).into());
            }
        }
        document.components.get_or_insert_default().responses.insert(name, response.build().into());
    }
}

/// utoipa's own way to say so also allows a body of `null`, which hotrow refuses and generated clients trip over.
fn mark_optional_bodies(document: &mut utoipa::openapi::OpenApi) {
    for operation in document.paths.paths.values_mut().filter_map(|path| path.post.as_mut()) {
        if matches!(operation.operation_id.as_deref(), Some("confirm_order" | "refund_order"))
            && let Some(RefOr::T(body)) = &mut operation.request_body
        {
            body.required = Some(Required::False);
        }
    }
}

/// This document
#[utoipa::path(get, path = "/openapi.json", operation_id = "openapi", security(()),
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub fn serve() -> Response {
    output::bytes(StatusCode::OK, output::JSON, document())
}
