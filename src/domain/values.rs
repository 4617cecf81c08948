//! Names, texts and numbers that are checked once, where they enter, and trusted from then on.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, de};

/// The largest integer that every JSON parser keeps exact.
pub const INTEGER_MAX: i64 = (1 << 53) - 1;

/// Why a value was not accepted, worded so that the field's name can stand before it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

macro_rules! text {
    ($(#[$doc:meta])* $name:ident, $bytes:expr, $check:expr $(, $normalize:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "CompactString")]
        pub struct $name(CompactString);

        impl $name {
            pub const BYTES: std::ops::RangeInclusive<usize> = $bytes;

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<CompactString> for $name {
            type Error = Invalid;

            fn try_from(text: CompactString) -> Result<Self, Invalid> {
                $check(&text)?;
                if !Self::BYTES.contains(&text.len()) {
                    let (least, most) = Self::BYTES.into_inner();
                    return Err(Invalid(format!("must be {least} to {most} bytes long, not {}", text.len())));
                }
                Ok(Self(text$(.$normalize())?))
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                CompactString::from(text).try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

text!(ItemId, 1..=255, path_segment);
text!(VariantId, 1..=255, path_segment);
text!(Buyer, 1..=255, one_line);
text!(
    /// An idempotency key.
    Key, 1..=255, one_line
);
text!(
    /// The shop's own words on an order or an adjustment: a reference, a reason.
    Note, 1..=255, one_line
);
text!(Title, 1..=1000, one_line);
text!(Description, 1..=16_000, several_lines);
text!(Currency, 3..=3, currency_code, to_ascii_uppercase);
text!(StoreName, 1..=64, one_line);

impl Currency {
    /// How many digits of a price stand after the decimal point, if ISO 4217 says.
    pub fn minor_digits(&self) -> Option<u16> {
        iso_currency::Currency::from_code(self.as_str())?.exponent()
    }
}

fn one_line(text: &str) -> Result<(), Invalid> {
    no_controls_but(text, &[])
}

fn several_lines(text: &str) -> Result<(), Invalid> {
    no_controls_but(text, &['\n', '\r', '\t'])
}

fn no_controls_but(text: &str, allowed: &[char]) -> Result<(), Invalid> {
    match text.chars().find(|character| character.is_control() && !allowed.contains(character)) {
        Some(control) => Err(Invalid(format!("must not hold the control character U+{:04X}", control as u32))),
        None => Ok(()),
    }
}

fn path_segment(text: &str) -> Result<(), Invalid> {
    if matches!(text, "." | "..") {
        return Err(Invalid::new("must not be `.` or `..`, which clients remove from a path"));
    }
    one_line(text)
}

fn currency_code(text: &str) -> Result<(), Invalid> {
    let valid = text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    if !valid {
        return Err(Invalid::new("must be a three-letter code such as EUR"));
    }
    Ok(())
}

macro_rules! integer {
    ($(#[$doc:meta])* $name:ident, $range:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name(i64);

        impl $name {
            pub const RANGE: std::ops::RangeInclusive<i64> = $range;

            pub fn get(self) -> i64 {
                self.0
            }
        }

        impl TryFrom<i64> for $name {
            type Error = Invalid;

            fn try_from(number: i64) -> Result<Self, Invalid> {
                WholeNumber(Self::RANGE).check(number.into()).map(Self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_i64(WholeNumber(Self::RANGE)).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

integer!(Quantity, 1..=INTEGER_MAX);
integer!(Stock, 0..=INTEGER_MAX);
integer!(Delta, -INTEGER_MAX..=INTEGER_MAX);
integer!(
    /// In minor units.
    Money, 0..=INTEGER_MAX
);
integer!(HoldSeconds, 1..=366 * 24 * 60 * 60);

impl Quantity {
    pub const ONE: Self = Self(1);
}

struct WholeNumber(std::ops::RangeInclusive<i64>);

impl WholeNumber {
    fn check(&self, number: i128) -> Result<i64, Invalid> {
        match i64::try_from(number) {
            Ok(number) if self.0.contains(&number) => Ok(number),
            _ => Err(Invalid(format!("must be {}, not {number}", self as &dyn de::Expected))),
        }
    }
}

impl de::Visitor<'_> for WholeNumber {
    type Value = i64;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a whole number from {} to {}", self.0.start(), self.0.end())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<i64, E> {
        self.check(number.into()).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<i64, E> {
        self.check(number.into()).map_err(E::custom)
    }
}
