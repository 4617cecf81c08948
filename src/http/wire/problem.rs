//! Errors on the wire: RFC 9457, with a stable `code`.

use std::borrow::Cow;
use std::fmt::Display;

use hyper::StatusCode;
use hyper::header::{HeaderName, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::order::OrderView;
use super::output;
use crate::domain::{InvalidField, Refusal, Status, VariantId};
use crate::http::server::Response;
use crate::queue::Failure;

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    ChallengeRequired,
    WrongAnswer,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    SoldOut,
    InsufficientStock,
    LimitReached,
    NotStarted,
    Ended,
    Paused,
    ItemExists,
    ItemHasOrders,
    VariantExists,
    StockChanged,
    OrderReserved,
    OrderConfirmed,
    OrderCancelled,
    OrderExpired,
    OrderRefunded,
    TooManyRefunded,
    TooLarge,
    KeyReused,
    RateLimited,
    DataDamaged,
    Overloaded,
    Unavailable,
    OutcomeUnknown,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden | Self::ChallengeRequired | Self::WrongAnswer => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::SoldOut
            | Self::InsufficientStock
            | Self::LimitReached
            | Self::NotStarted
            | Self::Ended
            | Self::Paused
            | Self::ItemExists
            | Self::ItemHasOrders
            | Self::VariantExists
            | Self::StockChanged
            | Self::OrderReserved
            | Self::OrderConfirmed
            | Self::OrderCancelled
            | Self::OrderExpired
            | Self::OrderRefunded
            | Self::TooManyRefunded => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Self::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::DataDamaged => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Overloaded | Self::Unavailable | Self::OutcomeUnknown => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`. Tell problems apart by `code`.
    r#type: &'static str,
    title: &'static str,
    pub status: u16,
    pub code: Code,
    /// The cause, for people. Its wording may change.
    #[schema(value_type = String)]
    detail: Cow<'static, str>,
    /// With `sold_out` and `insufficient_stock`: the variant whose own stock is the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<Box<VariantId>>,
    /// For a purchase whose key has an order that is cancelled, expired or refunded: that order.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<OrderView>)]
    order: Option<Box<RawValue>>,
    #[serde(skip)]
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<Cow<'static, str>>) -> Self {
        let status = code.status();
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            code,
            detail: detail.into(),
            variant: None,
            order: None,
            header: None,
        }
    }

    pub fn invalid(field: impl Display, reason: impl Display) -> Self {
        Self::new(Code::InvalidRequest, format!("{field}: {reason}"))
    }

    pub fn with_header(self, name: HeaderName, value: HeaderValue) -> Self {
        Self { header: Some(Box::new((name, value))), ..self }
    }

    pub fn with_order(self, order: &OrderView) -> Self {
        Self { order: Some(to_raw_value(order).expect("wire types always serialize")), ..self }
    }

    pub fn into_response(self) -> Response {
        let status = self.code.status();
        let mut response = output::json_as(status, MEDIA_TYPE, &self);
        let usual = match status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
            _ => None,
        };
        if let Some((name, value)) = self.header.map(|header| *header).or(usual) {
            response.headers_mut().insert(name, value);
        }
        response
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::NoSuchItem | Refusal::NoSuchOrder | Refusal::NoSuchVariant => Code::NotFound,
            Refusal::VariantExists => Code::VariantExists,
            Refusal::SoldOut | Refusal::VariantSoldOut(_) => Code::SoldOut,
            Refusal::InsufficientStock { .. }
            | Refusal::InsufficientVariantStock { .. }
            | Refusal::MoreReserved { .. } => Code::InsufficientStock,
            Refusal::LimitReached { .. } | Refusal::TooManyReturned(_) => Code::LimitReached,
            Refusal::NotStarted { .. } => Code::NotStarted,
            Refusal::Ended { .. } => Code::Ended,
            Refusal::Paused => Code::Paused,
            Refusal::ChallengeRequired => Code::ChallengeRequired,
            Refusal::KeyReused => Code::KeyReused,
            Refusal::StockChanged { .. } => Code::StockChanged,
            Refusal::OrderIs(Status::Reserved) => Code::OrderReserved,
            Refusal::OrderIs(Status::Confirmed) => Code::OrderConfirmed,
            Refusal::OrderIs(Status::Cancelled) => Code::OrderCancelled,
            Refusal::OrderIs(Status::Expired) => Code::OrderExpired,
            Refusal::OrderIs(Status::Refunded) => Code::OrderRefunded,
            Refusal::TooManyRefunded { .. } => Code::TooManyRefunded,
            Refusal::ItemHasHolds { .. } | Refusal::ItemHasSales { .. } => Code::ItemHasOrders,
            Refusal::Invalid(_) => Code::InvalidRequest,
        };
        let problem = Self::new(code, refusal.to_string());
        match refusal {
            Refusal::VariantSoldOut(variant)
            | Refusal::InsufficientVariantStock { variant, .. }
            | Refusal::MoreReserved { variant: Some(variant), .. } => Self { variant: Some(variant.into()), ..problem },
            _ => problem,
        }
    }
}

impl From<InvalidField> for Problem {
    fn from(InvalidField { field, reason }: InvalidField) -> Self {
        Self::invalid(field, reason)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let code = match failure {
            Failure::Refused(refusal) => return refusal.into(),
            Failure::Overloaded => Code::Overloaded,
            Failure::Unavailable => Code::Unavailable,
            Failure::OutcomeUnknown => Code::OutcomeUnknown,
            Failure::Damaged => Code::DataDamaged,
        };
        Self::new(code, failure.to_string())
    }
}
