//! An instant, the same on every database: microseconds since 1970, UTC.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use compact_str::CompactString;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};
use jiff::fmt::temporal::Pieces;
use serde::{Deserialize, Serialize, Serializer};

use super::Invalid;

/// `jiff::Timestamp` ends a day before the year 9999 does, so times go through its civil type.
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
/// What RFC 3339 can write in UTC: the years 0000 to 9999.
const FIRST: i64 = -62_167_219_200_000_000;
const LAST: i64 = 253_402_300_799_999_999;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "CompactString")]
pub struct Timestamp(pub i64);

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)))
    }
}

impl Sub for Timestamp {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl FromStr for Timestamp {
    type Err = Invalid;

    /// A time without an offset is refused: guessing its zone opens a midnight sale at 02:00.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || Invalid::new("must be an RFC 3339 time with an offset, such as 2030-11-29T00:00:00+01:00");
        let has_signed_year = text.starts_with(['-', '+']);
        let pieces = Pieces::parse(text).ok().filter(|_| !has_signed_year).ok_or_else(malformed)?;
        let (time, offset) = pieces.time().zip(pieces.to_numeric_offset()).ok_or_else(malformed)?;
        let since_epoch = pieces.date().to_datetime(time).duration_since(EPOCH) - SignedDuration::from(offset);
        let microseconds = since_epoch.as_nanos().div_euclid(1000) as i64;
        if !(FIRST..=LAST).contains(&microseconds) {
            return Err(Invalid::new("must be within the years 0000 to 9999 when converted to UTC"));
        }
        Ok(Self(microseconds))
    }
}

impl TryFrom<CompactString> for Timestamp {
    type Error = Invalid;

    fn try_from(text: CompactString) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // A stored time may lie outside what can be written. The nearest one that can means the same.
        let since_epoch = SignedDuration::from_micros(self.0.clamp(FIRST, LAST));
        write!(formatter, "{}Z", EPOCH.saturating_add(since_epoch))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_time_comes_back_in_utc_or_is_refused_for_its_true_reason() {
        for (text, expected) in [
            ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z"),
            ("9999-12-31T23:59:59.999999999Z", "9999-12-31T23:59:59.999999Z"),
            ("0000-01-01T00:00:00Z", "0000-01-01T00:00:00Z"),
            ("0000-01-01t01:00:00.5+01:00", "0000-01-01T00:00:00.5Z"),
            ("1969-12-31T23:59:59.9999999Z", "1969-12-31T23:59:59.999999Z"),
            ("2030-11-29 00:00:00-00:00", "2030-11-29T00:00:00Z"),
            ("0000-01-01T00:00:00+01:00", "must be within the years"),
            ("9999-12-31T23:59:59-00:01", "must be within the years"),
            ("2030-11-29T00:00:00", "must be an RFC 3339 time"),
            ("2030-11-29", "must be an RFC 3339 time"),
            ("-000001-01-01T00:00:00Z", "must be an RFC 3339 time"),
        ] {
            let outcome = text.parse::<Timestamp>().map_or_else(|invalid| invalid.0, |time| time.to_string());
            assert!(outcome.starts_with(expected), "{text} gave {outcome}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::config())]

        #[test]
        fn any_stored_time_prints_as_one_that_is_accepted(microseconds in prop_oneof![any::<i64>(), FIRST..=LAST]) {
            let printed = Timestamp(microseconds).to_string();
            prop_assert_eq!(printed.parse(), Ok(Timestamp(microseconds.clamp(FIRST, LAST))));
        }
    }
}
