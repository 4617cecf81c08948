//! A place in an item's feed.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::domain::Timestamp;

/// A place in the feed: after the first `events` events of ledger entry `version`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub version: i64,
    pub events: usize,
    /// The entry's time. After a restore a version is used again, and this tells the two apart.
    pub at: Timestamp,
}

impl Cursor {
    pub fn parse(text: &str) -> Option<Self> {
        let [version, events, at] = text.split('-').collect::<Vec<_>>()[..] else { return None };
        let events = events.parse::<u16>().ok()?.into();
        Some(Self { version: version.parse().ok()?, events, at: Timestamp(i64::from_str_radix(at, 16).ok()?) })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}-{:x}", self.version, self.events, self.at.0)
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz;

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn a_cursor_is_in_range_and_survives_printing(
            text in prop_oneof![fuzz::jumble(&["-", "1", "+", "f"]), "\\+?[0-9]{1,20}-[0-9]{1,6}-[0-9a-f]{1,17}"],
        ) {
            if let Some(cursor) = Cursor::parse(&text) {
                prop_assert!(cursor.version >= 0 && cursor.at.0 >= 0);
                prop_assert_eq!(Cursor::parse(&cursor.to_string()), Some(cursor));
            }
        }
    }
}
